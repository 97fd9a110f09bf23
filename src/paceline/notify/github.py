"""Comments, issues and commit statuses through GitHub's REST API."""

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
from paceline.notify.errors import RefusedError, SendError
from paceline.notify.forge import (
    MAX_ISSUES_SEARCHED,
    Forge,
    Post,
    Pull,
    Status,
    Thread,
    error_message_in,
)
from paceline.notify.http_client import HttpClient, parse_url, require_secret
from paceline.sources.authors import is_bot
from paceline.system import secrets

PUBLIC_API = "https://api.github.com"
_JOB_LOGIN = "github-actions[bot]"
_DEFAULT_RATE_LIMIT_WAIT = 60.0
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

    def to_pull(self) -> Pull:
        """Convert the API's record to the form that all forges share."""
        repository = self.head.repo.full_name if self.head.repo else ""
        return Pull(self.number, self.head.sha, f"{repository}:{self.head.ref}")


class _PullOfCommit(Struct):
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
        """Return the author's login, or an empty string for a bot or an unknown author."""
        return self.author.login if self.author and self.author.type != "Bot" else ""

    @property
    def is_written_by_person(self) -> bool:
        """Return whether its author wrote the change, as the author of a merge or a bot did not."""
        author = self.commit.author
        return len(self.parents) < 2 and not is_bot(Person(author.name, author.email))

    def is_by(self, person: Person) -> bool:
        return self.commit.author.email.casefold() == person.email.casefold()


class GitHub(Forge):
    """One repository on GitHub. See `Forge` for the methods that have no docstring here."""

    name, pull_request_term = "GitHub", "pull request"
    permission_advice = (
        "the token cannot write there. A fork's job gets a read-only token, so post from a "
        "workflow_run job. In any other job, give the token write permission for what it posts"
    )

    def __init__(self, settings: ForgeSettings) -> None:
        repository = os.environ.get("GITHUB_REPOSITORY") or settings.repository or ""
        if not re.fullmatch(r"[\w-][\w.-]*/[\w.-]+", repository):
            raise UsageError("set GITHUB_REPOSITORY, or notify.github.repository, to OWNER/NAME")
        address = os.environ.get("GITHUB_API_URL") or settings.api_url or PUBLIC_API
        url = parse_url(address, "GITHUB_API_URL, or notify.github.api_url,")
        headers = {
            "Authorization": f"Bearer {require_secret(secrets.GITHUB_TOKEN, 'a token')}",
            "Accept": "application/vnd.github+json",
        }
        self.api = HttpClient(self.name, url, headers, error_message_in, _DEFAULT_RATE_LIMIT_WAIT)
        self._repository, self._labels = f"/repos/{repository}", settings.labels

    @functools.cached_property
    def own_login(self) -> str:
        with contextlib.suppress(RefusedError):
            return self.api.get("/user", _User).login
        # An app's token, such as a job's, has no user, and only GraphQL gives its name.
        url = self.api.url.join(self.api.url.path.rstrip("/").removesuffix("/v3") + "/graphql")
        with contextlib.suppress(RefusedError, ValueError, LookupError, TypeError):
            reply = self.api.request("POST", url, {"query": "{viewer{login}}"}, idempotent=True)
            return str(reply.json()["data"]["viewer"]["login"]).removesuffix("[bot]") + "[bot]"
        return _JOB_LOGIN

    def _posts_path(self, thread: Thread) -> str:
        """Return the API's path for listing and creating the posts of a thread."""
        return f"{self._repository}/{_COMMENTS[thread.kind].format(thread.name)}"

    def posts(self, thread: Thread) -> Iterator[Post]:
        if thread.kind == "issue":
            issues = self.api.pages(
                self._posts_path(thread), _Post, state="all", creator=self.own_login
            )
            found: Iterator[_Post] = itertools.islice(issues, MAX_ISSUES_SEARCHED)
        else:
            found = self.api.pages(self._posts_path(thread), _Post)
        return (Post(p.id, p.body or "", p.user.login, p.html_url) for p in found if p.user)

    def create(self, thread: Thread, title: str, body: str) -> str:
        issue = {"title": title, "labels": self._labels} if thread.kind == "issue" else {}
        reply = self.write("POST", self._posts_path(thread), {**issue, "body": body})
        with contextlib.suppress(SendError):  # it is posted, whatever the reply holds
            return self.api.decode(reply, _Post).html_url
        return ""

    def edit(self, pull: int, post: Post, body: str) -> None:
        self.write("PATCH", f"{self._repository}/issues/comments/{post.id}", {"body": body})

    def pull(self, number: int) -> Pull:
        return self.api.get(f"{self._repository}/pulls/{number}", _Pull).to_pull()

    def pulls_from(self, source: str, commit: str) -> list[Pull]:
        """Return the pull requests from the branch `source`, or those at `commit` if it is empty.

        GitHub's list of a commit's pull requests is not used, because it is empty for a fork's.
        """
        path, head = f"{self._repository}/pulls", re.sub(r"/[^:]*", "", source, count=1)
        if not source:
            return [
                pull.to_pull() for pull in self.api.pages(path, _Pull) if pull.head.sha == commit
            ]
        found = self.api.pages(path, _Pull, state="all", head=head)
        return [pull for pull in map(_Pull.to_pull, found) if pull.source == source]

    def merged_pull(self, commit: str) -> int | None:
        found = self.api.pages(f"{self._repository}/commits/{commit}/pulls", _PullOfCommit)
        # A bot that lands commits by pushing them closes their pull request unmerged.
        closed = [pull for pull in found if pull.state != "open"]
        return min(closed, key=lambda pull: not pull.merged_at).number if closed else None

    def set_status(self, status: Status) -> None:
        body = {
            "state": status.state,
            "context": status.context,
            "description": status.description[:_MAX_DESCRIPTION],
            "target_url": status.link or None,
        }
        self.write("POST", f"{self._repository}/statuses/{status.commit}", body, idempotent=True)

    def candidate_logins(self, people: Sequence[Person], commits: Sequence[str]) -> Iterator[str]:
        known = []
        for commit in commits if people else ():
            with contextlib.suppress(RefusedError):
                known.append(self.api.get(f"{self._repository}/commits/{commit}", _Commit))
        for person in people:
            yield self._login_of(person, known)
        # GitHub knows an author by the address that .mailmap replaced.
        yield from (each.login for each in known if each.is_written_by_person)

    def _login_of(self, person: Person, known: Sequence[_Commit]) -> str:
        """Return a person's login from their address or commits, or an empty string."""
        if login := self.noreply_login(person.email, r"(?:\d+\+)?(.+)", "github.com"):
            return login
        if person.email and not any(commit.is_by(person) for commit in known):
            with contextlib.suppress(RefusedError):
                path = f"{self._repository}/commits"
                known = self.api.get(path, list[_Commit], author=person.email, per_page=1)
        return next((commit.login for commit in known if commit.is_by(person)), "")
