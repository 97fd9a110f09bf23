"""The commands for looking at the history: show, export, site, serve and note."""

import contextlib
from pathlib import Path
from typing import Any

import click

from paceline.cli.flags import flags_of, store_flag
from paceline.cli.outputs import STDOUT, Outputs, file_flag, output_flags
from paceline.model.errors import EXIT_NOT_MEASURED, EXIT_OK
from paceline.model.options import QueryOptions, ShowOptions


@click.command()
@click.argument("case", required=False)
@flags_of(ShowOptions, without=["keywords"])
@click.option(
    "--last",
    default=10,
    type=click.IntRange(0),
    metavar="N",
    help="List the values of this many recent commits. The default is 10.",
)
@output_flags(json="the series as JSON")
def show(outputs: Outputs, last: int, **arguments: Any) -> int:
    """Show the stored history of a case.

    CASE is a case's whole name, or a part of the names of several. --regex may take its place. The
    value at a commit is the median of its runs.

    \b
      paceline show matmul
      paceline show 'bench_ops.matmul[n=64]' --metric time --last 30
    """
    from paceline.record.show import show
    from paceline.report.progress_display import show_progress
    from paceline.report.series import series_lines

    if arguments["case"] is None and not arguments["regex"]:
        raise click.UsageError("Missing argument 'CASE'.")
    with show_progress() as progress:
        shown = show(**arguments, progress=progress)
    outputs.write_json(shown)
    outputs.print(series_lines(shown, last))
    for note in shown.notes:
        progress.warn(note)
    return EXIT_OK


@click.command()
@store_flag
@flags_of(QueryOptions)
@click.option("--failures", is_flag=True, help="Print the failures instead of the points.")
@click.option(
    "--format",
    type=click.Choice(["jsonl", "csv"], case_sensitive=False),
    help="The format of the rows. The default is jsonl, or csv if --out ends in .csv.",
)
@file_flag("--out", "out", "Write the rows to FILE instead of standard output.")
def export(format: str | None, out: Path | None, failures: bool, **arguments: Any) -> int:
    """Print the stored points as JSON Lines or CSV, oldest first.

    Values are in base units, such as seconds and bytes. Retracted runs are left out.

    \b
      paceline export -k matmul --since 2026-01-01
      paceline export --format csv --out results.csv
    """
    from paceline.record.query import export
    from paceline.report.progress_display import show_progress
    from paceline.system.output_files import write_output

    out = out or STDOUT
    format = format or ("csv" if out.suffix.casefold() == ".csv" else "jsonl")
    with contextlib.ExitStack() as showing:
        progress = showing.enter_context(show_progress())
        chunks = export(QueryOptions(**arguments, progress=progress), format, failures)
        progress.step(f"Writing {out}")
        if out == STDOUT:  # the rows may go to the same terminal, or to a pager there
            showing.close()
        write_output(out, chunks)
    return EXIT_OK


@click.command()
@click.option(
    "--out",
    metavar="DIR",
    help="The folder to write to. It must be new or empty, or hold an earlier dashboard. The "
    "default is the config's nightly.site, or .paceline/site.",
)
@store_flag
@output_flags(json="a summary of what was written as JSON")
def site(outputs: Outputs, out: str | None, store: str | None) -> int:
    """Write the dashboard as static files.

    Open index.html in that folder, or publish the folder. The store is only read.

    \b
      paceline site
      paceline site --out public --store git:paceline-log
    """
    from paceline.model.units import format_value, plural
    from paceline.nightly.site import site
    from paceline.report.progress_display import show_progress

    if out is not None and not out.strip():
        raise click.UsageError("--out is empty; name a folder.")
    with show_progress() as progress:
        built = site(out or _default_site_folder(), store=store, progress=progress)
    outputs.write_json(built)
    summary = (
        f"{built.series:,} series over {plural(built.commits, 'commit')}, with "
        f"{plural(built.open_alerts, 'open alert')}: {plural(built.files, 'file')}, "
        f"{format_value(built.bytes, 'B')}."
    )
    outputs.print([summary, f"Open {built.index}"])
    return EXIT_OK


