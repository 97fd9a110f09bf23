"""`compare`: judge head against base."""

import os
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import structs

from paceline.api.judging import Terms, judge
from paceline.measure import outcomes
from paceline.measure.lineup import config_edits, dropped
from paceline.model.cases import Selection, matches
from paceline.model.errors import UsageError, suggestion
from paceline.model.progress import Progress
from paceline.model.results import Comparison, Result, SideSummary, Verdict
from paceline.model.units import format_threshold, parse_duration, parse_threshold
from paceline.project.config import load_config
from paceline.project.interpreter import choose_interpreter
from paceline.project.revisions import ACCEPT_TRAILER, Revisions
from paceline.project.side_notes import side_notes
from paceline.project.sides import Prepared, Source, prepare_sides
from paceline.project.trees import Project, Tree, commit_tree, open_project, working_tree
from paceline.project.workspace import Workspace, open_workspace
from paceline.worker.platforms.processes import quote

_SECRET = re.compile(r"token|secret|passw|credential|key$", re.IGNORECASE)


def compare(
    base: str | None = None,
    head: str | None = None,
    *,
    path: str | os.PathLike[str] = ".",
    python: str | None = None,
    base_python: str | None = None,
    head_python: str | None = None,
    base_env: Mapping[str, str] | None = None,
    head_env: Mapping[str, str] | None = None,
    keywords: Sequence[str] = (),
    level: str | None = None,
    tier: str | None = None,
    threshold: str | float | None = None,
    budget: str | float | None = None,
    accept: Sequence[str] = (),
    strict: bool = False,
    progress: Progress | None = None,
) -> Comparison:
    """Judge `head` (default: the working tree) against `base`, for the project at `path`.

    Without `base`, both sides are the working tree, and differ in interpreter or settings.
    Raises `PacelineError` for wrong input, or when nothing can be measured.
    """
    began, progress = time.monotonic(), progress or Progress()
    if base is None and not (base_python or head_python or base_env or head_env):
        raise UsageError(
            "nothing to compare with; name a revision, as in `paceline compare main`, "
            "or two environments with --base-python and --head-python"
        )
    overrides = {
        **({} if threshold is None else {"threshold": parse_threshold(threshold)}),
        **({} if budget is None else {"budget": parse_duration(budget)}),
    }
    selection = Selection(tuple(as_list(keywords)), level, tier or "pr")
    project = open_project(Path(path), needs_git=base is not None)
    if head is None:
        load_config(project.root)  # before anything slow
    with open_workspace() as workspace:
        trees, trailers = _trees(project, base, head, workspace, progress)
        named = [own or python for own in (base_python, head_python)]
        interpreters = {
            name: choose_interpreter(name, trees[1].config.python, project.root)
            for name in set(named)
        }
        sources = [
            Source(tree, interpreters[name], dict(env or {}))
            for tree, name, env in zip(trees, named, (base_env, head_env), strict=True)
        ]
        same_tree = base is None
        before, after = prepare_sides(sources, same_tree, workspace, progress)
        notes = side_notes(before, after)
        config = structs.replace(trees[0].config, **overrides)
        selection = structs.replace(selection, tier=tier or config.tier)
        lineup = judge(before, after, Terms(config, selection), workspace, progress)
        summaries = _summary(before), _summary(after)

    acceptances = [outcomes.Acceptance(pattern, "--accept") for pattern in as_list(accept)]
    acceptances += [a for text in trailers for a in outcomes.parse_acceptance(text, ACCEPT_TRAILER)]
    results = [r for contest in lineup.contests for r in outcomes.results_of(contest, acceptances)]
    edits = [
        *config_edits(trees[0].config, trees[1].config),
        *lineup.edits,
        *dropped(lineup.contests),
    ]
    verdict, exit_code = outcomes.overall(results, edits, strict)

    revisions = [] if same_tree else [tree.commit for tree in trees if not tree.uncommitted]
    options = [
        ("--python", python),
        ("--base-python", base_python),
        ("--head-python", head_python),
        *(
            (f"--{role}-env", f"{key}={value}")
            for role, summary in zip(("base", "head"), summaries, strict=True)
            for key, value in summary.env.items()
        ),
        ("--threshold", format_threshold(config.threshold) if threshold else None),
        ("--tier", tier),
    ]
    command = [
        *("paceline", "compare"),
        *(commit[:12] for commit in revisions if commit),
        *(word for flag, value in options if value for word in (flag, value)),
    ]
    if not selection.keywords and not level:
        notes += _unmatched(
            {"thresholds": list(config.thresholds), "accept": [a.pattern for a in acceptances]},
            results,
            lineup.known,
        )
    return Comparison(
        verdict=verdict,
        exit_code=exit_code,
        results=tuple(_with_command(result, command) for result in outcomes.worst_first(results)),
        base=summaries[0],
        head=summaries[1],
        threshold=config.threshold,
        budget=config.budget,
        seconds=time.monotonic() - began,
        strict=strict,
        edits=tuple(edits),
        skipped=tuple(filter(None, map(outcomes.skip_of, lineup.contests))),
        notes=tuple(notes),
    )


def as_list(texts: Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _trees(
    project: Project, base: str | None, head: str | None, workspace: Workspace, progress: Progress
) -> tuple[tuple[Tree, Tree], list[str]]:
    """Both sides' files, and the accepting trailers of the commits between them."""
    label = "working tree"
    if base is None:
        if head is not None:
            raise UsageError("head needs a base to be judged against; name both revisions")
        return (
            working_tree(project, "base", label, workspace),
            working_tree(project, "head", label, workspace),
        ), []
    assert project.git is not None
    revisions = Revisions(project.git, progress)
    head_commit = revisions.resolve(head or "HEAD")
    base_commit, behind = revisions.resolve_base(base, head_commit)
    base_label = f"merge base with {base}" if behind else base
    before = commit_tree(project, "base", base_label, base_commit, workspace)
    if head is None:
        after = working_tree(project, "head", label, workspace)
    else:
        after = commit_tree(project, "head", head, head_commit, workspace)
    return (before, after), revisions.accept_trailers(base_commit, head_commit)


def _summary(prepared: Prepared) -> SideSummary:
    source = prepared.source
    return SideSummary(
        label=source.tree.label,
        commit=source.tree.commit,
        python=source.interpreter.executable,
        python_version=source.interpreter.version,
        built=prepared.built is not None,
        # Reports are posted in public.
        env={key: "..." if _SECRET.search(key) else value for key, value in source.env.items()},
        threads={
            key: value for key, value in prepared.side.env.items() if key.endswith("_THREADS")
        },
    )


def _with_command(result: Result, command: list[str]) -> Result:
    if result.verdict not in (Verdict.REGRESSED, Verdict.FAILED, Verdict.INCONCLUSIVE):
        return result
    return structs.replace(result, reproduce=" ".join(map(quote, [*command, "-k", result.case])))


def _unmatched(patterns: dict[str, list[str]], results: list[Result], known: set[str]) -> list[str]:
    """A misspelt pattern would otherwise do nothing, and say nothing."""
    names = known | {result.name for result in results}
    benchmarks = {name.partition("[")[0] for name in names}
    modules = {name.rpartition(".")[0] for name in benchmarks}
    return [
        f"In {place}, {pattern!r} matches no case; "
        + suggestion(pattern, benchmarks, "`paceline list` shows the names.")
        for place, listed in patterns.items()
        for pattern in listed
        if pattern.rpartition(".")[0] not in set(listed) - modules
        and not any(matches(pattern, name) for name in names)
    ]
