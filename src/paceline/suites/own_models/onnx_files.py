"""Runs a user's ONNX file on ONNX Runtime, with inputs that are made up from its declarations."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any

from paceline.suites import shapes
from paceline.suites.framework import Call, Unavailable
from paceline.suites.own_models.model import (
    DEFAULT_LENGTH,
    DEFAULT_NEW_TOKENS,
    DEFAULT_SAMPLES,
    Loaded,
    OwnModel,
    require,
    shape_params,
)
from paceline.suites.tensors import Tensor

_FATAL_ONLY = 4  # errors are raised as well as logged
_IMAGE_SIDE, _CHANNELS = 224, 3
_TOKENS = 100  # are drawn from so many, which any real vocabulary has


class OnnxModel(OwnModel):
    """An ONNX file. It generates if it takes and returns a cache as Hugging Face's exports do."""

    def import_framework(self) -> None:
        require("onnxruntime", "an ONNX model")

    def load(self) -> Loaded:
        from paceline.suites.numpy_tensors import make_array
        from paceline.suites.onnxruntime import decoding

        session, spec = self._open_session(), self.spec
        device = None if self.ctx == "cpu" else int(self.ctx.partition(":")[2])
        if any("float16" in each.type for each in (*session.get_inputs(), *session.get_outputs())):
            self.tolerance = shapes.tolerance("float16")
        if decoding.is_decoder(session):
            self.refuse(["shapes"], "which generates; use --batch and --length")
            batch, length = spec["batch"] or 1, spec["length"] or DEFAULT_LENGTH
            tokens = DEFAULT_NEW_TOKENS if spec["new_tokens"] is None else spec["new_tokens"]
            generation = decoding.generation(session, batch, length, max(1, tokens), device)
            params = {
                "batch": batch,
                "length": length,
                **({"new_tokens": tokens} if tokens else {}),
            }
            return Loaded(generation if tokens else functools.partial(generation.run, 1), params)
        self.refuse(["new_tokens"], "which takes no cache of keys and values")
        tensors = self._input_tensors(session.get_inputs())
        feeds = {name: make_array(each, seed) for seed, (name, each) in enumerate(tensors.items())}
        sized = [(name, each.shape) for name, each in tensors.items() if each.shape]
        shown = {name: shape for n, (name, shape) in enumerate(sized) if _is_new(shape, sized[:n])}
        batch = sized[0][1][0] if sized else 1
        return Loaded(_call(session, feeds, device), {"batch": batch, **shape_params(shown)})

    def _open_session(self) -> Any:
        import onnxruntime

        from paceline.suites.onnxruntime import cuda

        path, options = os.path.realpath(self.spec["path"]), onnxruntime.SessionOptions()
        # Weights must be beside the file that a link leads to, except in the hub's cache of links.
        if not path.lower().endswith(".onnx"):
            path = os.path.abspath(self.spec["path"])
        options.log_severity_level = _FATAL_ONLY
        if self.ctx == "cpu":
            return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        device = int(self.ctx.partition(":")[2])
        if not cuda.has_device(device):
            raise Unavailable(f"ONNX Runtime has no device {self.ctx} here; use --ctx cpu")
        return cuda.create_session(path, options, device, exact_arena=False)

    def _input_tensors(self, declared: Sequence[Any]) -> dict[str, Tensor]:
        """Describe a tensor for each input. An open size that has a name is the same in all."""
        from paceline.suites.onnxruntime.decoding import element_type

        given = self.spec["shapes"]
        sizes: dict[Any, int] = {}
        self.check_shape_names([each.name for each in declared])
        for each in declared:
            if each.name in given:
                self._check_shape(each, given[each.name])
                sizes.update(zip(each.shape, given[each.name]))
        tensors, used = {}, set()
        for each in declared:
            dtype = element_type(each)
            if dtype is None:
                raise Unavailable(f"the input {each.name} of {self.spec['name']} holds no numbers")
            shape = list(given.get(each.name) or each.shape)
            for axis, size in enumerate(shape):
                if not isinstance(size, int):
                    role, usual = _role_of_size(size or "", axis, len(shape))
                    if (each.name, role, len(shape)) == ("input_values", "length", 2):
                        usual = DEFAULT_SAMPLES  # Hugging Face's name for sound
                    is_given = size is not None and size in sizes
                    shape[axis] = sizes[size] if is_given else self.spec.get(role) or usual
                    used.add("" if is_given else role)
            tensors[each.name] = _tensor_for(each.name, shape, dtype)
        why = "which leaves no such size open" + " once --shape is applied" * bool(given)
        self.refuse(sorted({"batch", "length"} - used), why)
        return tensors

    def _check_shape(self, declared: Any, shape: Sequence[int]) -> None:
        """Raise `Unavailable` if a shape contradicts the sizes that the file has fixed."""
        fixed = [isinstance(a, int) and a != b for a, b in zip(declared.shape, shape)]
        if declared.shape and (len(declared.shape) != len(shape) or any(fixed)):
            wanted = " x ".join(str(size or "any") for size in declared.shape)
            raise Unavailable(f"the input {declared.name} of {self.spec['name']} must be {wanted}")


def _is_new(shape: Sequence[int], earlier: Sequence[tuple[str, Sequence[int]]]) -> bool:
    """Return whether no earlier input has this shape. A mask's would only repeat its input's."""
    return all(shape != other for _, other in earlier)


def _role_of_size(name: str, axis: int, rank: int) -> tuple[str, int]:
    """Guess what an open size stands for, and return that with its default."""
    if axis == 0 or "batch" in name.lower():
        return "batch", 1
    if "channel" in name.lower() or (rank == 4 and axis == 1):
        return "channels", _CHANNELS
    return ("side", _IMAGE_SIDE) if rank >= 4 else ("length", DEFAULT_LENGTH)


def _tensor_for(name: str, shape: Sequence[int], dtype: str) -> Tensor:
    """Describe values that are valid for an input, judging by its name and type."""
    if "mask" in name.lower():
        return Tensor(shape, dtype, "count", [1])
    if "int" not in dtype:
        return Tensor(shape, dtype, "bool" if dtype == "bool" else "signed")
    return Tensor(shape, dtype, "index", [_TOKENS if name == "input_ids" else 2])


def _call(session: Any, feeds: dict[str, Any], device: int | None) -> Call:
    """Return a call that runs the session. On a GPU, its tensors stay there."""
    from paceline.suites.onnxruntime import cuda

    names = [output.name for output in session.get_outputs()]
    if device is None:
        return functools.partial(session.run, names, feeds)
    return cuda.bound_call(session, names, feeds, device)
