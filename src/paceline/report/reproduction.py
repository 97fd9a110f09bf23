"""The command that measures a result or an alert again."""

from collections.abc import Mapping, Sequence

from msgspec import structs

from paceline.config.settings import Config
from paceline.model.alerts import Alert, Kind
from paceline.model.naming import TIERS
from paceline.model.results import ROLES, Result, SideSummary, Verdict
from paceline.model.suites import SuiteRequest, built_in_suite
from paceline.sources.trees import Tree
from paceline.system.platform import quote


def comparison_command(
    trees: Sequence[Tree], summaries: Sequence[SideSummary], flags: Mapping[str, str | None]
) -> list[str]:
    """With commits by hash, since a branch moves. `trees` is empty where no revision was named."""
    words = ["paceline", "compare"]
    words += [tree.commit[:12] for tree in trees if tree.commit and not tree.uncommitted]
    words += [word for flag, value in flags.items() if value for word in (flag, value)]
    for role, summary in zip(ROLES, summaries, strict=True):
        for name, value in summary.env.items():
            words += [f"--{role}-env", f"{name}={value}"]
    return words


def suite_flags(request: SuiteRequest) -> list[str]:
    settings = request.settings
    flags = [("--suite", name) for name in request.suites]
    flags += [(f"--{key}", settings[key]) for key in ("dtype", "ctx") if key in settings]
    flags += [("--import", module) for module in settings.get("imports", ())]
    return [word for flag in flags for word in flag]


def with_command(result: Result, command: Sequence[str]) -> Result:
    if result.verdict not in (Verdict.REGRESSED, Verdict.FAILED, Verdict.INCONCLUSIVE):
        return result
    return structs.replace(result, reproduce=" ".join(map(quote, [*command, "-k", result.case])))


def alert_command(alert: Alert, config: Config) -> str:
    """Compares one commit with its parent, bisects a range, or else shows the series."""
    change = alert.changes[0]
    case, good, bad = change.case, alert.good, alert.bad
    for culprit in alert.culprits[:1]:
        case, good, bad = culprit.slowdowns[0].case, culprit.good, culprit.bad
    if not (good and bad) or alert.kind in (Kind.ENVIRONMENT, Kind.DEFINITION):
        return " ".join(map(quote, ["paceline", "show", change.name]))
    ends = [commit[:12] if len(commit) >= 40 else commit for commit in (good, bad)]
    if alert.kind is Kind.DRIFT or alert.commits == 1 or any(c.commit for c in alert.culprits[:1]):
        words = ["paceline", "compare", *ends, "-k", case, "--tier", TIERS[-1]]
    else:
        words = ["paceline", "bisect", *ends, "-k", case]
    if (suite := built_in_suite(case)) and suite not in config.suites:
        words += ["--suite", suite]
    return " ".join(map(quote, words))
