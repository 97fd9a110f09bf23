"""NVIDIA's GPUs as `gpu_timing` needs them, through the driver that all CUDA libraries share.

Nothing here loads the driver or starts a GPU. A process that has not done so has no work on one.
"""

from __future__ import annotations

import ctypes
import functools
import os
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from paceline.worker.gpu_timing import Gpu, GpuError

_L2_CACHE_SIZE = 38  # an attribute of a device
_CLEARING_FACTOR = 2  # times the cache's size, since it does not always evict its oldest line

# A pause that ends by itself. One that waited for the host would hang if the call waits in turn.
_HOLD_KERNEL = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry paceline_hold(.param .u64 nanoseconds) {
    .reg .u64 now, until;
    .reg .pred is_early;
    ld.param.u64 until, [nanoseconds];
    mov.u64 now, %globaltimer;
    add.u64 until, until, now;
again:
    mov.u64 now, %globaltimer;
    setp.lt.u64 is_early, now, until;
    @is_early bra again;
    ret;
}
"""


class CudaGpu:
    """A GPU's primary context, in which PyTorch, JAX, CuPy, Triton and the CUDA runtime work."""

    def __init__(self, driver: Any, device: int) -> None:
        self._driver, self._device, self._context = driver, device, c_void_p()
        self._check(driver.cuDevicePrimaryCtxRetain(byref(self._context), device))
        self._events: dict[tuple[int, bool], c_void_p] = {}  # by span, and whether it is its end

    @functools.cached_property
    def can_time(self) -> bool:
        # Events that cover every stream came with CUDA 12.5. Others would miss all of JAX's work.
        if not hasattr(self._driver, "cuCtxRecordEvent"):
            return False
        try:
            self.hold(0)
            self.begin(0)
            self.end(0)
            self.wait()
            self.nanoseconds(0)
        except GpuError:  # as when the driver's compiler is missing, or is turned off
            return False
        return True

    def wait(self) -> None:
        self._call("cuCtxSynchronize")

    def hold(self, nanoseconds: int) -> None:
        argument = c_uint64(nanoseconds)
        arguments = (c_void_p * 1)(ctypes.addressof(argument))
        self._call("cuLaunchKernel", self._hold_kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)

    def clear_cache(self) -> None:
        address, size = self._clearing_buffer
        self._call("cuMemsetD32Async", address, 0, c_size_t(size // 4), None)

    def begin(self, span: int) -> None:
        event = self._event(span, False)
        self._call("cuEventRecord", event, None)
        self._call("cuCtxWaitEvent", self._context, event)

    def end(self, span: int) -> None:
        event = self._event(span, True)
        self._call("cuCtxRecordEvent", self._context, event)
        self._call("cuStreamWaitEvent", None, event, 0)

    def has_begun(self, span: int) -> bool:
        return not self._driver.cuEventQuery(self._event(span, False))

    def nanoseconds(self, span: int) -> float:
        milliseconds, events = c_float(), (self._event(span, False), self._event(span, True))
        self._call("cuEventElapsedTime", byref(milliseconds), *events)
        return milliseconds.value * 1e6

    def _event(self, span: int, is_end: bool) -> c_void_p:
        if (span, is_end) not in self._events:
            event = c_void_p()
            self._call("cuEventCreate", byref(event), 0)
            self._events[span, is_end] = event
        return self._events[span, is_end]

    @functools.cached_property
    def _hold_kernel(self) -> c_void_p:
        module, kernel = c_void_p(), c_void_p()
        self._call("cuModuleLoadData", byref(module), _HOLD_KERNEL)
        self._call("cuModuleGetFunction", byref(kernel), module, b"paceline_hold")
        return kernel

    @functools.cached_property
    def _clearing_buffer(self) -> tuple[c_uint64, int]:
        """Its address and bytes. It is outside every framework's account of its memory."""
        cache, address = c_int(), c_uint64()
        self._call("cuDeviceGetAttribute", byref(cache), _L2_CACHE_SIZE, self._device)
        size = _CLEARING_FACTOR * cache.value
        self._call("cuMemAlloc_v2", byref(address), c_size_t(size))
        return address, size

    def _call(self, name: str, *arguments: Any) -> None:
        """Call the driver for this GPU, and leave the thread's current GPU as it is."""
        driver = self._driver
        self._check(driver.cuCtxPushCurrent_v2(self._context))
        status = getattr(driver, name)(*arguments)
        driver.cuCtxPopCurrent_v2(None)
        self._check(status)

    def _check(self, status: int) -> None:
        if status:
            name, text = c_char_p(), c_char_p()
            self._driver.cuGetErrorName(status, byref(name))
            self._driver.cuGetErrorString(status, byref(text))
            described = (text.value or b"unknown error").decode()
            raise GpuError(f"{described} on GPU {self._device} ({(name.value or b'').decode()})")


_drivers: list[Any] = []  # the one that this process has loaded, once it has
_gpus: dict[int, CudaGpu] = {}


def started_gpus() -> list[Gpu]:
    """Return the GPUs on which this process has a context."""
    if not _drivers:
        try:
            _drivers.append(ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD))
        except OSError:
            return []
    driver, count, flags, is_active = _drivers[0], c_int(), c_int(), c_int()
    driver.cuDeviceGetCount(byref(count))  # it stays 0 until a library has started the driver
    for device in set(range(count.value)) - _gpus.keys():
        status = driver.cuDevicePrimaryCtxGetState(device, byref(flags), byref(is_active))
        if not status and is_active.value:
            _gpus[device] = CudaGpu(driver, device)
    return list(_gpus.values())
