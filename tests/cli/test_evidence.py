"""A pass needs evidence, whatever the budget, the benchmark's style or the way the run ends."""

import json
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from frameworks import python_of
from projects import PROGRAM, linux_only, wait_until

from paceline.worker import compile_caches

HANGING = """
import time, paceline, lib

@paceline.benchmark(memory=False)
def a_slower():
    return lib.work

@paceline.benchmark(params={{"n": range(400)}}, memory=False, timeout=600)
def hangs(n):
    open({flag!r}, "w").close()
    return lambda: time.sleep(600)
"""


@pytest.fixture
def hanging(repo, tmp_path):
    """The sweep sees a huge slowdown, and then never ends."""
    work = "def work(): sum(range({}))"
    benchmarks = HANGING.format(flag=str(tmp_path / "hangs"))
    repo.commit({"lib.py": work.format(2_000), "benchmarks/bench_a.py": benchmarks})
    repo.write({"lib.py": work.format(60_000)})
    return repo


def reports(folder):
    return [word for kind in ("markdown", "junit", "html") for word in (f"--{kind}", folder / kind)]


def test_a_budget_that_ends_in_a_call_does_not_pass_and_reports_the_suspect_first(
    hanging, tmp_path
):
    run = hanging.paceline("compare", "main", "--budget", "4s", *reports(tmp_path))
    assert (run.code, run.report["verdict"]) == (3, "inconclusive")
    first, *rest = run.report["results"]
    assert (first["case"], first["gap"], first["pairs"]) == ("bench_a.a_slower", "suspect", 1)
    assert [each["gap"] for each in rest] == ["unmeasured"] * 400
    texts = [run.out, *((tmp_path / kind).read_text() for kind in ("markdown", "junit", "html"))]
    for text in texts:
        assert text.index("a_slower") < text.index("400 cases not measured: bench_a.hangs (400)")
        assert "hangs[" not in text and "--budget" in text
    assert len(ElementTree.parse(tmp_path / "junit").findall(".//error")) == 2


@linux_only
def test_a_terminated_comparison_writes_what_it_has(hanging, tmp_path):
    command = [*PROGRAM, "compare", "main", "--json", tmp_path / "json", *reports(tmp_path)]
    with subprocess.Popen(command, cwd=hanging.root, stdout=subprocess.DEVNULL) as process:
        wait_until((tmp_path / "hangs").exists)
        process.terminate()
    report = json.loads((tmp_path / "json").read_text())
    assert (process.returncode, report["exit_code"]) == (128 + signal.SIGTERM, 3)
    assert report["interrupted"] and report["results"][0]["ratio"] > 5
    assert "Interrupted: 1 case much worse" in (tmp_path / "markdown").read_text()


def test_an_import_that_times_out_on_both_sides_is_no_pass(library):
    slow = "import time, paceline\ntime.sleep(600)\nslow = paceline.benchmark(lambda: int)"
    library.commit({"benchmarks/bench_slow.py": slow, "paceline.toml": 'import_timeout = "2s"'})
    run = library.compare("main", "--full", "-k", "work", "-k", "slow")
    assert run.code == 3 and "raise import_timeout" in run.result("bench_slow")["reason"]


@pytest.mark.long
def test_workers_that_are_slow_to_import_outlive_finding_the_cases_and_a_timeout(repo, tmp_path):
    benchmarks = f"""
        import os, time
        time.sleep(5.2)
        def time_a_hangs(): time.sleep(600)
        time_a_hangs.timeout = 1
        def time_b(): open({str(tmp_path / "pids")!r} + str(os.getpid()), "w").close()
    """
    repo.commit({"benchmarks/suite.py": benchmarks})
    run = repo.paceline("compare", "main", "--full", "--budget", "10s", "--bound", "900%")
    assert run.code == 0 and run.result("time_a_hangs")["failure"]["side"] == "both"
    assert len(list(tmp_path.glob("pids*"))) == 2


