"""`list`: the cases of the working tree."""

import os
from collections.abc import Sequence
from pathlib import Path

from paceline.builds.sides import Source, prepare_sides
from paceline.cases.discovery import discover
from paceline.cases.listing import nothing_selected
from paceline.measure.plan import may_hold_selected
from paceline.measure.programs import expand_programs
from paceline.model.cases import Selection, as_tuple
from paceline.model.listing import CaseList, ListedCase, Unloaded
from paceline.model.progress import Progress
from paceline.model.suite_folders import module_name
from paceline.model.suites import request_suites
from paceline.sources.projects import open_project
from paceline.sources.trees import working_tree
from paceline.system.workspace import open_workspace
from paceline.worker import protocol


def list_cases(
    *,
    path: str | os.PathLike[str] = ".",
    python: str | None = None,
    keywords: Sequence[str] = (),
    level: str | None = None,
    tier: str | None = None,
    suites: Sequence[str] = (),
    dtype: str | None = None,
    ctx: str | None = None,
    imports: Sequence[str] = (),
    progress: Progress | None = None,
) -> CaseList:
    """The cases that `compare` would select. Builds the project if importing it needs that."""
    progress = progress or Progress()
    project = open_project(
        Path(path), False, request_suites(suites, dtype, ctx, imports=as_tuple(imports))
    )
    with open_workspace() as workspace:
        tree = working_tree(project, "head", workspace)
        selection = Selection(as_tuple(keywords), level, tier or tree.config.tier)
        interpreter = project.interpreter(python, tree.config.python)
        [head] = prepare_sides([Source(tree, interpreter)], True, workspace, progress)
        [listing] = discover([head.side], selection, workspace, progress, probe=False)
        listing.add_commands(tree.config)
        expand_programs([listing], [head.side], selection, workspace, progress)
    cases = [
        ListedCase(case.name, case.benchmark, case.params, case.level, case.tier)
        for case in listing.cases.values()
        if selection.includes(case)
    ]
    unloaded = [
        Unloaded(module_name(file), trouble.cause, trouble.kind == protocol.SKIPPED)
        for file, trouble in listing.unloaded.items()
        if may_hold_selected(file, selection)
    ]
    if not (cases or unloaded or listing.left_out):
        raise nothing_selected(listing, selection, tree.config)
    return CaseList(
        tuple(cases), tuple(unloaded), len(listing.cases) - len(cases), tuple(listing.left_out)
    )
