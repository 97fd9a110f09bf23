"""`demo`: a small real repository with a slow pull request in it."""

import os
from pathlib import Path

from paceline.api.sample_files import write_sample
from paceline.model.errors import UsageError
from paceline.project.git import Git

BASE_BRANCH = "main"
PULL_REQUEST = "check-nan"
SLOW_SUBJECT = "Reject NaN in softmax"
_HISTORY = ("Add layers, a classifier and benchmarks", "Add a cross-entropy loss", SLOW_SUBJECT)
_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Paceline demo"), ("EMAIL", "demo@example.invalid"))
}


def make_demo_repository(folder: Path) -> None:
    """Leaves the pull request's branch checked out."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder; name a new one")
    folder.mkdir(parents=True, exist_ok=True)
    git = Git(folder)
    # The user's own settings might sign commits, or ignore the demo's files.
    env = {**_IDENTITY, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    git.run("init", "--quiet", f"--initial-branch={BASE_BRANCH}", env=env)
    for number, subject in enumerate(_HISTORY, start=1):
        if subject == SLOW_SUBJECT:
            git.run("checkout", "--quiet", "-b", PULL_REQUEST, env=env)
        write_sample(f"demo/{number}", folder)
        git.run("add", "--all", env=env)
        git.run("commit", "--quiet", "--message", subject, env=env)
