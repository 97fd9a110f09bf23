"""Kills and full disks. What a command acknowledged must be there, and the store must open."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest
from projects import PROGRAM, linux_only
from stores import values

from paceline.store import spools

WRITER = """
import itertools, sys
from paceline.record.log import log
for number in itertools.count(int(sys.argv[1])):
    assert log("net", "loss", [str(number)]).exit_code == 0
    print(number, flush=True)
"""


@linux_only
@pytest.mark.parametrize("store", ["log", "git:log"])
def test_a_writer_killed_at_any_moment_loses_nothing_that_it_acknowledged(repo, store):
    repo.commit({})
    repo.with_origin()
    env, draw, acknowledged = {"PACELINE_STORE": store}, random.Random(0), set()
    for start in range(0, 8000, 1000):
        with subprocess.Popen(
            [sys.executable, "-c", WRITER, str(start)],
            cwd=repo.root,
            env={**os.environ, **env},
            stdout=subprocess.PIPE,
            start_new_session=True,
        ) as writer:
            acknowledged.add(int(writer.stdout.readline()))
            time.sleep(draw.uniform(0, 0.3))
            os.killpg(writer.pid, signal.SIGKILL)
            acknowledged.update(map(int, writer.stdout))
    shutil.rmtree(repo.root / ".paceline", ignore_errors=True)
    stored = values(repo.export(env=env))
    assert acknowledged <= set(stored) and len(stored) == len(set(stored))
    assert repo.plain("store", "verify", env=env).code == 0


@linux_only
def test_a_full_disk_refuses_the_run_and_the_store_still_opens(repo):
    script = """
        mount -t tmpfs -o size=1m tmpfs "$PWD" && cd "$PWD" || exit 77
        export PACELINE_CACHE=$PWD/cache
        "$@" log net loss 1 >&2
        cat /dev/zero > filler 2> /dev/null
        "$@" log net loss 2; echo "exit $?"
        "$1" -c 'import paceline; paceline.log_data("net", "loss", 3); print("went on")'
        "$@" export --format csv | cut -d, -f5
        rm filler
        "$@" log net loss 4 >&2 && "$@" store verify
    """
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "-", *PROGRAM],
        cwd=repo.root,
        capture_output=True,
        text=True,
    )
    if done.returncode == 77:
        pytest.skip("cannot mount a small disk")
    assert done.stdout.splitlines()[:4] == ["exit 3", "went on", "value", "1.0"], done.stderr
    assert "has 2 runs" in done.stdout and "Traceback" not in done.stderr
    assert "nothing was stored" in done.stderr and "No space left" in done.stderr
    assert "log_data is losing values" in done.stderr


def test_a_spool_whose_storing_was_interrupted_gives_the_same_run_again(repo):
    repo.script("import os, paceline; paceline.log_data('net', 'loss', 1); os._exit(0)")
    [spool], seen = spools.find_spools(repo.root), []

    def crash(logged):
        seen.append(logged)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        spools.drain(spool, crash)
    with spool.open("ab") as file:
        file.write(b'\n["net", "lo\n["net", "loss", "", null,2.0]\n\n["half')
    spools.drain(spool, seen.append)
    assert seen[0] == seen[1] and [each.points[0].samples for each in seen[1:]] == [(1,), (2,)]
    assert not spools.find_spools(repo.root)
