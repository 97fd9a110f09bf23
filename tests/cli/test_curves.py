"""Training curves, by each way in which a value can be logged."""

import json
import sys

from projects import linux_only

# Both curves have the median 0.8. The stalled one ends at 0.871, and the other at 0.892.
CURVE = "def accuracies():\n    return [0.5, 0.7, 0.8, 0.871, {}]\n"
TRAIN = """
import paceline, lib

def train():
    for step, accuracy in enumerate(lib.accuracies()):
        paceline.log_data("net", "accuracy", accuracy, step=step)
"""
BENCHMARK = f"""{TRAIN}
@paceline.benchmark(memory=False, threshold={{"time": "500%"}})
def training():
    return train
"""


def values(repo):
    return sorted((row["metric"], row["value"], row["better"]) for row in repo.export())


def test_a_stalled_run_blocks_in_a_benchmark_and_in_a_command(repo):
    config = f"[commands.train]\nrun = {json.dumps([sys.executable, 'train.py'])}"
    files = {"benchmarks/bench_net.py": BENCHMARK, "train.py": f"{TRAIN}\ntrain()"}
    repo.commit({**files, "paceline.toml": config, "lib.py": CURVE.format(0.892)})
    repo.write({"lib.py": CURVE.format(0.871)})
    run = repo.compare("HEAD")
    assert run.code == 1
    for case in ("training", "train"):
        result = run.result(case, "accuracy")
        assert result["blocks"] and result["exact"]
        assert (result["base"], round(result["head"], 9)) == (0.892, 0.871)


def test_a_scripts_curve_is_stored_once_and_whole(repo):
    repo.commit({})
    done = repo.script("""
        import subprocess, sys, paceline
        for step, loss in enumerate([9, 1, 4, 3]):
            paceline.log_data("net", "loss", loss, step=step)
            paceline.log_data("net", "wait", loss, unit="ms", step=step, summary="max")
            paceline.log_data("net", "error", float("nan") if step == 3 else 1, step=step)
            if step == 1:
                paceline.log_data("net", "size", 7)
                subprocess.run([sys.executable, "-m", "paceline", "store", "sync"], check=True)
        """)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(list((repo.root / ".paceline/store").rglob("*.json*"))) == 2
    assert values(repo) == [
        ("loss", 3, "lower"),
        ("size", 7, "lower"),
        ("wait_max", 0.009, "lower"),
    ]
    assert [row["metric"] for row in repo.export("--failures")] == ["error"]
    assert not list((repo.root / ".paceline/spool").glob("*.jsonl"))


@linux_only
def test_a_curve_outlasts_a_forked_childs_exit_and_a_kill(repo):
    repo.commit({})
    repo.script("""
        import os, sys, paceline
        paceline.log_data("net", "loss", 9, step=0)
        if not os.fork():
            sys.exit()
        os.wait()
        paceline.log_data("net", "loss", 2, step=1)
        os.kill(os.getpid(), 9)
        """)
    assert values(repo) == [("loss", 2, "lower")]


def test_the_steps_that_separate_commands_log_give_one_point_for_each_training(repo):
    repo.commit({})
    for step, loss in [(0, 9), (1, 3), (0, 5)]:
        assert (
            repo.plain("log", "net", "loss", loss, "--step", step, "--summary-by", "mean").code == 0
        )
    for step, accuracy in [(1, 0.9), (2, 0.8)]:
        assert repo.plain("log", "net", "accuracy", accuracy, "--step", step).code == 0
    assert repo.plain("log", "net", "wait", "1s", "3s", "2s", "--summary-by", "max").code == 0
    assert values(repo) == [
        ("accuracy", 0.8, "higher"),
        ("loss_mean", 5, "lower"),
        ("loss_mean", 6, "lower"),
        ("wait_max", 3, "lower"),
    ]
    refused = repo.plain("log", "net", "loss", 1, "--summary-by", "best")
    assert refused.code == 2 and "such as p95" in refused.only_line()


def test_the_log_command_gives_its_steps_to_the_measurement_that_runs_it(repo):
    log = f"{sys.executable} -m paceline log net loss"
    command = json.dumps(f"{log} 2 --step 7 && {log} 9 --step 1")
    repo.commit({"paceline.toml": f"[commands.train]\nrun = {command}"})
    run = repo.paceline("run", "--samples", "1")
    assert [point["value"] for point in run.report["points"] if point["metric"] == "loss"] == [2]
