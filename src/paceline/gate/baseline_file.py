"""Reads a mean/sigma baseline file from a path or a URL, and writes one entry back."""

import base64
import http.client
import os
import re
import urllib.error
import urllib.request
from pathlib import Path
from urllib.parse import unquote

from paceline.formats.input_files import naming_if_out_of_memory, read_at_most
from paceline.formats.mean_sigma import MAX_BYTES, BaselineFile
from paceline.model.baseline import Spread
from paceline.model.errors import (
    MeasurementError,
    UsageError,
)
from paceline.model.metrics import Direction
from paceline.system.cache import cache_entry, open_cache
from paceline.system.folders import digest
from paceline.system.platform import write_whole

_FETCH_SECONDS = 60


def is_url(file: str) -> bool:
    return bool(re.match(r"(?i)[a-z][a-z0-9+.-]+://", file))


def shown(file: str) -> str:
    """A URL may hold a token, before its host or in its query."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", file) if is_url(file) else file


def read_baselines(file: str, may_be_absent: bool) -> BaselineFile:
    with naming_if_out_of_memory(shown(file)):
        content = _fetch(file) if is_url(file) else _read(file, may_be_absent)
        return BaselineFile(content, shown(file))


def _read(file: str, may_be_absent: bool) -> bytes:
    try:
        with open(file, "rb") as opened:
            return read_at_most(opened, MAX_BYTES + 1)
    except FileNotFoundError:
        if may_be_absent:
            return b"{}"
        raise UsageError(f"there is no file {file}; --update would start one") from None
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None


def _fetch(url: str) -> bytes:
    if not url.casefold().startswith(("http://", "https://")):
        raise UsageError(f"cannot fetch {shown(url)}; name a path, or an http or https URL")
    try:
        request = urllib.request.Request(re.sub(r"(?<=://)[^/]*@", "", url, count=1))
        if user := re.match(r"\w+://([^/]*)@", url):
            secret = base64.b64encode(unquote(user[1] + ":" * (":" not in user[1])).encode())
            request.add_unredirected_header("Authorization", f"Basic {secret.decode()}")
        with urllib.request.urlopen(request, timeout=_FETCH_SECONDS) as reply:
            content: bytes = reply.read(MAX_BYTES + 1)
            return content
    except urllib.error.HTTPError as error:
        with error:
            wrong = UsageError if error.code in (401, 403, 404) else MeasurementError
            raise wrong(f"cannot fetch {shown(url)}: HTTP {error.code} {error.reason}") from None
    except (ValueError, http.client.InvalidURL):
        raise UsageError(f"{shown(url)} is not a valid URL") from None
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise MeasurementError(f"cannot fetch {shown(url)}: {cause}") from None


def rewrite_entry(
    target: Path,
    source: BaselineFile | None,
    test: str,
    sample: Spread,
    commit: str | None,
    better: Direction | None,
) -> None:
    """Read again under a lock, so that the updates of other tests meanwhile are kept."""
    real = os.path.realpath(target)
    with cache_entry(open_cache(), "baselines", digest(real)):
        current = (
            source
            if source and not os.path.exists(real)
            else read_baselines(real, may_be_absent=True)
        )
        try:
            os.makedirs(os.path.dirname(real), exist_ok=True)
            write_whole(real, current.updated(test, sample, commit, better))
        except OSError as error:
            raise UsageError(f"cannot write {target}: {error.strerror}; it is unchanged") from None
