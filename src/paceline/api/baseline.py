"""`baseline`: hold a mean against a mean/sigma baseline file."""

import base64
import http.client
import os
import re
import statistics
import urllib.error
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec import structs

from paceline.formats.mean_sigma import MAX_BYTES, BaselineFile, parse_object, spread_in
from paceline.measure.stopwatch import time_command
from paceline.model.baseline import Spread, ZTest
from paceline.model.errors import (
    EXIT_FINE,
    EXIT_REGRESSION,
    MeasurementError,
    UsageError,
    suggestion,
)
from paceline.model.progress import Progress
from paceline.project.cache import cache_entry, open_cache
from paceline.project.commits import named_commit
from paceline.project.contents import digest
from paceline.project.git import find_repository
from paceline.stats.z_score import z_test
from paceline.worker.platforms.files import write_whole

_RUNS = 20
_FETCH_SECONDS = 60
_DIGITS = 6


def baseline(
    file: str,
    test_name: str,
    *,
    sample_stats: str | None = None,
    command: Sequence[str] = (),
    runs: int | None = None,
    update: bool = False,
    output: Path | None = None,
    commit: str | None = None,
    progress: Progress | None = None,
) -> ZTest:
    """`file` is a path or a URL. `update` writes to `output`, or else to the file itself."""
    if bool(command) == (sample_stats is not None) or (runs and not command):
        raise UsageError("give either --sample-stats JSON, or --runs 20 -- COMMAND")
    if output and not update:
        raise UsageError("--output is where --update writes; add --update")
    if file.startswith("file://"):
        file = urllib.request.url2pathname(urlsplit(file).path)
    if update and _is_url(file) and output is None:
        raise UsageError("a URL cannot be updated; add --output FILE for the new copy")
    git = find_repository(Path.cwd(), required=False)
    commit = named_commit(git, commit) if commit else git.commit_of("HEAD") if git else None

    document = _read(file, may_be_absent=update)
    before = _entry(document, test_name, _shown(file), may_be_absent=update)
    if sample_stats is not None:
        stats = parse_object(sample_stats, "--sample-stats")
        sample = spread_in(stats, "--sample-stats", needs_sigma=update)
    else:
        runs = runs or _RUNS
        seconds = time_command(command, runs, progress or Progress())
        found = statistics.fmean(seconds), statistics.stdev(seconds)
        sample = Spread(*(float(f"{number:.{_DIGITS}g}") for number in found))

    z, fails = z_test(before, sample.mean) if before else (None, False)
    verdict = ZTest(
        "regressed" if fails else "passed" if before else "added",
        EXIT_REGRESSION if fails else EXIT_FINE,
        test_name,
        z,
        before,
        sample,
        runs,
    )
    if fails or not update:
        return verdict
    target = output or Path(file)
    _rewrite(target, document if output else None, test_name, sample, commit)
    notes = ["The commit was left alone, since this is no checkout; see --commit."] * (not commit)
    notes += ["The new sigma is 0, so any higher mean will fail."] * (not sample.sigma)
    return structs.replace(verdict, updated=str(target), commit=commit, notes=tuple(notes))


def _is_url(file: str) -> bool:
    return bool(re.match(r"(?i)[a-z][a-z0-9+.-]+://", file))


def _shown(file: str) -> str:
    """A URL may hold a token, before its host or in its query."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", file) if _is_url(file) else file


def _read(file: str, may_be_absent: bool) -> BaselineFile:
    if _is_url(file):
        return BaselineFile(_fetch(file), _shown(file))
    try:
        with open(file, "rb") as opened:
            return BaselineFile(opened.read(MAX_BYTES + 1), file)
    except FileNotFoundError:
        if may_be_absent:
            return BaselineFile(b"{}", file)
        raise UsageError(f"there is no file {file}; --update would start one") from None
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None


def _fetch(url: str) -> bytes:
    if not url.casefold().startswith(("http://", "https://")):
        raise UsageError(f"cannot fetch {_shown(url)}; name a path, or an http or https URL")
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
            raise wrong(f"cannot fetch {_shown(url)}: HTTP {error.code} {error.reason}") from None
    except (ValueError, http.client.InvalidURL):
        raise UsageError(f"{_shown(url)} is not a valid URL") from None
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise MeasurementError(f"cannot fetch {_shown(url)}: {cause}") from None


def _entry(document: BaselineFile, test: str, shown_as: str, may_be_absent: bool) -> Spread | None:
    if test in document.table or test.casefold() == "commit":
        return spread_in(document.table.get(test), f"{test!r} in {shown_as}")
    if may_be_absent:
        return None
    tests = document.tests()
    known = f"it has {', '.join(tests[:5]) or 'none'}{', ...' * (len(tests) > 5)}"
    way_out = suggestion(test, tests, f"{known}.")
    raise UsageError(f"{shown_as} has no test {test!r}; {way_out} --update would add it")


def _rewrite(
    target: Path, source: BaselineFile | None, test: str, sample: Spread, commit: str | None
) -> None:
    """Read again under a lock, so that the updates of other tests meanwhile are kept."""
    real = os.path.realpath(target)
    with cache_entry(open_cache(), "baselines", digest(real)):
        current = source if source and not os.path.exists(real) else _read(real, may_be_absent=True)
        try:
            os.makedirs(os.path.dirname(real), exist_ok=True)
            write_whole(real, current.updated(test, sample, commit))
        except OSError as error:
            raise UsageError(f"cannot write {target}: {error.strerror}; it is unchanged") from None
