"""GitHub's REST API."""

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from paceline.config.notify import ForgeSettings
from paceline.model.alerts import Person
from paceline.model.errors import UsageError
from paceline.notify.errors import Refused, SendError
from paceline.notify.forge import MOST_ISSUES, Forge, Place, Post, Pull, Status, said_in
from paceline.notify.http_client import Service, checked_url, required
from paceline.sources.authors import is_bot
from paceline.system import secrets

PUBLIC_API = "https://api.github.com"
_JOB_LOGIN = "github-actions[bot]"
_UNSTATED_WAIT = 60.0
_MAX_DESCRIPTION = 140
_COMMENTS = {"pull": "issues/{}/comments", "commit": "commits/{}/comments", "issue": "issues"}


class _User(Struct):
    login: str
    type: str = "User"


class _Post(Struct):
    id: int = 0
    body: str | None = None
    user: _User | None = None
    html_url: str = ""


class _Repository(Struct):
    full_name: str


class _Head(Struct):
    sha: str
    ref: str = ""
    repo: _Repository | None = None


class _Pull(Struct):
    number: int
    head: _Head

    def plain(self) -> Pull:
        repository = self.head.repo.full_name if self.head.repo else ""
        return Pull(self.number, self.head.sha, f"{repository}:{self.head.ref}")


class _Associated(Struct):
    number: int
    state: str = ""
    merged_at: str | None = None


class _Signature(Struct, frozen=True):
    name: str = ""
    email: str = ""


class _GitCommit(Struct, frozen=True):
    author: _Signature = _Signature()


class _Commit(Struct):
    author: _User | None = None
    commit: _GitCommit = _GitCommit()
    parents: tuple[object, ...] = ()

    @property
    def login(self) -> str:
        return self.author.login if self.author and self.author.type != "Bot" else ""

    @property
    def has_own_author(self) -> bool:
        """Whoever merges is not the author, and neither is a bot."""
        author = self.commit.author
        return len(self.parents) < 2 and not is_bot(Person(author.name, author.email))

    def is_by(self, person: Person) -> bool:
        return self.commit.author.email.casefold() == person.email.casefold()


class GitHub(Forge):
    name, pull_word = "GitHub", "pull request"
    needs = (
        "the token cannot write there. A fork's job gets a read-only token, so post from a "
        "workflow_run job; any other needs write permission for what it posts"
    )

    def __init__(self, settings: ForgeSettings) -> None:
        repository = os.environ.get("GITHUB_REPOSITORY") or settings.repository or ""
        if not re.fullmatch(r"[\w-][\w.-]*/[\w.-]+", repository):
            raise UsageError("set GITHUB_REPOSITORY, or notify.github.repository, to OWNER/NAME")
        address = os.environ.get("GITHUB_API_URL") or settings.api_url or PUBLIC_API
        url = checked_url(address, "GITHUB_API_URL, or notify.github.api_url,")
        headers = {
            "Authorization": f"Bearer {required(secrets.GITHUB_TOKEN, 'a token')}",
            "Accept": "application/vnd.github+json",
        }
        self.api = Service(self.name, url, headers, said_in, _UNSTATED_WAIT)
        self._repository, self._labels = f"/repos/{repository}", settings.labels

    @functools.cached_property
    def me(self) -> str:
        with contextlib.suppress(Refused):
            return self.api.get("/user", _User).login
        # An app's token, such as a job's, has no user, and only GraphQL gives its name.
        url = self.api.url.join(self.api.url.path.rstrip("/").removesuffix("/v3") + "/graphql")
        with contextlib.suppress(Refused, ValueError, LookupError, TypeError):
            reply = self.api.request("POST", url, {"query": "{viewer{login}}"}, harmless=True)
            return str(reply.json()["data"]["viewer"]["login"]).removesuffix("[bot]") + "[bot]"
        return _JOB_LOGIN

    def _path(self, place: Place) -> str:
        return f"{self._repository}/{_COMMENTS[place.kind].format(place.name)}"

    def posts(self, place: Place) -> Iterator[Post]:
        if place.kind == "issue":
            issues = self.api.pages(self._path(place), _Post, state="all", creator=self.me)
            found: Iterator[_Post] = itertools.islice(issues, MOST_ISSUES)
        else:
            found = self.api.pages(self._path(place), _Post)
        return (Post(p.id, p.body or "", p.user.login, p.html_url) for p in found if p.user)

    def create(self, place: Place, title: str, body: str) -> str:
        issue = {"title": title, "labels": self._labels} if place.kind == "issue" else {}
        reply = self.write("POST", self._path(place), {**issue, "body": body})
        with contextlib.suppress(SendError):  # it is posted, whatever the reply holds
            return self.api.decode(reply, _Post).html_url
        return ""

    def edit(self, pull: int, post: Post, body: str) -> None:
        self.write("PATCH", f"{self._repository}/issues/comments/{post.id}", {"body": body})

    def pull(self, number: int) -> Pull:
        return self.api.get(f"{self._repository}/pulls/{number}", _Pull).plain()

    def pulls_from(self, source: str, commit: str) -> list[Pull]:
        """Not by the commit's own list, which is empty for a fork's. `source` may be unknown."""
        path, head = f"{self._repository}/pulls", re.sub(r"/[^:]*", "", source, count=1)
        if not source:
            return [pull.plain() for pull in self.api.pages(path, _Pull) if pull.head.sha == commit]
        found = self.api.pages(path, _Pull, state="all", head=head)
        return [pull for pull in map(_Pull.plain, found) if pull.source == source]

    def merged_pull(self, commit: str) -> int | None:
        found = self.api.pages(f"{self._repository}/commits/{commit}/pulls", _Associated)
        # A bot that lands commits by pushing them closes their pull request unmerged.
        closed = [pull for pull in found if pull.state != "open"]
        return min(closed, key=lambda pull: not pull.merged_at).number if closed else None

    def set_status(self, status: Status) -> None:
        body = {
            "state": status.standing,
            "context": status.context,
            "description": status.description[:_MAX_DESCRIPTION],
            "target_url": status.link or None,
        }
        self.write("POST", f"{self._repository}/statuses/{status.commit}", body, harmless=True)

    def look_up(self, people: Sequence[Person], commits: Sequence[str]) -> Iterator[str]:
        known = []
        for commit in commits if people else ():
            with contextlib.suppress(Refused):
                known.append(self.api.get(f"{self._repository}/commits/{commit}", _Commit))
        for person in people:
            yield self._login_of(person, known)
        # GitHub knows an author by the address that .mailmap replaced.
        yield from (each.login for each in known if each.has_own_author)

    def _login_of(self, person: Person, known: Sequence[_Commit]) -> str:
        if login := self.noreply_login(person.email, r"(?:\d+\+)?(.+)", "github.com"):
            return login
        if person.email and not any(commit.is_by(person) for commit in known):
            with contextlib.suppress(Refused):
                path = f"{self._repository}/commits"
                known = self.api.get(path, list[_Commit], author=person.email, per_page=1)
        return next((commit.login for commit in known if commit.is_by(person)), "")
