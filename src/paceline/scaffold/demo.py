"""Makes the demo's repository, which has a slow pull request and a slow commit on main."""

import os
from pathlib import Path

from paceline.model.errors import UsageError
from paceline.scaffold.sample_files import write_sample
from paceline.sources.git import Git

BASE_BRANCH = "main"
PULL_REQUEST = "check-nan"
SLOW_SUBJECT = "Reject NaN in softmax"
GUILTY_SUBJECT = "Sum layer_norm's variance in float64"
# Each commit's made-up author and subject. The files of commit N are in samples/demo/N.
_FIRST_DAY = (("A", "Add layers, a classifier and benchmarks"), ("B", "Add a cross-entropy loss"))
SECOND_DAY = (
    ("A", "Add GELU"),
    ("B", "Add a mean squared error"),
    ("C", GUILTY_SUBJECT),
    ("B", "Add a warm-up schedule"),
    ("A", "Document relu"),
)


def make_demo_repository(folder: Path) -> None:
    """Create the demo's repository in an empty folder, with the slow pull request checked out."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder; name a new one")
    folder.mkdir(parents=True, exist_ok=True)
    _run_git(folder, "init", "--quiet", f"--initial-branch={BASE_BRANCH}")
    for number, (author, subject) in enumerate(_FIRST_DAY, start=1):
        _commit_sample(folder, number, author, subject)
    _run_git(folder, "checkout", "--quiet", "-b", PULL_REQUEST)
    _commit_sample(folder, len(_FIRST_DAY) + 1, "B", SLOW_SUBJECT)


def add_second_day(folder: Path) -> None:
    """Check out the main branch and add five commits to it, of which one is slow."""
    _run_git(folder, "checkout", "--quiet", BASE_BRANCH)
    for number, (author, subject) in enumerate(SECOND_DAY, start=len(_FIRST_DAY) + 2):
        _commit_sample(folder, number, author, subject)


def _commit_sample(folder: Path, number: int, author: str, subject: str) -> None:
    """Write the files of the demo's commit with this number, and commit them."""
    write_sample(f"demo/{number}", folder)
    _run_git(folder, "add", "--all")
    _run_git(folder, "commit", "--quiet", "--message", subject, author=author)


def _run_git(folder: Path, *arguments: str, author: str = "A") -> None:
    """Run git in the folder as one of the demo's authors."""
    identity = {"NAME": f"Demo author {author}", "EMAIL": f"{author.lower()}@example.invalid"}
    env = {f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in identity.items()}
    # The user's own settings might sign commits, or ignore the demo's files.
    Git(folder).run(
        *arguments, env={**env, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    )