KINDS = {
    "lib.py": """
        import functools
        SIZE = {}

        def work(): sum(range(SIZE * 300))
        def table(): sum(range(SIZE * 150_000))
        cached = [functools.cache(table) for _ in range(3)]
    """,
    "benchmarks/bench_own.py": """
        import time, paceline, lib
        from unittest import mock

        @paceline.benchmark(memory=False)
        def lazy():
            return lambda: {"rows": (lib.work() for _ in range(5))}

        @paceline.benchmark(memory=False)
        def fills_it_in_its_set_up_first():
            return lib.cached[0]() or int

        @paceline.benchmark(memory=False)
        def fills_a_cache():
            return lib.cached[0]

        @paceline.benchmark(memory=False)
        def frozen():
            import sys
            names = [n for n in dir(time) if n.startswith(("perf_", "monotonic", "thread_", "process_"))]
            real = {id(getattr(time, name)) for name in names}
            # As freezegun does it: wherever a module holds one of the clocks.
            places = [(m, k) for m in list(sys.modules.values()) for k, v in list(vars(m).items()) if id(v) in real]
            patches = [mock.patch.object(module, key, lambda: 1) for module, key in places]
            for each in patches: each.start()
            yield lib.work
            for each in patches: each.stop()
    """,
    "benchmarks/of_asv.py": """
        import lib

        class Cold:
            number, repeat, warmup_time = 1, 1, 0
            def time_first(self): lib.cached[1]()

        class Peak:
            def setup(self): len(b"x" * 2**28)
            def peakmem_call(self): len(b"x" * (lib.SIZE * 2**24))
    """,
    "tests/test_cold.py": """
        import lib

        def test_a_warms_the_cache(benchmark):
            lib.cached[2]()
            benchmark(int)

        def test_once(benchmark):
            assert list(benchmark.pedantic(lambda: (lib.cached[2]() for _ in "ab"))) == [None] * 2
    """,
}


@linux_only
def test_the_work_that_the_user_means_is_what_is_timed(repo):
    repo.commit({**KINDS, "lib.py": KINDS["lib.py"].format(1)})
    repo.write({"lib.py": KINDS["lib.py"].format(10)})
    run = repo.compare("main")
    worse = {(r["case"], r["metric"]) for r in run.report["results"] if r["blocks"]}
    assert worse == {
        ("bench_own.lazy", "time"),
        ("bench_own.fills_a_cache", "first_call"),
        ("bench_own.frozen", "time"),
        ("of_asv.Cold.time_first", "time"),
        ("of_asv.Peak.peakmem_call", "peak_memory"),
        ("tests/test_cold.py::test_once", "time"),
    }
    assert run.result("fills_a_cache")["verdict"] == "unchanged"


@pytest.mark.other_frameworks
@pytest.mark.parametrize(
    ("framework", "source"),
    [
        ("jax", "import jax, jax.numpy as jnp\na = jnp.eye(300)\n@jax.jit\ndef f(x):\n    for _ in range({}): x = x @ x\n    return dict(out=(x, 1))\ndef work(): return f(a)"),
        ("mxnet", "import mxnet as mx\na = mx.nd.eye(300)\ndef work():\n    x = a\n    for _ in range({}): x = mx.nd.dot(x, x)"),
    ],
)  # fmt: skip
def test_a_frameworks_asynchronous_work_is_timed(repo, framework, source):
    benchmark = "import paceline, lib\nwork = paceline.benchmark(memory=False)(lambda: lib.work)"
    repo.commit({"lib.py": source.format(4), "benchmarks/bench_a.py": benchmark})
    repo.write({"lib.py": source.format(24)})
    run = repo.compare("main", "--python", python_of(framework))
    assert run.result("work")["verdict"] == "regressed" and run.result("work")["base"] > 3e-4


def test_every_process_starts_with_empty_compile_caches_of_its_own(repo, tmp_path):
    probe = """
        import os, pathlib
        for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "NUMBA_CACHE_DIR"):
            pathlib.Path(os.environ[name]).mkdir()  # which fails if it is there
        assert os.environ["JAX_ENABLE_COMPILATION_CACHE"] == "0"
    """
    benchmark = "import paceline, probe\nf = paceline.benchmark(lambda: lambda: sum(range(999)))"
    config = '[commands]\nc = "python probe.py"\n[env]\nNUMBA_CACHE_DIR = "cache"'
    repo.commit({"probe.py": probe, "benchmarks/bench_a.py": benchmark, "paceline.toml": config})
    shared = dict.fromkeys(compile_caches.VARIABLES, str(tmp_path))
    run = repo.compare("main", "--full", "--threshold", "900%", env=shared)
    assert (run.code, set(run.verdicts().values())) == (0, {"unchanged"})
    assert "NUMBA_CACHE_DIR has no effect" in run.out


