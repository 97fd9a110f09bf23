import json
import subprocess
import sys
from pathlib import Path

import pytest
from projects import FAST, SLOW, oldest_python

import paceline

CONF = """
{
    // asv reads this with comments and trailing commas
    "version": 1, "project": "lib", "repo": "..", /* "benchmark_dir": "no", */
    "project_url": "https://example.invalid//lib", "benchmark_dir": "suite",
}
"""
KINDS = """
import os, time
from asv_runner.benchmarks.mark import (
    SkipNotImplemented, parameterize, skip_benchmark, skip_for_params, timeout_at,
)
from .common import Base

order = []

def setup(*_):
    order.clear()
    order.append("module")

class Child(Base):
    params = [[1, 2], ["a", None]]
    param_names = ["n"]
    version = 7

    def setup(self, n, other):
        if other is None and n == 2:
            raise NotImplementedError("no such pair")
        order.append("class")

    @skip_for_params([(1, None)])
    def track_order(self, n, other):
        return 10 * n + (order == ["module", "class"])

    @skip_benchmark
    def time_never(self, n, other):
        raise AssertionError

class Cached:
    params = [1, 2]

    def setup_cache(self):
        with open(os.environ["CALLS"], "a") as log:
            log.write("cache ")
        with open("made.txt", "w") as file:
            file.write("30")
        return {"offset": 100}

    def teardown(self, cache, n):
        with open(os.environ["CALLS"], "a") as log:
            log.write("down ")

    def TrackSum(self, cache, n):
        return cache["offset"] + int(open("made.txt").read()) + n
    TrackSum.unit = "ms"

@parameterize({"size": [1000]})
def mem_list(size):
    return [None] * size

def peakmem_block():
    bytes(range(256)) * 400_000

def timeraw_nap():
    return "time.sleep(0.002)", "import sys, time; assert 'asv_runner' not in sys.modules"

def time_later():
    raise SkipNotImplemented("not here")

def time_plain_error():
    raise NotImplementedError("half done")

@timeout_at(0.3)
def time_hangs():
    time.sleep(600)
"""
BASE = """
class Base:
    def track_inherited(self, *_):
        return 5
"""


def values(run):
    return {
        (p["benchmark"], *p["params"].values(), p["metric"], p["unit"]): p["value"]
        for p in run.report["points"]
    }


def test_every_kind_of_benchmark_runs_by_asvs_rules(repo, tmp_path):
    repo.commit(
        {
            "bench/asv.conf.json": CONF,
            "bench/suite/__init__.py": "",
            "bench/suite/sub/__init__.py": "",
            "bench/suite/sub/common.py": BASE,
            "bench/suite/sub/kinds.py": KINDS,
            "bench/suite/data/script.py": "raise SystemExit('asv imports only packages')",
        }
    )
    calls = tmp_path / "calls"
    flags = ("--samples", "1", "--budget", "2s")
    run = repo.paceline("run", *flags, env={"CALLS": str(calls)}, cwd="bench")
    found = values(run)
    assert found.pop(("sub.kinds.peakmem_block", "peak_memory", "B")) > 102e6
    assert found.pop(("sub.kinds.timeraw_nap", "time", "s")) > 0.001
    assert found == {
        ("sub.common.Base.track_inherited", "value", ""): 5,
        ("sub.kinds.Base.track_inherited", "value", ""): 5,
        ("sub.kinds.Child.track_inherited", 1, "a", "value", ""): 5,
        ("sub.kinds.Child.track_inherited", 1, None, "value", ""): 5,
        ("sub.kinds.Child.track_inherited", 2, "a", "value", ""): 5,
        ("sub.kinds.Child.track_order", 1, "a", "value", ""): 11,
        ("sub.kinds.Child.track_order", 2, "a", "value", ""): 21,
        ("sub.kinds.Cached.TrackSum", 1, "value", "s"): 0.131,
        ("sub.kinds.Cached.TrackSum", 2, "value", "s"): 0.132,
        ("sub.kinds.mem_list", 1000, "memory", "B"): sys.getsizeof([None] * 1000),
    }
    assert calls.read_text() == "cache down down "
    failures = {each["benchmark"]: each["reason"] for each in run.report["failures"]}
    assert failures.keys() == {"sub.kinds.time_plain_error", "sub.kinds.time_hangs"}
    assert "timed out" in failures["sub.kinds.time_hangs"]
    [point, *_] = repo.export("-k", "track_order")
    assert list(point["params"]) == ["n", "param2"] and point["version"] == "7"


GATE = """
import os, random, lib

class Suite:
    def setup(self):
        self.left = [1]

    def time_pops(self):
        self.left.pop()
        lib.work()

class Once:
    number = 1

    def setup(self):
        lib.ready = True

    def time_it(self):
        assert lib.ready
        lib.ready = False

class Costly:
    def setup(self):
        with open(os.environ["CALLS"], "a") as log:
            log.write("s")

    def time_it(self):
        lib.work()

def track_draw():
    import numpy
    return random.random() + numpy.random.rand() + numpy.random.default_rng().random()
"""


