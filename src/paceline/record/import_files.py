"""`paceline import`: stores the results of other tools, exported rows, and run files."""

import collections
import functools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import structs

from paceline.builds.testbeds import derive_testbed_name, explicit_testbed_name
from paceline.formats.input_files import explain_out_of_memory
from paceline.formats.records import Origin
from paceline.formats.tables.runs import RowOrigin, RunRows, TableRuns
from paceline.history.duplicates import repeats_retracted, without_stored
from paceline.model.errors import UsageError
from paceline.model.naming import MAX_NAME
from paceline.model.progress import STEADY, Progress
from paceline.model.runs import Commit, Run
from paceline.model.stored import ImportResult
from paceline.model.texts import escape_surrogates
from paceline.model.units import plural
from paceline.record.import_sources import NOTHING_STORED, RunFile, read_files
from paceline.record.import_spool import Spool, SpoolEntry, encode_large_json
from paceline.record.stores import Location, open_store
from paceline.sources.commits import MAX_SUBJECT, describe_commits, parse_commit, resolve_commits
from paceline.store import files
from paceline.store.by_commit import RunsByCommit
from paceline.store.files import PackedRecord
from paceline.store.store import ProjectStore

_GZIP_LEVEL = 4  # a tenth larger than at the highest level, in a third of the time
_MAX_FILES_NAMED = 3

_UNNAMED_TESTBED = "imported"


class _PendingRun(NamedTuple):
    """A run that is built only when its commit is processed, so that few are in memory at once."""

    file: int  # its index among the files that were read
    origin: RowOrigin
    make: Callable[[Run], Run]  # adds the results to an empty run


def import_files(
    names: Sequence[str],
    *,
    path: Location = ".",
    store: Location | None = None,
    commit: str | None = None,
    testbed: str | None = None,
    format: str | None = None,
    progress: Progress | None = None,
) -> ImportResult:
    """Store the results in the named files and folders, except those that the store has already.

    `commit` and `testbed` supply what a file lacks. If one file is bad, nothing is stored.
    """
    opened = open_store(path, store, progress)
    importer = _Importer(opened, commit and parse_commit(opened.project.git, commit), testbed)
    named = ", ".join(names[:_MAX_FILES_NAMED]) + ", ..." * (len(names) > _MAX_FILES_NAMED)
    try:
        with explain_out_of_memory(named, NOTHING_STORED), tempfile.TemporaryFile() as file:
            importer.read(names, format, Spool(file))
            packed = importer.pack(RunsByCommit(opened.store, opened.store.list_or_waiting()))
    except OSError as error:
        raise UsageError(
            f"cannot use a temporary file: {error.strerror}; set TMPDIR to a folder with room"
        ) from None
    counts = importer.counts
    delivery = opened.store.add(packed)
    return ImportResult(len(packed), counts["points"], counts["failures"], counts["old"], delivery)


