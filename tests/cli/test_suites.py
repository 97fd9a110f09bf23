"""Built-in suites as ordinary benchmarks, on NumPy and on a framework that a package supplies."""

import json
import sys

import pytest
from frameworks import python_of
from projects import Repo, make_environment

ADAPTER = """
import os, paceline
from paceline.adapter import Entry, Framework, Summary, Work

def total(x):
    return [sum(x * int(os.environ.get("REPEATS", 1)))]

def fragile(x):
    return [len(x) / int(os.environ.get("DIVISOR", 1))]

class Lists(Framework):
    def operators(self):
        return ["total", "fragile", *os.environ.get("NEW", "").split()]

    def function(self, name):
        return fragile if name == "fragile" else total

    def tensor(self, spec, seed):
        return [0.5] * spec.shape[0] * 50

    def summarise(self, result, arguments):
        return Summary(len(result), True, False)

    def sample(self, result, count):
        return result

    def models(self, dtype, files):
        answer = float(os.environ.get("ANSWER", 1))
        yield Entry("net", {}, lambda: Work(lambda: [sum(range(9999)) * answer], 0.5), work={"items": 4})
"""


@pytest.fixture
def lists(tmp_path, isolated):
    """A folder that is no project, and the flags for an environment with only that package."""
    info = "lists-1.dist-info"
    entry_points = "[paceline.frameworks]\nlists = lists:Lists\n"
    files = {
        "lists.py": ADAPTER,
        f"{info}/METADATA": "Name: lists\nVersion: 1\n",
        f"{info}/entry_points.txt": entry_points,
    }
    make_environment(tmp_path / "env", files)
    return Repo(tmp_path / "anywhere", init=False), ("--python", tmp_path / "env")


def verdicts(run):
    return {
        (r["benchmark"].split(".")[-1], r["params"].get("inputs")): r["verdict"]
        for r in run.report["results"]
        if r["metric"] == "time"
    }


def test_a_sweep_finds_what_got_slower_what_broke_and_what_is_new(lists):
    folder, python = lists
    head = [f"--head-env={setting}" for setting in ("REPEATS=8", "DIVISOR=0", "NEW=novel")]
    run = folder.compare("--suite", "lists.ops", *python, *head)
    expected = {"total": "regressed", "fragile": "failed", "novel": "added"}
    assert (
        run.code == 1
        and {name: verdict for (name, size), verdict in verdicts(run).items() if size == "medium"}
        == expected
    )
    assert "--suite lists.ops" in run.report["results"][0]["reproduce"]


@pytest.mark.long
def test_faster_and_wrong_is_no_gain(lists):
    folder, python = lists
    compare = ("--suite", "lists.models", *python, "--head-env")
    close = folder.compare(*compare, "ANSWER=1.0001")
    assert close.code == 0 and close.report["verdict"] == "unchanged"
    assert {r["metric"] for r in close.report["results"]} == {
        "time",
        "peak_memory",
        "tail_latency",
        "first_call",
        "compile_time",
    }
    wrong = folder.compare(*compare, "ANSWER=1.1")
    assert wrong.code == 3 and "outputs differ from base's by 10.00%" in wrong.out
    assert folder.compare(*compare, "ANSWER=nan").code == 3
    assert folder.compare(*compare, "ANSWER=1.1", "--accept", "net:outputs").code == 0
    points = {
        p["metric"]: p
        for p in folder.paceline(
            "run", "--suite", "lists.models", *python, "--samples", "1"
        ).report["points"]
    }
    assert points["throughput"]["value"] == pytest.approx(4 / points["time"]["value"], rel=1e-3)


@pytest.mark.long
def test_a_change_of_the_calls_asked_for_is_marked_on_a_series(repo):
    case = "numpy.ops.arccosh"
    for flags in ((), ("--warmup", "0"), ("--warmup", "0"), ("--warmup", "0", "--runs", "3")):
        repo.git("commit", "--allow-empty", "--message", "Next")
        run = repo.plain("ops", "--backend", "numpy", "-k", case, "--samples", "1", *flags)
        assert run.code == 0, run.err
    series = repo.paceline("show", case, "--metric", "time").report["series"][0]
    assert [entry["edited"] for entry in series["entries"]] == [False, True, False, True]


def test_from_model_takes_no_warm_up_not_even_none(repo):
    assert "--warmup does not go" in repo.plain("ops", "--from-model", "a", "-w", "0").only_line()


