import os

import pytest
from projects import linux_only, oldest_python, reporting, seen

from paceline.worker.platforms import scheduling

KINDS = """
import asyncio, time
import paceline, lib

@paceline.benchmark(params={"n": [1000]}, items=lambda n: n, flops=2e6)
def counted(n):
    return lambda: lib.spin()

@paceline.benchmark
async def awaited():
    await asyncio.sleep(0)
    async def call():
        await asyncio.sleep(0)
        lib.spin()
    yield call

@paceline.benchmark
def mutating():
    def make():
        sum(range(50_000))
        return [1]
    return paceline.fresh(make, lambda state: (state.pop(), lib.spin()))

@paceline.benchmark(sync=lambda: lib.spin())
def device():
    return lambda: None

@paceline.benchmark(sync=lambda pending: pending())
def lazy_by_hook():
    return lambda: lib.spin

class Lazy:
    def block_until_ready(self):
        lib.spin()

@paceline.benchmark
def lazy_by_itself():
    return Lazy

@paceline.benchmark
def unsupported():
    paceline.skip("needs a GPU")
"""


def test_every_kind_of_callable_times_the_work(repo):
    spin = "def spin(): sum(range({}))"
    repo.commit({"lib.py": spin.format(5_000), "benchmarks/bench_kinds.py": KINDS})
    repo.write({"lib.py": spin.format(40_000)})
    run = repo.compare("main")
    names = ["counted[n=1000]", "awaited", "mutating", "device", "lazy_by_hook", "lazy_by_itself"]
    assert run.verdicts() == dict.fromkeys(names, "regressed")
    assert run.result("mutating")["ratio"] > 3, "its slow set-up was timed"
    assert run.report["skipped"] == [{"name": "bench_kinds.unsupported", "reason": "needs a GPU"}]
    counted = run.result("counted[n=1000]")
    assert counted["throughput"]["items/s"][1] == pytest.approx(1000 / counted["head"])
    assert counted["throughput"]["FLOP/s"][0] == pytest.approx(2e6 / counted["base"])


def test_a_rare_slow_call_blocks_and_a_longer_warm_up_does_not(repo):
    library = """
        import itertools
        calls = itertools.count(1), itertools.count(1)
        def flushing():
            sum(range(20_000 * ({flush} if next(calls[0]) % 50 == 0 else 1)))
        def compiled():
            sum(range(20_000 * (6 if next(calls[1]) < {cold} else 1)))
    """
    benchmarks = """
        import paceline, lib
        flushing = paceline.benchmark(lambda: lib.flushing)
        compiled = paceline.benchmark(lambda: lib.compiled)
    """
    repo.commit({"lib.py": library.format(flush=1, cold=5), "benchmarks/bench_x.py": benchmarks})
    repo.write({"lib.py": library.format(flush=150, cold=90)})
    assert repo.compare("main").verdicts() == {"flushing": "regressed", "compiled": "unchanged"}


@linux_only
def test_native_peak_memory_leaves_out_the_set_up(repo):
    benchmarks = """
        import ctypes, paceline, lib
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p

        @paceline.benchmark(threshold={"time": "5000%"})
        def allocate():
            held = b"x" * 50_000_000
            def call():
                block = ctypes.c_void_p(libc.malloc(lib.SIZE))
                ctypes.memset(block, 1, lib.SIZE)
                libc.free(block)
                return held
            return call
    """
    repo.commit({"lib.py": "SIZE = 8 * 2**20", "benchmarks/bench_x.py": benchmarks})
    repo.write({"lib.py": "SIZE = 24 * 2**20"})
    run = repo.compare("main")
    memory = run.result("allocate", "peak_memory")
    assert (run.code, memory["verdict"]) == (1, "regressed")
    assert (memory["base"], memory["head"]) == pytest.approx((8 * 2**20, 24 * 2**20), rel=0.2)


