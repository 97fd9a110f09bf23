"""Runs ONNX Runtime on a GPU: its provider, tensors that stay on the device, and its memory."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime

from paceline.suites.framework import Call, Unavailable

PROVIDER = "CUDAExecutionProvider"
_MAX_SETTING_SIZE = 8


def has_device(device: int) -> bool:
    """Return whether ONNX Runtime can put a tensor on the GPU with this number."""
    if PROVIDER not in onnxruntime.get_available_providers():
        return False
    try:
        if hasattr(onnxruntime, "preload_dlls"):  # finds CUDA where pip puts it
            onnxruntime.preload_dlls()
        onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(1, np.float32), "cuda", device)
    except Exception:  # a GPU build lists the provider even where there is no driver
        return False
    return True


def create_session(source: bytes | str, options: Any, device: int, exact_arena: bool) -> Any:
    """Create a session on the GPU, from a serialised model or the path of a user's file.

    With `exact_arena`, the arena takes no more memory from the device than it is asked for.
    """
    # Only a user's file may fall back to the CPU, since it often computes shapes, which belong
    # there. Its implementation then names those nodes.
    if not isinstance(source, str):
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings = {"device_id": str(device)}
    if exact_arena:
        settings["arena_extend_strategy"] = "kSameAsRequested"
    session = onnxruntime.InferenceSession(source, options, [(PROVIDER, settings)])
    if session.get_providers()[0] != PROVIDER:
        raise Unavailable(f"ONNX Runtime could not start {PROVIDER}; check CUDA and cuDNN")
    session.disable_fallback()
    return session


def bound_call(session: Any, outputs: Sequence[str], feeds: Mapping[str, Any], device: int) -> Call:
    """Return a call that runs the session with its tensors on the GPU, and waits for it."""
    binding = session.io_binding()
    for name, array in feeds.items():
        # Kernels read axes, shapes and scalars on the CPU, so those stay there to save a copy.
        is_setting = not array.ndim or (array.dtype == np.int64 and array.size <= _MAX_SETTING_SIZE)
        if is_setting:
            binding.bind_cpu_input(name, array)  # which keeps the array alive, as no OrtValue would
        else:
            value = onnxruntime.OrtValue.ortvalue_from_numpy(array, "cuda", device)
            binding.bind_ortvalue_input(name, value)
    for name in outputs:
        binding.bind_output(name, "cuda", device)
    binding.synchronize_inputs()

    def call() -> Any:
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        return binding.get_outputs()

    return call


def measure_arena_growth(first_call: Call, device: int) -> int:
    """Return the bytes that a new session's first call takes from the GPU.

    The session's arena keeps all of them, so they are still taken once the call is over.
    """
    before = _free_bytes(device)
    first_call()
    return max(0, before - _free_bytes(device))


def _free_bytes(device: int) -> int:
    """Ask the CUDA driver how much of a GPU's memory is free."""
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
