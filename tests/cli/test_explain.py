import json
import os
import shutil
import subprocess

import pytest
from frameworks import python_of
from projects import FAST, PROGRAM, SLOW, WIDE, linux_only, make_environment, oldest_python, works

import paceline
from paceline.profiling.tools import find_program

BENCHMARK = """
import paceline, lib

@paceline.benchmark(memory={memory})
def case():
    return {work}
"""
NESTED = """
import time

def inner():
    for n in range({size}):
        n * n

def steady():
    time.sleep(0.0002)

def outer():
    steady()
    for _ in range({calls}):
        inner()
"""
LOOPS = """
__attribute__((noinline)) double spin(double x) {
    for (int i = 0; i < ROUNDS; i++) x = x * 0.999 + 1;
    return x;
}
int run(int n) { double x = 0; while (n--) x = spin(x); return x < 0; }
int main(void) { return run(300); }
"""
BUILD = "cc -O1 -g -DROUNDS={} -shared -fPIC k.c -o k.so && cc -O1 -g -DROUNDS={} k.c -o k\n"


def project(repo, before, after, work="lib.outer", memory=False, files=()):
    benchmark = BENCHMARK.format(work=work, memory=memory)
    repo.commit({"lib.py": before, "benchmarks/bench_lib.py": benchmark, **dict(files)})
    repo.write({"lib.py": after})


def explain(repo, *arguments, **options):
    run = repo.paceline("explain", *arguments, *WIDE, **options)
    assert run.code == 0, run.err
    return run


def test_names_the_function_and_its_edit_with_the_oldest_python_and_no_profiler(
    repo, refused, tmp_path
):
    project(repo, NESTED.format(size=5000, calls=2), NESTED.format(size=50000, calls=2))
    python = ["--python", oldest_python()] if oldest_python() else []
    pages = "--html", tmp_path / "why.html", "--markdown", tmp_path / "why.md"
    run = explain(repo, "HEAD", "-k", "case", *python, *pages, env=refused)
    first, (time,) = run.report["causes"][0], run.report["results"]
    assert (first["name"], first["kind"], first["file"], first["line"]) == (
        "lib.inner",
        "python",
        "lib.py",
        4,
    )
    named = sum(each["seconds"] for each in (*run.report["causes"], *run.report["savings"]))
    assert named + run.report["unexplained"] == pytest.approx(time["head"] - time["base"])
    assert first["share"] > 0.7
    root, *boxes = run.report["flames"]
    [box] = [each for each in boxes if each["name"] == "lib.inner"]
    assert (root["base"], root["head"]) == pytest.approx((time["base"], time["head"]))
    assert box["head"] - box["base"] == pytest.approx(first["seconds"])
    assert "lib.outer" not in [cause["name"] for cause in run.report["causes"]]
    assert "+    for n in range(50000):" in run.out
    assert (
        'perf would show native functions and their instructions; here it said "Permission denied"'
        in run.out
    )
    assert "`lib.inner`" in (tmp_path / "why.md").read_text()
    assert 'class="flames"' in (tmp_path / "why.html").read_text()


@pytest.mark.long
def test_more_calls_of_an_unchanged_function_reach_the_gates_comment(repo, refused, tmp_path):
    project(repo, NESTED.format(size=9000, calls=1), NESTED.format(size=9000, calls=9))
    run = repo.compare("HEAD", "--explain", "--markdown", tmp_path / "comment.md", env=refused)
    assert run.code == 1
    first = run.report["explanations"][0]["causes"][0]
    assert (first["name"], first["hunks"][0]["function"]) == (
        "lib.outer (in lib.inner)",
        "lib.outer",
    )
    time = run.result("case")
    assert first["seconds"] / first["share"] == pytest.approx(time["head"] - time["base"])
    saved = repo.root.parent / "report.json"
    shutil.copy(saved, tmp_path / "saved.json")
    repo.plain("report", tmp_path / "saved.json", "--markdown", tmp_path / "again.md")
    for text in (run.out, *((tmp_path / n).read_text() for n in ("comment.md", "again.md"))):
        assert "lib.inner is called 9 times, up from 1" in text