OUTPUTS = """
import os, random, paceline, lib

@paceline.benchmark(memory=False)
def reported():
    return lambda: {"total": lib.total(), "pid": os.getpid()}

@paceline.benchmark(memory=False, outputs=True)
def required():
    return lib.total

@paceline.benchmark(memory=False, outputs=True)
def unsteady():
    data = [random.random() for _ in range(50)]
    return lambda: (data, os.urandom(8), lib.__file__)
"""


def test_faster_and_wrong_is_no_gain_and_blocks_where_the_benchmark_asks(repo):
    total = "def total(): return sum(range({}))"
    repo.commit({"lib.py": total.format(20_000), "benchmarks/bench_a.py": OUTPUTS})
    repo.commit({"lib.py": total.format(1_000)}, "Faster\n\nPaceline-Accept: *, *:*, req*:outputs")
    run = repo.compare("HEAD~1")
    assert run.code == 3 and "improved" not in run.verdicts().values()
    heading = [(r["case"], r["metric"], r["blocks"]) for r in run.report["results"][:3]]
    assert heading[:2] == [
        ("bench_a.required", "outputs", True),
        ("bench_a.reported", "outputs", False),
    ]
    assert heading[2][1] != "outputs" and "at ['total']: 199990000 → 499500" in run.out

    [advised] = [line for line in run.out.splitlines() if "  Paceline-Accept" in line]
    repo.commit({}, f"Intended\n\n{advised.strip()}")
    assert repo.compare("HEAD~2", "-k", "required").code == 0
    unapproved = repo.compare("HEAD~2", "-k", "required", "--no-trailers")
    assert unapproved.code == 3 and "until a maintainer has approved" in unapproved.out


GUARDED = {
    "benchmarks/bench_own.py": """
        import paceline, lib
        @paceline.benchmark(memory=False)
        def skipped(): return lib.work
        @paceline.benchmark(memory=False)
        def emptied(): return lib.work
        @paceline.benchmark(memory=False)
        def gone_with_its_function(): return lib.old
    """,
    "benchmarks/of_asv.py": "import lib\ndef time_deleted(): lib.work()",
    "tests/test_speed.py": "import lib\ndef test_deselected(benchmark): benchmark(lib.work)",
    "paceline.toml": "[commands]\ndropped = \"python -S -c 'import lib; lib.work(300)'\"",
}


def test_what_head_skips_deletes_or_edits_is_still_judged_by_bases_definition(repo):
    work = "def work(n=1): sum(range(n * {}))\n"
    repo.commit({**GUARDED, "lib.py": work.format(2_000) + "def old(): pass"})
    own = """
        import paceline, lib
        @paceline.benchmark(memory=False)
        def skipped(): paceline.skip("flaky")
        @paceline.benchmark(memory=False)
        def emptied(): return lambda: sum(range(999))
    """
    repo.write(
        {
            "lib.py": work.format(80_000),
            "benchmarks/bench_own.py": own,
            "benchmarks/of_asv.py": None,
            "tests/conftest.py": "import pytest\n@pytest.fixture(autouse=True)\ndef off(): pytest.skip('slow')",
            "paceline.toml": "",
        }
    )
    run = repo.compare("main")
    times = {r["case"]: r for r in run.report["results"] if r["metric"] == "time"}
    assert times.pop("bench_own.gone_with_its_function")["verdict"] == "removed"
    assert len(times) == 5 and run.code == 1
    assert all(each["blocks"] and "base's definition" in each["reason"] for each in times.values())


