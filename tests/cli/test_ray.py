import importlib.util
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import forges
import pytest
from projects import linux_only, wait_until
from ray_cluster import SETTINGS, Cluster, free_port

from paceline.execution.cluster.address import check_head
from paceline.execution.cluster.nodes import Node, choose_nodes
from paceline.execution.cluster.progress import Event, Mailbox
from paceline.model.errors import UsageError

pytestmark = [
    linux_only,
    pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs Ray"),
]

# Every case logs what it finds, so that the results show where and on what it ran.
SUITE = """
import os, pathlib, time, paceline, lib

@paceline.benchmark(params={{"n": [1, 2]}}, memory=False, timeout=600, threshold="1000%")
def probe(n):
    trap = pathlib.Path({trap!r})
    if trap.exists() and trap.read_text() == os.environ.get("NODE"):
        trap.unlink()
        time.sleep(600)
    paceline.log_data("probe", "steps", lib.STEPS + (n == 2) * lib.EXTRA, better="lower")
    paceline.log_data("probe", "node", int(os.environ.get("NODE", 0)))
    paceline.log_data("probe", "home", int(os.environ["HOME"] == os.environ.get("CALLERS_HOME")))
    paceline.log_data("probe", "checkout", int(os.path.exists({root!r})))
    paceline.log_data("probe", "secrets", sum("TOKEN" in k for k in os.environ if k.startswith(("GITHUB", "RAY"))))
    return lambda: sum(range(2000))
"""
BUILD = """
import os, pathlib, subprocess

described = subprocess.check_output(["git", "describe", "--tags"], text=True).strip()
with open({log!r}, "a") as log:
    print(os.environ["NODE"], described.partition("-g")[0], file=log)
"""


def library(extra):
    return {"lib.py": f"STEPS = 100\nEXTRA = {extra}\n"}


@pytest.fixture(scope="module")
def drivers(tmp_path_factory):
    return tmp_path_factory.mktemp("drivers")


@pytest.fixture
def tmp_path(drivers):
    """The checkout, the cache and the store all lie where no node can see them."""
    (folder := drivers / str(len(os.listdir(drivers)))).mkdir()
    return folder


@pytest.fixture(scope="module")
def started(drivers):
    cluster = Cluster(drivers)
    yield cluster
    cluster.close()


@pytest.fixture
def cluster(started):
    started.start(1)
    started.start(2)
    return started