@pytest.mark.long
@pytest.mark.parametrize(
    ("text", "edited"),
    [
        ("SIZE = {}_000\ndef outer():\n    return sum(range(SIZE))\n", "SIZE"),
        ("import asyncio\nasync def outer():\n    await asyncio.sleep(0.001 * {})\n", "lib.outer"),
    ],
    ids=["constant", "coroutine"],
)
def test_an_edit_outside_the_causes_own_lines_is_shown(repo, refused, text, edited):
    project(repo, text.format(1), text.format(9))
    first = explain(repo, "HEAD", "-k", "case", env=refused).report["causes"][0]
    assert [hunk["function"] for hunk in first["hunks"]] == [edited]


def test_no_difference_gets_no_cause(library, refused):
    library.write({"lib.py": FAST + "\ndef unused():\n    pass\n"})
    run = explain(library, "HEAD", "-k", "work", "--head-env", "OMP_NUM_THREADS=1", env=refused)
    assert (run.report["verdict"], run.report["causes"]) == ("unchanged", [])
    assert "No real difference" in run.out and "OMP_NUM_THREADS: none → 1" in run.out


@pytest.mark.long
def test_of_several_cases_the_slowest_is_explained_between_two_environments(
    repo, refused, tmp_path
):
    for name, text in (("old", FAST), ("new", SLOW)):
        info = {f"lib-{len(text)}.dist-info/METADATA": f"Name: lib\nVersion: {len(text)}\n"}
        make_environment(tmp_path / name, {"lib.py": text, **info})
    both = BENCHMARK + "\n@paceline.benchmark(memory=False)\ndef calm():\n    return lib.other\n"
    both += "\n@paceline.benchmark\ndef broken():\n    return lib.nothing\n"
    repo.write({"benchmarks/bench_lib.py": both.format(work="lib.work", memory=False)})
    sides = "--base-python", tmp_path / "old", "--head-python", tmp_path / "new"
    report = explain(repo, *sides, "-k", "bench_lib", env=refused).report
    assert report["case"] == "bench_lib.case"
    assert any(note.startswith("bench_lib.broken fails on both") for note in report["notes"])
    assert report["causes"][0]["name"] == "lib.work (in sum)" and report["causes"][0]["hunks"]
    assert [each["name"] for each in report["environment"]] == ["lib"]


@pytest.mark.long
@linux_only
def test_memory_is_charged_to_the_line_that_holds_it_at_the_peak(repo, refused):
    text = "def keep():\n    return b'x' * {}\n\ndef outer():\n    kept = keep()\n    len(b'y' * 30_000_000)\n"
    project(repo, text.format("1_000"), text.format("20_000_000"), memory=True)
    report = explain(repo, "HEAD", "-k", "case", env=refused).report
    [held] = [cause for cause in report["causes"] if cause["kind"] == "memory"]
    assert (held["name"], held["line"], held["seconds"]) == ("lib.keep", 2, 0)
    assert held["bytes"] == pytest.approx(20e6, rel=0.1)


@pytest.mark.parametrize("case", ["case", "program"])
@pytest.mark.long
def test_native_code_is_named_with_its_instructions_and_its_flags(repo, perf, case):
    library = "import ctypes, os\nk = ctypes.CDLL(os.path.dirname(__file__) + '/k.so')\n"
    config = '[build]\ncommand = "sh build.sh"\n[commands]\nprogram = "./k"\n'
    files = {"k.c": LOOPS, "build.sh": BUILD.format(20000, 20000), "paceline.toml": config}
    project(repo, library, library, "lambda: lib.k.run(5)", files=files)
    repo.write({"build.sh": BUILD.format(100000, 100000)})
    report = explain(repo, "HEAD", "-k", case).report
    assert (report["causes"][0]["name"], report["causes"][0]["kind"]) == ("spin", "native")
    assert report["environment"] == [
        {"name": "flags in build.sh", "base": "-DROUNDS=20000", "head": "-DROUNDS=100000"}
    ]
    listing = report["assembler"][0]
    rows = [row for row in listing["rows"] if all(row)]
    assert listing["function"] == "spin" and any(row[1]["seconds"] for row in rows)
    assert sum(base["text"] != head["text"] for base, head in rows) <= 1
    assert any(head["source"] == "k.c:3" for _, head in rows)


@pytest.mark.long
def test_a_command_that_waits_longer(repo, perf):
    repo.commit({"paceline.toml": '[commands]\nnap = "sh nap.sh"\n', "nap.sh": "sleep 0.05\n"})
    repo.write({"nap.sh": "sleep 0.3\n"})
    first = explain(repo, "HEAD", "-k", "nap").report["causes"][0]
    assert first["kind"] == "waiting" and first["share"] > 0.8


