"""Planted slowdowns, and whether `explain` names their cause."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from .. import options
from ..driver import Paceline
from ..environments import interpreter
from ..noise import noise
from ..outcomes import Share
from ..paths import PACKAGE, RESULTS, template
from ..record import Record, recording
from ..repository import Repository, write_files

_SECONDS = 60


@dataclass(frozen=True)
class Plant:
    name: str
    case: str
    file: str
    old: str
    new: str
    cause: str  # a pattern for its name; empty where the edit is harmless


# ruff: noqa: E501
_LOOP = "    for word in words[:1500]:\n"
_KEEP = "    return word not in STOP\n"
_BLEND = "KERNEL void blend"
_SCALAR = '__attribute__((optimize("no-tree-vectorize"))) ' + _BLEND
_SUM = "        total += running_sum(y, 2048);\n"
_STEM, _MIX = "        x = self.conv(x)\n", "        x = self.mix(x)\n"
_DECODE = "    return scores.argmax(1).tolist()\n"
_SOFTMAX = '    last = add("Softmax", last)\n'
_UNUSED = "def unused():\n    return 1\n\n\n"
PLANTS = (
    Plant("a longer loop", "text", "pipeline.py", _LOOP, _LOOP.replace("1500", "2300"), "checksum"),
    Plant("a costlier test", "text", "pipeline.py", _KEEP, "    return word.lower() not in STOP\n", "keep"),
    Plant("more calls", "text", "pipeline.py", "in range(4)]", "in range(6)]", "checksum"),
    Plant("a deep copy", "text", "pipeline.py", "= SETTINGS\n", "= copy.deepcopy(copy.deepcopy(SETTINGS))\n", "report"),
    Plant("a copy in one layer", "arrays", "pipeline.py", "tanh(x)", "tanh(x.copy())", "activate"),
    Plant("a sleep", "arrays", "pipeline.py", "    return x @ w", "    time.sleep(0.00005)\n    return x @ w", "project"),
    Plant("a loop not vectorised", "native", "kernels.c", _BLEND, _SCALAR, "blend"),
    Plant("a compiler flag", "native", "build.sh", "-O3", "-O3 -fno-tree-vectorize", "blend"),
    Plant("more native calls", "native", "kernels.c", _SUM, _SUM + _SUM.replace("y, 2048", "x, 1536"), "running_sum"),
    Plant("a C command", "program", "kernels.c", _BLEND, _SCALAR, "blend"),
    Plant("a Python command", "script", "pipeline.py", _LOOP, _LOOP.replace("1500", "3000"), "checksum"),
    Plant("a copy in a model", "convnet", "net.py", _STEM, _STEM + "        x = x.mT.contiguous()\n", "contiguous"),
    Plant("a memory format", "convnet", "net.py", "self.norm(self.conv(x))", "self.norm(self.conv(x.mT).mT)", "conv2d|batch_norm"),
    Plant("another kernel", "convnet", "net.py", _MIX, "        with torch.backends.mkldnn.flags(enabled=False):\n    " + _MIX, "conv2d"),
    Plant("Python in a model", "convnet", "net.py", _DECODE, "    [n * n for n in range(30000)]\n" + _DECODE, "decode"),
    Plant("an ONNX node", "session", "graph.py", _SOFTMAX, _SOFTMAX + '    last = add("Sin", last)\n', "Sin"),
    Plant("harmless Python", "text", "pipeline.py", "def keep", _UNUSED + "def keep", ""),
    Plant("a new name", "arrays", "pipeline.py", "activate", "squash", ""),
    Plant("harmless C", "native", "kernels.c", _BLEND, "int unused(int n) { return n + 1; }\n" + _BLEND, ""),
    Plant("harmless model", "convnet", "net.py", "def decode", _UNUSED + "def decode", ""),
)  # fmt: skip


def _files() -> dict[str, str]:
    names = (path.stem for path in (PACKAGE / "templates/explain").iterdir())
    return {"benchmarks/" * n.startswith("bench_") + n: template(f"explain/{n}") for n in names}


def _python(case: str) -> Path | str:
    framework = {"convnet": "torch", "session": "onnxruntime"}.get(case)
    return interpreter(framework) if framework else sys.executable


@click.command()
@click.option("-k", "keyword", default="", help="Only the plants with this in their name or case.")
@options.noise_and_seed(noisy=False)
def explain(keyword: str, noisy: bool, seed: int) -> None:
    """The rank of the true cause of each planted slowdown, and NumPy's real one."""
    with recording() as record, noise(seed, enabled=noisy):
        files, repository = _files(), Repository(record.folder / "project")
        base, ranks, invented, seconds = repository.commit(files, "Base"), [], [], [0.0]
        for plant in (each for each in PLANTS if re.search(keyword, f"{each.name} {each.case}")):
            assert plant.old in files[plant.file], plant
            repository.switch("--detach", base)
            repository.commit({plant.file: files[plant.file].replace(plant.old, plant.new)}, "Edit")
            sides = base, "--python", _python(plant.case), "-k", plant.case
            took, causes = _explain(record, repository.root, plant.name, *sides)
            seconds.append(took)
            if plant.cause:
                ranks.append(
                    next((n for n, c in enumerate(causes, 1) if re.search(plant.cause, c)), 99)
                )
            else:
                invented.append(bool(causes))
        record.at_least("first", Share(sum(rank == 1 for rank in ranks), len(ranks)), 84)
        record.at_least("among three", Share(sum(rank <= 3 for rank in ranks), len(ranks)), 100)
        record.at_most("harmless edits given a cause", Share(sum(invented), len(invented)), 0)
        if re.search(keyword, "numpy"):
            seconds.append(_numpy(record))
        record.figure("longest", f"{max(seconds):.0f} s", f"{_SECONDS} s", max(seconds) <= _SECONDS)


