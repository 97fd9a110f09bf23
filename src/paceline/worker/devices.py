"""The accelerators that a benchmark uses: how to wait for them, and what memory they report.

Nothing here imports a framework. One that the benchmark has not imported has no work to wait for.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterable, Iterator
from typing import Any, Callable, NamedTuple

from paceline.worker import private_api

Action = Callable[[], object]

_TORCH_DEVICES = ("cuda", "xpu", "mtia", "mps")


class Device(NamedTuple):
    """An accelerator, or a framework's queue of work, that a call may leave busy."""

    name: str
    wait: Action | None  # None where only a result can be waited for
    has_memory: bool = True  # it has its own, which resident memory leaves out
    # Resets the peak, and gives a function that reads how far it has risen since.
    watch_peak: Callable[[], Callable[[], int]] | None = None


def in_use(arrays: Iterable[Any] = ()) -> list[Device]:
    """Return the devices that the imported frameworks are using.

    `arrays` are those of a result, which may be on another device than the current one.
    """
    finders = {
        "torch": _torch_devices,
        "cupy": _cupy_devices,
        "tensorflow": _tensorflow_devices,
        "mxnet": _mxnet_devices,
    }
    finders["jax"] = _jax_devices
    arrays = list(arrays)
    found: list[Device] = []
    for name, finder in finders.items():
        if sys.modules.get(name) is not None:
            with contextlib.suppress(AttributeError):  # another package may have that name
                found += finder(sys.modules[name], arrays)
    return found


def _instances(values: list[Any], framework: Any, name: str) -> list[Any]:
    """Return the `values` that are instances of the framework's class called `name`."""
    return [each for each in values if isinstance(each, getattr(framework, name, ()))]


def _torch_devices(torch: Any, arrays: list[Any]) -> Iterator[Device]:
    """Yield the accelerators that PyTorch has started, or that hold one of `arrays`."""
    tensors = _instances(arrays, torch, "Tensor")
    places = {(each.device.type, each.device.index) for each in tensors}
    kinds = {kind for kind, _ in places} - {"cpu", "meta"}
    for kind in dict.fromkeys([*_TORCH_DEVICES, _extension_device_type(torch), *sorted(kinds)]):
        module: Any = getattr(torch, kind, None)
        if not hasattr(module, "synchronize") or not (kind in kinds or _is_started(torch, kind)):
            continue
        yield Device(kind, module.synchronize, watch_peak=_torch_peak_watcher(module, None))
        # Waiting for a device that holds nothing would create a context on it.
        count = module.device_count() if hasattr(module, "memory_reserved") else 0
        for index in range(count if count > 1 else 0):
            is_used = (kind, index) in places or module.memory_reserved(index)
            if is_used and index != module.current_device():
                wait = functools.partial(module.synchronize, index)
                yield Device(f"{kind}:{index}", wait, watch_peak=_torch_peak_watcher(module, index))
    xla = sys.modules.get("torch_xla")
    if xla is not None and hasattr(xla, "sync"):
        yield Device("xla", functools.partial(xla.sync, wait=True))


def _extension_device_type(torch: Any) -> str:
    """Return the name, such as `npu`, that an extension gave PyTorch's slot for other devices."""
    try:
        return str(torch.device("privateuseone").type)
    except (AttributeError, RuntimeError):  # a release without that slot for extensions
        return ""


def _is_started(torch: Any, kind: str) -> bool:
    """Return whether PyTorch has started a kind of device.

    For a kind that does not report that, return whether it is available.
    """
    module = getattr(torch, kind)
    if hasattr(module, "is_initialized"):
        return bool(module.is_initialized())
    backend = module if hasattr(module, "is_available") else getattr(torch.backends, kind)
    return bool(backend.is_available())


def _torch_peak_watcher(module: Any, index: int | None) -> Callable[[], Callable[[], int]] | None:
    """Return `Device.watch_peak` for a module such as `torch.cuda`, if it tracks a peak."""

    def watch() -> Callable[[], int]:
        module.reset_peak_memory_stats(index)
        before = module.memory_allocated(index)
        return lambda: int(module.max_memory_allocated(index) - before)

    return watch if hasattr(module, "reset_peak_memory_stats") else None


def _cupy_devices(cupy: Any, arrays: list[Any]) -> Iterator[Device]:
    """Yield CuPy's current GPU, and each that holds one of `arrays`."""
    with contextlib.suppress(RuntimeError):  # it is installed, but the machine has no GPU
        array_devices = [each.device for each in _instances(arrays, cupy, "ndarray")]
        current = cupy.cuda.Device()
        for device in {current.id: current, **{each.id: each for each in array_devices}}.values():
            yield Device(
                f"CuPy's GPU {device.id}", device.synchronize, _cupy_allocates(cupy, array_devices)
            )


def _cupy_allocates(cupy: Any, devices: list[Any]) -> bool:
    """Return whether CuPy may be holding any GPU memory."""
    pool = getattr(cupy, "get_default_memory_pool", None)
    return bool(devices) or pool is None or pool().total_bytes() > 0


def _tensorflow_devices(tf: Any, arrays: list[Any]) -> Iterator[Device]:
    """Yield TensorFlow's visible accelerators, or its CPU if that runs asynchronously."""
    config = tf.config.experimental
    kinds = [each.device_type for each in tf.config.get_visible_devices()]
    names = [f"{kind}:{kinds[:n].count(kind)}" for n, kind in enumerate(kinds) if kind != "CPU"]
    tensors = _instances(arrays, tf, "Tensor")
    # Before 2.12, the only way to wait for a device is to copy something back from it.
    wait = getattr(getattr(tf.test, "experimental", None), "sync_devices", None)
    wait = wait or functools.partial(_wait_by_copying, tf, {*names, *(t.device for t in tensors)})

    def watch(name: str) -> Callable[[], int]:
        config.reset_memory_stats(name)
        before = config.get_memory_info(name)["current"]
        return lambda: int(config.get_memory_info(name)["peak"] - before)

    for place, name in enumerate(names):
        yield Device(name, None if place else wait, watch_peak=functools.partial(watch, name))
    if not names and not config.get_synchronous_execution():
        yield Device("CPU", wait, has_memory=False)


def _wait_by_copying(tf: Any, names: Iterable[str]) -> None:
    """Wait for TensorFlow's devices, by copying a number back from each."""
    for name in names:
        with tf.device(name):
            (tf.constant(0.0) + 1).numpy()


def _mxnet_devices(mxnet: Any, arrays: list[Any]) -> Iterator[Device]:
    """Yield MXNet's engine, which is asynchronous even on the CPU."""
    on_gpu = any(getattr(getattr(a, "ctx", None), "device_type", "") == "gpu" for a in arrays)
    yield Device("MXNet's GPU" if on_gpu else "MXNet's engine", mxnet.nd.waitall, on_gpu)


def _jax_devices(jax: Any, arrays: list[Any]) -> Iterator[Device]:
    """Yield each kind of accelerator that holds a JAX array.

    JAX cannot reset a device's peak memory, so these do not report a call's peak.
    """
    # Asking for the live arrays would start a back end that the benchmark has left alone.
    all_arrays = [*arrays, *(jax.live_arrays() if private_api.has_jax_started() else ())]
    framework_arrays = _instances(all_arrays, jax, "Array")
    platforms = {
        device.platform for each in framework_arrays for device in each.sharding.device_set
    }
    for platform in sorted(platforms - {"cpu"}):
        yield Device(f"JAX's {platform.upper()}", None)
