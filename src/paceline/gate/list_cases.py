"""Lists the cases of the working tree, for `paceline list`."""

from pathlib import Path

from paceline.builds.sides import SideSource, prepare_sides
from paceline.cases.discovery import discover
from paceline.cases.selection import nothing_selected, require_each_request_met, select
from paceline.model.listing import CaseList, ListedCase, UnloadedFile
from paceline.model.options import ListOptions
from paceline.model.progress import Progress
from paceline.model.suite_folders import module_name
from paceline.sources.projects import open_project
from paceline.sources.trees import working_tree
from paceline.system.workspace import open_workspace
from paceline.worker import protocol


def list_cases(options: ListOptions) -> CaseList:
    """Return the cases that `compare` would select. The project is built if it has to be."""
    progress = options.progress or Progress()
    project = open_project(Path(options.path), False, options.suite_request())
    with open_workspace(progress) as workspace:
        tree = working_tree(project, "head", workspace)
        selection = options.selection(tree.config.tier)
        interpreter = project.interpreter(options.python, tree.config.python)
        [head] = prepare_sides([SideSource(tree, interpreter)], True, workspace, progress)
        [listing] = discover(
            [head.side], [tree.config], selection, workspace, progress, probe=False
        )
    selected = select([listing], selection)
    if not (selected or listing.left_out):
        raise nothing_selected(listing, selection, tree.config)
    require_each_request_met([listing], selection, tree.config)
    cases = [
        ListedCase(case.name, case.benchmark, case.params, case.level, case.tier)
        for case in (listing.cases[name] for name in selected.names)
    ]
    unloaded = [
        UnloadedFile(module_name(file), failure.cause, failure.kind == protocol.SKIPPED)
        for file, failure in selected.unloaded.items()
    ]
    return CaseList(
        tuple(cases), tuple(unloaded), len(listing.cases) - len(cases), tuple(listing.left_out)
    )
