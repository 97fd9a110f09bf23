"""A model that the user names, with `--model` or in the config, and the sizes of its inputs."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from paceline.model.errors import UsageError

SUITE = "model"  # their cases are called `model.NAME`
FORMS = "a Hugging Face name or folder, an ONNX file, or module:function"

_FUNCTION = re.compile(r"(.+\.py|[^\W\d]\w*(\.[^\W\d]\w*)*):[^\W\d]\w*")
_WEIGHT_SUFFIXES = (".safetensors", ".bin")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@\w[\w./-]*)?", re.ASCII)


class ModelSpec(Struct, frozen=True):
    """Which model to load, and how large its inputs are. A size of None is the model's default."""

    name: str  # as the user wrote it
    batch: int | None = None
    length: int | None = None
    new_tokens: int | None = None
    shapes: dict[str, tuple[int, ...]] = {}  # by input
    trust_remote_code: bool = False
    tier: str = "pr"
    # The rest is filled in by `locate`, and for a hub's model once its revision is pinned.
    source: Literal["", "hub", "folder", "onnx", "function"] = ""
    # The folder or file, or the folder that a function's module is imported from. It is relative
    # to the project if it lies inside.
    path: str = ""
    revision: str = ""

    @property
    def module_file(self) -> str:
        """The path that the file of a function's module would have, or "" for any other model."""
        if not is_function(self.name):
            return ""
        module = self.name.rpartition(":")[0]
        file = module if module.endswith(".py") else module.replace(".", "/") + ".py"
        return os.path.join(self.path, file)


def is_function(name: str) -> bool:
    """Return whether a model's name has the form `module:function` or `file.py:function`."""
    return bool(_FUNCTION.fullmatch(name))


def is_own_model(name: str, start: Path) -> bool:
    """Return whether a name that might also select a case can only be meant as a model."""
    if "::" in name or "[" in name:
        return False
    is_folder = os.path.isfile(start / name / "config.json")
    return is_folder or is_function(name) or name.lower().endswith(".onnx") or "/" in name


def locate(spec: ModelSpec, start: Path, root: Path) -> ModelSpec:
    """Find out what a model's name stands for, seen from the folder `start` of the project `root`.

    A file or folder goes before a hub's model of that name. Raises `UsageError` if it is neither.
    """
    if spec.source:
        return spec
    name, path = spec.name, Path(os.path.abspath(start / os.path.expanduser(spec.name)))
    is_onnx = name.lower().endswith(".onnx")
    if os.path.isfile(path / "config.json") or (is_onnx and os.path.isfile(path)):
        is_inside = root in path.parents
        shown = path.relative_to(root).as_posix() if is_inside else str(path)
        return structs.replace(spec, source="folder" if path.is_dir() else "onnx", path=shown)
    if is_function(name):
        return structs.replace(spec, source="function", path=start.relative_to(root).as_posix())
    if os.path.isdir(path):
        raise UsageError(
            f"the folder {name} has no config.json; name one that save_pretrained wrote, "
            "or an ONNX file"
        )
    if os.path.exists(path) or name.endswith(".py"):
        raise UsageError(f"cannot load a model from {name}; name {FORMS}")
    if is_onnx or not _HUB_NAME.fullmatch(name):
        raise UsageError(f"there is no file or folder {name[:200]!r}; a model is {FORMS}")
    return structs.replace(spec, source="hub")


def paths_in_project(specs: Iterable[ModelSpec], root: Path) -> list[str]:
    """Return the files and folders inside the project that hold these models' weights."""
    paths = []
    for spec in specs:
        path = spec.path if spec.source else os.path.normpath(spec.name)
        is_inside = not os.path.isabs(path) and not path.startswith(".." + os.sep) and path != "."
        if spec.source in ("", "folder", "onnx") and is_inside and os.path.exists(root / path):
            # Exporters put the weights of a large ONNX model beside it, as NAME.onnx.data or _data.
            file = root / path
            beside = [each for each in os.listdir(file.parent) if each.startswith(file.name)]
            names = beside if file.is_file() else [file.name]
            paths += [Path(path).with_name(each).as_posix() for each in sorted(names)]
    return paths


def paths_to_share(specs: Iterable[ModelSpec], root: Path, copy: Path) -> list[str]:
    """Return the models' paths that a side's `copy` of the project has to get from the checkout.

    A model that git tracks is part of the change, so each side keeps its own.
    """
    shared = []
    for spec in specs:
        paths = paths_in_project([spec], root)
        if not all(os.path.exists(copy / each) for each in paths):
            shared += paths  # an ONNX graph is of no use with other weights than its own
        elif paths and os.path.isdir(folder := copy / paths[0]):
            # Often a folder's config is tracked, and its weights are not.
            own = os.listdir(folder)
            if not any(name.endswith(_WEIGHT_SUFFIXES) for name in own):
                missing = sorted(set(os.listdir(root / paths[0])).difference(own))
                shared += [f"{paths[0]}/{name}" for name in missing]
    return shared


def parse_shapes(typed: Mapping[str, str | Sequence[int]]) -> dict[str, tuple[int, ...]]:
    """Return the shape of each input, from text such as `1x3x224x224` or from a list of sizes."""
    shapes = {}
    for name, shape in typed.items():
        words = re.split(r"\s*[x×,]\s*", shape.strip()) if isinstance(shape, str) else shape
        if not all(re.fullmatch(r"[0-9]{1,9}", str(word)) and int(word) for word in words):
            raise UsageError(
                f"the shape of {name} must be sizes above zero, such as 1x3x224x224, "
                f"not {str(shape)[:60]!r}"
            )
        shapes[name] = tuple(map(int, words))
    return shapes