def test_logged_metrics_are_judged_in_their_direction(repo):
    benchmarks = """
        import paceline, lib

        @paceline.benchmark(memory=False, threshold={"top5": "1%"})
        def model():
            for metric, value in lib.METRICS.items():
                paceline.log_data("net", metric, value)
            return lambda: sum(range(2000))
    """
    base = {
        "accuracy": 0.761,
        "top5": 0.93,
        "loss": 0.5,
        "errors": 0,
        "mse": 1.0,
        "widgets": 1,
        "auc": 0.9,
        "old_loss": 1,
    }
    head = {
        "accuracy": 0.757,
        "top5": 0.929,
        "loss": 0.4,
        "errors": 3,
        "mse": 1.0000001,
        "widgets": 9,
        "auc": "nan",
        "new_loss": 1,
    }
    repo.commit({"lib.py": f"METRICS = {base}", "benchmarks/bench_x.py": benchmarks})
    repo.write({"lib.py": f"METRICS = {head}"})
    run = repo.compare("main")
    logged = {r["metric"]: r for r in run.report["results"] if r["benchmark"] == "net"}
    assert {metric: (r["verdict"], r["blocks"]) for metric, r in logged.items()} == {
        "accuracy": ("regressed", True),
        "top5": ("unchanged", False),
        "loss": ("improved", False),
        "errors": ("regressed", True),
        "mse": ("unchanged", False),
        "widgets": ("inconclusive", False),
        "auc": ("failed", True),
        "old_loss": ("removed", False),
        "new_loss": ("added", False),
    }
    assert logged["accuracy"]["ratio"] == pytest.approx(0.757 / 0.761)
    assert logged["accuracy"]["exact"] and logged["errors"]["ratio"] is None
    assert run.code == 1


def test_exclusive_sides_are_never_resident_together(repo, tmp_path):
    benchmarks = f"""
        import os, paceline, lib

        @paceline.benchmark(exclusive=True)
        def large():
            open({str(tmp_path / "device")!r}, "x").close()
            yield lambda: sum(range(lib.SIZE))
            os.remove({str(tmp_path / "device")!r})
    """
    repo.commit({"lib.py": "SIZE = 5_000", "benchmarks/bench_x.py": benchmarks})
    repo.write({"lib.py": "SIZE = 100_000"})
    assert repo.compare("main").verdicts() == {"large": "regressed"}
    assert not (tmp_path / "device").exists()


@linux_only
def test_threaded_work_keeps_its_cores_and_the_waiting_side_is_stopped(repo):
    benchmarks = f"""
        import hashlib, os, threading, time, paceline

        def sibling_states():
            parent = os.getppid()
            pids = open(f"/proc/{{parent}}/task/{{parent}}/children").read().split()
            workers = [p for p in pids if "main.py" in open(f"/proc/{{p}}/cmdline").read()]
            return [open(f"/proc/{{p}}/stat").read().split()[2] for p in workers if int(p) != os.getpid()]

        @paceline.benchmark(memory=False)
        def threaded():
            def call():
                assert len(os.sched_getaffinity(0)) == {len(os.sched_getaffinity(0))}
                thread = threading.Thread(target=hashlib.sha256, args=(bytes(2_000_000),))
                thread.start()
                thread.join()
            yield call
            for _ in range(500):  # a signal takes a moment to arrive
                if sibling_states() == ["T"]:
                    return
                time.sleep(0.01)
            raise AssertionError(sibling_states())
    """
    repo.commit({"benchmarks/bench_x.py": benchmarks})
    run = repo.compare("main", "--full", "--threshold", "300%", "--budget", "6s")
    # It is not judged while other tests take its cores, but the assertions above still run.
    assert run.verdicts()["threaded"] in ("unchanged", "inconclusive"), run.out
    assert not run.result("threaded")["failure"] and run.result("threaded")["pairs"]


@linux_only
def test_a_pair_shares_its_layout_and_inputs_and_the_next_pair_differs(repo, tmp_path):
    benchmarks = f"""
        import os, random, paceline

        @paceline.benchmark(memory=False)
        def layout():
            with open({str(tmp_path / "layouts")!r}, "a") as file:
                print(hash("x"), random.random(), len(os.getcwd()), len(str(os.environ)), file=file)
            return lambda: sum(range(2000))
    """
    repo.commit({"benchmarks/bench_x.py": benchmarks})
    repo.compare("main", "--full")
    lines = (tmp_path / "layouts").read_text().splitlines()
    assert lines[0::2] == lines[1::2]
    assert len({line.split()[0] for line in lines}) == len(lines) // 2 >= 4


