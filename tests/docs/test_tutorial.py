"""Follow docs/tutorial.md as a reader would, with the commands and files on the page itself."""

import os
import re
import shlex
import subprocess
from pathlib import Path

from markdown_it import MarkdownIt
from projects import PROGRAM

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"
SEPARATOR = "=== the next command's output ==="


def read_tutorial():
    """Return the tutorial as one shell script, and the output that it shows for each `$` command.

    A Python block is saved under the name that ends the paragraph before it. An `sh` block has to
    succeed. The script prints `SEPARATOR` before each command of a `console` block.
    """
    script = [f'paceline() {{ {shlex.join(PROGRAM)} "$@"; }}']
    outputs = []
    paragraph = ""
    for token in MarkdownIt().parse(TUTORIAL.read_text(encoding="utf-8")):
        if token.type == "inline":
            paragraph = token.content
        elif token.info == "python":
            name = re.search(r"`(\S+)`:$", paragraph)[1]
            script.append(f"printf %s {shlex.quote(token.content)} > {name}")
        elif token.info == "sh":
            script.append(f"set -e\n{{\n{token.content}}} >&2\nset +e")
        elif token.type == "fence":
            assert token.info == "console"
            for command, output in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", token.content):
                # The subshell restores the last exit status, which the command may print.
                script.append(f'last=$?; echo "{SEPARATOR}"; (exit $last); {command}')
                outputs.append(output)
    return "\n".join(script), outputs


def summarise(output):
    """Return what does not depend on the machine: the cases named, and the last line's first word."""
    cases = set(re.findall(r"bench_\w+\.\w+\[.*?\]", output))
    return cases, re.match(r"\w+", output.strip().splitlines()[-1])[0]


def test_the_tutorial_blocks_a_slow_change_and_then_accepts_it(tmp_path, isolated):
    script, shown = read_tutorial()
    done = subprocess.run(
        ["sh", "-c", script],
        cwd=tmp_path,
        env={**os.environ, "COLUMNS": "100"},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    printed = done.stdout.split(SEPARATOR)[1:]
    assert [*map(summarise, printed)] == [*map(summarise, shown)], done.stdout + done.stderr
    assert [output.strip() for output in printed if output.strip().isdigit()] == ["1", "0"]
