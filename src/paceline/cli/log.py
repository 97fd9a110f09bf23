import json
import re
from pathlib import Path
from typing import Any

import click

from paceline.cli import options
from paceline.cli.run import report_recording
from paceline.model.errors import EXIT_FINE


class _TakesNegatives(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """To the parser, -0.5 is an option."""
        return super().parse_args(ctx, [f" {a}" if re.match(r"-[.\d]", a) else a for a in args])


def _param(text: str) -> Any:
    """`64` is a number, as it would be in a benchmark's params. The version `2.10` is not."""
    try:
        value = (
            json.loads(text) if len(text) < 200 and len(re.findall(r"[\[{]", text)) < 8 else text
        )
    except ValueError:
        return text
    return (
        text if isinstance(value, float) and text.endswith("0") and repr(value) != text else value
    )


@click.command(cls=_TakesNegatives)
@click.argument("benchmark")
@click.argument("metric")
@click.argument("values", nargs=-1, required=True, metavar="VALUE...")
@click.option("--unit", metavar="UNIT", help="Times and sizes are stored in seconds and bytes.")
@click.option(
    "--better",
    type=click.Choice(["lower", "higher"], case_sensitive=False),
    help="Usual metric names imply it.",
)
@click.option(
    "--param",
    "params",
    multiple=True,
    callback=options.assignments,
    metavar="NAME=VALUE",
    help="A param of the case.",
)
@click.option("--commit", metavar="REV", help="The commit that it is about; the default is HEAD.")
@options.store
@options.testbed
@options.output("json", "the point as JSON")
def log(json_file: Path | None, params: dict[str, str], **arguments: Any) -> int:
    """Store one number. Several values are the samples of one point.

    Within a command benchmark, it is a metric of that measurement instead.

    \b
      paceline log resnet18 accuracy 0.76
      paceline log resnet18 latency 12.1ms 12.4ms --param batch=8
    """
    from paceline.worker.logged import is_measured

    typed = {name: _param(text) for name, text in params.items()}
    if is_measured():
        from paceline.record.log_measured import log_measured

        of_value = {k: v for k, v in arguments.items() if k not in ("commit", "store", "testbed")}
        if not log_measured(**of_value, params=typed):
            click.echo("paceline: log keeps nothing within a function benchmark", err=True)
        return EXIT_FINE
    from paceline.record.log import log
    from paceline.report.streams import Notices

    recording = log(**arguments, params=typed, progress=Notices())
    return report_recording(recording, json_file, options.takes_stdout(json_file))