def test_a_command_so_noisy_that_its_timing_begins_afresh_on_one_core(repo, refused, tmp_path):
    program = f"""
        import os, time
        with open({str(tmp_path / "runs")!r}, "a") as runs:
            pinned = len(os.sched_getaffinity(0)) == 1
            factor = 2 if pinned else (1, 4, 4, 1, 1)[runs.tell() % 5]
            runs.write("p" if pinned else "-")
        while time.process_time() < 0.1 * factor:
            pass
    """
    repo.commit({"main.py": program, "paceline.toml": "[commands]\ntrain = 'python main.py'"})
    run = repo.paceline("explain", "HEAD", "-k", "train", "--budget", "12s", env=refused)
    assert (run.code, run.report["case"]) == (0, "train"), run.err


@pytest.mark.long
@pytest.mark.parametrize("profiler", ["py-spy", "following calls"])
def test_a_python_command(repo, refused, profiler):
    if profiler == "py-spy" and not works(find_program("py-spy"), "--version"):
        pytest.skip("needs py-spy")
    files = {
        "paceline.toml": '[commands]\nscript = "python s.py"\n',
        "s.py": "import lib\nlib.outer()\n",
    }
    before, after = (NESTED.format(size=size, calls=50) for size in (20_000, 200_000))
    project(repo, before, after, files=files)
    report = explain(
        repo, "HEAD", "-k", "script", env=None if profiler == "py-spy" else refused
    ).report
    if profiler == "py-spy" and any("ptrace" in note for note in report["notes"]):
        pytest.skip("py-spy may not trace here")
    assert (report["profilers"], report["causes"][0]["name"]) == ([profiler], "lib.inner")


@pytest.mark.long
def test_work_in_another_thread_is_found(repo):
    pool = (
        NESTED
        + "\nfrom concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)\n"
    )
    before, after = (pool.format(size=size, calls=2) for size in (10_000, 100_000))
    project(repo, before, after, "lambda: lib.pool.submit(lib.outer).result()")
    report = explain(repo, "HEAD", "-k", "case").report
    if report["profilers"] != ["py-spy"]:
        pytest.skip(str(report["notes"]))
    assert report["causes"][0]["name"] == "lib.inner"


@pytest.mark.parametrize("style", ["asv", "pytest"])
@pytest.mark.long
def test_other_tools_suites(repo, refused, style):
    files = {
        "asv": {
            "asv.conf.json": json.dumps({"version": 1, "benchmark_dir": "suite"}),
            "suite/__init__.py": "",
            "suite/cases.py": "import lib\nclass S:\n    def setup(self): pass\n    def time_it(self): lib.work()\n",
        },
        "pytest": {
            "tests/test_it.py": "import lib\ndef test_it(benchmark):\n    benchmark(lib.work)\n"
        },
    }
    repo.commit({"lib.py": FAST, **files[style]})
    repo.write({"lib.py": SLOW})
    report = explain(repo, "HEAD", "-k", "_it", env=refused).report
    assert report["causes"][0]["name"] == "lib.work (in sum)"


def test_a_case_that_fails_only_under_the_profiler_keeps_its_verdict(repo, refused):
    shy = "import sys\ndef outer():\n    assert not sys.getprofile()\n    return sum(range({}))\n"
    project(repo, shy.format(5_000), shy.format(25_000))
    run = repo.compare("HEAD", "--explain", env=refused)
    assert (run.code, run.verdicts()) == (1, {"case": "regressed"})
    assert "when it is profiled: AssertionError" in run.out


def test_the_verdict_is_printed_before_any_profiling(repo, refused, tmp_path):
    # Under the profiler, the case copies what has been printed so far.
    out, seen = tmp_path / "out", tmp_path / "seen"
    text = f"""
        import shutil, sys
        def outer():
            if sys.getprofile():
                shutil.copy({str(out)!r}, {str(seen)!r})
                raise RuntimeError
            return sum(range({{}}))
    """
    project(repo, text.format(5_000), text.format(25_000))
    with out.open("w") as file:
        argv = [*PROGRAM, "compare", "HEAD", "--explain", *WIDE]
        subprocess.run(argv, cwd=repo.root, env=os.environ | refused, stdout=file)
    assert seen.read_text().splitlines()[-1].startswith("Blocked: 1 regression")
    later = out.read_text().removeprefix(seen.read_text())
    assert "Why bench_lib.case got worse" in later and "95% interval" not in later
    assert later.splitlines()[-1].startswith("Blocked: 1 regression")


