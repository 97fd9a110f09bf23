"""The channels that post an alert on GitHub or GitLab: as a comment, an issue or a status."""

import contextlib
import functools
from collections.abc import Callable, Iterator

from paceline.model.alerts import Alert
from paceline.model.notifications import SentMessage
from paceline.notify.alert_selection import addressees, blamed_commits
from paceline.notify.channel import Send, format_people
from paceline.notify.errors import RefusedError
from paceline.notify.forge import Forge, Status, Thread
from paceline.report import alert_message
from paceline.store.files import full_hash

_MAX_COMMITS = 10
_TRY_NEXT_THREAD = (400, 403, 404, 410, 422)  # it is locked, unknown to the forge or switched off


class _ForgeChannel:
    """The part of a channel that connects to a forge."""

    def __init__(self, name: str, connect: Callable[[], Forge], site: str | None) -> None:
        self.name, self._connect, self._site = name, connect, site

    @contextlib.contextmanager
    def _open(self, send: Callable[[Forge, Alert], SentMessage]) -> Iterator[Send]:
        """Connect to the forge, and yield `send` with the forge as its first argument."""
        forge = self._connect()
        with contextlib.closing(forge.api):
            yield functools.partial(send, forge)


class PostChannel(_ForgeChannel):
    """Posts an alert as a comment on the pull request or commit that caused it, or as an issue."""

    def __init__(
        self, name: str, connect: Callable[[], Forge], site: str | None, comments: bool
    ) -> None:
        super().__init__(name, connect, site)
        self._comments = comments

    def open(self) -> contextlib.AbstractContextManager[Send]:
        return self._open(self._send)

    def _commit_to_comment_on(self, alert: Alert) -> str | None:
        """Return the commit that is most to blame, or None if there is none or comments are off."""
        return next(iter(blamed_commits(alert)), None) if self._comments else None

    def recipients(self, alert: Alert) -> str:
        commit, people = (
            self._commit_to_comment_on(alert),
            format_people([*addressees(alert), *alert.owners]),
        )
        where = f"the request that merged {commit[:10]}, or that commit" if commit else "an issue"
        return where + f", for {people}" * bool(people)

    def _candidate_threads(self, forge: Forge, alert: Alert) -> Iterator[Thread]:
        """Yield the threads in which to try posting an alert, the best first.

        An alert for a range gets an issue, since the range's last commit is probably innocent.
        """
        if commit := self._commit_to_comment_on(alert):
            number = None
            with contextlib.suppress(RefusedError):
                number = forge.merged_pull(commit)
            if number:
                yield Thread("pull", str(number))
            yield Thread("commit", commit)
        yield Thread("issue")
        if self._comments and not commit and (last := full_hash(alert.bad)):
            yield Thread("commit", last)

    def _send(self, forge: Forge, alert: Alert) -> SentMessage:
        """Post an alert in the first thread that accepts it, and mention its authors and owners."""
        marker = f"<!-- paceline alert {alert_message.as_identifier(alert.id)} -->"
        people = [*addressees(alert), *(each for each in alert.owners if each.email)]
        logins = forge.logins(people, blamed_commits(alert)[:_MAX_COMMITS])
        owners = [each.name.removeprefix("@") for each in alert.owners if not each.email]
        logins = list({login.casefold(): login for login in (*logins, *owners)}.values())
        title = alert_message.title(alert)
        body = f"{marker}\n{alert_message.as_markdown(alert, self._site, logins)}"
        refusals = []
        for thread in self._candidate_threads(forge, alert):
            try:
                # It is there already if a job was killed before it could record that.
                earlier = forge.own_post(thread, marker)
                url = earlier.url if earlier else forge.create_once(thread, marker, title, body)
            except RefusedError as refusal:
                if refusal.status not in _TRY_NEXT_THREAD:
                    raise
                refusals.append(refusal)
            else:
                kind = {"pull": forge.pull_request_term, "commit": "commit", "issue": "an issue"}
                where = f"{kind[thread.kind]} {thread.name[:10]}".rstrip()
                return SentMessage(alert.id, self.name, ", ".join([where, *logins]), url)
        raise refusals[0]


class StatusChannel(_ForgeChannel):
    """Marks the commits that caused an alert with a failed status."""

    def open(self) -> contextlib.AbstractContextManager[Send]:
        return self._open(self._send)

    def recipients(self, alert: Alert) -> str:
        return ", ".join(f"commit {each[:10]}" for each in blamed_commits(alert)[:_MAX_COMMITS])

    def _send(self, forge: Forge, alert: Alert) -> SentMessage:
        """Set a failed status, with a link to the chart, on each commit that is to blame."""
        link, title = alert_message.chart_link(alert, self._site), alert_message.title(alert)
        for commit in blamed_commits(alert)[:_MAX_COMMITS]:
            forge.set_status(Status(commit, "failure", f"paceline/{alert.kind}", title, link))
        return SentMessage(alert.id, self.name, self.recipients(alert))
