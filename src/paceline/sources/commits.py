"""Reads what a repository knows about commits: their hashes, authors, dates and order."""

import re
from collections.abc import Collection, Iterable
from datetime import UTC, datetime

from paceline.model.errors import UsageError
from paceline.model.runs import Commit
from paceline.sources.git import Git

_MAIN_BRANCHES = ("HEAD", "origin/HEAD", "origin/main", "origin/master", "main", "master")
_RECENT_COMMITS = 5_000  # tried first: most histories fit, and walking all takes a second
MAX_SUBJECT = 500
_LATEST_DATE = 253_402_300_799  # the end of the year 9999
_LOCAL_ONLY = {"GIT_NO_LAZY_FETCH": "1"}


def _as_input(lines: Iterable[str]) -> bytes:
    """Encode lines for git's standard input."""
    return "".join(f"{line}\n" for line in lines).encode()


def resolve_commits(git: Git, names: Collection[str]) -> dict[str, str]:
    """Map each of these revisions that the repository has to its commit's full hash."""
    names = [name for name in names if name.isprintable() and ":" not in name]
    peeled = _as_input(f"{name}^{{commit}}" for name in names)
    found = git.call("cat-file", "--batch-check=%(objectname)", feed=peeled, env=_LOCAL_ONLY)
    lines = found.decode(errors="replace").splitlines()
    return {name: line for name, line in zip(names, lines, strict=True) if " " not in line}


def parse_commit(git: Git | None, typed: str) -> str:
    """Return the hash for a revision that the user typed.

    A hash that the repository lacks is accepted as it is. Anything else unknown is a `UsageError`.
    """
    found = resolve_commits(git, [typed.strip()]) if git else {}
    if not (found or re.fullmatch(r"[0-9a-fA-F]{7,64}", typed.strip())):
        raise UsageError(f"unknown commit {typed!r}; give its hash, or a name that git knows here")
    return found.get(typed.strip(), typed.strip().lower())


def describe_commits(git: Git, hashes: Collection[str]) -> dict[str, Commit]:
    """Return the parents, author, date and subject of each commit, by its hash.

    The commits must be in the repository. Authors are as `.mailmap` has them.
    """
    if not hashes:
        return {}
    fields = "--format=%H%x00%aN%x00%aE%x00%ct%x00%s"
    output = git.call(
        "log", "--no-walk", "--stdin", "--encoding=UTF-8", "-z", fields, feed=_as_input(hashes)
    )
    cells = iter(output.decode(errors="replace").split("\0"))
    parents = _read_parents(git, hashes)
    return {
        name: Commit(
            name, parents[name], author, email, _parse_timestamp(seconds), subject[:MAX_SUBJECT]
        )
        for name, author, email, seconds, subject in zip(*[cells] * 5, strict=False)
    }


def describe_commit(git: Git | None, name: str | None) -> Commit | None:
    """Return the details of one commit, or only its name if the repository does not have it."""
    if git is None or name is None:
        return Commit(name) if name else None
    known = describe_commits(git, resolve_commits(git, [name]).values())
    return next(iter(known.values()), Commit(name))


def _parse_timestamp(seconds: str) -> datetime | None:
    """Return the time that git gave in seconds, or None if it is malformed or out of range."""
    valid = seconds.isdecimal() and int(seconds) <= _LATEST_DATE
    return datetime.fromtimestamp(int(seconds), UTC) if valid else None


def _read_parents(git: Git, hashes: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Return each commit's parents, read from the commit objects themselves.

    `git log` would hide the parents at the edge of a shallow clone.
    """
    parents = {}
    for name, content in git.objects(hashes):
        header = (content or b"").partition(b"\n\n")[0].decode(errors="replace").split("\n")
        parents[name] = tuple(line[7:] for line in header if line.startswith("parent "))
    return parents


def main_history(git: Git, measured: Collection[str]) -> list[str]:
    """Return the first-parent history, oldest first, that holds most of the measured commits.

    HEAD and the usual default branches are tried, and HEAD wins a tie.
    """
    wanted, best = set(measured), list[str]()
    tips = dict.fromkeys(resolve_commits(git, _MAIN_BRANCHES).values()) if wanted else {}
    for tip in tips:
        line = git.run("rev-list", "--first-parent", f"-n{_RECENT_COMMITS}", tip, "--").split()
        if len(line) == _RECENT_COMMITS and not wanted.issubset(line):
            line = git.run("rev-list", "--first-parent", tip, "--").split()
        if len(wanted.intersection(line)) > len(wanted.intersection(best)):
            best = line
        if wanted.issubset(best):
            break
    return best[::-1]


def commits_outside_history(git: Git, commits: Collection[str], line: Collection[str]) -> set[str]:
    """Return the commits that the repository has and that are not in `line`.

    A commit that the repository lacks may belong to the line, so it is not returned.
    """
    others = set(commits).difference(line)
    return set(resolve_commits(git, others)) if others and line else set()


def has_tracked_edits(git: Git) -> bool:
    """Return whether any tracked file has uncommitted changes."""
    return bool(git.run("status", "--porcelain", "--untracked-files=no"))