@pytest.mark.long
@linux_only
@pytest.mark.parametrize("with_perf", [True, False])
def test_page_faults_count_for_the_function_that_was_changed(repo, request, with_perf):
    env = request.getfixturevalue("perf" if with_perf else "refused")
    text = "import mmap\ndef fill():\n    mmap.mmap(-1, {0} * 4096)[::4096] = bytes({0})\n"
    text += "def outer():\n    fill()\n    return sum(range(5000))\n"
    project(repo, text.format(1), text.format(400))
    run = explain(repo, "HEAD", "-k", "case", env=env)
    first, (time,) = run.report["causes"][0], run.report["results"]
    assert first["name"].startswith("lib.fill") and first["share"] > 0.7
    assert any(detail.endswith("of it is page faults") for detail in first["details"])
    assert run.report["page_faults"] == pytest.approx([1, 400], abs=5)
    assert 0.4 * time["head"] < run.report["system_time"][1] <= time["head"]
    assert "page faults, and about" in run.out


TEMPLATE = """
#define JOIN(a, b) a##b
#define CAT(a, b) JOIN(a, b)
#define TYPE double

static {inlining} TYPE CAT(TYPE, _spin)(TYPE x) {{
    for (int i = 0; i < {rounds}; i++) x = x * 0.999 + 1;
    return x;
}}

int run(int n) {{
    double x = 0;
    while (n--) x = double_spin(x);
    return x < 0;
}}
"""


@pytest.mark.long
@pytest.mark.parametrize("debug", ["-g", ""])
@pytest.mark.parametrize("inlining", ["__attribute__((noinline))", "inline"])
def test_a_function_that_a_macro_names_shows_its_edit(repo, perf, inlining, debug):
    library = "import ctypes, os\nk = ctypes.CDLL(os.path.dirname(__file__) + '/k.so')\n"
    files = {
        "k.c": TEMPLATE.format(inlining=inlining, rounds=20000),
        "paceline.toml": f'[build]\ncommand = "cc -O2 {debug} -shared -fPIC k.c -o k.so"\n',
    }
    project(repo, library, library, "lambda: lib.k.run(5)", files=files)
    repo.write({"k.c": TEMPLATE.format(inlining=inlining, rounds=100000)})
    first = explain(repo, "HEAD", "-k", "case").report["causes"][0]
    assert first["name"].partition(" ")[0].endswith("_spin") and first["share"] > 0.7
    assert (first["file"], first["line"]) == ("k.c", 6)
    [hunk] = first["hunks"]
    assert hunk["lines"][1] == "+    for (int i = 0; i < 100000; i++) x = x * 0.999 + 1;"


def test_an_alert_is_explained_by_its_id_with_todays_benchmarks(repo, refused, monkeypatch):
    commits = [repo.commit({"lib.py": FAST if n < 6 else SLOW}) for n in range(12)]
    repo.commit({"benchmarks/bench_lib.py": BENCHMARK.format(work="lib.work", memory=False)})
    for metric, first in (("time", 6), ("size", 3)):
        rows = [
            {
                "benchmark": "bench_lib.case",
                "metric": metric,
                "value": 1 + 4 * (n >= first),
                "commit": commit,
                "better": "lower",
            }
            for n, commit in enumerate(commits)
        ]
        repo.load(rows)
    ids = {a["changes"][0]["metric"]: a["id"] for a in repo.paceline("alerts").report["alerts"]}
    monkeypatch.setenv("PATH", refused["PATH"])
    found = paceline.explain(ids["time"], path=repo.root, threshold="40%")
    assert (found.base.commit, found.head.commit) == (commits[5], commits[6])
    assert (found.case, found.causes[0].name) == ("bench_lib.case", "lib.work (in sum)")
    assert found.notes[0].startswith(f"Alert {ids['time']} saw")
    assert "only time and peak memory" in repo.plain("explain", ids["size"]).only_line()
    assert "no alert has an id" in repo.plain("explain", "#none").only_line()


def test_what_cannot_be_explained_gets_one_message(library):
    assert "`paceline explain main`" in library.plain("explain").only_line()
    assert "only one report" in library.plain("explain", "HEAD", "--json=-", "--html=-").only_line()
    run = library.paceline("explain", "HEAD", "-k", "wrok")
    assert run.code and "did you mean 'work'?" in run.err and run.report["causes"] == []
    library.write({"lib.py": FAST.replace("sum(range(5000))", "1 / 0")})
    run = library.paceline("explain", "HEAD", "-k", "work")
    assert run.code == 3 and "bench_lib.work fails on head: ZeroDivisionError" in run.err


