"""Keeps secrets in environment variables away from the project's code and from all output."""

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

_PACELINE_SECRETS = (
    *GITHUB_TOKEN,
    *GITLAB_TOKEN,
    *SMTP_PASSWORD,
    *SLACK_URL,
    *WEBHOOK_URL,
    *WEBHOOK_TOKEN,
)
# What CI systems hand to every step, and which can write to the repository or its caches.
_CI_SECRETS = (
    "ACTIONS_RUNTIME_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "CI_JOB_TOKEN",
    "CI_REPOSITORY_URL",
    "CI_REGISTRY_PASSWORD",
    "CI_DEPENDENCY_PROXY_PASSWORD",
    "CI_DEPLOY_PASSWORD",
)
_WITHHELD_NAMES = frozenset((*_PACELINE_SECRETS, *_CI_SECRETS, *SMTP_USER))
_MIN_LENGTH = 8  # a shorter value turns up in other text by chance
_URL_TOKEN = re.compile(r"[^/?&=#]{16,}")
_SECRET_NAME = re.compile(
    r"token(?!iz)|secret|passw|passphrase|credential|cookie|webhook|connection_?string|key$"
    r"|(^|_)(keys?|pass|psw|pat|auth|authorization|private|dsn|sas|jwt)(_|$)|._pwd$",
    re.IGNORECASE,
)
_PATH_NAME = re.compile(r"_(path|file|dir|sock|home)$", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_PASSWORD_IN_SETTINGS = re.compile(r"(?i)(?:password|pwd|secret|token|key|sig)=([^;&\s]+)")
_MIN_LENGTH_OF_OTHERS, _MIN_FRAGMENT_LENGTH = 6, 8
_HIDDEN = "***"


def read_secret(names: tuple[str, ...]) -> str:
    """Return the value of the first of these variables that is set, or an empty string.

    Surrounding white space, such as a line break from pasting, is removed.
    """
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def _known_secrets() -> list[str]:
    """Return the values of Paceline's and the CI service's secrets, the longest first.

    For a webhook's address, the token in its path is included on its own too.
    """
    values = {read_secret((name,)) for name in (*_PACELINE_SECRETS, *_CI_SECRETS)}
    for name in (*SLACK_URL, *WEBHOOK_URL):
        path = read_secret((name,)).partition("://")[2].partition("/")[2]
        values.update(_URL_TOKEN.findall(path)[-1:])
    return sorted((value for value in values if len(value) >= _MIN_LENGTH), key=len, reverse=True)


def without_secrets(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables without Paceline's and the CI service's secrets.

    They are removed by name, so a user can still give a build a token under another name.
    """
    return {
        name: without_credentials(value) if name == STORE_VARIABLE else value
        for name, value in env.items()
        if name.upper() not in _WITHHELD_NAMES
    }


def redact(text: str) -> str:
    """Replace Paceline's and the CI service's secrets in a text by `***`."""
    for value in _known_secrets():
        text = text.replace(value, _HIDDEN)
    return text


def looks_secret(name: str) -> bool:
    """Return whether a variable's name suggests that its value is a secret."""
    return name.upper() in _WITHHELD_NAMES or bool(
        _SECRET_NAME.search(name) and not _PATH_NAME.search(name)
    )


class Redactor:
    """Hides the values of secret-looking variables in the output of measured code and builds."""

    def __init__(self, env: Mapping[str, str]) -> None:
        """Collect the secrets of `env`, which is that code's environment, and of this process."""
        self._known_secrets = _secret_values((*os.environ.items(), *env.items()))

    def text(self, text: str) -> str:
        """Replace each secret in a text by `***`, even if it was cut short."""
        for value in self._known_secrets:
            text = text.replace(value, _HIDDEN)
        # Long text is cut to size before it comes here, and pytest leaves out a value's middle.
        for value in filter(_looks_random, self._known_secrets):
            text = _hide_truncated(text, value)
            text = _hide_truncated(text[::-1], value[::-1])[::-1]
        return text

    def names(self, value: Any) -> Any:
        """Replace secrets by `$VARIABLE` in params or metric names, which may be nested.

        The variable's name keeps two cases apart. A value that is a plain word is left as it is,
        because SORT_KEY=created_at must not rename a series.
        """
        if isinstance(value, dict):
            return {key: self.names(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.names(item) for item in value]
        for each in filter(_looks_random, self._known_secrets) if isinstance(value, str) else ():
            value = value.replace(each, f"${self._known_secrets[each]}")
        return value


def _looks_random(value: str) -> bool:
    """Return whether a value is long or mixed enough to be a token rather than a word."""
    has_both = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    return len(value) >= (_MIN_FRAGMENT_LENGTH if has_both else 20)


def _hide_truncated(text: str, value: str) -> str:
    """Hide each leading part of `value` that the end of the text or `...` cuts short."""
    start = text.find(value[:_MIN_FRAGMENT_LENGTH])
    while start >= 0:
        size = next(n for n in range(len(value), 0, -1) if text.startswith(value[:n], start))
        after = text[start + size : start + size + 3]
        if after in ("", "..."):  # otherwise it is other text, such as a similar address
            text = text[:start] + _HIDDEN + text[start + size :]
        start = text.find(value[:_MIN_FRAGMENT_LENGTH], start + 1)
    return text


@functools.lru_cache(maxsize=16)
def _secret_values(variables: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """Map each secret in these variables to its variable's name, the longest secret first.

    Each is also listed line by line, and in the forms that `repr` and URLs give it.
    """
    found = dict.fromkeys(_known_secrets(), "SECRET")
    for name, value in variables:
        values = [*_PASSWORD_IN_URL.findall(value), *_PASSWORD_IN_SETTINGS.findall(value)]
        if looks_secret(name) and not (os.path.isabs(value) and os.path.exists(value)):
            values += [value.strip(), *(ln.strip() for ln in value.splitlines() if len(ln) >= 16)]
        for each in values:
            raw = os.fsencode(each)
            found |= dict.fromkeys((each, repr(each)[1:-1], repr(raw)[2:-1], quote(raw, "")), name)
    longest_first = sorted(found.items(), key=lambda item: -len(item[0]))
    return {value: name for value, name in longest_first if len(value) >= _MIN_LENGTH_OF_OTHERS}
