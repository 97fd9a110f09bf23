"""The config's `[repositories.PREFIX]` tables: suites that are kept in other repositories."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from msgspec import Meta

from paceline.config.notify import is_mail_address
from paceline.config.schema import ProjectPath, Table, Text, TextOrNumber, Written, doc
from paceline.model.alerts import Change, Person
from paceline.model.errors import UsageError

_LOGIN = re.compile(r"@(?!all$)\w[\w.-]{0,99}(/\w[\w.-]{0,99})*", re.ASCII | re.IGNORECASE)
_REVISION = re.compile(r"\w[\w./+@-]{0,250}")

Prefix = Annotated[
    str,
    Meta(
        title="a prefix that is one word of up to 50 letters, digits, _ and -",
        pattern=r"(?a)\A\w[\w-]{0,49}\Z",
    ),
]


def _parse_url(value: Any) -> str:
    """Return a git URL or path. The error does not quote it, since it may hold a password."""
    if not isinstance(value, str) or not re.fullmatch(r"(?!-|\w+::)[^\0\n]+", value.strip()):
        raise UsageError("expected the URL or the path of a git repository, in quotes")
    return value.strip()


def _check_revision(revision: str) -> str:
    """Return the text if it can name a commit, a tag or a branch, and raise otherwise."""
    if not _REVISION.fullmatch(revision) or ".." in revision:
        raise UsageError(f"{revision[:60]!r} is not a commit's hash, a tag or a branch")
    return revision


def _parse_owner(text: str) -> Person:
    """Parse `@login`, `ada@example.invalid` or `Ada <ada@example.invalid>`."""
    if _LOGIN.fullmatch(text):
        return Person(text)
    named = re.fullmatch(r"([^<>]*)<([^<>]*)>", text)
    address = named[2] if named else text
    if not is_mail_address(address):
        raise UsageError(
            f"{text[:60]!r} is neither a mail address nor an @login; write several as a list"
        )
    return Person((named and named[1].strip().lstrip("@")) or address, address)


class Repository(Table, frozen=True):
    """A repository that holds a suite of benchmarks for this project."""

    url: Annotated[
        str,
        Meta(title="text in quotes"),
        Written(Any, _parse_url),
        doc(
            "Anything that git can fetch, or a path. Git's own credentials apply, and any in the "
            "URL stay out of messages and the cache.",
            example='"https://example.invalid/suite.git"',
        ),
    ]
    revision: Annotated[
        str,
        Written(TextOrNumber, _check_revision),
        doc(
            "A hash or a tag, which is fetched once and then works offline, or a branch, which "
            "each command brings up to date if it can.",
            example='"v1.0"',
        ),
    ]
    path: Annotated[ProjectPath, doc("The suite's folder within that repository.")] = "."
    owner: Annotated[
        tuple[Annotated[Person, Written(Text, _parse_owner)], ...],
        doc(
            "Mail addresses and `@logins`. They are told of every alert on these benchmarks, also "
            "of those that blame nobody."
        ),
    ] = ()


def find_owners(
    changes: Iterable[Change], repositories: Mapping[str, Repository]
) -> tuple[Person, ...]:
    """Return the owners of the suites that the changed benchmarks belong to, each once."""
    names = (name for change in changes for name in (change.case, change.benchmark))
    prefixes = {name.partition(".")[0] for name in names if "." in name}
    owners = (repositories[prefix].owner for prefix in sorted(prefixes & repositories.keys()))
    return tuple(dict.fromkeys(person for people in owners for person in people))
