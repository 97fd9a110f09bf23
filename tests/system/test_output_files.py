"""A file for the user is written whole or not at all, wherever its name leads."""

import json
import os
import subprocess
import sys

import pytest
from projects import PROGRAM, linux_only
from stores import fill

from paceline.model.errors import PacelineError
from paceline.system.output_files import append_output, write_output

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links, pipes and limits")

EARLIER = b"the earlier file\n"


def interrupted():
    yield b"half"
    raise KeyboardInterrupt


@pytest.fixture(params=["plain", "symbolic link", "hard link"])
def names(request, tmp_path):
    """The name to write to, and the one to read from."""
    file, link = tmp_path / "file", tmp_path / "link"
    file.write_bytes(EARLIER)
    file.chmod(0o640)
    if request.param == "plain":
        return file, file
    (link.symlink_to if request.param == "symbolic link" else link.hardlink_to)(file)
    return link, file


@pytest.mark.parametrize("content", [b"short", EARLIER * 3])
def test_a_file_keeps_its_links_and_its_mode(names, content):
    written, read = names
    write_output(written, [content[:2], content[2:]])
    assert (read.read_bytes(), read.stat().st_mode & 0o777) == (content, 0o640)
    assert set(read.parent.iterdir()) == set(names)


def test_an_interruption_leaves_the_earlier_file_or_none(names):
    written, read = names
    for target in (written, written.with_name("new")):
        with pytest.raises(KeyboardInterrupt):
            write_output(target, interrupted())
    assert read.read_bytes() == EARLIER and set(read.parent.iterdir()) == set(names)


def test_a_named_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_output(tmp_path / "pipe", [b"a", b"b"])
        assert reader.read() == b"ab"


@linux_only
def test_a_full_device_is_named(tmp_path):
    (tmp_path / "full").symlink_to("/dev/full")
    with pytest.raises(PacelineError, match=r"cannot write .*full: No space left"):
        append_output(tmp_path / "full", b"text")


def test_dev_stdout_adds_to_the_file_that_it_is_redirected_to(repo):
    fill(repo.root / ".paceline/store", 1)
    log = repo.root / "log"
    log.write_bytes(EARLIER)
    with log.open("ab") as stdout:
        command = [*PROGRAM, "export", "--out", "/dev/stdout"]
        subprocess.run(command, cwd=repo.root, stdout=stdout, check=True)
    first, row = log.read_bytes().splitlines(keepends=True)
    assert (first, json.loads(row)["benchmark"]) == (EARLIER, "net")


@pytest.mark.parametrize(
    "command",
    [
        ("export", "--out", "out"),
        ("show", "net", "--json", "out"),
        ("report", "--summary", "saved.json"),
    ],
)
def test_a_command_that_runs_out_of_room_leaves_the_earlier_file(repo, command):
    fill(repo.root / ".paceline/store", 30)
    repo.write({"out": EARLIER.decode(), "saved.json": json.dumps({"error": "long " * 500})})
    limited = ("sh", "-c", 'ulimit -f 1; exec "$@"', "sh")
    env = {"GITHUB_STEP_SUMMARY": "out", "PYTHONDONTWRITEBYTECODE": "1"}
    run = repo.plain(*command, prefix=limited, env=env)
    assert run.code == 3 and "cannot write out: File too large" in run.only_line()
    assert (repo.root / "out").read_bytes() == EARLIER
    assert not list(repo.root.glob(".partial-*"))
