from pathlib import Path
from typing import TYPE_CHECKING

import click

from paceline.cli import options
from paceline.model.errors import EXIT_FINE, EXIT_NOT_MEASURED

if TYPE_CHECKING:
    from paceline.record.note import Note


@click.command()
@click.argument("text", required=False)
@click.option("--commit", metavar="REV", help="The commit that it is about; HEAD by default.")
@click.option("-k", "case", metavar="TEXT", help="Only on cases with this in their name.")
@click.option("--testbed", metavar="NAME", help="Only on this testbed's charts.")
@click.option("--list", "listing", is_flag=True, help="Show the notes, with their ids.")
@click.option("--remove", metavar="ID", help="Take this note off the charts.")
@options.store
@options.output("json", "the notes as JSON")
def note(
    text: str | None,
    listing: bool,
    remove: str | None,
    store: str | None,
    json_file: Path | None,
    **scope: str | None,
) -> int:
    """Put a note on the dashboard's charts, at a commit.

    \b
      paceline note "Moved to CUDA 13" --commit v2.0 --testbed a100
      paceline note --list
    """
    from paceline.model.units import plural
    from paceline.record.note import add_note, list_notes, remove_note
    from paceline.report.json_report import render_json
    from paceline.report.stored import undelivered
    from paceline.report.streams import Notices, print_lines

    if (text is not None) + listing + (remove is not None) != 1:
        raise click.UsageError("Give one of TEXT, --list and --remove ID.")
    if text is None and any(scope.values()):
        raise click.UsageError("--commit, -k and --testbed go with the TEXT of a new note.")
    delivery, notices = None, Notices()
    if text is not None:
        added, delivery = add_note(
            text,
            commit=scope["commit"],
            case=scope["case"],
            testbed=scope["testbed"],
            store=store,
            progress=notices,
        )
        notes, ending = [added], "Noted." if delivery else "The store has that note already."
    elif remove is not None:
        removed, delivery = remove_note(remove, store=store, progress=notices)
        notes, ending = [removed], "Removed."
    else:
        notes = list_notes(store=store, progress=notices)
        ending = plural(len(notes), "note")
    options.write(json_file, lambda: render_json({"notes": notes}))
    print_lines([*_table(notes), ending], stderr=options.takes_stdout(json_file))
    problems = undelivered(delivery) if delivery else []
    print_lines(problems, stderr=True)
    return EXIT_NOT_MEASURED if problems else EXIT_FINE


def _table(notes: list["Note"]) -> list[str]:
    from paceline.report.streams import aligned

    rows = [(n.id[:8], n.commit[:10], n.case, n.testbed, n.by, n.text) for n in notes]
    return aligned([("id", "commit", "cases", "testbed", "by", "note"), *rows])
