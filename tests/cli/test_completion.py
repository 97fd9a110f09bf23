"""Completion, by pressing Tab in real shells."""

import os
import re
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.shell_completion import ShellComplete
from projects import PROGRAM, linux_only

from paceline.cli.completion import attach_suggestions
from paceline.cli.main import program

pytestmark = linux_only

# What is typed before Tab, and the arguments that the line then has.
COMPLETED = {
    "bis": "bisect",
    "alerts dis": "alerts dismiss",
    "compare --thre": "compare --threshold",
    "run --tier we": "run --tier weekly",
    "compare fea": "compare feature/fast",
    "run v1.0..ma": "run v1.0..main",
    "import resu": "import results.json",
    "show --store git:pa": "show --store git:paceline-log",
    "run --level=op": "run --level=operator",
    "bisect --store git:log v1.0 fea": "bisect --store git:log v1.0 feature/fast",
}


@pytest.fixture
def project(repo, tmp_path, monkeypatch):
    repo.commit({"results.json": ""})
    for ref in ("heads/feature/fast", "tags/v1.0", "remotes/origin/paceline-log", "tags/v$(id)"):
        repo.git("update-ref", f"refs/{ref}", "HEAD")
    # The real program when a shell asks it to complete; else it shows what it was given.
    script = tmp_path / "bin/paceline"
    script.parent.mkdir()
    script.write_text(
        f'#!/bin/sh\nif [ -n "$_PACELINE_COMPLETE" ]; then exec {" ".join(PROGRAM)}; fi\n'
        'echo "got<$*>"\n'
    )
    script.chmod(0o755)
    shells = Path(sys.prefix, "shells/bin")
    monkeypatch.setenv("PATH", f"{script.parent}:{os.environ['PATH']}:{shells}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(repo.root)
    return repo


def script_for(shell, repo):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    file = repo.root.parent / f"completion.{shell}"
    file.write_text(repo.plain("completion", shell).out)
    return file


def with_tab(command, set_up, lines):
    """What `paceline` gets, for each line typed into an interactive shell."""
    import pty

    leader, follower = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), follower)
    env = {**os.environ, "TERM": "xterm", "INPUTRC": os.devnull, "PS1": "ready% "}

    def typed(keys):
        os.write(leader, keys.encode())
        shown = ""
        while not (found := re.search(r"got<([^>\n]*)>\r?\n(?s:.*)ready", shown)):
            assert select.select([leader], [], [], 60)[0], shown
            shown += os.read(leader, 4096).decode(errors="replace")
        return found[1]

    shell = subprocess.Popen(command, env=env, start_new_session=True, **streams)
    try:
        typed(f"{set_up}; paceline\n")
        return {line: typed(f"paceline {line}\t\n") for line in lines}
    finally:
        shell.kill()
        shell.wait()
        os.close(leader)
        os.close(follower)


def test_bash(project):
    set_up = f"source {script_for('bash', project)}"
    assert with_tab(["bash", "--norc", "-i"], set_up, COMPLETED) == COMPLETED


def test_zsh(project):
    set_up = f"autoload -U compinit; compinit -u -D; source {script_for('zsh', project)}"
    assert with_tab(["zsh", "-f", "-i"], set_up, COMPLETED) == COMPLETED


def test_fish(project):
    asks = "; ".join(f"complete -C 'paceline {line}'" for line in COMPLETED)
    command = ["fish", "--no-config", "-c", f"source {script_for('fish', project)}; {asks}"]
    offered = subprocess.check_output(command, text=True).splitlines()
    assert [line.split("\t")[0] for line in offered] == [c.split()[-1] for c in COMPLETED.values()]


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("ops --backend t", ["torch", "tvm"]),
        ("list --suite jax.", ["jax.ops", "jax.kernels", "jax.models"]),
        ("import --format google-b", ["google-benchmark"]),
        ("export --format ", ["jsonl", "csv"]),
        ("ops --dtype bf", ["bfloat16"]),
        ("show --metric p", ["peak_memory"]),
        ("init --ci git", ["github", "gitlab"]),
        ("nightly --reference v", ["v1.0"]),
        ("compare --files ", ["<file>"]),
        ("report ", ["<file>"]),
        ("compare --json ", ["<file>"]),
        ("site --out ", ["<dir>"]),
        ("store copy ", ["<dir>"]),
    ],
)
def test_values(project, line, offered):
    attach_suggestions(program)
    *words, last = line.split(" ")
    items = ShellComplete(program, {}, "paceline", "").get_completions(words, last)
    assert [item.value or f"<{item.type}>" for item in items] == offered


def test_outside_a_repository_no_revision_is_offered(project, tmp_path):
    env = {"_PACELINE_COMPLETE": "bash_complete", "COMP_WORDS": "paceline run", "COMP_CWORD": "2"}
    run = project.plain(env=env | {"GIT_DIR": str(tmp_path / "nowhere")})
    assert (run.code, run.out.strip(), run.err) == (0, "", "")
