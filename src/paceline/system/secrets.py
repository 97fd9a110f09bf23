"""The variables that hold secrets, which neither the project's code nor any output may see."""

import functools
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from paceline.worker.logged import STORE_VARIABLE
from paceline.worker.spool import without_credentials as without_credentials

# Of each group, the first that is set counts.
GITHUB_TOKEN = ("GITHUB_TOKEN", "GH_TOKEN")
GITLAB_TOKEN = ("GITLAB_TOKEN",)
SMTP_USER = ("PACELINE_SMTP_USER",)
SMTP_PASSWORD = ("PACELINE_SMTP_PASSWORD",)
SLACK_URL = ("PACELINE_SLACK_URL", "SLACK_WEBHOOK_URL")
WEBHOOK_URL = ("PACELINE_WEBHOOK_URL",)
WEBHOOK_TOKEN = ("PACELINE_WEBHOOK_TOKEN",)

_OURS = (*GITHUB_TOKEN, *GITLAB_TOKEN, *SMTP_PASSWORD, *SLACK_URL, *WEBHOOK_URL, *WEBHOOK_TOKEN)
# What CI systems hand to every step, and which can write to the repository or its caches.
_OF_CI = (
    "ACTIONS_RUNTIME_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "CI_JOB_TOKEN",
    "CI_REPOSITORY_URL",
    "CI_REGISTRY_PASSWORD",
    "CI_DEPENDENCY_PROXY_PASSWORD",
    "CI_DEPLOY_PASSWORD",
)
_NAMES = frozenset((*_OURS, *_OF_CI, *SMTP_USER))
_SHORTEST = 8  # a shorter value turns up in other text by chance
_LAST_WORD = re.compile(r"[^/?&=#]{16,}")
_SECRET_NAME = re.compile(
    r"token(?!iz)|secret|passw|passphrase|credential|cookie|webhook|connection_?string|key$"
    r"|(^|_)(keys?|pass|psw|pat|auth|authorization|private|dsn|sas|jwt)(_|$)|._pwd$",
    re.IGNORECASE,
)
_NAMES_A_PLACE = re.compile(r"_(path|file|dir|sock|home)$", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_PASSWORD_IN_SETTINGS = re.compile(r"(?i)(?:password|pwd|secret|token|key|sig)=([^;&\s]+)")
_SHORTEST_OF_OTHERS, _SHORTEST_PIECE = 6, 8
_HIDDEN = "***"


def secret(names: tuple[str, ...]) -> str:
    """Without the line break that pasting leaves; empty where none is set."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def _values() -> list[str]:
    """The longest first, with the part of a webhook's address that makes it a secret."""
    values = {secret((name,)) for name in (*_OURS, *_OF_CI)}
    for name in (*SLACK_URL, *WEBHOOK_URL):
        path = secret((name,)).partition("://")[2].partition("/")[2]
        values.update(_LAST_WORD.findall(path)[-1:])
    return sorted((value for value in values if len(value) >= _SHORTEST), key=len, reverse=True)


def without_secrets(env: Mapping[str, str]) -> dict[str, str]:
    """By name, so that a user can still hand a build a token on purpose, under another."""
    return {
        name: without_credentials(value) if name == STORE_VARIABLE else value
        for name, value in env.items()
        if name.upper() not in _NAMES
    }


def redact(text: str) -> str:
    for value in _values():
        text = text.replace(value, _HIDDEN)
    return text


def looks_secret(name: str) -> bool:
    return name.upper() in _NAMES or bool(
        _SECRET_NAME.search(name) and not _NAMES_A_PLACE.search(name)
    )


class Redactor:
    """Hides the values of secret-looking variables in what measured code and builds have said."""

    def __init__(self, env: Mapping[str, str]) -> None:
        """`env` is that code's environment. Paceline's own counts too."""
        self._values = _secret_values((*os.environ.items(), *env.items()))

    def text(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, _HIDDEN)
        # Long text is cut to size before it comes here, and pytest leaves out a value's middle.
        for value in filter(_looks_random, self._values):
            text = _without_start(text, value)
            text = _without_start(text[::-1], value[::-1])[::-1]
        return text

    def names(self, value: Any) -> Any:
        """In params and metrics' names, where the variable's name keeps two cases apart.

        A plain word stays, since SORT_KEY=created_at must not rename a series.
        """
        if isinstance(value, dict):
            return {key: self.names(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.names(item) for item in value]
        for each in filter(_looks_random, self._values) if isinstance(value, str) else ():
            value = value.replace(each, f"${self._values[each]}")
        return value


def _looks_random(value: str) -> bool:
    has_both = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    return len(value) >= (_SHORTEST_PIECE if has_both else 20)


def _without_start(text: str, value: str) -> str:
    start = text.find(value[:_SHORTEST_PIECE])
    while start >= 0:
        size = next(n for n in range(len(value), 0, -1) if text.startswith(value[:n], start))
        after = text[start + size : start + size + 3]
        if after in ("", "..."):  # elsewhere, such as in another address, it is no secret's start
            text = text[:start] + _HIDDEN + text[start + size :]
        start = text.find(value[:_SHORTEST_PIECE], start + 1)
    return text


@functools.lru_cache(maxsize=16)
def _secret_values(variables: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """Each with its variable, the longest first; also by line, and as `repr` and URLs write it."""
    found = dict.fromkeys(_values(), "SECRET")
    for name, value in variables:
        values = [*_PASSWORD_IN_URL.findall(value), *_PASSWORD_IN_SETTINGS.findall(value)]
        if looks_secret(name) and not (os.path.isabs(value) and os.path.exists(value)):
            values += [value.strip(), *(ln.strip() for ln in value.splitlines() if len(ln) >= 16)]
        for each in values:
            raw = os.fsencode(each)
            found |= dict.fromkeys((each, repr(each)[1:-1], repr(raw)[2:-1], quote(raw, "")), name)
    longest_first = sorted(found.items(), key=lambda item: -len(item[0]))
    return {value: name for value, name in longest_first if len(value) >= _SHORTEST_OF_OTHERS}