@pytest.fixture
def project(repo, started, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    for name, value in {**SETTINGS, "GITHUB_TOKEN": "the-secret-of-the-job"}.items():
        monkeypatch.setenv(name, value)
    suite = SUITE.format(trap=str(started.folder / "trap"), root=str(repo.root))
    repo.commit({**library(0), "benchmarks/bench_a.py": suite})
    return repo


def values(points, metric):
    return sorted(point["value"] for point in points if point["metric"] == metric)


@pytest.mark.long
def test_nodes_get_the_edits_and_build_each_side_once(project, cluster):
    log = cluster.folder / "builds"
    project.commit(
        {
            "build.py": BUILD.format(log=str(log)),
            "paceline.toml": 'share = ["data"]\n[build]\ncommand = "python build.py"',
            ".gitignore": "data",
            "data/steps": "100",
        }
    )
    project.git("tag", "--annotate", "--message", "One", "v1")
    project.commit({"notes": "A commit after the tag"})
    project.write({"lib.py": "STEPS = int(open('data/steps').read())\nEXTRA = 50\n"})
    run = project.paceline("compare", "HEAD", *cluster.flags)
    assert run.code == 1, run.err
    assert run.verdicts("steps") == {"probe[n=1]": "unchanged", "probe[n=2]": "regressed"}
    seen = {
        metric: sorted(
            (r["base"], r["head"]) for r in run.report["results"] if r["metric"] == metric
        )
        for metric in ("node", "checkout", "secrets")
    }
    assert seen["node"] == [(1, 1), (2, 2)] and seen["secrets"] == [(0, 0)] * 2
    assert seen["checkout"] == [(0, 0)] * 2 or not cluster.hiding
    assert "Building head" in run.err

    again = project.paceline("run", "--samples", "1", *cluster.flags)
    assert again.code == 0 and values(again.report["points"], "steps") == [100, 150]
    assert sorted(log.read_text().splitlines()) == ["1 v1-1"] * 2 + ["2 v1-1"] * 2


@pytest.mark.long
def test_a_night_is_the_nodes_and_bisects_there(project, cluster):
    good, bad = project.git("rev-parse", "HEAD"), project.commit(library(50))
    night = project.paceline("nightly", "--reference", good, *cluster.flags, "--testbed", "box")
    assert night.code == 0 and night.report["testbed"] == "box", night.err
    rows = [row for row in project.export() if row["metric"] == "steps"]
    assert sorted(row["ratio"] for row in rows if row["commit"] == bad) == [1, 1.5]
    assert values([row for row in rows if row["commit"] == good], "steps") == [100, 100]
    threads = project.script(
        "import glob, gzip, json\n"
        "print({str(json.load(gzip.open(f))['environment']['threads']) for f in glob.glob('.paceline/store/runs/*/*')})"
    )
    assert threads.stdout.strip() == """{"{'NODE_THREADS': '7'}"}"""

    project.commit({"notes": "Harmless"})
    found = project.paceline(
        *("bisect", good, "HEAD", "--metric", "steps", "--engine", "ray"),
        env={"RAY_ADDRESS": cluster.address},
    )
    assert (found.code, found.report["commit"]) == (0, bad), found.err
    unlabelled = project.plain("run", *cluster.flags, "--testbed", "bxo")
    assert unlabelled.code == 2 and "label testbed=bxo; did you mean 'box'" in unlabelled.err


def run_and_lose(number, project, cluster):
    """The node is killed in the middle of a benchmark."""
    (trap := cluster.folder / "trap").write_text(str(number))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(project.paceline, "run", "--samples", "2", *cluster.flags)
        try:
            wait_until(lambda: running.done() or not trap.exists(), 180)
        finally:
            cluster.kill(number)
    assert not trap.exists(), running.result().err
    return running.result()


def test_a_lost_nodes_work_is_redone_and_counted_once(project, cluster):
    run = run_and_lose(2, project, cluster)
    assert run.code == 0, run.err
    rows = project.export()
    assert values(rows, "node") == [1, 1] and len({row["run"] for row in rows}) == 1
    assert [len(row["samples"]) for row in rows if row["metric"] == "time"] == [2, 2]


@pytest.mark.long
def test_a_lost_head_is_neither_a_regression_nor_the_commits_failure(project, started):
    started.start(1)
    try:
        run = run_and_lose(1, project, started)
    finally:
        started.stop()
    assert run.code == 3 and "no longer answers" in run.report["error"], run.err
    assert not list(project.root.glob(".paceline/store/runs/*"))


@pytest.mark.long
def test_without_an_address_it_starts_a_cluster_of_its_own(project, monkeypatch):
    project.write({"msgspec.py": "raise SystemExit('the project shadows our own packages')"})
    for name in SETTINGS:  # it has to keep to loopback by itself
        monkeypatch.delenv(name)
    with forges.Hook() as proxy:  # it forwards nothing
        env = {"NODE": "9", "CALLERS_HOME": os.environ["HOME"]}
        env |= dict.fromkeys(("http_proxy", "https_proxy"), proxy.url)
        env |= dict.fromkeys(("no_proxy", "NO_PROXY"), "localhost,127.0.0.1")
        flags = ("--engine", "ray", "--samples", "1", "--testbed", "a b")
        run = project.paceline("run", *flags, env=env)
    assert [request.path for request in proxy.requests] == []
    assert (run.code, run.report["testbed"]) == (0, "a b"), run.err
    assert values(run.report["points"], "node") == [9, 9]
    assert values(run.report["points"], "secrets") == [0, 0]
    assert values(run.report["points"], "home") == [1, 1]
    assert "Measuring 2 cases" in run.err


def test_no_cluster_is_started_that_would_listen_on_the_network(project, monkeypatch):
    monkeypatch.delenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
    done = project.script("import ray, paceline; ray.init = None; paceline.run(engine='ray')")
    assert "UsageError: this program has imported Ray" in done.stderr


def test_a_ray_without_tokens_is_refused(project, tmp_path):
    (tmp_path / "ray.py").write_text("__version__ = '2.51.1'")
    run = project.plain("run", "--engine", "ray", env={"PYTHONPATH": str(tmp_path)})
    assert run.code == 2 and "needs Ray 2.52 or later, and this is 2.51.1" in run.only_line()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--engine", "rya"), "did you mean 'ray'"),
        (("--address", "127.0.0.1:1"), "add --engine ray"),
        (("--engine", "ray", "--target", "ssh://127.0.0.1"), "choose one"),
        (("--engine", "ray", "--address", "127.0.0.1"), "write HOST:PORT"),
    ],
)
def test_wrong_flags(project, flags, message):
    run = project.plain("run", *flags)
    assert run.code == 2 and message in run.only_line()


