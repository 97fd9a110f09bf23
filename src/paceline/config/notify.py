"""The config's `[notify]` table. It holds no secret: those come from the environment."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, field, structs

from paceline.config.schema import Table, Text, TextOrNumber, Written, convert, doc, normalize_key
from paceline.model.errors import UsageError
from paceline.system import secrets

_SECRET_KEYS = ("token", "password", "url", "webhook", "webhook_url")
_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_ADDRESS = re.compile(rf"{_ATOM}(?:\.{_ATOM})*@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*")
_MAX_ADDRESS = 254  # the longest that SMTP carries
_HOST = re.compile(r"[\w-]{1,63}(?:\.[\w-]{1,63})*\.?|[0-9a-fA-F]*:[0-9a-fA-F]*:[\w:.]*")
_PORTS = {"starttls": 587, "ssl": 465, "none": 25}


def is_mail_address(text: str) -> bool:
    """Return whether the text is one plain mail address, which a header can hold as it is."""
    return len(text) <= _MAX_ADDRESS and bool(_ADDRESS.fullmatch(text)) and "=?" not in text


def _parse_address(text: str) -> str:
    """Return the mail address in `ada@example.invalid` or `Ada <ada@example.invalid>`."""
    named = re.fullmatch(r"[^<>]*<([^<>]*)>", text)
    address = named[1] if named else text
    if not is_mail_address(address):
        raise UsageError(f"{text[:60]!r} is not one mail address, such as perf@example.invalid")
    return address


def _parse_days(value: Any) -> int:
    """Return the number of days in `180`, `"180d"` or `"180 days"`."""
    found = re.fullmatch(r"0*([1-9]\d{0,5})\s*(?:d|days?)?", str(value).strip().casefold())
    if not found:
        raise UsageError(f"{repr(value)[:60]} is not a number of days; write one such as '180d'")
    return int(found[1])


def _check_host(host: str) -> str:
    """Return a host's name or IP address. The error does not quote what may be a secret URL."""
    if not _HOST.fullmatch(host):
        raise UsageError("expected the server's name alone; the port has a key of its own")
    return host


_Address = Annotated[str, Meta(title="a mail address"), Written(Text, _parse_address)]


class ForgeSettings(Table, frozen=True):
    """What to post on GitHub or GitLab, and where."""

    post: Annotated[
        tuple[Literal["comment", "issue", "status"], ...],
        doc(
            "What to post for an alert. Choose `comment` or `issue`, and add `status` to mark the "
            "commit that caused it as failed."
        ),
    ] = ("comment",)
    labels: Annotated[tuple[Text, ...], doc("The labels of the issues that are opened.")] = ()
    repository: Annotated[
        TextOrNumber | None,
        doc("The repository, where the CI sets no variable for it, as on Jenkins.", "from the CI"),
    ] = None
    api_url: Annotated[
        Text | None,
        doc("The API's address, where the CI sets no variable for it.", "the public service"),
    ] = None

    def __post_init__(self) -> None:
        if {"comment", "issue"} <= set(self.post):
            raise UsageError(
                "post has both comment and issue, which would tell people twice; keep one"
            )


class MailSettings(Table, frozen=True):
    """The SMTP server and the recipients. `port` and `security` default to fit each other."""

    host: Annotated[
        str, Written(Text, _check_host), doc("The SMTP server.", example='"smtp.example.invalid"')
    ]
    sender: Annotated[_Address, doc("The sender.", example='"paceline@example.invalid"')] = field(
        name="from"
    )
    port: Annotated[
        int,
        Meta(title="a port such as 587", gt=0, lt=2**16),
        doc("The server's port.", "587 for `starttls`, 465 for `ssl`, 25 for `none`"),
    ] = 0
    security: Annotated[
        Literal["starttls", "ssl", "none"] | None,
        doc(
            "How the connection is encrypted. With `none`, a password is sent only to localhost.",
            '`"starttls"`, or `"ssl"` on port 465',
        ),
    ] = None
    to: Annotated[tuple[_Address, ...], doc("The addresses that get every alert.")] = ()
    authors: Annotated[bool, doc("Whether the authors of the commits get the alert too.")] = True

    def __post_init__(self) -> None:
        if not self.authors and not self.to:
            raise UsageError("with authors = false, mail would reach nobody; add to = [...]")
        security = self.security or ("ssl" if self.port == _PORTS["ssl"] else "starttls")
        structs.force_setattr(self, "security", security)
        structs.force_setattr(self, "port", self.port or _PORTS[security])


def _channel(table_type: type[Table], secret_variable: str) -> Written:
    """Return how a channel is written: as a table, even an empty one, or as true or false.

    A secret in its place is refused without being quoted. A channel that is off becomes None, or
    False if it has no settings.
    """

    def parse(value: Any) -> Table | bool | None:
        if isinstance(value, str) and "/" in value:
            raise UsageError(f"write true, and put the secret in the variable {secret_variable}")
        for key in value if isinstance(value, dict) else ():
            if normalize_key(key) in _SECRET_KEYS:
                raise UsageError(
                    f"{key} is not read here; put the secret in the variable {secret_variable}"
                )
        is_on = isinstance(value, dict) or convert(value, bool)
        settings = convert(value if isinstance(value, dict) else {}, table_type) if is_on else None
        return is_on if table_type is Table else settings

    return Written(Any, parse)


class Notify(Table, frozen=True):
    """The channels that alerts are sent to."""

    max_age: Annotated[
        int,
        Meta(title="a number of days"),
        Written(Any, _parse_days),
        doc(
            "An alert that is this much older than the newest result, as after an import, is sent "
            'only if you name it. Write `180` or `"180d"`.'
        ),
    ] = 180
    github: Annotated[
        ForgeSettings | None,
        _channel(ForgeSettings, secrets.GITHUB_TOKEN[0]),
        doc("Post on GitHub, with the token in `GITHUB_TOKEN` or `GH_TOKEN`.", "off"),
    ] = None
    gitlab: Annotated[
        ForgeSettings | None,
        _channel(ForgeSettings, secrets.GITLAB_TOKEN[0]),
        doc("Post on GitLab, with the token in `GITLAB_TOKEN`.", "off"),
    ] = None
    mail: Annotated[
        MailSettings | None,
        _channel(MailSettings, secrets.SMTP_PASSWORD[0]),
        doc(
            "Send mail, with the password in `PACELINE_SMTP_PASSWORD`. The user is "
            "`PACELINE_SMTP_USER`, or else `from`.",
            "off",
        ),
    ] = None
    slack: Annotated[
        bool,
        _channel(Table, secrets.SLACK_URL[0]),
        doc("Post to the Slack URL in `PACELINE_SLACK_URL` or `SLACK_WEBHOOK_URL`."),
    ] = False
    webhook: Annotated[
        bool,
        _channel(Table, secrets.WEBHOOK_URL[0]),
        doc(
            "Post JSON to `PACELINE_WEBHOOK_URL`, with the bearer token in "
            "`PACELINE_WEBHOOK_TOKEN` if that is set."
        ),
    ] = False