def _explain(record: Record, root: Path, title: str, *arguments: Any) -> tuple[float, list[str]]:
    page = RESULTS / f"explain-{title.replace(' ', '-')}.html"
    finished, found = Paceline(root).call("explain", *arguments, "--html", page)
    record.details[title] = {key: found[key] for key in ("summary", "causes", "profilers", "pairs")}
    click.echo(f"\n== {title}: {finished.seconds:.0f} s\n{finished.stdout.split(os.linesep, 4)[4]}")
    return finished.seconds, [c["name"] for c in found["causes"] if c["kind"] != "memory"]


def _numpy(record: Record) -> float:
    root = record.folder / "numpy"
    write_files(root, {"benchmarks/bench_numpy.py": template("bench_numpy.py")})
    base, head = interpreter("numpy-2.2.6"), interpreter("numpy-2.3.5")
    sides = "--base-python", base, "--head-python", head
    took, causes = _explain(record, root, "numpy", *sides, "-k", "unique")
    first = next(iter(causes), "nothing")
    record.figure("np.unique", first, "native code", "unique<" in first)
    return took


@click.command("from-model")
def from_model() -> None:
    """How much of a built-in model's time its recorded operators account for."""
    with recording() as record:
        for backend in ("torch", "onnxruntime"):
            for model in ("resnet18", "transformer"):
                root = record.folder / f"{backend}-{model}"
                root.mkdir()
                terms = (
                    "--backend",
                    backend,
                    "--from-model",
                    model,
                    "--python",
                    interpreter(backend),
                )
                finished, found = Paceline(root).call("ops", *terms, "--samples", "1")
                click.echo(finished.stdout)
                suite = found["model"]
                [stand_in] = (p for p in found["points"] if p["benchmark"].endswith(".weighted"))
                cost = stand_in["value"] / suite["seconds"]
                costs = f"{suite['coverage']:.2f}, at {cost:.2f} of the cost"
                goal = "0.85 to 1.05", 0.85 <= suite["coverage"] <= 1.05
                if (backend, model) == ("torch", "transformer"):
                    goal = "", True
                record.figure(suite["case"], costs, *goal)
