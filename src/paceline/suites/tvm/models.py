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
_MAX_RESNET_PIXELS = 224 * 224


def entries(dtype: str, files: Sequence[str]) -> Iterator[Entry]:
    """Yield a case for each size of each model, and for each of the user's ONNX files."""
    for model in shapes.models(dtype, ()):
        (entry,) = listing.model_entries([model], _compile_network, unrolled=True)
        if model.name in _CONVOLUTIONAL:  # every process spends many seconds compiling them
            entry = entry._replace(tier="nightly" if model.tier == "pr" else "weekly")
        if model.name.startswith("resnet") and model.batch * model.size**2 > _MAX_RESNET_PIXELS:
            entry = entry._replace(build=_leave_out_as_too_slow)
        yield entry
    yield from listing.file_entries(files, _compile_network)


def _leave_out_as_too_slow() -> Work:
    raise LeftOut("untuned, one call would take tens of seconds")


def import_network(network: Network) -> tuple[Any, list[Any]]:
    """Convert an ONNX network to a Relax module. Return it and the arguments of its `main`."""
    is_built_in = not isinstance(network.model, str)
    sizes = {name: list(array.shape) for name, array in network.feeds.items()}
    # The built-in models' weights become arguments: folding them would compile each step of each
    # normalisation, which takes several times as long as the rest. A user's file may need its
    # constants to work out its shapes.
    model = network.model if is_built_in else onnx.load(network.model)
    module, weights = relax.frontend.detach_params(
        from_onnx(model, sizes, keep_params_in_input=is_built_in)
    )
    arguments = [*network.feeds.values(), *weights.get("main", ())]
    return relax.transform.DecomposeOpsForInference()(module), arguments


def _compile_network(network: Network) -> Work:
    return Program(*import_network(network)).work()
