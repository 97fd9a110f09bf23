"""The `note` command: add, list and remove the notes on the dashboard's charts."""

from datetime import UTC, datetime

from msgspec import Struct

from paceline.history import notes
from paceline.model.errors import UsageError, only_match, suggest_nearest
from paceline.model.naming import name_contains
from paceline.model.progress import Progress
from paceline.model.runs import Annotation
from paceline.model.stored import Delivery
from paceline.model.texts import escape_surrogates
from paceline.record.stores import Location, open_store
from paceline.sources.authors import current_user
from paceline.sources.revisions import Revisions
from paceline.store import files
from paceline.store.index import Index, open_index
from paceline.store.store import ProjectStore

_MAX_NOTE_LENGTH = 2_000
_MIN_ID_LENGTH = 4


class Note(Struct, frozen=True):
    """A person's remark on a commit. An empty `case` or `testbed` stands for all."""

    id: str
    commit: str
    text: str
    case: str
    testbed: str
    by: str
    date: datetime


def _as_note(identity: str, stored: Annotation) -> Note:
    return Note(
        identity, stored.target, stored.text, stored.case, stored.testbed, stored.by, stored.date
    )


def _current_notes(project_store: ProjectStore) -> list[Note]:
    """Return the store's notes that have not been removed, oldest first."""
    annotations = project_store.store.annotations(project_store.store.list())
    return [_as_note(*each) for each in notes.current_notes(annotations).items()]


def list_notes(
    *, path: Location = ".", store: Location | None = None, progress: Progress | None = None
) -> list[Note]:
    """Open the store, and return its notes, oldest first."""
    return _current_notes(open_store(path, store, progress))


def add_note(
    text: str,
    *,
    commit: str | None = None,
    case: str | None = None,
    testbed: str | None = None,
    path: Location = ".",
    store: Location | None = None,
    progress: Progress | None = None,
) -> tuple[Note, Delivery | None]:
    """Store a note, and return it with its delivery, which is None if the store already had it."""
    text, case, testbed = (
        escape_surrogates((each or "").strip()) for each in (text, case, testbed)
    )
    if not 0 < len(text) <= _MAX_NOTE_LENGTH:
        raise UsageError(f"a note has 1 to {_MAX_NOTE_LENGTH:,} characters, not {len(text):,}")
    project_store = open_store(path, store, progress)
    index = open_index(project_store.store)
    _require_known(index, case, testbed)
    target = _resolve_commit(project_store, index, commit)
    for note in _current_notes(project_store):
        if (note.commit, note.text, note.case, note.testbed) == (target, text, case, testbed):
            return note, None
    by = current_user(project_store.project.git)
    annotation = Annotation(1, notes.NOTE, datetime.now(UTC), target, text, by, testbed, case)
    record = files.pack(annotation)
    return _as_note(record.id, annotation), project_store.store.add([record])


def _require_known(index: Index, case: str, testbed: str) -> None:
    """Refuse a case or testbed that the store does not have, as its note would never be shown."""
    testbeds = sorted({run.testbed for run in index.runs.values()})
    if testbed and testbed not in testbeds:
        advice = suggest_nearest(testbed, testbeds, "`paceline store list` shows the testbeds")
        raise UsageError(f"the store has no testbed {testbed!r}; {advice}")
    if case and not any(name_contains(label.case.lower(), case.lower()) for label in index.labels):
        names = {label.benchmark for label in index.labels}
        advice = suggest_nearest(case, names, "leave -k out for a note on every chart")
        raise UsageError(f"no stored case has {case!r} in its name; {advice}")


def _resolve_commit(project_store: ProjectStore, index: Index, typed: str | None) -> str:
    """Return the whole hash of a revision, from git or else from the commits in the store."""
    git = project_store.project.git
    typed = "HEAD" if typed is None else typed.strip()
    if git and (found := git.commit_of(typed)):
        return found
    stored = index.commits()
    matches = [c for c in stored if len(typed) >= _MIN_ID_LENGTH and c.startswith(typed.lower())]
    if len(matches) == 1:
        return matches[0]
    if git and not matches:
        return Revisions(git, project_store.store.progress).resolve(typed)
    problem = "several measured commits start" if matches else "no measured commit starts"
    raise UsageError(f"{problem} with {typed!r}; give --commit a hash from `paceline store list`")


def remove_note(
    identity: str,
    *,
    path: Location = ".",
    store: Location | None = None,
    progress: Progress | None = None,
) -> tuple[Note, Delivery]:
    """Remove the note whose id starts with `identity`, and return it with the delivery."""
    project_store, start = open_store(path, store, progress), identity.strip().lower()
    found = [
        n
        for n in _current_notes(project_store)
        if len(start) >= _MIN_ID_LENGTH and n.id.startswith(start)
    ]
    note = only_match(found, "note", identity, "note --list")
    by = current_user(project_store.project.git)
    removal = Annotation(1, notes.REMOVAL, datetime.now(UTC), note.id, by=by)
    return note, project_store.store.add([files.pack(removal)])
