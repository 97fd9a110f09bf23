"""The `baseline` command: test a mean against a file of means and sigmas, and update the file."""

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

from paceline.formats.baseline_file import (
    MAX_BYTES,
    BaselineFile,
    direction_of_test,
    parse_json_object,
    parse_mean_and_sigma,
)
from paceline.formats.input_files import explain_out_of_memory, read_at_most
from paceline.measure.stopwatch import time_command
from paceline.model.command_results import MeanAndSigma, ZTest
from paceline.model.errors import (
    EXIT_OK,
    EXIT_REGRESSION,
    MeasurementError,
    UsageError,
    suggest_nearest,
)
from paceline.model.metrics import Direction
from paceline.model.progress import Progress
from paceline.sources.commits import parse_commit
from paceline.sources.git import find_repository
from paceline.stats.unpaired.z_score import z_test
from paceline.system.cache import cache_entry, open_cache
from paceline.system.folders import digest
from paceline.system.platform import write_atomically

_DEFAULT_RUNS = 20
_SIGNIFICANT_DIGITS = 6
_FETCH_SECONDS = 60


def baseline(
    file: str,
    test_name: str,
    *,
    sample_stats: str | None = None,
    command: Sequence[str] = (),
    runs: int | None = None,
    better: Direction | None = None,
    update: bool = False,
    output: Path | None = None,
    commit: str | None = None,
    progress: Progress | None = None,
) -> ZTest:
    """Run a z-test of a new sample against the entry `test_name` of `file`, a path or a URL.

    The sample is `sample_stats`, or the timings of `command`. With `update`, a sample that passes
    is written to `output`, or else to the file itself.
    """
    if bool(command) == (sample_stats is not None) or (runs and not command):
        raise UsageError("give either --sample-stats JSON, or --runs 20 -- COMMAND")
    if output and not update:
        raise UsageError("--out is where --update writes; add --update")
    if file.startswith("file://"):
        file = urllib.request.url2pathname(urlsplit(file).path)
    if update and _is_url(file) and output is None:
        raise UsageError("a URL cannot be updated; add --out FILE for the new copy")
    git = find_repository(Path.cwd(), required=False)
    commit = parse_commit(git, commit) if commit else git.commit_of("HEAD") if git else None

    document = _read_baselines(file, may_be_absent=update)
    before = _find_entry(document, test_name, _without_credentials(file), may_be_absent=update)
    entry = document.table.get(test_name, {})
    direction = better or direction_of_test(test_name, entry, "s" if command else "")
    if sample_stats is not None:
        stats = parse_json_object(sample_stats, "--sample-stats")
        sample = parse_mean_and_sigma(stats, "--sample-stats", needs_sigma=update)
    else:
        runs = runs or _DEFAULT_RUNS
        seconds = time_command(command, runs, progress or Progress())
        found = statistics.fmean(seconds), statistics.stdev(seconds)
        sample = MeanAndSigma(*(float(f"{number:.{_SIGNIFICANT_DIGITS}g}") for number in found))

    z, fails = _z_test(before, sample.mean, direction) if before else (None, False)
    verdict = ZTest(
        "regressed" if fails else "passed" if before else "added",
        EXIT_REGRESSION if fails else EXIT_OK,
        test_name,
        z,
        before,
        sample,
        runs,
        better=direction,
    )
    if fails or not update:
        return verdict
    target = output or Path(file)
    _rewrite_entry(target, document if output else None, test_name, sample, commit, better)
    notes = ["No commit was recorded, as this is no git checkout; pass --commit."] * (not commit)
    notes += [f"The new sigma is 0, so any {verdict.worse} mean will fail."] * (not sample.sigma)
    return structs.replace(verdict, updated=str(target), commit=commit, notes=tuple(notes))


def _z_test(before: MeanAndSigma, mean: float, better: Direction) -> tuple[float | None, bool]:
    """Return z, which is positive for a higher mean, and whether the mean is too much worse."""
    z, is_too_high = z_test(before, mean)
    _, is_too_low = z_test(MeanAndSigma(-before.mean, before.sigma), -mean)
    return z, is_too_high if better == "lower" else is_too_low


def _find_entry(
    document: BaselineFile, test: str, file_name: str, may_be_absent: bool
) -> MeanAndSigma | None:
    """Return a test's stored mean and sigma, or None if it has no entry and that is allowed."""
    if test in document.table or test.casefold() == "commit":
        return parse_mean_and_sigma(document.table.get(test), f"{test!r} in {file_name}")
    if may_be_absent:
        return None
    tests = document.tests()
    known = f"it has {', '.join(tests[:5]) or 'none'}{', ...' * (len(tests) > 5)}"
    advice = suggest_nearest(test, tests, f"{known}.")
    raise UsageError(f"{file_name} has no test {test!r}; {advice} --update would add it")


def _is_url(file: str) -> bool:
    return bool(re.match(r"(?i)[a-z][a-z0-9+.-]+://", file))


def _without_credentials(file: str) -> str:
    """Return a path or URL for messages, without the user or query in which a token may be."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", file) if _is_url(file) else file


def _read_baselines(file: str, may_be_absent: bool) -> BaselineFile:
    """Read and parse a baseline file. With `may_be_absent`, a missing file counts as empty."""
    with explain_out_of_memory(_without_credentials(file)):
        content = _fetch(file) if _is_url(file) else _read_file(file, may_be_absent)
        return BaselineFile(content, _without_credentials(file))


def _read_file(file: str, may_be_absent: bool) -> bytes:
    """Return a local file's bytes, up to just beyond the size limit."""
    try:
        with open(file, "rb") as stream:
            return read_at_most(stream, MAX_BYTES + 1)
    except FileNotFoundError:
        if may_be_absent:
            return b"{}"
        raise UsageError(f"there is no file {file}; --update would start one") from None
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None


def _fetch(url: str) -> bytes:
    """Download an http or https URL. Credentials in it are not passed on after a redirect."""
    if not url.casefold().startswith(("http://", "https://")):
        raise UsageError(
            f"cannot fetch {_without_credentials(url)}; name a path, or an http or https URL"
        )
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
            error_class = UsageError if error.code in (401, 403, 404) else MeasurementError
            raise error_class(
                f"cannot fetch {_without_credentials(url)}: HTTP {error.code} {error.reason}"
            ) from None
    except (ValueError, http.client.InvalidURL):
        raise UsageError(f"{_without_credentials(url)} is not a valid URL") from None
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise MeasurementError(f"cannot fetch {_without_credentials(url)}: {cause}") from None


def _rewrite_entry(
    target: Path,
    source: BaselineFile | None,
    test: str,
    sample: MeanAndSigma,
    commit: str | None,
    better: Direction | None,
) -> None:
    """Write a test's new sample and the commit to `target`, which starts as `source` if missing.

    The file is read again under a lock, so that other tests' updates in the meantime are kept.
    """
    real = os.path.realpath(target)
    with cache_entry(open_cache(), "baselines", digest(real)):
        current = (
            source
            if source and not os.path.exists(real)
            else _read_baselines(real, may_be_absent=True)
        )
        try:
            os.makedirs(os.path.dirname(real), exist_ok=True)
            write_atomically(real, current.updated(test, sample, commit, better))
        except OSError as error:
            raise UsageError(f"cannot write {target}: {error.strerror}; it is unchanged") from None
