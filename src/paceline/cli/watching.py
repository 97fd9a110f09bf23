"""The commands that watch a project every night: nightly, detect, alerts and notify."""

from typing import Any

import click

from paceline.cli.flags import combine, flags_of, store_flag
from paceline.cli.outputs import Outputs, output_flags, show_progress_or_error
from paceline.model.errors import EXIT_NOT_MEASURED, EXIT_OK, EXIT_REGRESSION, UsageError
from paceline.model.options import NightlyOptions
from paceline.model.shared_options import ThresholdOptions

_KINDS = ("step", "failure", "drift", "environment", "definition", "silence")

_filter_flags = combine(
    click.option(
        "-k",
        "keywords",
        multiple=True,
        metavar="TEXT",
        help="Only alerts with this text in a case, metric, author, subject or reason. Repeatable.",
    ),
    click.option(
        "--testbed", "testbeds", multiple=True, metavar="NAME", help="Only alerts on this testbed."
    ),
    click.option(
        "--kind",
        "kinds",
        multiple=True,
        type=click.Choice(_KINDS, case_sensitive=False),
        help="Only alerts of this kind.",
    ),
    click.option("--before", metavar="DATE", help="Only alerts that began before this day."),
    click.option("--under", metavar="5%", help="Only alerts whose present size is below this."),
    click.option("--ended", is_flag=True, help="Only alerts whose series are no longer measured."),
)
_alert_list_flags = combine(
    _filter_flags,
    click.option(
        "--sort",
        type=click.Choice(["size", "date"], case_sensitive=False),
        default="size",
        help="Print the largest present size first, which is the default, or the newest.",
    ),
    click.option("--brief", is_flag=True, help="Print one line for each alert."),
    click.option(
        "--all", "everything", is_flag=True, help="Print fixed, accepted and dismissed alerts too."
    ),
    click.option(
        "--last",
        default=20,
        type=click.IntRange(1),
        metavar="N",
        help="Print at most this many alerts. The default is 20.",
    ),
    click.option(
        "--strict",
        is_flag=True,
        help="Exit with 1 if an alert is open, and with 2 if the store has no history.",
    ),
    store_flag,
    output_flags(json="the selected alerts, whatever their state, as JSON"),
)


@click.command()
@flags_of(NightlyOptions)
@click.option("--strict", is_flag=True, help="Exit with 1 while a confirmed alert is open.")
@output_flags(json="what the job did as JSON")
def nightly(outputs: Outputs, strict: bool, **arguments: Any) -> int:
    """Measure the new commits, find what got slower, and tell its author.

    It measures new commits against a reference commit and stores the results. Then it detects
    changes, confirms and bisects each new alert, profiles the commits it found, sends the messages
    and rebuilds the dashboard. The default tier is nightly. The job can be killed at any point and
    run again.

    It exits with 0 whether or not there are alerts. It exits with 3 if a case fails at HEAD, or if
    something could not be stored or sent.

    \b
      paceline nightly --store git:paceline-log
      paceline nightly --tier weekly --budget 6h
    """
    from paceline.model.alerts import State
    from paceline.nightly.job import nightly
    from paceline.report.nightly import night_lines, problem_lines
    from paceline.report.streams import print_lines

    with show_progress_or_error(outputs, {"runs": [], "alerts": []}) as progress:
        night = nightly(NightlyOptions(**arguments, progress=progress))
    outputs.write_json(night)
    outputs.print(night_lines(night))
    print_lines(problem_lines(night), stderr=True)
    confirmed = any(alert.state is State.OPEN and not alert.waiting for alert in night.alerts)
    return EXIT_REGRESSION if strict and confirmed else night.exit_code


@click.command()
@flags_of(ThresholdOptions)
@_alert_list_flags
def detect(**arguments: Any) -> int:
    """Find lasting changes in the stored history, and group them into alerts.

    An alert is all the changes for the worse that one range of commits caused. New alerts are
    stored, so that they keep their ids, and the open ones are printed.

    \b
      paceline detect
      paceline detect --threshold 5% --strict --json alerts.json
    """
    return _detect_and_print(**arguments)


def _detect_and_print(
    outputs: Outputs,
    everything: bool,
    last: int,
    strict: bool,
    sort: str,
    brief: bool,
    store: str | None,
    threshold: str | None = None,
    **conditions: Any,
) -> int:
    """Find and print the store's alerts, and return the exit code."""
    from msgspec import structs

    from paceline.history.ranking import by_rank
    from paceline.model.alerts import State
    from paceline.nightly.alert_decisions import parse_filter, select_alerts
    from paceline.nightly.detect import detect
    from paceline.report.alerts import detection_lines
    from paceline.report.progress_display import show_progress

    wanted = parse_filter(**conditions)
    with show_progress() as progress:
        detection = detect(store=store, threshold=threshold, progress=progress)
    selected = select_alerts(detection, wanted)
    outputs.write_json(structs.replace(detection, alerts=tuple(selected)))
    if strict and not detection.series:  # otherwise a mistyped store would always pass
        raise UsageError(f"--strict has nothing to judge. {detection.notes[-1]}")
    ordered = by_rank(selected) if sort == "size" else selected
    open_alerts = [alert for alert in ordered if alert.state is State.OPEN]
    outputs.print(detection_lines(detection, ordered if everything else open_alerts, last, brief))
    return EXIT_REGRESSION if strict and open_alerts else EXIT_OK