class _Importer:
    """One import: `read` takes in all the files, and then `pack` returns the runs to store."""

    def __init__(self, opened: ProjectStore, commit: str | None, testbed: str | None) -> None:
        self._git, self._progress = opened.project.git, opened.store.progress
        self._commit, self._testbed_flag = commit, testbed
        self._testbed = explicit_testbed_name(testbed, opened.config)
        self._now = datetime.now(UTC)
        self._runs: list[RunFile] = []
        self._pending: list[_PendingRun] = []
        self._names: list[str] = []
        self._left_out = collections.Counter[int]()  # retracted runs, by file
        self._packed: dict[str, Future[PackedRecord]] = {}
        self._packer = ThreadPoolExecutor(1)  # it compresses one run while the next is made
        self.counts = collections.Counter[str]()

    def read(self, names: Sequence[str], format: str | None, spool: Spool) -> None:
        """Read every file, keep its runs for `pack`, and report each warning once."""
        spooled: list[tuple[int, SpoolEntry]] = []
        warned: dict[str, list[str]] = {}
        for file, (name, content) in enumerate(read_files(names, format, self._progress)):
            self._names.append(name)
            if isinstance(content, RunFile):
                self._runs.append(content)
                continue
            if isinstance(content, TableRuns):
                warnings = [*content.warnings(), *self._flag_warnings_for_table(content)]
                self._pending += (
                    _PendingRun(file, origin, functools.partial(_with_rows, group))
                    for origin, group in content.groups.items()
                )
            else:
                own = list(spool.add(content.results))
                warnings = [*content.warnings, *self._flag_warnings_for_results(own)]
                spooled += ((file, each) for each in own)
            for warning in warnings:
                warned.setdefault(warning, []).append(name)
        for warning, where in warned.items():
            others = f" and {plural(len(where) - 1, 'other file')}" * (len(where) > 1)
            self._progress.warn(f"{where[0]}{others}: {warning}")
        testbed = _choose_testbeds([s.origin for _, s in spooled], self._testbed, self._progress)
        for file, each in spooled:
            given = each.origin
            origin = RowOrigin(
                "", given.commit, testbed(given), given.date, given.measured, given.dirty
            )
            self._pending.append(
                _PendingRun(file, origin, functools.partial(_with_results, spool, each))
            )

    def _flag_warnings_for_table(self, rows: TableRuns) -> Iterator[str]:
        """Yield a warning for --commit and for --testbed, if some rows name another one."""
        for column, flag in (("commit", self._commit), ("testbed", self._testbed_flag)):
            if flag and any(getattr(origin, column) not in ("", flag) for origin in rows.groups):
                yield f"rows that name their own {column} keep it; --{column} is for the others"

    def _flag_warnings_for_results(self, spooled: list[SpoolEntry]) -> Iterator[str]:
        """Yield a warning if some of a tool's results name another commit than --commit."""
        if self._commit and not all(self._commit.startswith(s.origin.commit) for s in spooled):
            yield "results that name their own commit keep it; --commit is for the others"

    def pack(self, stored: RunsByCommit) -> list[PackedRecord]:
        """Return the runs that the store lacks, compressed for storing."""
        with self._packer:
            self._add_pending_runs(self._add_run_files(stored), stored)
            self._warn_of_retracted()
            return [each.result() for each in self._packed.values()]

    def _add_run_files(self, stored: RunsByCommit) -> dict[str | None, list[Run]]:
        """Queue the run files that the store lacks, and return their runs by commit hash."""
        whole: dict[str | None, list[Run]] = {}
        for document, run in self._runs:
            identity = files.content_id(document)
            known = {*stored.retracted, *(each.id for each in stored.all_at({run.commit_hash}))}
            self.counts["old"] += len(run.points) + len(run.failures)
            if identity not in known and identity not in self._packed:
                self._queue_for_storing(identity, document, run)
                whole.setdefault(run.commit_hash, []).append(run)
        return whole

    def _add_pending_runs(self, whole: dict[str | None, list[Run]], stored: RunsByCommit) -> None:
        """Build the pending runs one commit at a time, and queue what is new in them."""
        commits = self._resolve_commits(
            {w.origin.commit or self._commit or "" for w in self._pending}
        )
        by_hash: dict[str | None, dict[int, list[tuple[_PendingRun, Commit | None]]]] = {}
        for pending in self._pending:
            commit = commits.get(pending.origin.commit or self._commit or "")
            by_file = by_hash.setdefault(commit.hash if commit else None, {})
            by_file.setdefault(pending.file, []).append((pending, commit))
        self._progress.step("Making each commit's runs", STEADY)
        for key, found in self._progress.count(stored.group_by_commit(by_hash), len(by_hash)):
            earlier = [*(each.run for each in found if not each.withdrawn), *whole.get(key, ())]
            retracted = [each.run for each in found if each.id in stored.retracted]
            for file, of_one_file in by_hash[key].items():
                drafts = [
                    (w.origin, w.make(self._make_empty_run(w.origin, c))) for w, c in of_one_file
                ]
                earlier += self._add_new(file, drafts, earlier, retracted, stored)

    def _add_new(
        self,
        file: int,
        drafts: list[tuple[RowOrigin, Run]],
        earlier: list[Run],
        retracted: list[Run],
        stored: RunsByCommit,
    ) -> list[Run]:
        """Queue and return one file's runs at one commit, without stored or retracted results."""
        self.counts["old"] += sum(len(run.points) + len(run.failures) for _, run in drafts)
        if len(drafts) == 1 and drafts[0][1] in earlier:  # the usual case, and far quicker to see
            return []
        fresh = [(o.date, o.measured, run) for o, run in drafts if o.run not in stored.retracted]
        self._left_out[file] += len(drafts) - len(fresh)
        # One testbed's results cannot stand for another's, and there may be many at a commit.
        testbeds = {run.testbed for _, run in drafts}
        added = []
        for draft in without_stored(fresh, [run for run in earlier if run.testbed in testbeds]):
            run = draft[-1]
            if repeats_retracted(draft, retracted):
                self._left_out[file] += 1
                continue
            # Its points were checked as they were read, and there may be millions.
            files.pack(structs.replace(run, points=()))
            document = encode_large_json(run)
            identity = files.content_id(document)
            if identity not in stored.retracted and identity not in self._packed:
                self._queue_for_storing(identity, document, run)
                added.append(run)
        return added

    def _warn_of_retracted(self) -> None:
        """Warn of each file whose rows were left out because their runs had been retracted."""
        for file, count in sorted((+self._left_out).items()):
            self._progress.warn(
                f"{self._names[file]}: left out the rows of {plural(count, 'retracted run')}; "
                "`paceline store retract RUN --undo` brings a run back"
            )

    def _resolve_commits(self, names: set[str]) -> dict[str, Commit]:
        """Look up each name in git. An unknown one becomes a commit with only that name."""
        names = names - {""}
        full = resolve_commits(self._git, names) if self._git and names else {}
        described = describe_commits(self._git, set(full.values())) if self._git else {}
        return {name: described.get(full.get(name, "")) or Commit(name) for name in names}

    def _make_empty_run(self, origin: RowOrigin, commit: Commit | None) -> Run:
        """Return a run with this origin's commit, dates and testbed, and no results yet."""
        measured = origin.measured or origin.date or self._now
        if commit and origin.date:
            commit = structs.replace(commit, date=origin.date)
        return Run(
            format=1,
            # With no commit to carry the date, that is the one time a run has.
            measured=measured if commit else origin.date or measured,
            testbed=origin.testbed or self._testbed or _UNNAMED_TESTBED,
            commit=commit,
            dirty=origin.dirty,
            source="import",
            original=origin.run,
        )

    def _queue_for_storing(self, identity: str, document: bytes, run: Run) -> None:
        """Start compressing a run in the background, and count its results as new."""
        if self._packed:  # one at a time, so that none pile up in memory
            next(reversed(self._packed.values())).result()
        try:
            packing = self._packer.submit(files.pack_document, document, run, _GZIP_LEVEL)
        except RuntimeError:  # there is no room left for the thread's stack
            raise MemoryError from None
        self._packed[identity] = packing
        self.counts.update(points=len(run.points), failures=len(run.failures))
        self.counts["old"] -= len(run.points) + len(run.failures)


