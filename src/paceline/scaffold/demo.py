"""`demo`: a small real repository, with a slow pull request and a slow commit that was merged."""

import os
from pathlib import Path

from paceline.model.errors import UsageError
from paceline.scaffold.sample_files import write_sample
from paceline.sources.git import Git

BASE_BRANCH = "main"
PULL_REQUEST = "check-nan"
SLOW_SUBJECT = "Reject NaN in softmax"
GUILTY_SUBJECT = "Sum layer_norm's variance in float64"
# With the letter of its made-up author. A commit's files are in the sample of its number.
_FIRST_DAY = (("A", "Add layers, a classifier and benchmarks"), ("B", "Add a cross-entropy loss"))
SECOND_DAY = (
    ("A", "Add GELU"),
    ("B", "Add a mean squared error"),
    ("C", GUILTY_SUBJECT),
    ("B", "Add a warm-up schedule"),
    ("A", "Document relu"),
)


def make_demo_repository(folder: Path) -> None:
    """Leaves the pull request's branch checked out."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder; name a new one")
    folder.mkdir(parents=True, exist_ok=True)
    _git(folder, "init", "--quiet", f"--initial-branch={BASE_BRANCH}")
    for number, (author, subject) in enumerate(_FIRST_DAY, start=1):
        _commit(folder, number, author, subject)
    _git(folder, "checkout", "--quiet", "-b", PULL_REQUEST)
    _commit(folder, len(_FIRST_DAY) + 1, "B", SLOW_SUBJECT)


def add_second_day(folder: Path) -> None:
    """Leaves the main branch checked out."""
    _git(folder, "checkout", "--quiet", BASE_BRANCH)
    for number, (author, subject) in enumerate(SECOND_DAY, start=len(_FIRST_DAY) + 2):
        _commit(folder, number, author, subject)


def _commit(folder: Path, number: int, author: str, subject: str) -> None:
    write_sample(f"demo/{number}", folder)
    _git(folder, "add", "--all")
    _git(folder, "commit", "--quiet", "--message", subject, author=author)


def _git(folder: Path, *arguments: str, author: str = "A") -> None:
    identity = {"NAME": f"Demo author {author}", "EMAIL": f"{author.lower()}@example.invalid"}
    env = {f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in identity.items()}
    # The user's own settings might sign commits, or ignore the demo's files.
    Git(folder).run(
        *arguments, env={**env, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    )
