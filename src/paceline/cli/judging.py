"""The commands that judge a change: compare, check, baseline and report."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from paceline.cli.flags import combine, find_given_flag, flags_of
from paceline.cli.outputs import Outputs, output_flags
from paceline.model.errors import (
    EXIT_OK,
    EXIT_REGRESSION,
    MeasurementError,
    PacelineError,
    UsageError,
)
from paceline.model.options import CheckOptions, CompareFilesOptions, CompareOptions
from paceline.model.progress import Progress

if TYPE_CHECKING:
    from paceline.model.results import Comparison

_report_flags = combine(
    output_flags(
        json="the results as JSON",
        markdown="the results as Markdown for a pull request's comment",
        junit="the results as JUnit XML",
        html="the results as one self-contained page",
    ),
    click.option(
        "--all", "everything", is_flag=True, help="Print every unchanged result and every detail."
    ),
)


@click.command()
@click.argument("base", required=False)
@click.argument("head", required=False)
@flags_of(CompareOptions)
@click.option(
    "--files",
    is_flag=True,
    help="Measure nothing: BASE and HEAD are result files, in any format that `import` reads. Only "
    "--threshold, --bound, --accept, --strict, the flags that select by name and those for reports "
    "apply.",
)
@click.option("--format", metavar="NAME", help="With --files, their format if it is not detected.")
@_report_flags
def compare(
    files: bool, format: str | None, outputs: Outputs, everything: bool, **arguments: Any
) -> int:
    """Measure HEAD against BASE, and fail if HEAD is slower.

    BASE and HEAD are revisions, and HEAD defaults to the working tree. If BASE is a branch, its
    merge base with HEAD is measured. Without BASE, both sides are the working tree, and differ in
    their interpreters or environment variables. The threshold, bound, budget and tier default to
    those in base's config, so a change cannot loosen its own gate.

    It exits with 1 for a regression that is not accepted. It exits with 3 if there is too little
    evidence for a pass, or if a build or a case fails on head.

    \b
      paceline compare main
      paceline compare v1.2.0 v1.3.0 -k matmul
      paceline compare --base-python old/bin/python --head-python new/bin/python
      paceline compare --base-env OMP_NUM_THREADS=1 --head-env OMP_NUM_THREADS=4
      paceline compare main --shard 1/4 --json shard-1.json
      paceline compare --files before.json after.json
    """
    if files:
        return _compare_files({**arguments, "format": format}, outputs, everything)
    if format:
        raise click.UsageError("--format goes with --files.")
    from paceline.gate.compare import compare
    from paceline.report.terminal import print_comparison

    partial: list[Comparison] = []
    printed: list[Comparison] = []

    def print_before_profiling(verdict: "Comparison") -> None:
        print_comparison(outputs.open_console(), verdict, everything)
        printed.append(verdict)

    with _show_progress_or_failure(outputs, everything, partial) as progress:
        options = CompareOptions(
            **arguments,
            progress=progress,
            on_interrupt=partial.append,
            on_verdict=print_before_profiling,
        )
        comparison = compare(options)
    return _report_comparison(comparison, outputs, everything, bool(printed))


def _compare_files(arguments: dict[str, Any], outputs: Outputs, everything: bool) -> int:
    """Carry out `compare --files`, after refusing any flag that only measuring can use."""
    from paceline.gate.compare_files import compare_files

    if arguments["head"] is None:
        raise click.UsageError("--files needs two files: BASE and HEAD.")
    fields = {field.name for field in dataclasses.fields(CompareFilesOptions)}
    if flag := find_given_flag(arguments.keys() - fields):
        raise click.UsageError(f"{flag} is for measuring, which --files does not do.")
    applicable = {name: value for name, value in arguments.items() if name in fields}
    with _show_progress_or_failure(outputs, everything) as progress:
        comparison = compare_files(**applicable, progress=progress)
    return _report_comparison(comparison, outputs, everything)


@click.command()
@flags_of(CheckOptions)
@_report_flags
def check(outputs: Outputs, everything: bool, **arguments: Any) -> int:
    """Measure the working tree against stored runs of earlier commits.

    The baseline is the runs of the nearest measured ancestors on the same testbed. That takes one
    build where `compare` takes two, but it detects only changes that are larger than the noise
    between runs. Exit codes are those of `compare`, and a missing baseline gives 3.

    \b
      paceline check --store git:paceline-log             # on a pull request
      paceline check --store git:paceline-log --update    # on main
    """
    from paceline.gate.check import check

    with _show_progress_or_failure(outputs, everything) as progress:
        comparison = check(CheckOptions(**arguments, progress=progress))
    return _report_comparison(comparison, outputs, everything)


@contextlib.contextmanager
def _show_progress_or_failure(
    outputs: Outputs, everything: bool, partial: Sequence["Comparison"] = ()
) -> Iterator[Progress]:
    """Show the progress of the block, and write every requested report if it ends with no result.

    A pipeline's next step must not find an earlier run's report, or none at all. After a signal,
    the reports show the results in `partial`, if it has any by then.
    """
    from paceline.report.progress_display import show_progress

    try:
        with show_progress() as progress:
            yield progress
    except UsageError:
        raise
    except PacelineError as error:
        _write_error_reports(str(error), outputs)
        raise
    except (KeyboardInterrupt, SystemExit):
        if partial:
            _report_comparison(partial[0], outputs, everything)
        else:
            _write_error_reports("it was interrupted before it had a result; run it again", outputs)
        raise


def _report_comparison(
    comparison: "Comparison", outputs: Outputs, everything: bool, is_printed: bool = False
) -> int:
    """Write the requested reports, print the table even if that fails, and return the exit code.

    If the table `is_printed` already, only the explanations follow it.
    """
    from paceline.report import html_report, json_report, junit, markdown
    from paceline.report.terminal import print_comparison, print_explanations

    try:
        outputs.write(
            json=lambda: json_report.render_json(comparison),
            markdown=lambda: markdown.render_markdown(comparison),
            junit=lambda: junit.render_junit(comparison),
            html=lambda: html_report.render_html(comparison),
        )
    finally:
        if is_printed:
            print_explanations(outputs.open_console(), comparison)
        else:
            print_comparison(outputs.open_console(), comparison, everything)
    return comparison.exit_code


def _write_error_reports(message: str, outputs: Outputs) -> None:
    from paceline.report import html_parts, json_report, junit, markdown

    outputs.write(
        json=lambda: json_report.render_json_error(message),
        markdown=lambda: markdown.render_markdown_error(message),
        junit=lambda: junit.render_junit_error(message),
        html=lambda: html_parts.render_html_error(message),
    )


@click.command()
@click.argument("file")
@click.argument("command", nargs=-1, metavar="[-- COMMAND]")
@click.option("--test-name", required=True, metavar="NAME", help="The entry of FILE to test.")
@click.option(
    "--sample-stats",
    metavar="JSON",
    help='The new sample, as in \'{"mean": 6.9, "sigma": 0.5}\'. Only --update needs the sigma.',
)
@click.option(
    "--runs",
    type=click.IntRange(2),
    metavar="N",
    help="How many times to run COMMAND, whose wall time in seconds is the sample. The default is "
    "20.",
)
@click.option(
    "--better",
    type=click.Choice(["lower", "higher"], case_sensitive=False),
    help="Which direction is better. The default is what the entry states or its name implies, or "
    "else lower. --update writes it to the entry.",
)
@click.option(
    "--update",
    is_flag=True,
    help="If the test passes, write the sample and the commit to FILE. A missing entry or file is "
    "created.",
)
@click.option(
    "--out",
    "output",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="With --update, write to this copy instead. That is required if the baseline is a URL.",
)
@click.option(
    "--commit", metavar="REV", help="The commit that --update records. The default is HEAD."
)
@output_flags(json="the verdict as JSON")
def baseline(outputs: Outputs, **arguments: Any) -> int:
    """Test a mean against a file of stored means and sigmas.

    FILE is a path, or an http or https URL. The new sample comes from --sample-stats, or from
    timing COMMAND. No store, config or benchmark file is needed.

    It prints z = (sample mean - mean) / sigma, and exits with 1 if z is 2 or more. Where higher is
    better, as for an accuracy, it exits with 1 if z is -2 or less.

    \b
      paceline baseline cpu.json --test-name mnist --sample-stats '{"mean": 6.9, "sigma": 0.5}'
      paceline baseline cpu.json --test-name mnist --runs 20 -- python main.py
    """
    from paceline.gate.baseline import baseline
    from paceline.report.baseline import z_test_lines
    from paceline.report.progress_display import show_progress

    with show_progress() as progress:
        test = baseline(**arguments, progress=progress)
    outputs.write_json(test)
    outputs.print(z_test_lines(test))
    return test.exit_code


@click.command()
@click.argument(
    "files",
    nargs=-1,
    required=True,
    metavar="RESULT.json...",
    type=click.Path(path_type=Path, readable=False),
)
@click.option(
    "--post",
    is_flag=True,
    help="Comment on the pull request, or edit the earlier comment with the same key.",
)
@click.option("--status", is_flag=True, help="Set the commit status paceline/KEY from the verdict.")
@click.option(
    "--summary", is_flag=True, help="Add the report to GitHub's job summary, as --post also does."
)
@click.option(
    "--key",
    metavar="NAME",
    help="Each key has its own comment and status. The default is the CI job's name, so give each "
    "job of a GitHub matrix its own.",
)
@click.option(
    "--pull-request",
    type=click.IntRange(1),
    metavar="N",
    help="The pull request to comment on. The default is the one that the CI job runs for.",
)
@click.option("--dry-run", is_flag=True, help="Print what would be posted, and post nothing.")
@_report_flags
def report(
    files: tuple[Path, ...], outputs: Outputs, everything: bool, summary: bool, **posting: Any
) -> int:
    """Show or post a saved verdict, or merge shards into one.

    RESULT.json is a file that `compare --json` or `check --json` wrote. For a whole result, the
    command exits with 0 whatever the verdict is. For the files of `compare --shard`, it exits as
    `compare` would have on the whole suite, or with 2 if a shard is missing or does not fit.

    \b
      paceline report result.json --post
      paceline report shard-*.json --markdown verdict.md
    """
    from paceline.gate.publish import add_to_job_summary, load_results, publish
    from paceline.report.progress_display import show_progress
    from paceline.report.saved import render_saved
    from paceline.report.terminal import print_comparison

    saved, merged = load_results(files)
    rendered = render_saved(saved)
    publishing = posting["post"] or posting["status"]
    outputs.write(
        json=lambda: _render_saved_json(saved),
        markdown=lambda: rendered.markdown,
        junit=lambda: rendered.junit,
        html=lambda: _render_saved_html(saved),
    )
    if merged and not isinstance(saved, str):
        print_comparison(outputs.open_console(), saved, everything)
    elif not (merged or publishing or summary or outputs.files):
        outputs.print(rendered.markdown.splitlines())
    # The summary comes first, because posting fails with a fork's token.
    if (summary or posting["post"]) and not posting["dry_run"]:
        add_to_job_summary(rendered)
    if publishing:
        try:
            with show_progress() as progress:
                progress.step("Posting the result")
                lines = publish(rendered, **posting)
            outputs.print(lines)
        except PacelineError as error:
            if merged and rendered.exit_code == EXIT_REGRESSION:  # it outranks a failure to post
                error.exit_code = EXIT_REGRESSION
            raise
    if merged and isinstance(saved, str):
        raise MeasurementError(saved)
    return rendered.exit_code if merged else EXIT_OK


def _render_saved_json(saved: "Comparison | str") -> str:
    """Render a saved result as JSON. A string is the error that was saved in its place."""
    from paceline.report.json_report import render_json, render_json_error

    return render_json_error(saved) if isinstance(saved, str) else render_json(saved)


def _render_saved_html(saved: "Comparison | str") -> str:
    """Render a saved result or error as a page, with this job's secrets removed."""
    from paceline.report.html_parts import render_html_error
    from paceline.report.html_report import render_html
    from paceline.system.secrets import redact

    return redact(render_html_error(saved) if isinstance(saved, str) else render_html(saved))
