"""The config's `[notify]` table. It holds no secret: those come from the environment."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from paceline.config import tables as read
from paceline.model.errors import UsageError
from paceline.system import secrets

_SECRET_KEYS = ("token", "password", "url", "webhook", "webhook_url")
_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_ADDRESS = re.compile(rf"{_ATOM}(?:\.{_ATOM})*@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*")
_MAX_ADDRESS = 254
_PORTS = {"starttls": 587, "ssl": 465, "none": 25}


class ForgeSettings(Struct, frozen=True):
    post: tuple[str, ...] = ("comment",)
    labels: tuple[str, ...] = ()  # of an issue
    repository: str | None = None
    api_url: str | None = None


class MailSettings(Struct, frozen=True):
    host: str
    sender: str
    port: int
    security: str
    to: tuple[str, ...] = ()
    authors: bool = True


class Notify(Struct, frozen=True):
    max_age: int = 180  # days
    github: ForgeSettings | None = None
    gitlab: ForgeSettings | None = None
    mail: MailSettings | None = None
    slack: bool = False
    webhook: bool = False


def is_address(text: str) -> bool:
    """Whether it is one plain mail address, which a header can hold as it is."""
    return len(text) <= _MAX_ADDRESS and bool(_ADDRESS.fullmatch(text)) and "=?" not in text


def _address(value: Any) -> str:
    typed = read.text(value)
    named = re.fullmatch(r"[^<>]*<([^<>]*)>", typed)
    address = named[1] if named else typed
    if not is_address(address):
        raise UsageError(f"{typed[:60]!r} is not one mail address, such as perf@example.invalid")
    return address


def _days(value: Any) -> int:
    found = re.fullmatch(r"0*([1-9]\d{0,5})\s*(?:d|days?)?", str(value).strip().casefold())
    if not found:
        raise UsageError(f"{repr(value)[:60]} is not a number of days; write one such as '180d'")
    return int(found[1])


def _port(value: Any) -> int:
    if (port := read.count(value)) >= 2**16:
        raise UsageError(f"{port} is not a port; mail servers use 587, 465 or 25")
    return port


def _host(value: Any) -> str:
    host = read.text(value)
    if not re.fullmatch(
        r"[\w-]{1,63}(?:\.[\w-]{1,63})*\.?|[0-9a-fA-F]*:[0-9a-fA-F]*:[\w:.]*", host
    ):
        raise UsageError("expected the server's name alone; the port has a key of its own")
    return host


def _channel(
    make: Callable[..., Any], readers: Mapping[str, read.Reader], variable: str
) -> read.Reader:
    """A table turns a channel on, even an empty one, and so does `true`."""

    def read_channel(value: Any) -> Any:
        if isinstance(value, str) and "/" in value:
            raise UsageError(f"write true, and put the secret in the variable {variable}")
        if not isinstance(value, dict):
            return make() if read.flag(value) else None
        for key in value:
            if key.casefold().replace("-", "_") in _SECRET_KEYS:
                raise UsageError(f"{key} is not read here; secrets go in variables: {variable}")
        return make(**read.read_fields(value, readers))

    return read_channel


def _mail(**fields: Any) -> MailSettings:
    for key in ("host", "from"):
        if key not in fields:
            raise UsageError(f"{key} is missing; mail needs a host and a from address")
    if not fields.get("authors", True) and not fields.get("to"):
        raise UsageError("with authors = false, mail would reach nobody; add to = [...]")
    fields.setdefault("security", "ssl" if fields.get("port") == _PORTS["ssl"] else "starttls")
    fields.setdefault("port", _PORTS[fields["security"]])
    return MailSettings(sender=fields.pop("from"), **fields)


def _forge(**fields: Any) -> ForgeSettings:
    if {"comment", "issue"} <= set(fields.get("post", ())):
        raise UsageError("post has both comment and issue, which would tell people twice; keep one")
    return ForgeSettings(**fields)


_FORGE_KEYS: dict[str, read.Reader] = {
    "post": read.several(read.one_of("post", ("comment", "issue", "status"))),
    "labels": read.several(read.text),
    "repository": read.label,
    "api_url": read.text,
}
_MAIL_KEYS: dict[str, read.Reader] = {
    "host": _host,
    "port": _port,
    "security": read.one_of("security", tuple(_PORTS)),
    "from": _address,
    "to": read.several(_address),
    "authors": read.flag,
}
_KEYS: dict[str, read.Reader] = {
    "max_age": _days,
    "github": _channel(_forge, _FORGE_KEYS, secrets.GITHUB_TOKEN[0]),
    "gitlab": _channel(_forge, _FORGE_KEYS, secrets.GITLAB_TOKEN[0]),
    "mail": _channel(_mail, _MAIL_KEYS, secrets.SMTP_PASSWORD[0]),
    "slack": _channel(lambda: True, {}, secrets.SLACK_URL[0]),
    "webhook": _channel(lambda: True, {}, secrets.WEBHOOK_URL[0]),
}


def read_notify(value: Any) -> Notify:
    fields = read.read_fields(value, _KEYS)
    return Notify(**{key: field for key, field in fields.items() if field is not None})