def test_the_gate_judges_a_bare_folder_and_never_imports_what_k_leaves_out(repo, tmp_path):
    other = "import time; time.sleep(600)\ndef time_other(): pass"
    repo.commit({"lib.py": FAST, "benchmarks/gate.py": GATE, "benchmarks/other.py": other})
    repo.write({"lib.py": SLOW, "benchmarks/gate.py": GATE + "\n# edited"})
    keywords = ("-k", "time_pops", "-k", "gate.Once", "-k", "track_draw")
    run = repo.compare("main", *keywords, "--budget", "20s")
    assert run.code == 1 and not run.report["edits"], run.out
    assert run.result("Suite.time_pops")["verdict"] == "regressed"
    assert run.result("Once.time_it")["ratio"]
    assert run.result("track_draw", "value")["ratio"] == 1

    calls = tmp_path / "calls"
    run = repo.paceline("run", "-k", "Costly", "--samples", "1", env={"CALLS": str(calls)})
    assert run.code == 0 and 2 < len(calls.read_text()) < 100  # of thousands of calls


@pytest.mark.long
def test_bisect_and_a_range_use_the_working_trees_suite(repo):
    good = repo.commit({"lib.py": "SIZE = 10"})
    guilty = repo.commit({"lib.py": "SIZE = 20"})
    repo.commit({})
    suite = "import lib\ndef track_size():\n    return lib.SIZE"
    repo.write({"perf/asv.conf.json": CONF, "perf/suite/sizes.py": suite})
    assert repo.paceline("bisect", good, "HEAD", "-k", "track_size").report["commit"] == guilty
    for stored in (2, 0):
        run = repo.paceline("run", f"{good}..HEAD", "--samples", "1")
        assert [point["value"] for point in run.report["points"]] == [20] * stored


def test_asvs_build_commands_make_each_side(repo):
    conf = {
        "repo": ".",
        "build_command": [
            "in-dir={build_dir} FACTOR=3 python make.py '{build_cache_dir}/a b.py'",
            "return-code=0,4 python -c 'raise SystemExit(4)'",
        ],
        "install_command": ["in-dir={env_dir} cp '{build_cache_dir}/a b.py' {conf_dir}/made.py"],
    }
    make = "import os, sys; open(sys.argv[1], 'w').write('N = %s * ' + os.environ['FACTOR'])"
    suite = "import made\ndef track_made():\n    return made.N"
    repo.commit({"asv.conf.json": json.dumps(conf), "make.py": make % 1, "benchmarks/b.py": suite})
    repo.write({"make.py": make % 2})
    result = repo.compare("main").result("track_made", "value")
    assert (result["base"], result["head"]) == pytest.approx((3, 6))


def test_an_imported_series_continues(repo):
    suite = """
    class Sort:
        params = [[10], ["quick"], [float]]
        param_names = ["n", "kind", "type"]
        def time_sort(self, *_): pass
        def track_size(self, *_): return 3
        track_size.unit = "bytes"
    """
    old = repo.commit({"benchmarks/sorting.py": suite})
    params = [["10"], ["'quick'"], ["<class 'float'>"]]
    described = {"params": params, "param_names": ["n", "kind", "type"], "version": "a" * 64}
    kinds = {"time_sort": ("time", "seconds"), "track_size": ("track", "bytes")}
    listed = {
        f"sorting.Sort.{name}": {**described, "type": kind, "unit": unit}
        for name, (kind, unit) in kinds.items()
    }
    results = {
        "version": 2,
        "commit_hash": old,
        "env_name": "existing",
        "date": 1_700_000_000_000,
        "params": {"machine": "box"},
        "result_columns": ["result", "params", "version"],
        "results": {name: [[2.0], params, "a" * 64] for name in listed},
    }
    repo.write(
        {
            ".asv/results/benchmarks.json": json.dumps({**listed, "version": 2}),
            f".asv/results/box/{old[:8]}-existing.json": json.dumps(results),
        }
    )
    assert repo.plain("import", ".asv/results", "--testbed", "ci").code == 0
    new = repo.commit({})
    assert repo.plain("run", "--testbed", "ci", "--samples", "1", "--budget", "1s").code == 0
    series = {}
    for p in repo.export():
        key = [p.get(k) for k in ("benchmark", "params", "metric", "unit", "testbed", "version")]
        series.setdefault(json.dumps(key), []).append(p["commit"])
    assert list(series.values()) == [[old, new]] * 2


@pytest.mark.skipif(oldest_python() is None, reason="needs Python 3.8")
def test_the_workers_parts_for_other_suites_import_on_python_3_8():
    modules = (
        "asv_suites.cases, paceline.worker.asv_suites.marks, paceline.worker.pytest_suites.cases"
    )
    code = f"import paceline.worker.{modules}"
    subprocess.run(
        [oldest_python(), "-Bc", code], cwd=Path(paceline.__file__).parents[1], check=True
    )
