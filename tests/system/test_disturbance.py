import subprocess
import sys

import pytest
from projects import linux_only

from paceline.model.progress import Progress
from paceline.system.disturbance import RAN_WITHOUT_LOCK, disturbances
from paceline.system.workspace import open_workspace
from paceline.worker.platforms import load
from paceline.worker.platforms.load import Load


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (Load(idle=0, busy=100, stolen=2, own=99), []),
        (Load(idle=40, busy=60, own=20), ["other programs took 40% of the cores' time"]),
        (Load(idle=6200, busy=200, own=100), []),  # one busy core of 64
        (Load(busy=1, stolen=0.5, own=0.1), []),  # too short to tell
        (
            Load(idle=900, busy=75, stolen=25, own=75),
            ["the hypervisor withheld 25% of the working time"],
        ),
        (Load(), []),  # a system that does not say
    ],
)
def test_what_counts_as_disturbed(after, expected):
    assert disturbances(Load(), after, True) == tuple(expected)
    assert disturbances(after, after, False) == (RAN_WITHOUT_LOCK,)


@pytest.mark.parametrize("is_off", [False, True])
def test_a_workspace_knows_whether_it_had_the_lock(isolated, monkeypatch, is_off):
    if is_off:
        monkeypatch.setenv("PACELINE_LOCK", "off")
    with open_workspace() as workspace:
        workspace.begin_measuring(None, Progress())
        assert (RAN_WITHOUT_LOCK in workspace.disturbance()) == is_off


@linux_only
def test_a_pool_that_is_killed_with_its_worker_is_not_another_program(isolated):
    pool = "import os, time\nif not os.fork():\n while time.process_time() < 0.3: pass\n print()\ntime.sleep(99)"
    with open_workspace() as workspace:
        before = load.read()
        worker = workspace.start([sys.executable, "-uc", pool], {}, stdout=subprocess.PIPE)
        with worker.stdout:
            worker.stdout.readline()
        workspace.end(worker)
        after = load.read()
    assert after.own - before.own > 0.25 and after.busy - before.busy > 0.1
