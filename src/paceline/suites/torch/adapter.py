"""PyTorch's operators, forward and backward."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch

from paceline.suites.families import Family
from paceline.suites.framework import (
    Call,
    Entry,
    Form,
    Framework,
    LeftOut,
    Work,
    forms_from_signature,
    leaves,
)
from paceline.suites.tensors import Summary, Tensor
from paceline.suites.torch import private_api, profiles, schemas
from paceline.suites.torch.tensors import make_tensor, synchronised, torch_dtype


class Adapter(Framework):
    """The adapter for PyTorch, whose operators come from its dispatcher."""

    has_strides = True
    families = (
        Family(r"conv_tbc", ["t n c; 3 c c; c"]),
        Family(
            r"fractional_max_pool\dd",
            ["n c h h; n c 2:unit", "n c d d d; n c 3:unit"],
            {"output_size": "*2"},
        ),
        Family(
            r"(fused_moving_avg_obs_)?fake_quant\w+channel_affine\w*",
            ["a b; a:unit; a:count.int32<0"],
            {"axis": 0},
        ),
        Family(r"fake_quantize_per_tensor_affine\w*", ["a b; 1:unit; 1:count.int32<0"]),
        Family(r"(linalg_)?(pinv|matrix_rank)", ["s s:definite; 1:count.float32<0"]),
        Family(r"(lin|log)space", [], {"start": 0, "end": 1, "steps": "=l"}),
        Family(r"unique_dim\w*", ["a 4:int"], {"dim": 0}),
        Family(r"view_as_complex_copy", ["l/2 2"]),
        Family(r"as_strided_(copy|scatter)", ["a b"], {"size": "=a b", "stride": "=1 a"}),
        Family(r"permute_copy", ["a b"]),
        Family(r"(narrow|unfold)_copy", ["a b"], {"size|length|step": "=a/2"}),
        Family(r"histogramdd", ["l/2 2"], {"bins": "=h h"}),
        Family(r"range|arange", [], {"start": 0, "end": "=l"}),
        Family(r"randperm|eye|fft_r?fftfreq", [], {"n|m": "=a"}),
        Family(r"tri[lu]_indices", [], {"row|col": "=a"}),
    )

    def __init__(self, ctx: str) -> None:
        super().__init__(ctx)
        if ctx != "cpu":
            torch.cuda.set_device(ctx)

    def has_device(self) -> bool:
        return int(self.ctx.partition(":")[2]) < int(torch.cuda.device_count())

    def start_pool(self) -> bool:
        torch.ones(2**18).exp()
        return True

    @contextlib.contextmanager
    def probing(self) -> Iterator[None]:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)

    def operators(self) -> Iterable[str]:
        return schemas.registry()

    def adopt(self, operator: Any) -> str:
        schemas.registry.cache_clear()  # it may have been registered a moment ago
        name = _operator_name(operator)
        self.adopted[name] = operator
        return name

    def forms(self, name: str) -> Sequence[Form]:
        given = self.adopted.get(name)
        if isinstance(given, torch.nn.Module):
            return forms_from_signature(given.forward)
        # A Python function such as `F.layer_norm` has arguments of its own; its operator's schema
        # still tells which are tensors.
        if inspect.isfunction(given) and given.__code__.co_argcount:
            known = schemas.kinds_by_name(name)
            return [
                Form(
                    [each._replace(kind=known.get(each.name, "any")) for each in form.parameters],
                    form.name,
                )
                for form in forms_from_signature(given)
            ]
        return (
            forms_from_signature(given)
            if given and name not in schemas.registry()
            else schemas.forms(name, bool(given))
        )

    def tensor(self, spec: Tensor, seed: int) -> Any:
        return make_tensor(spec, seed, self.ctx)

    def dtype(self, name: str) -> Any:
        return torch_dtype(name)

    def to_numpy(self, value: Any) -> Any:
        """Return a tensor unchanged, since `summarise` and `sample` here need no NumPy."""
        return value if isinstance(value, torch.Tensor) else None

    def _bind_and_call(self, name: str, form: Form, arguments: dict[str, Any]) -> tuple[Call, Any]:
        """Find a function for the operator that accepts the arguments, by calling it.

        Return the call with its arguments bound, and its first result.
        """
        if any(each.name == "device" for each in form.parameters) and not self.arrays(arguments):
            arguments = {**arguments, "device": torch.device(self.ctx)}
        positional, keywords = form.split(arguments)
        *preferred, fallback = (
            [self.adopted[name]] if name in self.adopted else schemas.callables(name, form.name)
        )
        for function in preferred:
            call = functools.partial(function, *positional, **keywords)
            try:
                return call, call()
            except TypeError:  # its arguments are not the schema's
                continue
        call = functools.partial(fallback, *positional, **keywords)
        return call, call()

    def forward(self, name: str, form: Form, arguments: dict[str, Any]) -> Work:
        return Work(synchronised(self._bind_and_call(name, form, arguments)[0], self.ctx))

    def backward(self, name: str, form: Form, arguments: dict[str, Any]) -> Work:
        inputs = [
            each for each in self.arrays(arguments) if each.is_floating_point() or each.is_complex()
        ]
        if not inputs:
            raise LeftOut("it has no floating-point input")
        try:
            return self._gradient_work(name, form, arguments, inputs, len(inputs))
        except RuntimeError:  # some inputs, such as running statistics, may not ask for gradients
            return self._gradient_work(name, form, arguments, inputs, 1)

    def _gradient_work(
        self, name: str, form: Form, arguments: dict[str, Any], inputs: list[Any], count: int
    ) -> Work:
        """Run the forward pass, and set up the gradients of the first `count` of `inputs`."""
        # New leaves, so that a tensor that the user handed in is left as it was.
        leaves_by_id = {
            id(each): each.detach().requires_grad_(n < count) for n, each in enumerate(inputs)
        }
        new_arguments = {
            key: [leaves_by_id.get(id(item), item) for item in value]
            if isinstance(value, list)
            else leaves_by_id.get(id(value), value)
            for key, value in arguments.items()
        }
        outputs = [
            each
            for each in self.arrays(self._bind_and_call(name, form, new_arguments)[1])
            if each.requires_grad
        ]
        if not outputs:
            raise LeftOut("it has no gradient")
        specs = [Tensor(each.shape, str(each.dtype).rpartition(".")[2], "unit") for each in outputs]
        output_gradients = [
            self.tensor(spec, 99).to(out.device) for spec, out in zip(specs, outputs)
        ]
        wanted = [each for each in leaves_by_id.values() if each.requires_grad]
        call = private_api.gradient_call(outputs, output_gradients, wanted)
        call()
        return Work(synchronised(call, self.ctx))

    def summarise(self, result: Any, arguments: dict[str, Any]) -> Summary:
        outputs = [each for each in self.arrays(result) if each.layout == torch.strided]
        storages = {_storage_address(each) for each in self.arrays(arguments)}
        floats = (each for each in outputs if each.is_floating_point() or each.is_complex())
        return Summary(
            elements=sum(each.numel() for each in outputs),
            finite=all(bool(each.isfinite().all()) for each in floats),
            views=all(_storage_address(each) in storages for each in outputs),
        )

    def sample(self, result: Any, count: int) -> list[float]:
        flats = (each.detach().flatten() for each in leaves(result))
        return [n for f in flats for n in f[:: max(1, len(f) // count)][:count].double().tolist()]

    def peak_memory(self, call: Call) -> int | None:
        return profiles.peak_bytes(call, self.ctx)

    def compute_seconds(self, call: Call, runs: int) -> float:
        return profiles.kernel_seconds(call, runs, self.ctx)

    def kernels(self, dtype: str) -> Iterable[Entry]:
        from paceline.suites.torch.kernels import entries

        return entries(self.ctx, dtype)

    def models(self, dtype: str, files: Sequence[str]) -> Iterable[Entry]:
        from paceline.suites.torch.models import entries

        return entries(self.ctx, dtype)


def _operator_name(operator: Any) -> str:
    """Return the registry's name for a function, a module, or an operator from `torch.ops`."""
    packet = getattr(operator, "overloadpacket", operator)
    if hasattr(packet, "overloads"):
        name = str(packet)
    else:
        name = private_api.custom_operator_name(operator) or str(
            getattr(operator, "__name__", type(operator).__name__)
        )
    return re.sub(r"^aten\.", "", name.replace("::", "."))


def _storage_address(tensor: Any) -> int:
    """Return the address of a tensor's memory, which its views share."""
    return int(tensor.untyped_storage().data_ptr())
