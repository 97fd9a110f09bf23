from pathlib import Path
from typing import Any

import click

from paceline.cli import options


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--dry-run", is_flag=True, help="Print the messages and their recipients instead.")
@options.store
@options.output("json", "what was sent, held back and failed, as JSON")
def notify(json_file: Path | None, **arguments: Any) -> int:
    """Send each open alert, or those named, once on each configured channel.

    \b
      paceline notify --dry-run
      paceline notify 3fa9
    """
    from paceline.nightly.notify import notify
    from paceline.report.json_report import render_json
    from paceline.report.messages import notified_lines
    from paceline.report.streams import Notices, print_lines

    notified = notify(**arguments, progress=Notices())
    options.write(json_file, lambda: render_json(notified))
    print_lines(notified_lines(notified), stderr=options.takes_stdout(json_file))
    return notified.exit_code
