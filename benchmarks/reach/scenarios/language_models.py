"""A language model from the hub, which one flag names, in a folder with no benchmark and no git."""

from pathlib import Path
from typing import Any

import click

from .. import options
from ..driver import Paceline
from ..environments import interpreter
from ..outcomes import Outcome, Share, median_seconds
from ..paths import template
from ..record import Record, recording

MODEL = "distilbert/distilgpt2"
PERCENT = 5
SECONDS = 300


@click.command("model-upgrade")
def model_upgrade() -> None:
    """Compare distilgpt2 under transformers 4.57 and 5, with default settings."""
    base, head = interpreter("transformers-4"), interpreter("transformers-5")
    with recording() as record:
        outcome = _paceline(record).compare("--base-python", base, "--head-python", head)
        record.add({}, outcome)
        results = _by_metric(outcome)
        for metric, result in results.items():
            record.figure(metric, _describe(result))
        decided = Share.of([each["verdict"] != "inconclusive" for each in results.values()])
        record.at_least("metrics decided", decided, 100)
        is_in_time = outcome.seconds <= SECONDS
        record.figure("seconds", f"{outcome.seconds:.0f}", f"at most {SECONDS}", is_in_time)


@click.command("decoding-step")
@options.rounds(1, "Comparisons.")
def decoding_step(rounds: int) -> None:
    """Plant 5% in the steps of distilgpt2 that follow its first token."""
    python = interpreter("transformers-5")
    with recording() as record:
        paceline = _paceline(record, "--python", python, "--import", "slower_step")
        (paceline.root / "slower_step.py").write_text(template("slower_step.py"))
        for _ in range(rounds):
            outcome = paceline.compare("--head-env", f"SLOWER={PERCENT}")
            record.add(dict.fromkeys(outcome.verdicts, PERCENT), outcome)
        results = [_by_metric(trial.outcome) for trial in record.trials]
        for metric in ("time_per_token", "time_to_first_token"):
            record.figure(metric, "; ".join(_describe(each[metric]) for each in results))
        later = Share.of([each["time_per_token"]["blocks"] for each in results])
        record.at_least("time_per_token blocks", later, 100)
        first = Share.of([each["time_to_first_token"]["blocks"] for each in results])
        record.at_most("time_to_first_token blocks", first, 0)
        record.figure("median seconds", f"{median_seconds(record.trials):.0f}")


@click.command("model-equal")
@options.rounds(10, "Comparisons.")
@click.option("--budget", default="10m", help="Of each comparison.")
def model_equal(rounds: int, budget: str) -> None:
    """Compare distilgpt2 with itself, in one environment."""
    python = interpreter("transformers-5")
    with recording() as record:
        paceline = _paceline(record, "--python", python, "--budget", budget)
        for _ in range(rounds):
            # Sides that did not differ at all would pass without being measured.
            record.add({}, paceline.compare("--head-env", "UNUSED=1"))
        outcomes = [trial.outcome for trial in record.trials]
        record.at_least("passed", Share.of([not (e.blocked or e.undecided) for e in outcomes]), 100)
        verdicts = [each["verdict"] for e in outcomes for each in _by_metric(e).values()]
        record.figure("metrics unchanged", Share.of([each == "unchanged" for each in verdicts]))
        record.figure("median seconds", f"{median_seconds(record.trials):.0f}")


def _paceline(record: Record, *flags: str | Path) -> Paceline:
    """Return a driver that measures the model from an empty folder."""
    folder = record.folder / "service"
    folder.mkdir()
    return Paceline(folder, ("--model", MODEL, *flags))


def _by_metric(outcome: Outcome) -> dict[str, Any]:
    return {each["metric"]: each for each in outcome.raw["report"]["results"]}


def _describe(result: dict[str, Any]) -> str:
    if not result["interval"]:
        return str(result["verdict"])
    low, high = result["interval"]
    return f"{result['verdict']}, {result['ratio']:.3f} ({low:.3f} to {high:.3f})"
