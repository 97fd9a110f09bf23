import socket
import subprocess
import sys
import textwrap

import pytest

from paceline.worker.platforms.sandbox import kernel_can_confine

ATTEMPTS = """
import ctypes, os, shutil, socket, sys
from paceline.worker.platforms import sandbox
inside, outside, port = sys.argv[1:]
{confine}
def attempt(name, action):
    try:
        if action() != -1:
            print(name)
    except (OSError, MemoryError):
        pass
attempt("inside", lambda: open(os.path.join(inside, "new"), "w"))
attempt("reading", lambda: open(os.path.join(outside, "kept")).read())
attempt("create", lambda: open(os.path.join(outside, "new"), "w"))
attempt("overwrite", lambda: open(os.path.join(outside, "kept"), "w"))
attempt("truncate", lambda: os.truncate(os.path.join(outside, "kept"), 0))
attempt("move", lambda: os.rename(os.path.join(outside, "kept"), os.path.join(inside, "moved")))
attempt("remove", lambda: shutil.rmtree(outside))
attempt("connect", lambda: socket.create_connection(("127.0.0.1", int(port))))
"""
COMPILED = """
attempt("compiled", lambda: ctypes.CDLL(None).creat(os.path.join(outside, "new").encode(), 0o600))
attempt("memory", lambda: bytearray(2**31))
"""


@pytest.mark.parametrize("by_kernel", [True, False])
def test_a_confined_process_changes_nothing_outside_its_folder(tmp_path, by_kernel):
    if by_kernel and not kernel_can_confine():
        pytest.skip("needs Landlock")
    inside, outside = tmp_path / "inside", tmp_path / "outside"
    inside.mkdir()
    outside.mkdir()
    (outside / "kept").write_text("text")
    confine = "confine([inside], 2**30)" if by_kernel else "confine_python_code([inside])"
    code = textwrap.dedent(ATTEMPTS).format(confine=f"sandbox.{confine}") + COMPILED * by_kernel
    with socket.create_server(("127.0.0.1", 0)) as server:
        argv = [sys.executable, "-B", "-c", code, inside, outside, str(server.getsockname()[1])]
        done = subprocess.run(argv, capture_output=True, text=True)
    assert done.stdout.split() == ["inside", "reading"], done.stderr
    assert {each.name: each.read_text() for each in outside.iterdir()} == {"kept": "text"}
