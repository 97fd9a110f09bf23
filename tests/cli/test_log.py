import subprocess
import sys

import pytest
from projects import Repo, linux_only


def test_log_reaches_the_store_with_its_commit_unit_and_direction(repo):
    commit = repo.commit({})
    for arguments in (
        ["accuracy", "0,76"],
        ["reward", "-1.5e2"],
        ["latency", "12.3ms", "900", "13 ms", "--unit", "us", "--param", "batch=8"],
    ):
        assert repo.plain("log", "resnet18", *arguments).code == 0
    assert [
        (r["value"], r["unit"], r["better"], r["params"], r["commit"]) for r in repo.export()
    ] == [
        (0.76, "", "higher", {}, commit),
        (-150, "", "higher", {}, commit),
        (0.0123, "s", "lower", {"batch": 8}, commit),
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        ["a", "b", "fast"],
        ["a", "b", "nan"],
        ["a", "b", "1e999"],
        ["a", "b", "1,234"],
        ["", "b", "1"],
        ["a", "b", "1s", "1MB"],
        ["a", "b", "1", "--commit", "nowhere"],
    ],
)
def test_log_refuses_what_it_would_have_to_guess(repo, arguments):
    run = repo.plain("log", *arguments)
    assert run.code == 2 and run.only_line() and not (repo.root / ".paceline").exists()


def test_log_data_needs_no_set_up_and_has_reached_the_remote_when_the_script_ends(repo):
    commit = repo.commit({"paceline.toml": 'store = "git:log"\ntestbed = "big box"'})
    origin = repo.with_origin()
    done = repo.script("""
        import subprocess, sys, numpy, paceline
        paceline.log_data("net", "accuracy", numpy.float32(0.5))
        paceline.log_data("net", "step", numpy.array([20]), unit="ms", better="lower")
        paceline.log_data("net", "loss", 1)
        paceline.log_data("net", "loss", float("nan"))
        assert "msgspec" not in sys.modules
        subprocess.run(["git", "commit", "--quiet", "--allow-empty", "--message", "Later"])
        raise SystemExit(7)
    """)
    assert (done.returncode, done.stdout, done.stderr) == (7, "", "")
    elsewhere, store = Repo(repo.root.parent / "elsewhere"), ("--store", f"git:{origin.root}#log")
    assert [
        (r["metric"], r["value"], r["commit"], r["testbed"]) for r in elsewhere.export(*store)
    ] == [
        ("accuracy", 0.5, commit, "big box"),
        ("loss", 1, commit, "big box"),
        ("step", 0.02, commit, "big box"),
    ]
    assert "1 of 2 logged values were NaN" in elsewhere.export(*store, "--failures")[0]["reason"]


@linux_only
def test_nothing_is_lost_between_threads_and_processes_even_to_a_kill(tmp_path, isolated):
    folder = Repo(tmp_path / "no repository", init=False)
    folder.write(
        {
            "train.py": """
        import multiprocessing, os, signal, threading, paceline

        def work(start):
            threads = [
                threading.Thread(target=lambda k=k: [paceline.log_data("net", "loss", k + n) for n in range(500)])
                for k in range(start, start + 2000, 500)
            ]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]

        if __name__ == "__main__":
            work(0)
            children = [
                multiprocessing.get_context(method).Process(target=work, args=(2000 * n,))
                for n, method in enumerate(["fork", "fork", "spawn"], start=1)
            ]
            [child.start() for child in children]
            [child.join() for child in children]
            os.kill(os.getpid(), signal.SIGKILL)
    """
        }
    )
    assert subprocess.run([sys.executable, "train.py"], cwd=folder.root).returncode == -9
    for _ in range(2):
        assert sorted(sample for row in folder.export() for sample in row["samples"]) == list(
            range(8000)
        )
    assert not list(folder.root.glob(".paceline/spool/*.jsonl"))


def test_a_process_that_is_still_logging_can_read_its_values_and_none_comes_twice(repo):
    done = repo.script("""
        import paceline
        for step in range(3):
            paceline.log_data("net", "loss", 1)
            print(len(paceline.query()["value"]))
        paceline.log_data("net", "loss", 1)
    """)
    assert done.stdout.split() == ["1", "2", "3"], done.stderr
    assert [row["samples"] for row in repo.export()] == [[1]] * 4


def test_a_killed_scripts_values_go_to_the_store_that_it_named(repo):
    repo.script(
        "import os, paceline; paceline.log_data('net', 'loss', 1); os._exit(1)",
        {"PACELINE_STORE": "named"},
    )
    assert repo.export() == []
    assert len(repo.export("--store", "named")) == 1


def test_a_script_that_leaves_its_project_still_logs_to_it(repo, tmp_path):
    commit = repo.commit({})
    (tmp_path / "outputs").mkdir()
    repo.script("import os, paceline; os.chdir('../outputs'); paceline.log_data('net', 'loss', 1)")
    assert [row["commit"] for row in repo.export()] == [commit]


def test_a_param_that_looks_like_a_version_stays_text(repo):
    repo.plain(
        "log",
        "net",
        "loss",
        "1",
        *(f"--param={each}" for each in ("a=2.10", "b=2.1", "c=1e-3", "d=[1,2]")),
    )
    assert repo.export()[0]["params"] == {"a": "2.10", "b": 2.1, "c": 0.001, "d": [1, 2]}
