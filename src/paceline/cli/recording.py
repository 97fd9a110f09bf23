"""The commands that record results: run, ops, log and import."""

import dataclasses
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from paceline.cli.flags import find_given_flag, flags_of, parse_assignments, store_flag
from paceline.cli.outputs import STDOUT, Outputs, file_flag, output_flags, show_progress_or_error
from paceline.model.errors import EXIT_NOT_MEASURED, EXIT_OK
from paceline.model.options import OpsOptions, RunOptions
from paceline.model.shared_options import MODEL_SETTINGS

if TYPE_CHECKING:
    from paceline.model.stored import Recording

_NO_POINTS: dict[str, object] = {"points": [], "failures": []}
_NOT_WITH_FROM_MODEL = (
    *("keywords", "regex", "exclude", "exclude_regex"),
    *("tier", "warmup", "runs", "shard"),
)


@click.command()
@click.argument("revisions", required=False, metavar="[REV | A..B]")
@flags_of(RunOptions)
@output_flags(json="the points and failures as JSON")
def run(outputs: Outputs, **arguments: Any) -> int:
    """Measure the working tree, a commit or a range, and store the results.

    A range follows first parents and leaves out A. Cases that already have a result at a commit
    are skipped, so the same command resumes an interrupted range. Commits are measured with the
    working tree's benchmarks and config. A run of a working tree with uncommitted edits is marked
    dirty, and is left out of the history.

    It exits with 3 if a case failed, or if the run did not reach the store.

    \b
      paceline run
      paceline run v1.2.0..main --every 10 --store git:paceline-log
      paceline run --tier weekly --engine ray --address head:6379 --testbed a100
    """
    from paceline.record.run import run

    with show_progress_or_error(outputs, _NO_POINTS) as progress:
        recording = run(RunOptions(**arguments, progress=progress))
    return _report_recording(recording, outputs)


def _report_recording(recording: "Recording", outputs: Outputs, table: bool = True) -> int:
    """Write and print what was stored, warn of what was not, and return the exit code."""
    from paceline.report.operators import left_out_lines
    from paceline.report.stored import recording_lines, undelivered_lines
    from paceline.report.streams import print_lines

    outputs.write_json(recording)
    outputs.print([*left_out_lines(recording.left_out), *recording_lines(recording, table)])
    print_lines(undelivered_lines(recording.delivery), stderr=True)
    return recording.exit_code


@click.command()
@flags_of(OpsOptions, without=["level", "suites", "models"])  # --backend and --from-model name them
@click.option(
    "-p",
    "--profiler",
    type=click.Choice(["python", "native"]),
    default="python",
    is_flag=False,
    flag_value="native",
    help="With native, or without a value, also record compute_time: the time spent in kernels, "
    "according to the framework's own profiler. NumPy and JAX have none.",
)
@output_flags(
    json="the points and failures as JSON",
    markdown="a Markdown table, with the failures and what was left out,",
    opperf="JSON in the format of MXNet's opperf",
)
@click.option(
    "-f",
    "format",
    type=click.Choice(["json", "md"]),
    help="As in opperf, the format for -o: json is that of --opperf, and md that of --markdown.",
)
@file_flag("-o", "out_file", "As in opperf, write the report to FILE, in the format of -f.")
def ops(
    outputs: Outputs, format: str | None, out_file: Path | None, profiler: str, **arguments: Any
) -> int:
    """Measure every operator of a framework, and store the results.

    The operators come from the framework's own registry, and are measured forward and backward.
    Name the framework with --backend, or a model with --from-model. Exit codes are those of `run`.

    \b
      paceline ops --backend torch --markdown operators.md
      paceline ops --backend numpy -k fft --dtype float64 --python other/bin/python
      paceline ops --backend torch --from-model resnet18
      paceline ops --from-model distilbert/distilgpt2 --length 128
    """
    from paceline.record.ops import measure_operators
    from paceline.report import operators

    outputs = _add_opperf_output(outputs, format, out_file)
    options = OpsOptions(**arguments, profiler=profiler == "native")
    if options.model is not None:
        return _ops_from_model(options, options.model, outputs)
    if not options.backend:
        raise click.UsageError("Name a framework with --backend, or a model with --from-model.")
    if flag := find_given_flag(MODEL_SETTINGS):
        raise click.UsageError(f"{flag} is for a model; name one with --from-model.")
    with show_progress_or_error(outputs, _NO_POINTS) as progress:
        recording, cases = measure_operators(dataclasses.replace(options, progress=progress))
    lines = operators.collect_operator_rows(recording, cases)
    outputs.write(
        markdown=lambda: operators.render_operators_markdown(recording, lines),
        opperf=lambda: operators.render_opperf(lines),
    )
    outputs.print(operators.operator_lines(lines))
    return _report_recording(recording, outputs, table=False)


def _add_opperf_output(outputs: Outputs, format: str | None, out_file: Path | None) -> Outputs:
    """Translate opperf's `-f` and `-o` into `--markdown` or `--opperf`."""
    if not (format or out_file):
        return outputs
    is_markdown = format == "md" or (format is None and out_file and out_file.suffix == ".md")
    kind = "markdown" if is_markdown else "opperf"
    named = getattr(outputs, kind)
    if out_file and named and out_file != named:
        raise click.UsageError(f"-o and --{kind} name two files for one report; keep one.")
    return dataclasses.replace(outputs, **{kind: out_file or named or STDOUT})


