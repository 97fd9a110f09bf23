"""What GitHub and GitLab, the forges, have in common: comments, issues and commit statuses."""

import contextlib
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import httpx

from paceline.model.alerts import Person
from paceline.notify import http_client
from paceline.notify.errors import RefusedError, UnansweredError
from paceline.sources.authors import is_bot

MAX_ISSUES_SEARCHED = 300  # of the token's own issues, newest first, when looking for a marker
_LOGIN = re.compile(r"(?!all$)\w[\w.-]{0,99}", re.ASCII | re.IGNORECASE)  # @all is everybody

StatusState = Literal["success", "failure", "error"]


class Thread(NamedTuple):
    """Where a post goes: on a pull request, on a commit, or into a new issue."""

    kind: Literal["pull", "commit", "issue"]
    name: str = ""  # a number or a hash; a new issue has none


class Post(NamedTuple):
    """A comment, or an issue's own text."""

    id: int
    body: str
    author: str
    url: str = ""


class Pull(NamedTuple):
    """A pull request or merge request, with the hash of its newest commit."""

    number: int
    head: str
    source: str = ""  # the repository and branch that it comes from


class Status(NamedTuple):
    """A commit status: the pass or fail mark that a forge shows beside a commit."""

    commit: str
    state: StatusState
    context: str
    description: str
    link: str


def error_message_in(response: httpx.Response) -> str:
    """Return the reason that a forge's error response gives, or an empty string."""
    with contextlib.suppress(ValueError, AttributeError):
        reply = response.json()
        return str(reply.get("message") or reply.get("error") or "")
    return ""


class Forge(ABC):
    """The operations that Paceline needs from GitHub or GitLab."""

    name: str
    pull_request_term: str
    permission_advice: str  # what to tell a user whose token may not write
    api: http_client.HttpClient

    @property
    @abstractmethod
    def own_login(self) -> str:
        """Return the login that the token posts under."""

    @abstractmethod
    def posts(self, thread: Thread) -> Iterator[Post]:
        """Yield the comments of a pull request or commit, or the issues that the token opened."""

    @abstractmethod
    def create(self, thread: Thread, title: str, body: str) -> str:
        """Post a comment or open an issue, and return its address if the forge gives one."""

    @abstractmethod
    def edit(self, pull: int, post: Post, body: str) -> None:
        """Replace the text of a comment on a pull request."""

    @abstractmethod
    def pull(self, number: int) -> Pull:
        """Fetch the pull request with this number."""

    @abstractmethod
    def merged_pull(self, commit: str) -> int | None:
        """Return the number of the pull request that brought a commit in, if there is one."""

    @abstractmethod
    def set_status(self, status: Status) -> None:
        """Set a status on a commit."""

    @abstractmethod
    def candidate_logins(self, people: Sequence[Person], commits: Sequence[str]) -> Iterator[str]:
        """Yield the logins that the forge has for these authors of `commits`; some may be empty."""

    def logins(self, people: Sequence[Person], commits: Sequence[str]) -> list[str]:
        """Return the distinct logins of these people that are safe to mention with an `@`."""
        found = {
            login.casefold(): login for login in self.candidate_logins(people, commits) if login
        }
        return [n for n in found.values() if _LOGIN.fullmatch(n) and not is_bot(Person(n))]

    def noreply_login(self, email: str, pattern: str, public_host: str) -> str:
        """Return the login in one of the forge's `users.noreply` addresses, or an empty string."""
        hosts = "|".join(map(re.escape, (public_host, self.api.url.host)))
        found = re.fullmatch(rf"{pattern}@users\.noreply\.(?:{hosts})", email, re.IGNORECASE)
        return found[1] if found else ""

    def write(self, method: str, path: str, body: Any, idempotent: bool = False) -> httpx.Response:
        """Send a request that changes something. If it is forbidden, say what the token needs."""
        try:
            return self.api.request(method, self.api.url_for(path), body, idempotent=idempotent)
        except RefusedError as error:
            if error.status not in (403, 404):
                raise
            raise RefusedError(f"{error}; {self.permission_advice}", error.status) from None

    def own_post(self, thread: Thread, marker: str) -> Post | None:
        """Return the post that starts with `marker` and that this token wrote, if there is one.

        The author is checked because anybody can paste a marker.
        """
        marked = (post for post in self.posts(thread) if post.body.startswith(marker))
        return next((post for post in marked if post.author == self.own_login), None)

    def create_once(self, thread: Thread, marker: str, title: str, body: str) -> str:
        """Create a post and return its address, without ever posting it twice.

        If a request goes unanswered, look for its `marker` before sending it again.
        """
        failures = 0
        while True:
            try:
                return self.create(thread, title, body)
            except UnansweredError:
                failures += 1
                time.sleep(http_client.FIRST_PAUSE * failures)
                if posted := self.own_post(thread, marker):
                    return posted.url
                if failures >= http_client.TRIES:
                    raise