def test_an_address_that_does_not_answer(project):
    run = project.paceline(
        "compare", "HEAD", "--full", "--engine", "ray", "--address", f"127.0.0.1:{free_port()}"
    )
    assert run.code == 3 and "no Ray cluster answers" in run.only_line() and run.report["error"]


def test_an_address_where_another_server_answers(project):
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        server.settimeout(120)
        address = f"127.0.0.1:{server.getsockname()[1]}"
        running = pool.submit(project.plain, "run", "--engine", "ray", "--address", address)
        with server.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            run = running.result()
    assert run.code == 3 and "another kind of server" in run.only_line()


def test_a_head_is_known_by_an_answer_that_comes_in_pieces_without_msg_waitall(monkeypatch):
    receive = socket.socket.recv_into
    monkeypatch.delattr(socket, "MSG_WAITALL")  # Windows refuses it on a socket with a timeout
    monkeypatch.setattr(socket.socket, "recv_into", lambda self, into: receive(self, into, 1))
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        checking = pool.submit(check_head, f"127.0.0.1:{server.getsockname()[1]}")
        with server.accept()[0] as connection:
            connection.sendall(b"\0\0\0\x04\0\0\0\0\0")
            assert checking.result()


def test_ray_is_an_extra(project, monkeypatch):
    import paceline

    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(UsageError, match=r"paceline\[ray\]"):
        paceline.run(path=project.root, engine="ray")


def test_nodes_are_chosen_by_label():
    plain, small, large = (Node(str(label), "host", label, 2, 0) for label in (None, "t4", "a100"))
    assert choose_nodes([plain, small, large], "t4") == [small]
    assert choose_nodes([plain, small], None) == [small] and choose_nodes([plain], None) == [plain]
    with pytest.raises(UsageError, match="a100, t4; choose one with --testbed"):
        choose_nodes([small, large], None)
    with pytest.raises(UsageError, match="ray start --labels testbed=t4"):
        choose_nodes([plain], "t4")


def test_the_mailbox_repeats_events_until_they_have_been_read():
    mailbox, (first, second) = Mailbox(), (Event(1, "warn", text) for text in "ab")
    mailbox.post(first)
    assert mailbox.read(0) == [first]
    mailbox.post(second)
    assert mailbox.read(0) == [first, second]
    assert mailbox.read(1) == [second]
    assert mailbox.read(2) == []


@pytest.mark.long
def test_a_selection_and_a_model_reach_the_nodes(project, cluster):
    once = "--samples", "1", *cluster.flags
    run = project.paceline("run", "--regex", "probe", "--exclude", "[n=1]", *once)
    assert {point["params"]["n"] for point in run.report["points"] if point["params"]} == {2}
    project.write({"net.py": "def load():\n    return lambda: sum(range(9_000))"})
    run = project.paceline("run", "--model", "net:load", *once)
    assert run.code == 0 and len(values(run.report["points"], "load_time")) == 1, run.err