def _with_rows(group: RunRows, run: Run) -> Run:
    """Return the run with the points and failures of a table's rows."""
    return structs.replace(
        run, points=tuple(group.points()), failures=tuple(group.failures), reference=group.reference
    )


def _with_results(spool: Spool, spooled: SpoolEntry, run: Run) -> Run:
    """Return the run with a tool's results from the spool, and what the tool said of the commit."""
    origin, commit = spooled.origin, run.commit
    if commit and not commit.author:  # the repository does not have it
        author, email, subject = map(
            escape_surrogates, (origin.author, origin.email, origin.subject)
        )
        commit = structs.replace(commit, author=author, email=email, subject=subject[:MAX_SUBJECT])
    points, failures, skipped = spool.read(spooled)
    return structs.replace(
        run,
        commit=commit,
        environment=origin.environment,
        points=points,
        failures=failures,
        skipped=skipped,
    )


def _choose_testbeds(
    origins: Sequence[Origin], named: str | None, progress: Progress
) -> Callable[[Origin], str]:
    """Return a function that gives the testbed for each of these origins.

    `named` is the user's choice. It is followed unless it would mix the numbers of different
    machines or environments.
    """
    machines = sorted({origin.machine for origin in origins} - {""})
    if named and len(machines) > 1:
        progress.warn(
            f"the files name several machines ({', '.join(machines)[:200]}), which keep their "
            f"names; to call one {named!r}, import its files alone"
        )
    variants: dict[str, set[str]] = {}
    for origin in (origin for origin in origins if origin.machine):
        variants.setdefault(origin.commit, set()).add(origin.variant)
    side_by_side = any(len(each) > 1 for each in variants.values())

    def testbed(origin: Origin) -> str:
        if not origin.machine:
            parts = [named or _derive_testbed(origin)]
        elif named and len(machines) == 1:
            parts = [named, origin.variant * side_by_side]
        else:
            parts = [origin.machine, origin.variant]
        return escape_surrogates("-".join(filter(None, parts)))[:MAX_NAME]

    return testbed


def _derive_testbed(origin: Origin) -> str:
    """Name a testbed from the machine's description as `run` would, so that a series continues."""
    environment = origin.environment
    if not (environment.processor or environment.devices):
        return _UNNAMED_TESTBED
    words = derive_testbed_name(origin.platform, environment, ()).split("-")
    return "-".join(word for word in words if word not in ("py", "nonec")) or _UNNAMED_TESTBED
