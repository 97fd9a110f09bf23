"""The command that measures one result again."""

from collections.abc import Mapping, Sequence

from msgspec import structs

from paceline.model.results import ROLES, Result, SideSummary, Verdict
from paceline.model.suites import SuiteRequest
from paceline.project.trees import Tree
from paceline.worker.platforms.processes import quote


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
