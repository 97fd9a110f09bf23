import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from frameworks import python_of
from projects import WIDE, linux_only

LINEAR = """
def distinct(items):
    seen = set()
    return [item for item in items if not (item in seen or seen.add(item))]

def total(items):
    return sum(items)
"""
QUADRATIC = LINEAR.replace("set()", "[]").replace("seen.add", "seen.append")
PROJECT = {
    "shop/__init__.py": LINEAR,
    "tests/test_shop.py": """
        import shop

        def test_distinct():
            assert shop.distinct([3, 1, 3, 2]) == [3, 1, 2]

        def test_total():
            assert shop.total([1, 2, 3]) == 6
    """,
    "benchmarks/bench_shop.py": """
        import paceline, shop

        @paceline.benchmark(memory=False)
        def total():
            return lambda: shop.total(range(5000))
    """,
}
# A threshold that no noise reaches, and that a quadratic passes at a few hundred items.
STRICT = '[hunt]\nthreshold = "200%"\n'


@pytest.fixture
def shop(repo):
    repo.commit({**PROJECT, "paceline.toml": STRICT})
    return repo


def by_hand(repo, script):
    env = {**os.environ, "PYTHONPATH": str(repo.root)}
    return subprocess.run([sys.executable, script], env=env, capture_output=True, text=True)


def hunt(repo, *arguments, seconds=60, **options):
    return repo.paceline("hunt", *arguments, "--budget", f"{seconds}s", **options)


def test_a_quadratic_is_found_and_leaves_a_script_and_a_benchmark(shop):
    shop.write({"shop/__init__.py": QUADRATIC})
    run = hunt(shop, "main", "--save-benchmarks", "benchmarks/bench_found.py", seconds=40)
    assert run.code == 1, run.out + run.err
    finding = run.report["findings"][0]
    assert {each["function"] for each in run.report["findings"]} == {"shop.distinct"}
    assert finding["metric"] == "time" and finding["interval"][1] >= finding["ratio"] >= 3
    assert "shop.distinct" in run.out and finding["script"] in run.out
    assert "paceline" not in Path(finding["script"]).read_text()
    slow = float(by_hand(shop, finding["script"]).stdout.split()[-1])

    guarded = shop.paceline("compare", "main", "-k", "found", *WIDE)
    assert guarded.code == 1 and set(guarded.verdicts().values()) == {"regressed"}
    again = shop.plain("hunt", "main", "--save-benchmarks", "benchmarks/bench_found.py")
    assert again.code == 2 and "exists already" in again.only_line()

    shop.write({"shop/__init__.py": LINEAR})
    assert slow > 1.5 * float(by_hand(shop, finding["script"]).stdout.split()[-1])


def test_compare_searches_what_no_case_reaches_and_blocks_only_if_base_says_so(shop, tmp_path):
    shop.write({"shop/__init__.py": QUADRATIC, "paceline.toml": STRICT + "block = true\n"})
    comment, page = tmp_path / "comment.md", tmp_path / "page.html"
    run = shop.paceline(
        "compare", "main", "--threshold", "40%", "--markdown", comment, "--html", page
    )
    assert run.code == 0, run.out + run.err
    assert (
        [each["function"] for each in run.report["findings"]][:1]
        == run.report["searched"]
        == ["shop.distinct"]
    )
    assert run.out.index("shop.distinct") < run.out.index("bench_shop.total")
    assert "Passed, but a search found that shop.distinct got worse" in run.out
    assert "def set_up" in comment.read_text() and "def set_up" in page.read_text()


@pytest.mark.long
@pytest.mark.parametrize(("flags", "code"), [((), 1), (("--accept", "shop.distinct"), 0)])
def test_a_finding_blocks_where_the_config_says_so(shop, flags, code):
    shop.commit({"paceline.toml": STRICT + "block = true\n"})
    shop.write({"shop/__init__.py": QUADRATIC})
    run = shop.paceline("compare", "main", "--threshold", "40%", *flags)
    assert (run.code, run.report["findings"][0]["blocks"]) == (code, bool(code))


