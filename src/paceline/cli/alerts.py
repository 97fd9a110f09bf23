from pathlib import Path
from typing import Any

import click

from paceline.cli import options
from paceline.cli.detect import list_alerts, listing
from paceline.model.errors import EXIT_FINE, EXIT_NOT_MEASURED


@click.group(invoke_without_command=True)
@listing
@click.pass_context
def alerts(context: click.Context, /, **arguments: Any) -> int | None:
    """List the alerts, or accept, dismiss or reopen one.

    \b
      paceline alerts --all
      paceline alerts show 3fa9
      paceline alerts accept 3fa9 --note "The price of the overflow check"
    """
    if context.invoked_subcommand is None:
        return list_alerts(**arguments)
    # An option before the subcommand means what it would after it.
    given = {name: value for name, value in arguments.items() if value}
    context.default_map = {context.invoked_subcommand: given}
    return None


@alerts.command("list")
@listing
def list_all(**arguments: Any) -> int:
    """List the open alerts, which is the default.

    \b
      paceline alerts list --all --last 50
    """
    return list_alerts(**arguments)


@alerts.command()
@click.argument("alert", metavar="ID")
@options.store
@options.output("json", "the alert as JSON")
def show(alert: str, json_file: Path | None, **arguments: Any) -> int:
    """Show an alert with everything that moved.

    \b
      paceline alerts show 3fa9
    """
    from paceline.history.alerts import find_alert
    from paceline.nightly.detect import detect
    from paceline.report.alerts import alert_lines
    from paceline.report.json_report import render_json
    from paceline.report.streams import Notices, print_lines

    found = find_alert(detect(**arguments, progress=Notices()).alerts, alert)
    options.write(json_file, lambda: render_json(found))
    print_lines(alert_lines(found, whole=True), stderr=options.takes_stdout(json_file))
    return EXIT_FINE


def _add_decision(name: str, state: str, meaning: str, note: str) -> None:
    @alerts.command(name, help=f'{meaning}\n\n\b\n  paceline alerts {name} 3fa9 --note "{note}"')
    @click.argument("ids", nargs=-1, required=True, metavar="ID...")
    @click.option("--note", default="", metavar="TEXT", help="Why, for those who come later.")
    @options.store
    def command(**arguments: Any) -> int:
        from paceline.model.alerts import State
        from paceline.nightly.alert_decisions import decide
        from paceline.report.stored import undelivered
        from paceline.report.streams import Notices, print_lines

        ids, delivery = decide(**arguments, state=State(state), progress=Notices())
        print_lines(f"The alert {identity} is now {state}." for identity in ids)
        print_lines(undelivered(delivery), stderr=True)
        return EXIT_NOT_MEASURED if delivery.waiting else EXIT_FINE


_add_decision("accept", "accepted", "The change is real, and will stay.", "The overflow check")
_add_decision("dismiss", "dismissed", "The change is not real.", "The runner was throttled")
_add_decision("reopen", "open", "Undo an acceptance or a dismissal.", "Users noticed")
