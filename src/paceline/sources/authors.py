"""Who wrote commits: authors and co-authors as `.mailmap` has them, without bots."""

import os
import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from paceline.model.alerts import Person
from paceline.model.texts import storable
from paceline.sources.git import Git, GitError
from paceline.sources.revisions import accept_lines

_MOST_COMMITS = 2_000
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


class Span(Struct, frozen=True):
    """The commits after one, up to another."""

    commits: int  # along first parents
    people: tuple[Person, ...]  # those with the most commits first
    trailers: tuple[str, ...]  # that accept slowdowns


def is_bot(person: Person) -> bool:
    return bool(_BOT_NAME.search(person.name.strip()) or _BOT_ADDRESS.search(person.email))


def describe_span(git: Git, good: str, bad: str) -> Span | None:
    """None where the repository lacks them. A merge stands for the commits that it brought in."""
    ends = "--end-of-options", f"{good}..{bad}", "--"
    fields = "--format=%H%x00%P%x00%aN%x00%aE%x00%B"
    try:
        output = git.call("log", f"-n{_MOST_COMMITS}", "--encoding=UTF-8", "-z", fields, *ends)
    except GitError:
        return None
    commits = list(zip(*[iter(output.decode(errors="replace").split("\0"))] * 5, strict=False))
    count = len(commits)
    if count == _MOST_COMMITS or any(" " in commit[1] for commit in commits):
        count = int(git.run("rev-list", "--count", "--first-parent", *ends))
    written = [commit for commit in commits if " " not in commit[1]] or commits
    helpers = [found for *_, message in commits for found in _CO_AUTHOR.findall(message)]
    people = [Person(name, email) for *_, name, email, _ in written] + _mapped(git, helpers)
    trailers = [line for *_, message in commits for line in accept_lines(message)]
    return Span(count, distinct_people(people), tuple(trailers))


def _mapped(git: Git, contacts: Sequence[tuple[str, str]]) -> list[Person]:
    if not contacts:
        return []
    feed = "".join(f"{name.strip()} <{email.strip()}>\n" for name, email in contacts)
    lines = git.call("check-mailmap", "--stdin", feed=feed.encode()).decode(errors="replace")
    parts = (line.removesuffix(">").rpartition("<") for line in lines.split("\n") if line)
    return [Person(name.strip() or email, email) for name, _, email in parts]


def distinct_people(people: Iterable[Person]) -> tuple[Person, ...]:
    same: dict[str, list[Person]] = {}
    for person in people:
        if not is_bot(person):
            same.setdefault((person.email or person.name).casefold(), []).append(person)
    return tuple(each[0] for each in sorted(same.values(), key=len, reverse=True))


def current_user(git: Git | None) -> str:
    named = git.attempt("config", "user.name") if git else None
    known = (os.environ.get(name) for name in ("GITHUB_ACTOR", "GITLAB_USER_NAME", "USER"))
    return storable(named or next(filter(None, known), "someone"))