@click.group(invoke_without_command=True)
@_alert_list_flags
@click.pass_context
def alerts(context: click.Context, /, **arguments: Any) -> int | None:
    """List the alerts, or accept, dismiss or reopen one.

    Wherever a command takes an alert's ID, the start of it is enough.

    \b
      paceline alerts --brief -k matmul
      paceline alerts show 3fa9
      paceline alerts accept 3fa9 --note "The price of the overflow check"
    """
    if context.invoked_subcommand is None:
        return _detect_and_print(**arguments)
    # A flag before the subcommand means the same as after it.
    given = {name: value for name, value in context.params.items() if value}
    context.default_map = {context.invoked_subcommand: given}
    return None


@alerts.command("list")
@_alert_list_flags
def list_alerts(**arguments: Any) -> int:
    """List the open alerts, as `paceline alerts` alone does.

    \b
      paceline alerts list --all --last 50
    """
    return _detect_and_print(**arguments)


@alerts.command("show")
@click.argument("alert_id", metavar="ID")
@store_flag
@output_flags(json="the alert as JSON")
def show_alert(alert_id: str, outputs: Outputs, store: str | None) -> int:
    """Show one alert, with every series that changed.

    \b
      paceline alerts show 3fa9
    """
    from paceline.history.alerts import find_alert
    from paceline.nightly.detect import detect
    from paceline.report.alerts import alert_lines
    from paceline.report.progress_display import show_progress

    with show_progress() as progress:
        alert = find_alert(detect(store=store, progress=progress).alerts, alert_id)
    outputs.write_json(alert)
    outputs.print(alert_lines(alert, whole=True))
    return EXIT_OK


def _add_decision_command(name: str, state: str, summary: str, example: str) -> None:
    """Add the subcommand `alerts NAME`, which puts alerts into `state`."""

    text = (
        f"{summary}\n\nName them by ID, or select them with the flags.\n\n\b\n"
        f'  paceline alerts {name} 3fa9 --note "{example}"\n'
        f"  paceline alerts {name} --before 2025-01-01 --under 5% --dry-run"
    )

    @alerts.command(name, help=text)
    @click.argument("ids", nargs=-1, metavar="[ID]...")
    @click.option(
        "--note", default="", metavar="TEXT", help="Your reason, which is stored with the decision."
    )
    @_filter_flags
    @click.option("--dry-run", is_flag=True, help="List the alerts, and change none.")
    @store_flag
    def command(
        ids: tuple[str, ...], note: str, dry_run: bool, store: str | None, **conditions: Any
    ) -> int:
        from paceline.model.alerts import State
        from paceline.model.units import plural
        from paceline.nightly.alert_decisions import decide_alerts, parse_filter
        from paceline.report.alert_summary import alert_size, headline
        from paceline.report.alerts import brief_lines
        from paceline.report.progress_display import show_progress
        from paceline.report.stored import undelivered_lines
        from paceline.report.streams import print_lines

        with show_progress() as progress:
            chosen, delivery = decide_alerts(
                ids,
                State(state),
                note,
                wanted=parse_filter(**conditions),
                dry_run=dry_run,
                store=store,
                progress=progress,
            )
        if delivery is None:
            print_lines([*brief_lines(chosen), f"Would {name} {plural(len(chosen), 'alert')}."])
            return EXIT_OK
        print_lines(
            f"The alert {alert.id} is now {state}. {headline(alert)} ({alert_size(alert)})"
            for alert in chosen
        )
        print_lines(undelivered_lines(delivery), stderr=True)
        return EXIT_NOT_MEASURED if delivery.waiting else EXIT_OK


_add_decision_command(
    "accept", "accepted", "Close alerts whose change is real and will stay.", "The overflow check"
)
_add_decision_command(
    "dismiss", "dismissed", "Close alerts whose change is not real.", "The runner was throttled"
)
_add_decision_command("reopen", "open", "Open accepted or dismissed alerts again.", "Users noticed")


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option(
    "--dry-run", is_flag=True, help="Print the messages and their recipients, and send nothing."
)
@store_flag
@output_flags(json="which messages were sent, were held back or failed, as JSON")
def notify(outputs: Outputs, **arguments: Any) -> int:
    """Send the open alerts to the channels in the config.

    Each alert is sent once on each channel, however often this runs. With IDs, only those alerts
    are sent.

    \b
      paceline notify --dry-run
      paceline notify 3fa9
    """
    from paceline.nightly.notify import notify
    from paceline.report.nightly import notified_lines
    from paceline.report.progress_display import show_progress

    with show_progress() as progress:
        notified = notify(**arguments, progress=progress)
    outputs.write_json(notified)
    outputs.print(notified_lines(notified))
    return notified.exit_code
