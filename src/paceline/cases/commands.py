"""Turns the definition of a command benchmark into the command line that one side runs."""

import os
import re
import shlex
import shutil
from typing import Any

from paceline.config.commands import fill_placeholders
from paceline.model.cases import Case
from paceline.model.sides import Side
from paceline.system.platform import WINDOWS, quote
from paceline.worker.protocol import PATH_VARIABLE

_NEEDS_SHELL = re.compile(r"[|&;<>()$`*?~#!\[\n]|^\w+=|^(cd|exit|exec|export|source|\.|:)(\s|$)")


def invocation(case: Case, side: Side) -> dict[str, Any]:
    """Return the `argv`, `cwd` and `env` with which a side runs a command case.

    Params and `{python}` are filled in. `argv` is a string if it needs a shell.
    """
    assert case.command is not None
    run = case.command.run
    values = {"python": side.python, **{key: str(value) for key, value in case.params.items()}}
    run = (
        _with_paths_on(run, side)
        if isinstance(run, str)
        else tuple(_with_paths_on(w, side) for w in run)
    )
    argv: str | list[str]
    if isinstance(run, str) and not _runs_without_shell(run):
        argv = fill_placeholders(run, {key: quote(value) for key, value in values.items()})
        # The import guard travels on PYTHONPATH, so a line that sets it has to keep that part.
        argv = argv if WINDOWS else re.sub(r"\bPYTHONPATH=", rf'\g<0>"${PATH_VARIABLE}":', argv)
    else:  # without a shell, the kernel's accounting covers only the program
        argv = [
            fill_placeholders(word, values)
            for word in (shlex.split(run) if isinstance(run, str) else run)
        ]
        if argv[0] in ("python", "python3"):
            argv[0] = side.python
    return {
        "argv": argv,
        "cwd": os.path.normpath(side.to_remote(side.root / case.command.cwd)),
        "env": {key: fill_placeholders(value, values) for key, value in case.command.env.items()},
    }


def typed_invocation(case: Case, side: Side) -> dict[str, Any]:
    """Do as `invocation` for a command line that runs in the user's own folder and environment."""
    assert case.command is not None and isinstance(case.command.run, str)
    values = {"python": side.python, **{key: str(value) for key, value in case.params.items()}}
    line = fill_placeholders(case.command.run, {key: quote(value) for key, value in values.items()})
    needs_shell = not _runs_without_shell(line) or not shutil.which(shlex.split(line)[0])
    return {
        "argv": line if needs_shell else shlex.split(line),
        "cwd": str(side.root),
        "env": {"PYTHONPATH": side.env.get("PYTHONPATH", "")},
        "as_typed": True,
    }


def _with_paths_on(text: str, side: Side) -> str:
    """Redirect absolute paths into the user's checkout to the side's private copy.

    Otherwise both sides would run the same file.
    """

    def in_private_copy(match: re.Match[str]) -> str:
        copy = f"{side.snapshot}{match[1]}"
        return side.to_remote(side.snapshot) + match[1] if os.path.exists(copy) else match[0]

    rest_of_path = r"((?:[/\\][^\s'\";|&<>:]*)?)(?![^\s'\";|&<>:])"
    return re.sub(re.escape(str(side.checkout)) + rest_of_path, in_private_copy, text)


def _runs_without_shell(line: str) -> bool:
    """Return whether a command line is only words, with no syntax that needs a shell."""
    try:
        shlex.split(line)
    except ValueError:  # the shell will report the bad quoting
        return False
    return not WINDOWS and not _NEEDS_SHELL.search(re.sub(r"'[^']*'|\"[^\"$`\\]*\"", "", line))
