import pytest
from frameworks import python_of
from projects import Repo

import paceline

LIBRARY = """
def hot():
    return sum(range({size}))

def cool():
    return sum(range(20_000))

def outer():
    return hot() + cool()
"""
BENCHMARKS = """
import paceline, lib

@paceline.benchmark
def both():
    return lambda: lib.outer()

@paceline.benchmark
def broken():
    return lambda: 1 / 0
"""
FILES = {"lib.py": LIBRARY.format(size=200_000), "benchmarks/bench_lib.py": BENCHMARKS}


def profile(repo, *arguments, **options):
    run = repo.paceline("profile", *arguments, "--samples", "1", **options)
    assert run.code == 0, run.err
    seconds = [each["seconds"] for each in run.report["functions"]]
    assert seconds == sorted(seconds, reverse=True)
    assert sum(seconds) == pytest.approx(run.report["seconds"])
    assert run.report["flames"][0]["seconds"] == pytest.approx(run.report["seconds"])
    return run


def test_the_hot_function_is_first_without_git_or_any_profiler(tmp_path, refused):
    folder = Repo(tmp_path / "plain", init=False)
    folder.write(FILES)
    run = profile(folder, "--html", tmp_path / "page.html", env=refused)
    hot, cool, *_ = run.report["functions"]
    assert (hot["name"], hot["calls"], hot["file"], hot["line"]) == ("lib.hot", 1, "lib.py", 2)
    assert (hot["inside"][0]["name"], cool["name"]) == ("sum", "lib.cool")
    assert "name it with -k: bench_lib.broken" in run.out and "perf would show" in run.out
    assert 'title="lib.hot: ' in (tmp_path / "page.html").read_text()
    failed = folder.paceline("profile", "-k", "broken")
    assert (failed.code, failed.report["functions"]) == (3, [])
    assert "bench_lib.broken fails: ZeroDivisionError" in failed.err


def test_a_revision_is_profiled_with_todays_benchmarks(repo, refused, monkeypatch):
    commit = repo.commit({"lib.py": LIBRARY.format(size=100)})
    repo.write(FILES)
    monkeypatch.setenv("PATH", refused["PATH"])
    found = paceline.profile("HEAD", path=repo.root, keywords=["both"], samples=1)
    assert (found.side.commit, found.functions[0].name) == (commit, "lib.cool")


@pytest.mark.long
@pytest.mark.parametrize("case", ["call", "program"])
def test_native_functions_are_named_with_their_source(repo, perf, case):
    source = """
        static double spin(double x) {
            for (int i = 0; i < 100000; i++) x = x * 0.999 + 1;
            return x;
        }
        int run(int n) { double x = 0; while (n--) x = spin(x); return x < 0; }
        int main(void) { return run(300); }
    """
    build = "cc -O2 -g -shared -fPIC k.c -o k.so && cc -O2 -g k.c -o k"
    benchmark = """
        import ctypes, os, paceline
        @paceline.benchmark
        def call():
            k = ctypes.CDLL(os.path.dirname(__file__) + "/../k.so")
            return lambda: k.run(5)
    """
    config = f'[build]\ncommand = "{build}"\n[commands]\nprogram = "./k"\n'
    repo.commit({"k.c": source, "paceline.toml": config, "benchmarks/bench_k.py": benchmark})
    first = profile(repo, "-k", case).report["functions"][0]
    assert (first["name"], first["kind"], first["file"], first["line"]) == (
        "spin",
        "native",
        "k.c",
        2,
    )


@pytest.mark.long
def test_a_python_command(repo):
    files = {"s.py": "import lib\nlib.outer()\n", "lib.py": LIBRARY.format(size=20_000_000)}
    repo.commit({**files, "paceline.toml": '[commands]\nscript = "python s.py"\n'})
    assert profile(repo, "-k", "script").report["functions"][0]["name"] == "lib.hot"


@pytest.mark.long
def test_a_built_in_model_has_its_operators(tmp_path):
    folder = Repo(tmp_path / "empty", init=False)
    terms = "--suite", "torch.models", "-k", "resnet18", "--python", python_of("torch")
    report = profile(folder, *terms).report
    assert (report["functions"][0]["name"], report["functions"][0]["calls"]) == ("aten::conv2d", 20)
    assert report["operators"][0]["shapes"] and report["operators"][0]["calls"] >= 1
