"""Resolves the revisions that a user typed to commits, fetching what a CI clone lacks."""

import re
from collections.abc import Collection, Iterator

from paceline.model.errors import UsageError, suggest_nearest
from paceline.model.progress import Progress
from paceline.model.units import plural
from paceline.sources.git import Git

ACCEPT_TRAILER = "Paceline-Accept"
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no")
_DEEPEN_STEPS = ("--deepen=50", "--deepen=1000", "--unshallow")
_STEPS_BACK = re.compile(r"([^~^]+)(?:~\d*|\^)+")  # along first parents, as in HEAD~10


def find_accept_trailers(messages: str) -> list[str]:
    """Return the value of each `Paceline-Accept:` line in commit messages."""
    return re.findall(rf"(?im)^[ \t]*{ACCEPT_TRAILER}[ \t]*:[ \t]*(\S.*?)\s*$", messages)


class Revisions:
    """Resolves revisions and ranges in a repository, and fetches the history that they need."""

    def __init__(self, git: Git, progress: Progress) -> None:
        self._git = git
        self._progress = progress
        remotes = git.run("remote").split()
        self._remote = "origin" if "origin" in remotes else next(iter(remotes), None)

    def resolve(self, typed: str) -> str:
        """Return the hash of the commit that a revision names, or raise `UsageError`."""
        return self._find_or_fetch(typed)[0]

    def resolve_base(self, typed: str, head: str) -> tuple[str, bool]:
        """Return the commit to compare `head` with, and whether the branch has moved on from it.

        For a branch that commit is its merge base with `head`. Any other revision is taken as it
        is.
        """
        commit, is_branch = self._find_or_fetch(typed)
        if not is_branch:
            return commit, False
        for _ in self._deepening(commit, head):
            fork = self._git.try_run("merge-base", commit, head)
            if fork:
                return fork, fork != commit
        raise UsageError(
            f"found no commit that {typed} and head share; in a shallow clone run "
            f"`git fetch --unshallow`, or pass {typed}^0 to compare with the branch's tip"
        )

    def accept_trailers(self, base: str, head: str) -> list[str]:
        """Return the value of every `Paceline-Accept:` line in the commits of `base..head`."""
        if self._git.try_run("merge-base", base, head) is None and self._is_shallow():
            self._fetch(_DEEPEN_STEPS[0], base, head)
        return find_accept_trailers(self._git.run("log", "--format=%B", f"{base}..{head}"))

    def commits_in_range(self, typed: str) -> list[str]:
        """Return the commits of `A..B` along first parents, oldest first and without A.

        If A reaches back beyond the first commit, as in a young repository, return all of B's.
        """
        start, _, end = typed.partition("..")
        if end.startswith(".") or ".." in end:
            raise UsageError(f"{typed!r} is not a range; write A..B, with two dots")
        last = self.resolve(end or "HEAD")
        try:
            first = self.resolve(start or "HEAD")
        except UsageError:
            if not ((steps := _STEPS_BACK.fullmatch(start)) and self._find_local(steps[1])):
                raise
            return self._whole_line(typed, last)
        for _ in self._deepening(last, first):
            if self._git.try_run("merge-base", first, last):
                break
        return self._git.run("rev-list", "--first-parent", "--reverse", last, f"^{first}").split()

    def _whole_line(self, typed: str, last: str) -> list[str]:
        """Return all the commits up to `last`, and say that they stand for the range `typed`."""
        line = self._git.run("rev-list", "--first-parent", "--reverse", last, "--").split()
        what = "this shallow clone" if self._is_shallow() else "the repository"
        self._progress.warn(
            f"{typed} starts before the first commit of {what}, so it stands for all there are: "
            f"{plural(len(line), 'commit')}"
        )
        return line

    def ancestor_lists(self, head: str, limit: int) -> Iterator[list[str]]:
        """Yield a list of `head` and its ancestors, nearest first.

        In a shallow clone, each further step fetches more history and yields a longer list.
        """
        for _ in self._deepening(head):
            found = self._git.run("rev-list", "--date-order", f"-n{limit}", head, "--").split()
            yield found
            if len(found) == limit:
                return

    def first_parents(self, head: str, sought: Collection[str], limit: int) -> list[str]:
        """Return up to `limit` commits that lead to `head` along first parents, oldest first.

        A shallow clone is deepened until the list has one of `sought`.
        """
        for _ in self._deepening(head):
            line = self._git.run("rev-list", "--first-parent", f"-n{limit}", head, "--").split()
            if len(line) == limit or not sought or not set(line[1:]).isdisjoint(sought):
                break
        return line[::-1]

    def _find_or_fetch(self, typed: str) -> tuple[str, bool]:
        """Return a revision's commit and whether it names a branch, fetching it if necessary."""
        found = self._find_local(typed)
        if found:
            return found
        stem = re.split(r"[~^]", typed)[0]
        on_remote = {} if self._find_local(stem) else self._remote_refs()
        self._fetch_name(stem, on_remote)
        start = self._find_local(stem)
        for _ in self._deepening(start[0]) if start else ():
            found = self._find_local(typed)
            if found:
                return found
        if typed == "HEAD":
            raise UsageError("the repository has no commit yet; commit the project first")
        if ".." in typed:
            advice = "give base and head as two arguments"
        elif start:
            advice = f"{stem} has no such ancestor"
        else:
            known = self._git.run("for-each-ref", "--format=%(refname:short)").split()
            names = [*known, *on_remote, "HEAD"] if self._git.commit_of("HEAD") else []
            other = {"main": "master", "master": "main"}.get(stem)
            advice = suggest_nearest(
                other if other and other in names else stem,
                names,
                "name a branch, tag or commit, and fetch it first",
            )
        raise UsageError(f"unknown revision {typed!r}; {advice}")

    def _find_local(self, typed: str) -> tuple[str, bool] | None:
        """Return a revision's commit and whether it is a branch, or None if it is not here."""
        for name in (typed, f"refs/remotes/{self._remote}/{typed}"):
            commit = self._git.commit_of(name)
            if commit:
                full = self._git.try_run("rev-parse", "--symbolic-full-name", name) or ""
                is_branch = full.startswith(("refs/heads/", "refs/remotes/"))
                return commit, is_branch and typed not in ("HEAD", "@")
        return None

    def _remote_refs(self) -> dict[str, str]:
        """Map each branch and tag on the remote to the refspec that fetches it."""
        listing = self._remote and self._git.try_run(
            "ls-remote", "--heads", "--tags", "--refs", self._remote
        )
        refspecs = {}
        for ref in (listing or "").split()[1::2]:
            _, kind, name = ref.split("/", 2)
            if kind == "tags":
                refspecs[name] = f"{ref}:{ref}"
            else:
                tracking = f"{self._remote}/{name}"
                refspecs[name] = refspecs[tracking] = f"+{ref}:refs/remotes/{tracking}"
        return refspecs

    def _fetch_name(self, name: str, on_remote: dict[str, str]) -> None:
        """Fetch a branch or tag that the remote lists, or a commit by its full hash."""
        wanted = on_remote.get(name, name if re.fullmatch("[0-9a-f]{40,64}", name) else None)
        if wanted and on_remote:
            self._fetch("--depth=1" if self._is_shallow() else "--quiet", wanted)

    def _deepening(self, *commits: str) -> Iterator[None]:
        """Yield once, and then again each time that more of a shallow history has been fetched."""
        yield
        for depth in _DEEPEN_STEPS:
            if not self._is_shallow() or not self._fetch(depth, *commits):
                return
            yield

    def _is_shallow(self) -> bool:
        return self._git.run("rev-parse", "--is-shallow-repository") == "true"

    def _fetch(self, depth: str, *wanted: str) -> bool:
        """Fetch `wanted` with the option `depth`, and return whether that worked."""
        if self._remote is None:
            return False
        self._progress.stage(f"Fetching history from {self._remote}")
        # A commit that was never pushed cannot be asked for by name.
        attempts = [wanted, wanted[:1], ()] if depth in _DEEPEN_STEPS else [wanted]
        return any(
            self._git.try_run(*_FETCH, depth, self._remote, *names) is not None
            for names in attempts
        )