@pytest.mark.parametrize(
    "edit",
    [
        {"paceline.toml": "[env]\nSIZE = 2000"},
        {
            "benchmarks/bench_0.py": "import paceline, lib\nlib.SIZE = 2000\ng = paceline.benchmark(lambda: int)"
        },
    ],
    ids=["env", "import"],
)
def test_head_cannot_hide_a_slowdown_by_what_all_benchmarks_run_under(repo, edit):
    lib = "import os\nSIZE = int(os.environ.get('SIZE', {}))\ndef work(): sum(range(SIZE))"
    benchmark = "import paceline, lib\nf = paceline.benchmark(memory=False)(lambda: lib.work)"
    repo.commit({"lib.py": lib.format(2000), "benchmarks/bench_a.py": benchmark})
    repo.write({"lib.py": lib.format(20_000), **edit})
    run = repo.compare("main")
    assert (run.code, run.result("f")["verdict"]) == (1, "regressed")


def test_secrets_leave_whatever_a_worker_says(repo, tmp_path):
    secrets = {
        "AWS_SECRET_ACCESS_KEY": "madeUp/Aws+Value0123456789",
        "DATABASE_URL": "postgres://app:madeUpPass99@db.invalid/x",
        "signing_key": "-----BEGIN KEY-----\nmadeUpLine0123456789abcdef\n-----END KEY-----",
    }
    benchmarks = """
        import os, sys, paceline
        KEY = os.environ["AWS_SECRET_ACCESS_KEY"]

        @paceline.benchmark(memory=False)
        def raises(): raise RuntimeError([os.environ[n] for n in ("signing_key", "DATABASE_URL", "MY_TOKEN")])
        @paceline.benchmark(memory=False)
        def is_cut(): raise RuntimeError("x" * 470 + KEY)
        @paceline.benchmark(memory=False)
        def crashes(): print(KEY, flush=True); os.abort()
        @paceline.benchmark(memory=False)
        def skips(): paceline.skip(KEY)
        @paceline.benchmark(params={"key": [KEY]}, memory=False)
        def runs(key):
            paceline.log_data("net", key, 1)
            return lambda: sum(range(999))
    """
    config = '[env]\nMY_TOKEN = "madeUpConfigValue"\n[commands]\nc = "echo $AWS_SECRET_ACCESS_KEY; exit 1"'
    repo.commit({"benchmarks/bench_a.py": benchmarks, "paceline.toml": config})
    (out := tmp_path / "out").mkdir()
    run = repo.compare("main", "--full", "--threshold", "900%", *reports(out), env=secrets)
    assert run.result("runs[key=$AWS_SECRET_ACCESS_KEY]")["verdict"] == "unchanged"
    repo.plain("run", "--samples", "1", env=secrets)
    stored = repo.export("--failures") + repo.export()
    assert len(stored) > 5 and "db.invalid" in run.out
    said = [run.out, run.err, str(run.report), str(stored), *(f.read_text() for f in out.iterdir())]
    assert not any("madeUp" in text for text in said)


NOTE_SIDE = "open(os.environ['ORDER'], 'a').write(os.environ['SIDE'])"


@pytest.mark.parametrize(
    "files",
    [
        {
            "main.py": f"import os, time\n{NOTE_SIDE}\ntime.sleep(0.25)",
            "paceline.toml": f"[commands.run]\nrun = [{sys.executable!r}, 'main.py']",
        },
        {"benchmarks/suite.py": f"import os\ndef track_size():\n    return {NOTE_SIDE}"},
        {"benchmarks/suite.py": f"import os\ndef time_cold():\n    {NOTE_SIDE}\ntime_cold.number = time_cold.repeat = 1\ntime_cold.warmup_time = 0", "paceline.toml": "memory = false"},
    ],
    ids=["command", "tracked value", "cold call"],
)  # fmt: skip
@pytest.mark.long
def test_the_side_that_runs_first_alternates_from_pair_to_pair(repo, tmp_path, files):
    """Or a harmless change is blocked now and then where the second run is always slower."""
    repo.commit(files)
    sides = "--base-env", "SIDE=b", "--head-env", "SIDE=h"
    repo.compare(*sides, env={"ORDER": str(tmp_path / "order")})
    assert (tmp_path / "order").read_text().startswith("hbbhhbbh")
