"""Builds the command with which a reader can measure a result or an alert again."""

import dataclasses
from collections.abc import Sequence

from msgspec import structs

from paceline.config.settings import Config
from paceline.model.alerts import Alert, Kind
from paceline.model.naming import TIERS
from paceline.model.option_records import list_flags
from paceline.model.options import CompareOptions
from paceline.model.results import ROLES, Result, SideSummary, Verdict
from paceline.model.suites import SuiteRequest, built_in_suite_of
from paceline.model.units import format_threshold
from paceline.sources.trees import Tree
from paceline.system.platform import quote


def comparison_command(
    options: CompareOptions, config: Config, trees: Sequence[Tree], summaries: Sequence[SideSummary]
) -> list[str]:
    """Return the words of a command that repeats a comparison, without `-k` and `--regex`.

    Exclusions stay, since the name of one case may be a part of another's. Commits are named by
    hash, since a branch moves. Variables are taken from `summaries`, in which secrets are hidden.
    """
    words = ["paceline", "compare"]
    if options.base is not None:
        words += [tree.commit[:12] for tree in trees if tree.commit and not tree.uncommitted]
    normalised = dataclasses.replace(
        options,
        threshold=options.threshold and format_threshold(config.threshold),
        bound=options.bound and format_threshold(config.bound),
    )
    words += _reproduced_flags(normalised)
    for role, summary in zip(ROLES, summaries, strict=True):
        for name, value in summary.env.items():
            words += [f"--{role}-env", f"{name}={value}"]
    return words + suite_flags(options.suite_request())


def _reproduced_flags(options: CompareOptions) -> list[str]:
    """Return the flags that the user set and that are declared with `reproduce=True`, as words."""
    words = []
    for field, flag in list_flags(CompareOptions):
        value = getattr(options, field.name)
        if not flag.reproduce or value in (field.default, ""):
            continue
        if isinstance(value, bool):
            words.append(flag.names[-1].split("/")[0 if value else -1])
        else:
            for each in value if isinstance(value, list | tuple) else [value]:
                words += [flag.names[-1], str(each)]
    return words


def suite_flags(request: SuiteRequest) -> list[str]:
    """Return the flags that select the same built-in suites and settings, as words."""
    settings = request.settings
    flags = [("--suite", name) for name in request.suites]
    flags += [(f"--{key}", settings[key]) for key in ("dtype", "ctx") if key in settings]
    flags += [("--import", module) for module in settings.get("imports", ())]
    return [word for flag in flags for word in flag] + request.model_flags()


def add_reproduce_command(result: Result, command: Sequence[str]) -> Result:
    """Add the command that measures its case alone to a regressed, failed or undecided result."""
    if result.verdict not in (Verdict.REGRESSED, Verdict.FAILED, Verdict.INCONCLUSIVE):
        return result
    return structs.replace(result, reproduce=" ".join(map(quote, [*command, "-k", result.case])))


def alert_command(alert: Alert, config: Config) -> str:
    """Return the command for an alert's worst change.

    That is `compare` for one commit, `bisect` for a range, and `show` if no commit is to blame.
    """
    change, good, bad = alert.changes[0], alert.good, alert.bad
    if not (good and bad) or alert.kind in (Kind.ENVIRONMENT, Kind.DEFINITION):
        return " ".join(map(quote, ["paceline", "show", change.name, *alert.store_flags]))
    ends = [commit[:12] if len(commit) >= 40 else commit for commit in (good, bad)]
    if alert.is_one_commit or alert.kind is Kind.DRIFT:
        words = ["paceline", "compare", *ends, "-k", change.case, "--tier", TIERS[-1]]
    else:
        words = ["paceline", "bisect", *ends, "-k", change.case, *alert.store_flags]
    if (suite := built_in_suite_of(change.case)) and suite not in config.suites:
        words += ["--suite", suite]
    return " ".join(map(quote, words))