TORCH = """
import torch
torch.set_num_threads(1)
conv, x = torch.nn.Conv2d(16, 16, 3), torch.rand(2, 16, 40, 40)

def layer(x):
    {layer}

@torch.no_grad()
def outer():
    return layer(x).relu()
"""
SESSION = """
import numpy as np, onnxruntime
from onnx import helper as h
kinds, options = {kinds}, onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
nodes = [h.make_node(kind, [f"v{{n}}"], [f"v{{n + 1}}"]) for n, kind in enumerate(kinds)]
ends = [[h.make_tensor_value_info(f"v{{n}}", 1, [300, 200])] for n in (0, len(kinds))]
model = h.make_model(h.make_graph(nodes, "g", *ends), opset_imports=[h.make_opsetid("", 18)], ir_version=8)
session, feeds = onnxruntime.InferenceSession(model.SerializeToString(), options), {{"v0": np.ones((300, 200), "f")}}

def outer():
    return session.run(None, feeds)
"""


@pytest.mark.long
def test_a_pytorch_operator_is_named_with_its_shapes_its_caller_and_its_kernel(repo, refused):
    slow = "with torch.backends.mkldnn.flags(enabled=False):\n        return [conv(x) for _ in range(6)][0].contiguous().sin()"
    project(repo, TORCH.format(layer="return conv(x)"), TORCH.format(layer=slow))
    report = explain(repo, "HEAD", "-k", "case", "--python", python_of("torch"), env=refused).report
    first, operators = report["causes"][0], {each["name"]: each for each in report["operators"]}
    assert first["name"].startswith("aten::conv2d") and (first["kind"], first["calls"]) == (
        "operator",
        [1, 6],
    )
    assert first["name"].endswith(" on 2×16×40×40, 16×16×3×3, 16 in lib.layer")
    assert any("kernel changed from oneDNN" in detail for detail in first["details"])
    assert (operators["aten::sin"]["calls"], operators["aten::relu"]["calls"]) == ([0, 1], [1, 1])


@pytest.mark.long
def test_an_onnx_node_that_appeared_in_the_users_own_session(repo, refused):
    project(repo, SESSION.format(kinds=["Tanh"]), SESSION.format(kinds=["Tanh", *["Sigmoid"] * 4]))
    python = "--python", python_of("onnxruntime")
    first = explain(repo, "HEAD", "-k", "case", *python, env=refused).report["causes"][0]
    assert (first["name"], first["calls"], first["details"]) == (
        "Sigmoid on 300×200",
        [0, 4],
        ["new on head"],
    )


@pytest.mark.long
@pytest.mark.parametrize(
    ("framework", "model", "largest"),
    [
        ("torch", TORCH.format(layer="return [conv(x) for _ in range(3)][0]"), "convolution"),
        pytest.param(
            "onnxruntime",
            SESSION.format(kinds=["Abs", "Tan", "Tan", "Tan"]),
            "Tan",
            marks=pytest.mark.long,
        ),
    ],
    ids=["torch", "onnxruntime"],
)
def test_a_models_operators_become_a_suite_that_needs_nothing_of_it(
    repo, framework, model, largest
):
    project(repo, model, model)
    terms = "--python", python_of(framework), "--samples", "1"
    run = repo.paceline("ops", "--from-model", "case", *terms)
    assert run.code == 0, run.err
    suite = run.report["model"]
    assert (suite["operators"][0]["name"], suite["operators"][0]["calls"]) == (largest, 3)
    assert suite["coverage"] > 0.2 and f"{suite['coverage']:.0%}" in run.out
    names = {point["benchmark"] for point in run.report["points"]}
    assert {"bench_case_ops.weighted", f"bench_case_ops.{largest}"} <= names
    assert "lib" not in (repo.root / suite["file"]).read_text().replace("bench_lib", "").split()


def test_from_model_refuses_what_is_no_model(library):
    run = library.plain("ops", "--from-model", "work")
    assert run.code == 2 and "calls no operator" in run.err
    assert "--backend" in library.plain("ops", "--from-model", "resnet").err
    assert (
        "--runs does not go" in library.plain("ops", "--from-model", "work", "-r", "3").only_line()
    )
