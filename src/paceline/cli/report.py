from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from paceline.cli import options, verdicts
from paceline.model.errors import EXIT_FINE, EXIT_REGRESSION, MeasurementError, PacelineError

if TYPE_CHECKING:
    from paceline.model.results import Comparison


def _page(saved: "Comparison | str") -> str:
    from paceline.report.html_parts import render_html_error
    from paceline.report.html_report import render_html
    from paceline.system.secrets import redact

    return redact(render_html_error(saved) if isinstance(saved, str) else render_html(saved))


def _json(saved: "Comparison | str") -> str:
    from paceline.report.json_report import render_json, render_json_error

    return render_json_error(saved) if isinstance(saved, str) else render_json(saved)


@click.command()
@click.argument(
    "files",
    nargs=-1,
    required=True,
    metavar="RESULT.json...",
    type=click.Path(path_type=Path, readable=False),
)
@click.option("--post", is_flag=True, help="Keep it in one comment on the pull request.")
@click.option("--status", is_flag=True, help="Set a commit status from it.")
@click.option("--summary", is_flag=True, help="Add it to GitHub's job summary, as --post does.")
@click.option("--key", metavar="NAME", help="Tells this job's comment from others' (default: job).")
@click.option(
    "--pull-request", type=click.IntRange(1), metavar="N", help="Where the job does not say."
)
@click.option("--dry-run", is_flag=True, help="Print what would be posted instead.")
@verdicts.reports
def report(
    files: tuple[Path, ...],
    json_file: Path | None,
    markdown_file: Path | None,
    junit_file: Path | None,
    html_file: Path | None,
    everything: bool,
    summary: bool,
    **posting: Any,
) -> int:
    """Show or post what `compare --json` or `check --json` saved, or merge shards.

    Shards give one verdict, with the exit code of `compare`; a missing one exits with 2. Any other
    file exits with 0, whatever its verdict.

    \b
      paceline report result.json --post
      paceline report shard-*.json --markdown verdict.md
    """
    from paceline.gate.publish import add_to_summary, load, publish
    from paceline.report.saved import render_saved
    from paceline.report.streams import print_lines

    saved, merged = load(files)
    rendered = render_saved(saved)
    outputs = json_file, markdown_file, junit_file, html_file
    publishing, stderr = posting["post"] or posting["status"], options.takes_stdout(*outputs)
    options.write(json_file, lambda: _json(saved))
    options.write(markdown_file, lambda: rendered.markdown)
    options.write(junit_file, lambda: rendered.junit)
    options.write(html_file, lambda: _page(saved))
    if merged and not isinstance(saved, str):
        verdicts.show(saved, everything, stderr)
    elif not (merged or publishing or summary or any(outputs)):
        print_lines(rendered.markdown.splitlines())
    # Before posting, which a fork's token cannot.
    if (summary or posting["post"]) and not posting["dry_run"]:
        add_to_summary(rendered)
    if publishing:
        try:
            print_lines(publish(rendered, **posting), stderr=stderr)
        except PacelineError as error:
            if merged and rendered.exit_code == EXIT_REGRESSION:  # which outranks the rest
                error.exit_code = EXIT_REGRESSION
            raise
    if merged and isinstance(saved, str):
        raise MeasurementError(saved)
    return rendered.exit_code if merged else EXIT_FINE
