"""Real workers on a simulated GPU. `python -m benchmarks.reach gpu` checks a real one."""

from pathlib import Path

import pytest
import simulated_gpu
from projects import linux_only
from simulated_gpu import EVENT_NS

HEADER = """
import os, paceline, lib, simulated_gpu

gpu = simulated_gpu.install()
"""


def project(benchmarks, lib):
    source = Path(simulated_gpu.__file__).read_text()
    return {"simulated_gpu.py": source, "lib.py": lib, "benchmarks/bench_x.py": HEADER + benchmarks}


KERNELS = """
def kernel():
    return lambda: gpu.launch(lib.NS, "x", cold_ns=3_000, host_ns=100_000)

@paceline.benchmark(memory=False)
def usual():
    return kernel()

@paceline.benchmark(memory=False, gpu_cache="cleared")
def cleared():
    return kernel()

@paceline.benchmark(memory=False)
def waits_itself():
    return lambda: (gpu.launch(50_000), gpu.wait())

@paceline.benchmark(memory=False)
def processor():
    return lambda: sum(range(1000))
"""


def test_a_slower_kernel_blocks_though_its_launch_hides_it_from_the_wall_time(repo):
    repo.commit(project(KERNELS, "NS = 2_000"))
    repo.write({"lib.py": "NS = 8_000"})
    run = repo.compare("main")
    assert run.code == 1 and "regressed" not in run.verdicts().values()
    assert run.verdicts("gpu_time_cleared") == {"usual": "regressed", "cleared": "regressed"}
    result = run.result("usual", "gpu_time_cleared")
    assert (result["base"], result["head"]) == pytest.approx((6e-6, 12e-6))
    assert "gpu_time_cleared" in run.out


def test_the_config_chooses_the_cache_for_benchmarks_that_do_not(repo):
    repo.commit(project(KERNELS, "NS = 2_000") | {"paceline.toml": 'gpu_cache = "hot"'})
    points = repo.paceline("run", "--samples", "1").report["points"]
    found = {(p["benchmark"], p["metric"]): p["value"] for p in points if "gpu" in p["metric"]}
    assert found.keys() == {
        ("bench_x.usual", "gpu_time_hot"),
        ("bench_x.cleared", "gpu_time_cleared"),
    }
    assert 2_000 < 1e9 * found["bench_x.usual", "gpu_time_hot"] < 2_001 + EVENT_NS


FAULTS = """
@paceline.benchmark(memory=False)
def in_a_call():
    return gpu.launch_faulty if lib.BROKEN else lambda: gpu.launch(2_000)

@paceline.benchmark(memory=False)
def in_the_tear_down():
    yield lambda: gpu.launch(2_000)
    if lib.BROKEN:
        gpu.launch_faulty()

@paceline.benchmark(memory=False, params={"n": [1, 2, 3]})
def sound(n):
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
    return lambda: gpu.launch(50_000)
"""


def test_an_error_that_spoils_the_gpu_costs_only_its_own_case(repo):
    repo.commit(project(FAULTS, "BROKEN = False"))
    repo.write({"lib.py": "BROKEN = True"})
    run = repo.compare("main")
    failures = {r["case"]: r["failure"] for r in run.report["results"] if r["failure"]}
    assert failures.keys() == {"bench_x.in_a_call", "bench_x.in_the_tear_down"}
    for failure in failures.values():
        assert failure["side"] == "head"
        assert failure["cause"] == "CUDA error: an illegal memory access was encountered"


@linux_only
def test_sides_that_do_not_fit_on_the_gpu_together_are_measured_one_at_a_time(repo, tmp_path):
    benchmarks = f"""
import fcntl

memory = open({str(tmp_path / "memory")!r}, "a")

@paceline.benchmark(memory=False)
def large():
    try:  # as an allocator does, it keeps the memory until its process ends
        fcntl.flock(memory, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        raise RuntimeError("CUDA out of memory. Tried to allocate 44.00 GiB") from None
    return lambda: gpu.launch(lib.NS)

@paceline.benchmark(memory=False)
def too_large():
    raise RuntimeError("CUDA out of memory. Tried to allocate 99.00 GiB")
"""
    repo.commit(project(benchmarks, "NS = 100_000"))
    repo.write({"lib.py": "NS = 2_000_000"})
    assert repo.compare("main").verdicts() == {"large": "regressed", "too_large": "failed"}
