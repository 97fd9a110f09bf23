"""What GitHub and GitLab have in common: places that take posts, and commit statuses."""

import contextlib
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import httpx

from paceline.model.alerts import Person
from paceline.notify import http_client
from paceline.notify.errors import Refused, Unanswered
from paceline.sources.authors import is_bot

MOST_ISSUES = 300  # of our own, the newest first, in which to look for a marker
_LOGIN = re.compile(r"(?!all$)\w[\w.-]{0,99}", re.ASCII | re.IGNORECASE)  # @all is everybody

Standing = Literal["success", "failure", "error"]


class Place(NamedTuple):
    kind: Literal["pull", "commit", "issue"]
    name: str = ""  # a number or a hash; a new issue has none


class Post(NamedTuple):
    """A comment, or an issue's own text."""

    id: int
    body: str
    author: str
    url: str = ""


class Pull(NamedTuple):
    number: int
    head: str
    source: str = ""  # the repository and branch that it comes from


class Status(NamedTuple):
    commit: str
    standing: Standing
    context: str
    description: str
    link: str


def said_in(response: httpx.Response) -> str:
    """The reason in a forge's refusal."""
    with contextlib.suppress(ValueError, AttributeError):
        reply = response.json()
        return str(reply.get("message") or reply.get("error") or "")
    return ""


class Forge(ABC):
    name: str
    pull_word: str
    needs: str  # what a token must be allowed in order to write
    api: http_client.Service

    @property
    @abstractmethod
    def me(self) -> str:
        """The login that the token posts under."""

    @abstractmethod
    def posts(self, place: Place) -> Iterator[Post]: ...

    @abstractmethod
    def create(self, place: Place, title: str, body: str) -> str:
        """The new post's address, where the forge gives one."""

    @abstractmethod
    def edit(self, pull: int, post: Post, body: str) -> None: ...

    @abstractmethod
    def pull(self, number: int) -> Pull: ...

    @abstractmethod
    def merged_pull(self, commit: str) -> int | None:
        """The one that brought the commit in."""

    @abstractmethod
    def set_status(self, status: Status) -> None: ...

    @abstractmethod
    def look_up(self, people: Sequence[Person], commits: Sequence[str]) -> Iterator[str]: ...

    def logins(self, people: Sequence[Person], commits: Sequence[str]) -> list[str]:
        """Of those people whom the forge knows, fit to follow an @."""
        found = {login.casefold(): login for login in self.look_up(people, commits) if login}
        return [n for n in found.values() if _LOGIN.fullmatch(n) and not is_bot(Person(n))]

    def noreply_login(self, email: str, pattern: str, public_host: str) -> str:
        hosts = "|".join(map(re.escape, (public_host, self.api.url.host)))
        found = re.fullmatch(rf"{pattern}@users\.noreply\.(?:{hosts})", email, re.IGNORECASE)
        return found[1] if found else ""

    def write(self, method: str, path: str, body: Any, harmless: bool = False) -> httpx.Response:
        try:
            return self.api.request(method, self.api.at(path), body, harmless=harmless)
        except Refused as error:
            if error.status not in (403, 404):
                raise
            raise Refused(f"{error}; {self.needs}", error.status) from None

    def own_post(self, place: Place, marker: str) -> Post | None:
        """Anybody can paste a marker, so the author counts too."""
        marked = (post for post in self.posts(place) if post.body.startswith(marker))
        return next((post for post in marked if post.author == self.me), None)

    def create_once(self, place: Place, marker: str, title: str, body: str) -> str:
        """Where a request goes unanswered, looks whether it landed before repeating it."""
        failures = 0
        while True:
            try:
                return self.create(place, title, body)
            except Unanswered:
                failures += 1
                time.sleep(http_client.FIRST_PAUSE * failures)
                if landed := self.own_post(place, marker):
                    return landed.url
                if failures >= http_client.TRIES:
                    raise
