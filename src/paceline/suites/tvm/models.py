"""The shared ONNX graphs and the user's files, through Relax's ONNX front end."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import onnx
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

from paceline.suites import shapes
from paceline.suites.framework import Entry, LeftOut, Work
from paceline.suites.onnx_graphs import listing
from paceline.suites.onnx_graphs.graph import Network
from paceline.suites.tvm.compiling import Program

_CONVOLUTIONAL = ("resnet18", "resnet50", "mobilenet_v2")
_MOST_RESNET_PIXELS = 224 * 224


def entries(dtype: str, files: Sequence[str]) -> Iterator[Entry]:
    for model in shapes.models(dtype, ()):
        (entry,) = listing.model_entries([model], _prepare, unrolled=True)
        if model.name in _CONVOLUTIONAL:  # every process spends many seconds compiling them
            entry = entry._replace(tier="nightly" if model.tier == "pr" else "weekly")
        if model.name.startswith("resnet") and model.batch * model.size**2 > _MOST_RESNET_PIXELS:
            entry = entry._replace(build=_too_slow)
        yield entry
    yield from listing.file_entries(files, _prepare)


def _too_slow() -> Work:
    raise LeftOut("untuned, one call would take tens of seconds")


def imported(network: Network) -> tuple[Any, list[Any]]:
    """The module and its arguments."""
    own = not isinstance(network.model, str)
    sizes = {name: list(array.shape) for name, array in network.feeds.items()}
    # Folding constant weights compiles each step of each normalisation, several times the rest of
    # the work. A user's file may need its constants to work its shapes out.
    model = network.model if own else onnx.load(network.model)
    module, weights = relax.frontend.detach_params(
        from_onnx(model, sizes, keep_params_in_input=own)
    )
    arguments = [*network.feeds.values(), *weights.get("main", ())]
    return relax.transform.DecomposeOpsForInference()(module), arguments


def _prepare(network: Network) -> Work:
    return Program(*imported(network)).work()
