"""The calls to NVIDIA's driver, against a stand-in for it in C that prints them."""

import shutil
import subprocess
import sys

import pytest
from projects import linux_only

pytestmark = [linux_only, pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")]

DRIVER = r"""
#include <stdint.h>
#include <stdio.h>
#define HANDLE(n) ((void *)(0x7f0000000000 + (n))) /* it does not survive as an int */
#define NUMBER(handle) ((long)((intptr_t)(handle) - 0x7f0000000000))
#define SAY(...) (printf(__VA_ARGS__), puts(""), fflush(stdout), current == HANDLE(1) ? failure : 201)
int devices, failure, can_compile = 1;
static void *current;
static long events;
int cuDeviceGetCount(int *count) { return devices ? (*count = devices, 0) : 3; }
int cuDevicePrimaryCtxGetState(int device, int *flags, int *on) { *on = device == 1; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = HANDLE(device); return 0; }
int cuCtxPushCurrent_v2(void *context) { return current ? 201 : (current = context, 0); }
int cuCtxPopCurrent_v2(void **context) { current = 0; return 0; }
int cuGetErrorName(int status, char **name) { *name = "CUDA_ERROR_ASSERT"; return 0; }
int cuGetErrorString(int status, char **text) { *text = "device-side assert triggered"; return 0; }
int cuCtxSynchronize(void) { return SAY("wait"); }
int cuModuleLoadData(void **module, char *code) { return can_compile ? 0 : 221; }
int cuModuleGetFunction(void **kernel, void *module, char *name) { *kernel = HANDLE(7); return 0; }
int cuLaunchKernel(void *kernel, int a, int b, int c, int d, int e, int f, int shared,
                   void *stream, uint64_t **arguments, void *extra) {
    return SAY("kernel %ld holds %llu", NUMBER(kernel), (unsigned long long)*arguments[0]);
}
int cuDeviceGetAttribute(int *value, int attribute, int device) { *value = 4000; return 0; }
int cuMemAlloc_v2(void **address, size_t size) { *address = HANDLE(size); return 0; }
int cuMemsetD32Async(void *address, int value, size_t words, void *stream) {
    return SAY("clear %zu of %ld bytes", 4 * words, NUMBER(address));
}
int cuEventCreate(void **event, int flags) { *event = HANDLE(++events); return 0; }
int cuEventRecord(void *event, void *stream) { return SAY("record %ld", NUMBER(event)); }
int cuStreamWaitEvent(void *stream, void *event, int flags) { return SAY("follow %ld", NUMBER(event)); }
int cuEventQuery(void *event) { return 600; }
int cuEventElapsedTime(float *ms, void *start, void *end) { *ms = (NUMBER(end) - NUMBER(start)) / 4.; return 0; }
#ifndef OLD
int cuCtxRecordEvent(void *context, void *event) { return SAY("record %ld after all", NUMBER(event)); }
int cuCtxWaitEvent(void *context, void *event) { return SAY("all follow %ld", NUMBER(event)); }
#endif
"""
START = """
import ctypes
from paceline.worker.cuda_driver import started_gpus
from paceline.worker.gpu_timing import GpuError, GpuTimer

def choose(name, value):
    ctypes.c_int.in_dll(driver, name).value = value

assert started_gpus() == []
driver = ctypes.CDLL("./libcuda.so.1")
assert started_gpus() == []
choose("devices", 3)
[gpu] = started_gpus()
"""


def printed(folder, code, *flags):
    """Return the lines that `code` prints in a process that has started one of three GPUs."""
    build = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", "libcuda.so.1", *flags]
    subprocess.run([*build, "-x", "c", "-"], input=DRIVER, text=True, cwd=folder, check=True)
    argv = [sys.executable, "-u", "-c", START + code]
    return subprocess.check_output(argv, text=True, cwd=folder).splitlines()


def test_a_span_covers_every_stream_and_an_error_is_named(tmp_path):
    code = """
gpu.hold(2**40); gpu.clear_cache(); gpu.begin(0); gpu.end(0)
print(gpu.has_begun(0), gpu.nanoseconds(0))
print(gpu.can_time)
choose("failure", 710)
try:
    gpu.wait()
except GpuError as error:
    print(error)
"""
    span = ["record 1", "all follow 1", "record 2 after all", "follow 2"]
    assert printed(tmp_path, code) == [
        f"kernel 7 holds {2**40}",
        "clear 8000 of 8000 bytes",
        *span,
        "False 250000.0",
        *["kernel 7 holds 0", *span, "wait", "True"],
        "wait",
        "device-side assert triggered on GPU 1 (CUDA_ERROR_ASSERT)",
    ]


@pytest.mark.parametrize(("flags", "can_compile"), [(["-DOLD"], 1), ([], 0)])
def test_a_driver_that_cannot_time_is_only_waited_for(tmp_path, flags, can_compile):
    code = f"""
choose("can_compile", {can_compile})
timer = GpuTimer([gpu])
timer.wake()
print(timer.can_time, timer.is_used_by(lambda: print))
gpu.wait()
"""
    assert printed(tmp_path, code, *flags) == ["False True", "wait"]