@pytest.mark.long
def test_the_weekly_job_searches_the_latest_commits(shop):
    shop.commit(
        {
            "shop/__init__.py": QUADRATIC,
            "paceline.toml": "samples = 1\n" + STRICT + 'budget = "40s"\n',
        }
    )
    assert shop.paceline("nightly").report["hunt"] is None
    run = shop.paceline("nightly", "--tier", "weekly")
    assert run.code == 0 and run.report["hunt"]["findings"][0]["function"] == "shop.distinct"
    assert "shop.distinct" in run.out


@linux_only
def test_a_crash_on_head_is_a_finding_and_calls_change_nothing_outside(shop, tmp_path):
    (tmp_path / "kept").write_text("text")
    harmful = f"""
import contextlib, ctypes, os

def distinct(items):
    for change in (os.remove, lambda path: open(path + os.environ.get("API_TOKEN", "x"), "w")):
        with contextlib.suppress(OSError):
            change({str(tmp_path / "kept")!r})
    if len(items) > 100:
        ctypes.string_at(0)
    return "API_TOKEN" in os.environ and ctypes.string_at(0)
"""
    shop.commit({"shop/__init__.py": harmful.replace("len(items) > 100", "False")})
    shop.write({"shop/__init__.py": harmful})
    run = hunt(shop, "main", seconds=25, env={"API_TOKEN": "secret"})
    assert [each.name for each in tmp_path.glob("kept*")] == ["kept"]
    [finding] = run.report["findings"]
    assert (run.code, finding["metric"]) == (1, "crash")
    assert 100 < int(re.fullmatch(r"from (\d+) elements", finding["needs"][-1])[1]) <= 300
    assert "crashes on head only" in run.out and by_hand(shop, finding["script"]).returncode == -11


@pytest.mark.long
@pytest.mark.parametrize(
    ("metric", "before", "after"),
    [
        ("hang", "pass", "while len(items) > 100: pass"),
        # Both do the same work, or it would be found as slower first.
        (
            "peak_memory",
            "copies = [len(sorted(items)) for _ in range(10)]",
            "copies = [sorted(items) for _ in range(10)]",
        ),
    ],
)
def test_other_kinds_of_finding(shop, metric, before, after):
    source = LINEAR.replace("    return sum", "    LINE\n    return sum")
    shop.commit({"shop/__init__.py": source.replace("LINE", before)})
    shop.write({"shop/__init__.py": source.replace("LINE", after)})
    run = hunt(shop, "main", seconds=90)
    assert ("shop.total", metric) in {(f["function"], f["metric"]) for f in run.report["findings"]}


def test_equal_sides_are_not_searched(shop):
    shop.write({"README.md": "Words."})
    run = hunt(shop, "main")
    assert (run.code, run.report["findings"], run.report["nothing_differs"]) == (0, [], True)


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ((), 2, "nothing to compare with"),
        (("main", "--package", "scikit-learn"), 2, "the name that `import` takes"),
        (("main", "--package", "no_such_library"), 2, "base cannot import no_such_library"),
        (("main", "--suite", "torch.models"), 2, "use --package"),
        (("main", "--threshold", "2%"), 2, "raise the threshold"),
        (("main", "-k", "no_such_function"), 3, "check -k"),
    ],
)
def test_wrong_input_gets_one_message(shop, arguments, code, words):
    shop.write({"shop/__init__.py": QUADRATIC})
    run = shop.plain("hunt", *arguments)
    assert run.code == code and words in run.err.splitlines()[-1]


@pytest.mark.parametrize(
    ("framework", "operator"),
    [
        ("onnxruntime", "ReduceL1"),
        pytest.param("torch", "cumsum", marks=pytest.mark.long),
        pytest.param("numpy", "cumsum", marks=pytest.mark.long),
        *(
            pytest.param(*each, marks=pytest.mark.other_frameworks)
            for each in [("jax", "cumsum"), ("tvm", "relu"), ("mxnet", "relu")]
        ),
    ],
)
def test_a_frameworks_operators_are_searched_from_their_schemas(repo, framework, operator):
    sides = ("--python", python_of(framework), "--head-env", "UNUSED=1", "--threshold", "300%")
    run = hunt(
        repo,
        *sides,
        "--suite",
        f"{framework}.ops",
        "-k",
        operator,
        seconds=20 if framework == "onnxruntime" else 40,
    )
    assert (run.code, run.report["findings"]) == (0, []), run.out + run.err
    assert run.report["calls"] > 1  # TVM and JAX compile each, so a busy machine tries few