@linux_only
def test_commands_in_any_language(repo):
    program = """
        import sys, paceline
        block = b"x" * {size}
        for _ in range(int(sys.argv[2])):
            sum(range({size} // 5))
        paceline.log_data("train", "accuracy", {accuracy})
    """
    config = """
        [commands.train]
        run = "python main.py --epochs {epochs}"
        params = { epochs = [2] }
        [commands.shell]
        run = 'test "$MODE" = quick && sh wait.sh'
        env = { MODE = "quick" }
    """
    base = {"main.py": program.format(size=10**6, accuracy=0.9), "wait.sh": "sleep 0.05"}
    repo.commit({**base, "paceline.toml": config})
    repo.write({"main.py": program.format(size=5 * 10**7, accuracy=0.8)})
    run = repo.compare("main")
    for metric in ("time", "cpu_time", "peak_memory"):
        assert run.verdicts(metric) == {"train[epochs=2]": "regressed", "shell": "unchanged"}
    assert run.verdicts("accuracy") == {"train[epochs=2]": "regressed"}
    assert run.result("shell")["base"] > 0.04 > run.result("shell", "cpu_time")["base"]


def test_list_selects_by_name_level_and_tier(repo):
    benchmarks = """
        import paceline
        from helpers import SIZES
        from .helpers import SIZES as SAME

        @paceline.benchmark(params={"n": SIZES, "kind": [float]}, level="kernel")
        def gemm(n, kind): ...

        @paceline.benchmark(tier="nightly", level="model")
        def resnet(): ...
    """
    repo.write({"benchmarks/bench_x.py": benchmarks, "benchmarks/helpers.py": "SIZES = [1, 2]"})

    def listed(*flags):
        return [case["case"] for case in repo.paceline("list", *flags).report["cases"]]

    gemms = ["bench_x.gemm[n=1,kind=float]", "bench_x.gemm[n=2,kind=float]"]
    assert listed() == gemms
    assert listed("--tier", "weekly") == [*gemms, "bench_x.resnet"]
    assert listed("--tier", "weekly", "--level", "model") == ["bench_x.resnet"]
    assert listed("-k", "n=2") == gemms[1:]


@pytest.mark.skipif(oldest_python() is None, reason="needs Python 3.8")
def test_the_worker_runs_on_python_3_8_without_paceline_installed(repo):
    repo.commit(
        {
            "lib.py": "def spin(): sum(range(5000))",
            "benchmarks/bench_kinds.py": KINDS,
            "benchmarks/bench_x.py": reporting("sys.version_info[1]", "sys"),
            "paceline.toml": "[commands]\nstart = 'python -c \"import lib\"'",
        }
    )
    run = repo.compare("main", "--full", "--python", oldest_python(), "--threshold", "300%")
    assert seen(run) == (8, 8)
    assert set(run.verdicts().values()) == {"unchanged"}


@pytest.mark.long
def test_a_system_without_linuxs_facilities_still_judges(library, tmp_path):
    """Every process gets the platform layer as macOS would see it."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(
        "import paceline.worker.platforms as p\np.LINUX = False\np.read_kernel_file = lambda _: ''\n"
    )
    env = {"PYTHONPATH": str(tmp_path / "site")}
    library.write({"lib.py": "def work(): list(range(200_000))\ndef other(): pass"})
    run = library.compare("main", "-k", "work", env=env)
    assert run.verdicts() == run.verdicts("peak_memory") == {"work": "regressed"}
    facilities = library.paceline("doctor", "-k", "other", env=env).report["facilities"]
    assert not any(facility["available"] for facility in facilities)


@pytest.mark.skipif(
    not scheduling.can_share_a_core() or len(scheduling.cores()) < 2, reason="needs to pin"
)
@pytest.mark.parametrize("sharing", ["works", "fails"])
@pytest.mark.long
def test_a_noisy_command_shares_a_core_if_it_can(repo, tmp_path, sharing):
    """Unpinned, the program itself varies fourfold from one run to the next."""
    program = f"""
        import os, sys, time
        with open({str(tmp_path / "runs")!r}, "a") as runs:
            pinned = len(os.sched_getaffinity(0)) == 1
            factor = 2 if pinned or runs.tell() > 12 else (1, 4, 1, 4, 1, 4, 1, 4)[runs.tell() % 8]
            runs.write("p" if pinned else "-")
        if pinned and {sharing == "fails"}:
            sys.exit("the port is taken")
        while time.process_time() < 0.25 * factor:
            pass
    """
    repo.commit({"main.py": program, "paceline.toml": "[commands]\ntrain = 'python main.py'"})
    run = repo.compare("main", "--full")
    assert (run.code, run.verdicts()) == (0, {"train": "unchanged"})
    runs = (tmp_path / "runs").read_text()
    assert "p" in runs and runs.endswith("p" if sharing == "works" else "-")