def test_ops_measures_stores_and_reports_in_three_forms(repo):
    flags = (
        "--dtype",
        "float64",
        "--samples",
        "2",
        "--warmup",
        "0",
        "--runs",
        "3",
        "--markdown",
        "ops.md",
        "-f",
        "json",
        "-o",
        "ops.json",
    )
    run = repo.paceline(
        "ops", "--backend", "numpy", "-k", "ops.arccosh", "-k", "ops.transpose", *flags
    )
    assert run.code == 0 and len(repo.export()) == len(run.report["points"]) == 4
    assert run.report["points"][-1]["params"] == {
        "pass": "forward",
        "inputs": "medium",
        "shapes": "128x128",
        "dtype": "float64",
    }
    assert [each["benchmark"] for each in run.report["left_out"]] == ["numpy.ops.transpose"]
    [tiny, medium] = json.loads((repo.root / "ops.json").read_text())[0]["arccosh"]
    assert tiny["inputs"] == {"x1": [4, 4]} and medium[
        "max_storage_mem_alloc_cpu/0"
    ] == pytest.approx(131, abs=3)
    assert (
        "| `arccosh` | medium |" in (repo.root / "ops.md").read_text()
        and "Left out numpy.ops.transpose" in run.out
    )


@pytest.mark.long
def test_the_config_adds_suites_to_the_benchmarks_and_overrides_inputs(library):
    config = 'suites = ["numpy.ops"]\n[inputs]\nnumpy.ops.sum = [{ a = [7, 9], axis = 1 }]\n"numpy.ops.take" = { a = [50], indices = [20] }'
    library.commit({"paceline.toml": config})
    keywords = ("-k", "work", "-k", "ops.sum", "-k", "ops.take[")
    cases = library.paceline("list", *keywords).report["cases"]
    assert [(case["benchmark"], case["params"].get("shapes")) for case in cases] == [
        ("bench_lib.work", None),
        ("numpy.ops.sum", "7x9"),
        ("numpy.ops.take", "50+20"),
    ]
    assert {
        case["level"]
        for case in library.paceline("list", "--suite", "numpy.kernels").report["cases"]
    } == {"kernel"}
    assert library.compare("HEAD", "--full", *keywords).report["verdict"] == "unchanged"
    for wrong, message in (
        (config.replace("axis = 1", "axis = 5"), "out of bounds"),
        (config.replace("sum", "summ"), "did you mean numpy.ops.sum"),
        (config.replace("numpy.ops.sum", "nunpy.ops.sum"), "did you mean numpy?"),
    ):
        library.write({"paceline.toml": wrong})
        run = library.plain("list", *keywords)
        assert run.code == 2 and message in run.err


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["list", "--suite", "torch"], 2, "did you mean 'torch.ops'"),
        (["list", "--suite", "caffe.ops"], 2, "no adapter for 'caffe'"),
        (["list", "--suite", "numpy.models"], 3, "has no benchmark"),
        (["ops", "--backend", "mxnet", "--python", sys.executable], 2, "has no mxnet"),
        (["ops", "--backend", "numpy", "--ctx", "cuda"], 2, "no device cuda:0"),
        (["ops", "--backend", "numpy", "--ctx", "tpu"], 2, "is not a device"),
        (["ops", "--backend", "numpy", "--dtype", "float33"], 2, "did you mean 'float32'"),
        (["ops", "--backend", "numpy", "--profiler"], 2, "no profiler"),
        (["ops", "--backend", "numpy", "-k", "arcosh"], 3, "did you mean 'arccosh'"),
        (["ops", "--backend", "numpy", "-k", "ops.transpose"], 3, "view"),
    ],
)
def test_wrong_requests_are_named(repo, arguments, code, message):
    run = repo.plain(*arguments)
    assert run.code == code and message in run.err.splitlines()[-1]


@pytest.mark.long
@pytest.mark.parametrize(
    "framework",
    [
        "onnxruntime",
        *(
            pytest.param(name, marks=pytest.mark.other_frameworks)
            for name in ("jax", "tvm", "mxnet")
        ),
    ],
)
def test_a_sample_of_each_level_runs(repo, framework):
    suites = [f"--suite={framework}.{kind}" for kind in ("ops", "kernels", "models")]
    model = "transformer" if framework == "tvm" else "resnet18"
    keywords = [f"-k{word}" for word in (".tanh[", ".Tanh[", "gemm[m=256", model)]
    run = repo.paceline(
        "run", *suites, *keywords, "--samples", "1", "--python", python_of(framework)
    )
    assert run.code == 0, run.out + run.err
    assert {point["level"] for point in run.report["points"]} == {"operator", "kernel", "model"}
    assert {"flops", "throughput", "tail_latency", "first_call", "peak_memory"} <= {
        point["metric"] for point in run.report["points"]
    }
