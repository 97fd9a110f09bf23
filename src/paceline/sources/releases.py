"""Release tags, and where commits that nobody measured lie among those that were."""

import bisect
import fnmatch
import functools
import re
from collections.abc import Sequence

from msgspec import Struct

from paceline.model.texts import storable
from paceline.sources.git import Git

_VERSION = re.compile(r"(?i)(v|[a-z]+[-/_]v?)?\d+(\.\d+)+")
_MOST_BRANCHED = 100  # each costs a call of git


class Release(Struct, frozen=True):
    name: str
    slot: int  # the last measured commit that it contains
    exact: bool  # that commit is the tagged one


class Line:
    """The first-parent line that leads to the newest of the measured `commits`."""

    def __init__(self, git: Git | None, commits: Sequence[str | None]) -> None:
        self._git = git
        self._slots = {commit: slot for slot, commit in enumerate(commits) if commit}

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        names = [name for name in self._slots if re.fullmatch("[0-9a-f]{40,64}", name)]
        if self._git is None or not names:
            return {}
        feed = "".join(f"{name}\n" for name in names).encode()
        answers = self._git.call("cat-file", "--batch-check", feed=feed).decode().splitlines()
        known = [answer.split()[0] for answer in answers if answer.split()[1] == "commit"]
        line = known and self._git.attempt("rev-list", "--first-parent", "--reverse", known[-1])
        return {commit: place for place, commit in enumerate((line or "").split())}

    @functools.cached_property
    def _measured(self) -> list[tuple[int, int]]:
        return sorted((self._places[c], s) for c, s in self._slots.items() if c in self._places)

    def first_containing(self, commit: str) -> int | None:
        """The slot at which the commit's effect would show."""
        if commit in self._slots or not self._measured or self._git is None:
            return self._slots.get(commit)
        if commit in self._places:
            return self._measured[bisect.bisect_left(self._measured, (self._places[commit], 0))][1]
        if not re.fullmatch("[0-9a-f]{40,64}", commit):
            return None
        # It may have come in with a merge.
        tip = next(reversed(self._places))
        later = self._git.attempt("rev-list", "--ancestry-path", f"{commit}..{tip}") or ""
        return min((self._slots[c] for c in later.split() if c in self._slots), default=None)

    def releases(self, patterns: Sequence[str]) -> list[Release]:
        """Oldest first. Of a release branch only the first tag counts, where it branched off."""
        if self._git is None:
            return []
        tags = _tags(self._git, patterns)
        found = [Release(name, self._slots[c], True) for name, c in tags if c in self._slots]
        others = [(name, commit) for name, commit in tags if commit not in self._slots]
        if others and self._measured:
            tip = next(reversed(self._places))
            points = [(name, self._places[c]) for name, c in others if c in self._places]
            forks: dict[int, str] = {}
            for name, commit in [t for t in others if t[1] not in self._places][-_MOST_BRANCHED:]:
                fork = self._git.attempt("merge-base", commit, tip)
                # A tag that is ahead of the last measurement has no place yet.
                if fork in self._places and fork != tip:
                    forks.setdefault(self._places[fork], name)
            for name, place in [*points, *((name, place) for place, name in forks.items())]:
                if earlier := bisect.bisect_left(self._measured, (place + 1, 0)):
                    found.append(Release(name, self._measured[earlier - 1][1], False))
        return sorted(found, key=lambda release: release.slot)


def _tags(git: Git, patterns: Sequence[str]) -> list[tuple[str, str]]:
    fields = "--format=%(refname:strip=2) %(objectname) %(*objectname)"
    listing = git.attempt("for-each-ref", "--sort=version:refname", fields, "refs/tags") or ""
    rows = [line.rstrip(" ").split(" ") for line in listing.split("\n") if line]
    return [
        (storable(name), objects[-1])
        for name, *objects in rows
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
        or (not patterns and _VERSION.fullmatch(name))
    ]
