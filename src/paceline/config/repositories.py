"""The config's `[repositories]` table: suites that are kept elsewhere."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from paceline.config import tables as read
from paceline.config.notify import is_address
from paceline.model.alerts import Change, Person
from paceline.model.errors import UsageError

_PREFIX = re.compile(r"\w[\w-]{0,49}", re.ASCII)
_LOGIN = re.compile(r"@(?!all$)\w[\w.-]{0,99}(/\w[\w.-]{0,99})*", re.ASCII | re.IGNORECASE)
_REVISION = re.compile(r"\w[\w./+@-]{0,250}")


class Repository(Struct, frozen=True):
    url: str
    revision: str
    path: str = "."  # to the suite's project, within the repository
    owner: tuple[Person, ...] = ()


def _url(value: Any) -> str:
    """No message repeats it, since it may hold a password."""
    if not isinstance(value, str) or not re.fullmatch(r"(?!-|\w+::)[^\0\n]+", value.strip()):
        raise UsageError("expected the URL or the path of a git repository, in quotes")
    return value.strip()


def _revision(value: Any) -> str:
    revision = read.label(value)
    if not _REVISION.fullmatch(revision) or ".." in revision:
        raise UsageError(f"{revision[:60]!r} is not a commit's hash, a tag or a branch")
    return revision


def _owner(value: Any) -> Person:
    typed = read.text(value)
    named = re.fullmatch(r"([^<>]*)<([^<>]*)>", typed)
    address = named[2] if named else typed
    if _LOGIN.fullmatch(typed):
        return Person(typed)
    if not is_address(address):
        raise UsageError(f"{typed[:60]!r} is neither a mail address nor an @login; use a list")
    return Person((named and named[1].strip().lstrip("@")) or address, address)


_KEYS: dict[str, read.Reader] = {
    "url": _url,
    "revision": _revision,
    "path": read.inner_path,
    "owner": read.several(_owner),
}


def _repository(value: Any) -> Repository:
    if not isinstance(value, dict):
        raise UsageError("expected a table with url, revision and owner")
    fields = read.read_fields(value, _KEYS)
    for key, example in (("url", "https://example.invalid/suite.git"), ("revision", "v1.0")):
        if key not in fields:
            raise UsageError(f'it has no {key}; add one, as in {key} = "{example}"')
    return Repository(**fields)


def read_repositories(value: Any) -> dict[str, Repository]:
    """By prefix."""
    if not isinstance(value, dict):
        raise UsageError("expected a table for each suite, as in [repositories.PREFIX]")
    for prefix in value:
        if not _PREFIX.fullmatch(prefix):
            raise UsageError("a prefix is one word of up to 50 letters, digits, _ and -")
    return dict(read.each(_repository)(value))


def owners_of(
    changes: Iterable[Change], repositories: Mapping[str, Repository]
) -> tuple[Person, ...]:
    names = (name for change in changes for name in (change.case, change.benchmark))
    prefixes = {name.partition(".")[0] for name in names if "." in name}
    named = (repositories[prefix].owner for prefix in sorted(prefixes & repositories.keys()))
    return tuple(dict.fromkeys(person for people in named for person in people))