def _ops_from_model(options: OpsOptions, model: str, outputs: Outputs) -> int:
    """Carry out `ops --from-model`, after refusing the flags that do not apply to it."""
    from paceline.record.ops import measure_operators_of_model
    from paceline.report.operators import model_suite_lines

    others = {
        "--profiler": options.profiler,
        "--markdown": outputs.markdown,
        "--opperf": outputs.opperf,
    }
    if flag := find_given_flag(_NOT_WITH_FROM_MODEL) or next(filter(others.get, others), None):
        raise click.UsageError(f"{flag} does not go with --from-model.")
    with show_progress_or_error(outputs, _NO_POINTS) as progress:
        options = dataclasses.replace(options, progress=progress)
        recording = measure_operators_of_model(options, model)
    assert recording.model is not None
    outputs.print(model_suite_lines(recording.model))
    return _report_recording(recording, outputs, table=False)


class _CommandWithNegativeNumbers(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Put a space before a number such as -0.5, which click would take for an option."""
        return super().parse_args(ctx, [f" {a}" if re.match(r"-[.\d]", a) else a for a in args])


@click.command(cls=_CommandWithNegativeNumbers)
@click.argument("benchmark")
@click.argument("metric")
@click.argument("values", nargs=-1, required=True, metavar="VALUE...")
@click.option(
    "--unit",
    metavar="UNIT",
    help="The unit of the values. Times are converted to seconds, and sizes to bytes.",
)
@click.option(
    "--better",
    type=click.Choice(["lower", "higher"], case_sensitive=False),
    help="Which direction is better. By default it follows from the unit or from a usual name, "
    "such as accuracy or loss. A metric with no direction never blocks or raises an alert.",
)
@click.option(
    "--step",
    type=float,
    metavar="N",
    help="The step of a curve that the values belong to, such as an epoch. The commands that log "
    "one curve's steps give one point.",
)
@click.option(
    "--summary-by",
    "summary",
    metavar="NAME",
    help="What counts of the values: last, min, max, mean, median or a percentile such as p95. "
    "The default is the median, or with --step the last.",
)
@click.option(
    "--param",
    "params",
    multiple=True,
    callback=parse_assignments,
    metavar="NAME=VALUE",
    help="Set a parameter of the case. Repeat it for more.",
)
@click.option("--commit", metavar="REV", help="The commit that was measured. The default is HEAD.")
@flags_of(RunOptions, only=["store", "testbed"])
@output_flags(json="the point as JSON")
def log(outputs: Outputs, params: dict[str, str], **arguments: Any) -> int:
    """Store a number that you measured yourself.

    Several values are the samples of one point, and a value may carry its unit, as in 12.1ms.
    Inside a command benchmark, the value becomes a metric of that benchmark's measurement instead
    of being stored.

    \b
      paceline log resnet18 accuracy 0.76
      paceline log resnet18 latency 12.1ms 12.4ms --param batch=8
      paceline log resnet18 loss 0.41 --step 3
    """
    from paceline.worker.logged import is_measured

    parsed = {name: _parse_param(text) for name, text in params.items()}
    if is_measured():
        from paceline.record.log_in_benchmark import log_in_benchmark

        for name in ("commit", "store", "testbed"):  # the measurement decides these
            del arguments[name]
        if not log_in_benchmark(**arguments, params=parsed):
            advice = "call paceline.log_data there"
            click.echo(
                f"paceline: log keeps nothing within a function benchmark; {advice}", err=True
            )
        return EXIT_OK
    from paceline.record.log import log
    from paceline.report.progress_display import show_progress

    with show_progress() as progress:
        recording = log(**arguments, params=parsed, progress=progress)
    return _report_recording(recording, outputs)


def _parse_param(text: str) -> Any:
    """Return the value of a `--param`, read as JSON if it is short and shallow enough.

    So `64` is a number, as it would be in a benchmark's params. A version such as `2.10` stays
    text, because as a number it would lose its zero.
    """
    import json

    if len(text) >= 200 or len(re.findall(r"[\[{]", text)) >= 8:
        return text
    try:
        value = json.loads(text)
    except ValueError:
        return text
    is_version = isinstance(value, float) and text.endswith("0") and repr(value) != text
    return text if is_version else value


@click.command("import")
@click.argument("names", nargs=-1, required=True, metavar="FILE|DIR...")
@click.option("--commit", metavar="REV", help="The commit of results whose file names none.")
@click.option(
    "--testbed",
    metavar="NAME",
    help="The testbed to store the results under. The default is PACELINE_TESTBED, or the config's "
    "testbed, or the machine that the file describes. A table's own testbed column is kept.",
)
@click.option(
    "--format", metavar="NAME", help="Read the files in this format instead of detecting it."
)
@store_flag
@output_flags(json="the counts as JSON")
def import_files(outputs: Outputs, **arguments: Any) -> int:
    """Store results from other tools, tables or Paceline's run files.

    The format of each file is detected from its content, and - reads standard input. Results that
    the store already has are not added again.

    \b
      paceline import .asv/results
      paceline import kernels.json --commit v1.2.0 --testbed a100
    """
    from paceline.record.import_files import import_files
    from paceline.report.progress_display import show_progress
    from paceline.report.stored import imported_line, undelivered_lines
    from paceline.report.streams import print_lines

    with show_progress() as progress:
        imported = import_files(**arguments, progress=progress)
    outputs.write_json(imported)
    outputs.print([imported_line(imported)])
    print_lines(undelivered_lines(imported.delivery), stderr=True)
    return EXIT_NOT_MEASURED if imported.delivery.waiting else EXIT_OK
