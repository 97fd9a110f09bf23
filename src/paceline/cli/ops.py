from pathlib import Path
from typing import Any

import click

from paceline.cli import options
from paceline.cli.run import NO_POINTS, recorded, report_recording

_FOR_ALL_OPERATORS = (
    "keywords",
    "tier",
    "warmup",
    "runs",
    "profiler",
    "shard",
    "markdown_file",
    "opperf_file",
)


@click.command()
@click.option("--backend", metavar="NAME", help="torch, numpy, jax, onnxruntime, tvm or mxnet.")
@click.option(
    "--from-model",
    "model",
    metavar="CASE",
    help="Only the operators that this model calls; writes them as a suite.",
)
@options.keywords
@options.tier_and_python
@options.suite_settings
@click.option("-w", "--warmup", type=click.IntRange(0), metavar="N", help="Untimed calls first.")
@click.option("-r", "--runs", type=click.IntRange(1), metavar="N", help="Timed calls in a sample.")
@click.option(
    "-p",
    "--profiler",
    type=click.Choice(["python", "native"]),
    default="python",
    is_flag=False,
    flag_value="native",
    help="native adds the compute time, by the framework's own profiler.",
)
@options.sampling
@options.store
@options.testbed
@options.shard
@options.placement
@options.output("json", "the points and failures as JSON")
@options.output("markdown", "a table")
@options.output("opperf", "opperf's JSON")
@click.option("-f", "form", type=click.Choice(["json", "md"]), help="As in opperf: what -o writes.")
@click.option(
    "-o",
    "out_file",
    type=options.FILE,
    callback=options.writable,
    metavar="FILE",
    help="As in opperf.",
)
def ops(
    json_file: Path | None,
    markdown_file: Path | None,
    opperf_file: Path | None,
    form: str | None,
    out_file: Path | None,
    profiler: str,
    model: str | None,
    **arguments: Any,
) -> int:
    """Measure every operator of a framework, forward and backward, and store the results.

    \b
      paceline ops --backend torch --markdown operators.md
      paceline ops --backend numpy -k fft --dtype float64 --python other/bin/python
      paceline ops --backend torch --from-model resnet18
    """
    from paceline.record.ops import ops
    from paceline.report import operators
    from paceline.report.streams import print_lines

    if form == "md" or (form is None and out_file and out_file.suffix == ".md"):
        markdown_file = _only_file(out_file, markdown_file, "--markdown")
    elif form or out_file:
        opperf_file = _only_file(out_file, opperf_file, "--opperf")
    if model is not None:
        others = {"markdown_file": markdown_file, "opperf_file": opperf_file}
        return _from_model(
            model, json_file, {**arguments, **others, "profiler": profiler == "native"}
        )
    if not arguments["backend"]:
        raise click.UsageError("Name a framework with --backend, or a model with --from-model.")
    recording, cases = recorded(
        ops, json_file, NO_POINTS, **arguments, profiler=profiler == "native"
    )
    lines = operators.lines_of(recording, cases)
    options.write(markdown_file, lambda: operators.render_operators_markdown(recording, lines))
    options.write(opperf_file, lambda: operators.render_opperf(lines))
    stderr = options.takes_stdout(json_file, markdown_file, opperf_file)
    print_lines(operators.operator_lines(lines), stderr)
    return report_recording(recording, json_file, stderr, table=False)


def _only_file(out_file: Path | None, named_file: Path | None, flag: str) -> Path:
    if out_file and named_file and out_file != named_file:
        raise click.UsageError(f"-o and {flag} name two files for one report; keep one.")
    return out_file or named_file or Path("-")


def _from_model(model: str, json_file: Path | None, arguments: dict[str, Any]) -> int:
    from paceline.record.from_model import from_model
    from paceline.report.model_suites import model_suite_lines
    from paceline.report.streams import print_lines

    for option in click.get_current_context().command.params:
        given = arguments.pop(option.name) if option.name in _FOR_ALL_OPERATORS else None
        if given is not False and given not in (None, ()):  # --warmup may be 0
            raise click.UsageError(f"{option.opts[-1]} does not go with --from-model.")
    recording = recorded(from_model, json_file, NO_POINTS, model=model, **arguments)
    stderr = options.takes_stdout(json_file)
    assert recording.model is not None
    print_lines(model_suite_lines(recording.model), stderr)
    return report_recording(recording, json_file, stderr, table=False)
