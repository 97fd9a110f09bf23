"""`baseline`: hold a mean against a mean/sigma baseline file."""

import statistics
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import structs

from paceline.formats.mean_sigma import BaselineFile, direction_of_test, parse_object, spread_in
from paceline.gate.baseline_file import is_url, read_baselines, rewrite_entry, shown
from paceline.measure.stopwatch import time_command
from paceline.model.baseline import Spread, ZTest
from paceline.model.errors import (
    EXIT_FINE,
    EXIT_REGRESSION,
    UsageError,
    suggestion,
)
from paceline.model.metrics import Direction
from paceline.model.progress import Progress
from paceline.sources.commits import named_commit
from paceline.sources.git import find_repository
from paceline.stats.unpaired.z_score import z_test

_RUNS = 20
_DIGITS = 6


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
    """`file` is a path or a URL. `update` writes to `output`, or else to the file itself."""
    if bool(command) == (sample_stats is not None) or (runs and not command):
        raise UsageError("give either --sample-stats JSON, or --runs 20 -- COMMAND")
    if output and not update:
        raise UsageError("--out is where --update writes; add --update")
    if file.startswith("file://"):
        file = urllib.request.url2pathname(urlsplit(file).path)
    if update and is_url(file) and output is None:
        raise UsageError("a URL cannot be updated; add --out FILE for the new copy")
    git = find_repository(Path.cwd(), required=False)
    commit = named_commit(git, commit) if commit else git.commit_of("HEAD") if git else None

    document = read_baselines(file, may_be_absent=update)
    before = _entry(document, test_name, shown(file), may_be_absent=update)
    entry = document.table.get(test_name, {})
    direction = better or direction_of_test(test_name, entry, "s" if command else "")
    if sample_stats is not None:
        stats = parse_object(sample_stats, "--sample-stats")
        sample = spread_in(stats, "--sample-stats", needs_sigma=update)
    else:
        runs = runs or _RUNS
        seconds = time_command(command, runs, progress or Progress())
        found = statistics.fmean(seconds), statistics.stdev(seconds)
        sample = Spread(*(float(f"{number:.{_DIGITS}g}") for number in found))

    z, fails = _z_test(before, sample.mean, direction) if before else (None, False)
    verdict = ZTest(
        "regressed" if fails else "passed" if before else "added",
        EXIT_REGRESSION if fails else EXIT_FINE,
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
    rewrite_entry(target, document if output else None, test_name, sample, commit, better)
    notes = ["The commit was left alone, since this is no checkout; see --commit."] * (not commit)
    notes += [f"The new sigma is 0, so any {verdict.worse} mean will fail."] * (not sample.sigma)
    return structs.replace(verdict, updated=str(target), commit=commit, notes=tuple(notes))


def _z_test(before: Spread, mean: float, better: Direction) -> tuple[float | None, bool]:
    """Return z, which is positive for a higher mean, and whether the mean is too much worse."""
    z, is_too_high = z_test(before, mean)
    _, is_too_low = z_test(Spread(-before.mean, before.sigma), -mean)
    return z, is_too_high if better == "lower" else is_too_low


def _entry(document: BaselineFile, test: str, shown_as: str, may_be_absent: bool) -> Spread | None:
    if test in document.table or test.casefold() == "commit":
        return spread_in(document.table.get(test), f"{test!r} in {shown_as}")
    if may_be_absent:
        return None
    tests = document.tests()
    known = f"it has {', '.join(tests[:5]) or 'none'}{', ...' * (len(tests) > 5)}"
    way_out = suggestion(test, tests, f"{known}.")
    raise UsageError(f"{shown_as} has no test {test!r}; {way_out} --update would add it")
