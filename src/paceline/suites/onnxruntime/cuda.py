"""What differs on a GPU: the provider, tensors that stay on the device, and its memory."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime

from paceline.suites.framework import Call, Unavailable

PROVIDER = "CUDAExecutionProvider"
_MOST_SETTINGS = 8


def exists(device: int) -> bool:
    if PROVIDER not in onnxruntime.get_available_providers():
        return False
    try:
        if hasattr(onnxruntime, "preload_dlls"):  # finds CUDA where pip puts it
            onnxruntime.preload_dlls()
        onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(1, np.float32), "cuda", device)
    except Exception:  # a GPU build lists the provider even where there is no driver
        return False
    return True


def session(source: bytes | str, options: Any, device: int, exact_arena: bool) -> Any:
    # A user's file often computes shapes, which belong on the CPU. Its implementation says so.
    if not isinstance(source, str):
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings = {"device_id": str(device)}
    if exact_arena:
        settings["arena_extend_strategy"] = "kSameAsRequested"
    made = onnxruntime.InferenceSession(source, options, [(PROVIDER, settings)])
    if made.get_providers()[0] != PROVIDER:
        raise Unavailable(f"ONNX Runtime could not start {PROVIDER}; check CUDA and cuDNN")
    made.disable_fallback()
    return made


def bound_call(made: Any, outputs: Sequence[str], feeds: Mapping[str, Any], device: int) -> Call:
    binding = made.io_binding()
    for name, array in feeds.items():
        # Kernels read axes, shapes and scalars on the host, so there they need no copy.
        setting = not array.ndim or (array.dtype == np.int64 and array.size <= _MOST_SETTINGS)
        place = ("cpu", 0) if setting else ("cuda", device)
        binding.bind_ortvalue_input(name, onnxruntime.OrtValue.ortvalue_from_numpy(array, *place))
    for name in outputs:
        binding.bind_output(name, "cuda", device)
    binding.synchronize_inputs()

    def call() -> Any:
        made.run_with_iobinding(binding)
        binding.synchronize_outputs()
        return binding.get_outputs()

    return call


def growth(first_call: Call, device: int) -> int:
    """A new session's arena keeps all that its first call takes from the device."""
    before = _free_bytes(device)
    first_call()
    return max(0, before - _free_bytes(device))


def _free_bytes(device: int) -> int:
    driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    handle, context = ctypes.c_int(), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    status = (
        driver.cuDeviceGet(ctypes.byref(handle), device)
        or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), handle)
        or driver.cuCtxSetCurrent(context)
        or driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
    )
    if status:
        raise Unavailable(f"the CUDA driver did not report its memory (error {status})")
    return free.value
