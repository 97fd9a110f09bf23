"""The accelerators that a benchmark uses: how to wait for them, and what memory they report.

Nothing here imports a framework. One that the benchmark has not imported has no work to wait for.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, Callable, NamedTuple

from paceline.worker import private_api
from paceline.worker.gpu_timing import Gpu

Action = Callable[[], object]

_TORCH_DEVICES = ("cuda", "xpu", "mtia", "mps")
_HAS_NVIDIA_GPU = any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg")))  # the second is WSL's
_JAX_FREEING_SECONDS = 0.02  # another of its threads frees the results of earlier calls


class Device(NamedTuple):
    """An accelerator, or a framework's queue of work, that a call may leave busy."""

    name: str
    wait: Action | None  # None where only a result can be waited for
    has_memory: bool = True  # it has its own, which resident memory leaves out
    # Resets the peak, and gives a function that reads how far it has risen since.
    watch_peak: Callable[[], Callable[[], int]] | None = None
    # It starts each call's work by itself, so one wait serves many calls. A lazy device does not.
    is_queue: bool = False
    may_be_cuda: bool = False  # if so, waiting through NVIDIA's driver covers it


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


def started_gpus() -> list[Gpu]:
    """Return the NVIDIA GPUs that this process has started, through whichever library."""
    if not _HAS_NVIDIA_GPU or (driver := _cuda_driver()) is None:
        return []
    return list(driver.started_gpus())


@functools.lru_cache(maxsize=None)
def _cuda_driver() -> Any:
    """Import the module that talks to NVIDIA's driver, or return None if Python has no ctypes."""
    try:
        from paceline.worker import cuda_driver
    except ImportError:
        return None
    return cuda_driver


def is_on_accelerator(value: Any) -> bool:
    """Return whether `value` is an array of PyTorch, JAX or CuPy in an accelerator's memory."""
    if _instances([value], sys.modules.get("torch"), "Tensor"):
        return value.device.type not in ("cpu", "meta")
    if _instances([value], sys.modules.get("jax"), "Array"):
        return any(device.platform != "cpu" for device in value.sharding.device_set)
    return bool(_instances([value], sys.modules.get("cupy"), "ndarray"))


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
        queue = functools.partial(Device, is_queue=True, may_be_cuda=kind == "cuda")
        yield queue(kind, module.synchronize, watch_peak=_torch_peak_watcher(module, None))
        # Waiting for a device that holds nothing would create a context on it.
        count = module.device_count() if hasattr(module, "memory_reserved") else 0
        for index in range(count if count > 1 else 0):
            is_used = (kind, index) in places or module.memory_reserved(index)
            if is_used and index != module.current_device():
                wait = functools.partial(module.synchronize, index)
                yield queue(f"{kind}:{index}", wait, watch_peak=_torch_peak_watcher(module, index))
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
        before = _torch_bytes(module, index)[0]
        return lambda: _torch_bytes(module, index)[1] - before

    return watch if hasattr(module, "reset_peak_memory_stats") else None


def _torch_bytes(module: Any, index: int | None) -> tuple[int, int]:
    """Return the bytes of PyTorch's tensors on a device, now and at their peak.

    The sizes that were asked for are preferred, since those of the blocks that hold them depend on
    what earlier cases have left in the allocator.
    """
    counts = module.memory_stats(index) if hasattr(module, "memory_stats") else {}
    if counts.get("requested_bytes.all.peak"):
        return counts["requested_bytes.all.current"], counts["requested_bytes.all.peak"]
    return module.memory_allocated(index), module.max_memory_allocated(index)


def _cupy_devices(cupy: Any, arrays: list[Any]) -> Iterator[Device]:
    """Yield CuPy's current GPU, and each that holds one of `arrays`."""
    with contextlib.suppress(RuntimeError):  # it is installed, but the machine has no GPU
        array_devices = [each.device for each in _instances(arrays, cupy, "ndarray")]
        current = cupy.cuda.Device()
        has_memory, has_hooks = (
            _cupy_allocates(cupy, array_devices),
            hasattr(cupy.cuda, "MemoryHook"),
        )
        for device in {current.id: current, **{each.id: each for each in array_devices}}.values():
            watch = functools.partial(_watch_cupy_peak, cupy, device.id) if has_hooks else None
            name = f"CuPy's GPU {device.id}"
            yield Device(
                name, device.synchronize, has_memory, watch, is_queue=True, may_be_cuda=True
            )


def _watch_cupy_peak(cupy: Any, device: int) -> Callable[[], int]:
    """Follow what CuPy's pool hands out on a GPU, until the returned function reads its peak."""
    levels = [0]

    class Hook(cupy.cuda.MemoryHook):  # type: ignore[misc]
        name = f"paceline-{device}"

        def malloc_postprocess(self, device_id: int, mem_size: int, **_: object) -> None:
            levels.append(levels[-1] + mem_size * (device_id == device))

        def free_postprocess(self, device_id: int, mem_size: int, **_: object) -> None:
            levels.append(levels[-1] - mem_size * (device_id == device))

    hooked = contextlib.ExitStack()
    hooked.enter_context(Hook())

    def read() -> int:
        hooked.close()
        return max(levels)

    return read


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
        watch_peak = functools.partial(watch, name)
        yield Device(name, None if place else wait, watch_peak=watch_peak, is_queue=True)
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
    """Yield each accelerator that holds a JAX array."""
    # Asking for the live arrays would start a back end that the benchmark has left alone.
    all_arrays = [*arrays, *(jax.live_arrays() if private_api.has_jax_started() else ())]
    framework_arrays = _instances(all_arrays, jax, "Array")
    used = {device for each in framework_arrays for device in each.sharding.device_set}
    for device in sorted((d for d in used if d.platform != "cpu"), key=lambda each: each.id):
        has_peak = "peak_bytes_in_use" in (device.memory_stats() or {})
        watch = functools.partial(watch_jax_peak, jax, device) if has_peak else None
        name = f"JAX's {device.platform.upper()} {device.id}"
        yield Device(name, None, True, watch, is_queue=True, may_be_cuda=device.platform == "gpu")


def watch_jax_peak(jax: Any, device: Any) -> Callable[[], int]:
    """Return a function that reads how far JAX's memory on a device has risen from now on.

    JAX cannot reset its peak, so the memory in use is filled up to that peak in the meantime.
    """
    time.sleep(_JAX_FREEING_SECONDS)
    counts = device.memory_stats()
    with jax.default_device(device):
        filling = [jax.numpy.zeros(counts["peak_bytes_in_use"] - counts["bytes_in_use"], "uint8")]
    filling[0].block_until_ready()
    before = device.memory_stats()["bytes_in_use"]

    def read() -> int:
        filling.clear()
        return int(device.memory_stats()["peak_bytes_in_use"] - before)

    return read
