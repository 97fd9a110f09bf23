"""Finds who wrote commits: authors and co-authors as `.mailmap` has them, without bots."""

import os
import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from paceline.model.alerts import Person
from paceline.model.texts import escape_surrogates
from paceline.sources.git import Git, GitError
from paceline.sources.revisions import find_accept_trailers

_MAX_COMMITS = 2_000
_CO_AUTHOR = re.compile(r"(?im)^[ \t]*co-authored-by[ \t]*:([^<>\n]{0,200})<([^<>\n]{1,200})>")
_BOT_NAME = re.compile(
    r"\[bot\]|(^|[-_. ])(ro)?bot$|(merge|build|release|update)bot|^(dependabot|renovate|jenkins"
    r"|github[- ]actions|github|gitlab|gitlab ci|pre-commit-ci|copybara-service|bors|copilot"
    r"|tensorflower gardener|a\. unique tensorflower)$",
    re.IGNORECASE,
)
_BOT_ADDRESS = re.compile(
    r"\[bot\]|^(no-?reply|actions?|bot)@|[-_.+]bot@|(merge|build)bot@|^(project|group)_\d+_bot",
    re.IGNORECASE,
)


class RangeSummary(Struct, frozen=True):
    """A summary of the commits after one commit, up to and including another."""

    commits: int  # how many there are along first parents
    people: tuple[Person, ...]  # those with the most commits first
    trailers: tuple[str, ...]  # the values of their Paceline-Accept lines


def is_bot(person: Person) -> bool:
    """Return whether a name or an address looks like that of an automated account."""
    return bool(_BOT_NAME.search(person.name.strip()) or _BOT_ADDRESS.search(person.email))


def summarise_range(git: Git, good: str, bad: str) -> RangeSummary | None:
    """Return the size, authors and accepting trailers of the range `good..bad`.

    A merge stands for the commits that it brought in. Return None if the repository lacks either
    end.
    """
    revisions = "--end-of-options", f"{good}..{bad}", "--"
    fields = "--format=%H%x00%P%x00%aN%x00%aE%x00%B"
    try:
        output = git.call("log", f"-n{_MAX_COMMITS}", "--encoding=UTF-8", "-z", fields, *revisions)
    except GitError:
        return None
    commits = list(zip(*[iter(output.decode(errors="replace").split("\0"))] * 5, strict=False))
    count = len(commits)
    if count == _MAX_COMMITS or any(" " in commit[1] for commit in commits):
        count = int(git.run("rev-list", "--count", "--first-parent", *revisions))
    non_merges = [commit for commit in commits if " " not in commit[1]] or commits
    co_authors = [found for *_, message in commits for found in _CO_AUTHOR.findall(message)]
    people = [Person(name, email) for *_, name, email, _ in non_merges] + _apply_mailmap(
        git, co_authors
    )
    trailers = [line for *_, message in commits for line in find_accept_trailers(message)]
    return RangeSummary(count, distinct_people(people), tuple(trailers))


def _apply_mailmap(git: Git, contacts: Sequence[tuple[str, str]]) -> list[Person]:
    """Return the people that `.mailmap` gives for these pairs of name and address."""
    if not contacts:
        return []
    feed = "".join(f"{name.strip()} <{email.strip()}>\n" for name, email in contacts)
    lines = git.call("check-mailmap", "--stdin", feed=feed.encode()).decode(errors="replace")
    parts = (line.removesuffix(">").rpartition("<") for line in lines.split("\n") if line)
    return [Person(name.strip() or email, email) for name, _, email in parts]


def distinct_people(people: Iterable[Person]) -> tuple[Person, ...]:
    """Return each person once, the most frequent first, without bots."""
    by_address: dict[str, list[Person]] = {}
    for person in people:
        if not is_bot(person):
            by_address.setdefault((person.email or person.name).casefold(), []).append(person)
    return tuple(each[0] for each in sorted(by_address.values(), key=len, reverse=True))


def current_user(git: Git | None) -> str:
    """Return the name of whoever runs this command, from git, the CI service or the login."""
    named = git.try_run("config", "user.name") if git else None
    known = (os.environ.get(name) for name in ("GITHUB_ACTOR", "GITLAB_USER_NAME", "USER"))
    return escape_surrogates(named or next(filter(None, known), "someone"))