def _default_site_folder() -> Path:
    """Return the folder to which the nightly job writes the dashboard."""
    from paceline.config.settings import load_config
    from paceline.system.platform import find_root

    root = find_root(Path.cwd().resolve())
    return root / load_config(root).nightly.site


@click.command()
@click.argument("built", metavar="[DIR]", required=False)
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="127.0.0.1",
    help="The address to listen on. The default admits only this machine. There is no password.",
)
@click.option(
    "--port",
    default=8000,
    type=click.IntRange(0, 65535),
    metavar="8000",
    help="The port to listen on. The default is 8000, and 0 picks a free one.",
)
@store_flag
def serve(built: str | None, **arguments: Any) -> int:
    """Serve the dashboard until Ctrl-C.

    It serves the dashboard in DIR, or else builds one from the store when it starts.

    \b
      paceline serve --store git:paceline-log
      paceline serve public --port 8080
    """
    from paceline.nightly.site import open_server
    from paceline.report.progress_display import show_progress
    from paceline.report.streams import print_lines

    if not arguments["host"].strip():  # an empty host would listen on every address
        raise click.UsageError("--host is empty; name an address.")
    with contextlib.ExitStack() as serving:
        with show_progress() as progress:
            server = serving.enter_context(open_server(built, **arguments, progress=progress))
        if not server.private:
            progress.warn("anyone who can reach this machine can read the dashboard")
        with contextlib.suppress(KeyboardInterrupt):
            print_lines([f"Serving {server.url} until Ctrl-C."])
            server.serve_forever()
    return EXIT_OK


@click.command()
@click.argument("text", required=False)
@click.option(
    "--commit",
    metavar="REV",
    help="The commit to put the note on. The default is HEAD, or without git the last"
    " measured one.",
)
@click.option(
    "-k",
    "keywords",
    multiple=True,
    metavar="TEXT",
    help="Show the note only for cases with this text in their name. Repeat it for more.",
)
@click.option(
    "--testbed",
    "testbeds",
    multiple=True,
    metavar="NAME",
    help="Show the note only on this testbed's charts. Repeat it for more.",
)
@click.option("--list", "listing", is_flag=True, help="List the notes, with their ids.")
@click.option("--remove", metavar="ID", help="Take this note off the charts.")
@store_flag
@output_flags(json="the notes as JSON")
def note(
    text: str | None,
    listing: bool,
    remove: str | None,
    store: str | None,
    outputs: Outputs,
    **scope: Any,
) -> int:
    """Put a note on the dashboard's charts, at a commit.

    Give the TEXT of a new note, or --list, or --remove.

    \b
      paceline note "Moved to CUDA 13" --commit v2.0 --testbed a100
      paceline note --list
    """
    from paceline.model.units import plural
    from paceline.record.note import add_notes, list_notes, remove_note
    from paceline.report.progress_display import show_progress
    from paceline.report.stored import undelivered_lines
    from paceline.report.streams import align_columns, print_lines

    if (text is not None) + listing + (remove is not None) != 1:
        raise click.UsageError("Give one of TEXT, --list and --remove ID.")
    if text is None and any(scope.values()):
        raise click.UsageError("--commit, -k and --testbed go with the TEXT of a new note.")
    delivery = None
    with show_progress() as progress:
        if text is not None:
            added = add_notes(text, **scope, store=store, progress=progress)
            notes, delivery = added.notes, added.delivery
            ending = f"{'Noted.' if delivery else 'The store has that note already.'} {added.place}"
        elif remove is not None:
            removed, delivery = remove_note(remove, store=store, progress=progress)
            notes, ending = [removed], "Removed."
        else:
            notes = list_notes(store=store, progress=progress)
            ending = plural(len(notes), "note")
    outputs.write_json({"notes": notes})
    rows = [(n.id[:8], n.commit[:10], n.case, n.testbed, n.by, n.text) for n in notes]
    outputs.print(
        [*align_columns([("id", "commit", "cases", "testbed", "by", "note"), *rows]), ending]
    )
    problems = undelivered_lines(delivery) if delivery else []
    print_lines(problems, stderr=True)
    return EXIT_NOT_MEASURED if problems else EXIT_OK
