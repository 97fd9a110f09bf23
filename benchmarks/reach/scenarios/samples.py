"""Records the noise on which the tests simulate whole comparisons."""

import json
import math
import random
from pathlib import Path

import click

from paceline.builds.sides import SideSource, prepare_sides
from paceline.config.settings import Config
from paceline.measure.comparison import ComparisonSettings, compare_sides, fixed_pairs
from paceline.model.cases import Selection
from paceline.model.metrics import TIME
from paceline.model.progress import Progress
from paceline.sources.projects import open_project
from paceline.sources.trees import commit_tree
from paceline.system.interpreter import choose_interpreter
from paceline.system.workspace import open_workspace

from .. import options
from ..noise import noise
from ..processes import ONE_THREAD
from ..projects import Change, make_library
from ..record import recording


@click.command()
@click.argument("output", type=click.Path(dir_okay=False))
@options.comparisons("harmless", 12)
@click.option("--pairs", default=16, help="Pairs for each change.")
@options.noise_and_seed()
def samples(output: str, harmless: int, pairs: int, noisy: bool, seed: int) -> None:
    """Write each pair's log ratios (typical, total) in millionths, by workload and change."""
    rng = random.Random(seed)
    with recording() as record, noise(seed, enabled=noisy):
        project = make_library(record.folder / "project")
        changes = [_measure(project.root, project.change(rng), pairs) for _ in range(harmless)]
    rows = (f' "{name}": {json.dumps([each[name] for each in changes])}' for name in changes[0])
    Path(output).write_text("{\n" + ",\n".join(rows) + "\n}\n")


def _measure(root: Path, change: Change, pairs: int) -> dict[str, list[list[int]]]:
    project, python = open_project(root, needs_git=True), choose_interpreter(None, None, root)
    terms = ComparisonSettings(Config(), Selection(), fixed_pairs(pairs))
    with open_workspace() as workspace:
        trees = [
            commit_tree(project, "base", "base", change.base, workspace),
            commit_tree(project, "head", "head", change.head, workspace),
        ]
        sources = [SideSource(tree, python, dict(ONE_THREAD)) for tree in trees]
        base, head = prepare_sides(sources, False, workspace, Progress())
        states = compare_sides(base, head, terms, workspace, Progress()).states
    return {
        state.case.name.rpartition(".")[2]: [
            [round(1e6 * math.log(after / before)) for before, after in forms]
            for forms in zip(state.trials[TIME].pairs, state.trials[TIME].totals, strict=True)
        ]
        for state in states
    }
