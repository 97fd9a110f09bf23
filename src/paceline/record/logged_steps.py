"""Joins the steps of a curve that separate `paceline log` commands give into one point.

No command knows that its step is the last. So each stores the summary of the curve so far, and
retracts the run of the command before it. The earlier values are kept in `.paceline/curves`.
"""

import contextlib
import hashlib

import msgspec
from msgspec import Struct, structs

from paceline.model.errors import UsageError
from paceline.model.runs import Annotation, Run, series_key
from paceline.model.stored import Recording
from paceline.record.recording import recording_of
from paceline.store.files import pack
from paceline.store.store import ProjectStore
from paceline.store.withdrawn_runs import RETRACT
from paceline.system.platform import locked, make_own_folder, write_atomically
from paceline.worker.curves import Curve

_FOLDER = "curves"


class _CurveSoFar(Struct, frozen=True):
    """The steps of one series that were logged at its latest commit, and the run they gave."""

    commit: str | None = None
    dirty: bool = False
    values: tuple[tuple[float, float], ...] = ()  # each with its step first
    run: str = ""

    def is_continued_by(self, run: Run, step: float) -> bool:
        """Return whether a step belongs to this curve. A lower one begins another training."""
        is_same_code = (self.commit, self.dirty) == (run.commit_hash, run.dirty)
        return bool(self.values) and is_same_code and step >= self.values[-1][0]


def store_step(run: Run, step: float, summary: str, project_store: ProjectStore) -> Recording:
    """Add the samples of the run's one point to its curve, and store the curve's summary."""
    [point], store = run.points, project_store.store
    key = msgspec.json.encode([str(store.address), run.testbed, series_key(point)])
    try:
        folder = make_own_folder(project_store.project.root) / _FOLDER
        folder.mkdir(exist_ok=True)
        path = folder / f"{hashlib.sha256(key).hexdigest()[:32]}.json"
        with locked(folder / "lock"):
            before = _CurveSoFar()
            with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
                before = msgspec.json.decode(path.read_bytes(), type=_CurveSoFar)
            if not before.is_continued_by(run, step):
                before = _CurveSoFar()
            values = (*before.values, *((step, sample) for sample in point.samples))
            run = _with_summary(run, values, summary)
            records = [pack(run), *[pack(_retraction(before.run, run, step))] * bool(before.run)]
            store.save_locally({each.name: each.content for each in records})
            now = _CurveSoFar(run.commit_hash, run.dirty, values, records[0].id)
            write_atomically(path, msgspec.json.encode(now))
    except OSError as error:
        raise UsageError(
            f"cannot keep the curve's steps in {error.filename}: {error.strerror}"
        ) from None
    return recording_of(run.testbed, {now.run: run}, store.send_waiting())


def _with_summary(run: Run, values: tuple[tuple[float, float], ...], summary: str) -> Run:
    """Return the run with the summary of these steps and values as its one point's samples."""
    curve = Curve(summary)
    for step, value in values:
        curve.add(value, step)
    point = structs.replace(run.points[0], samples=tuple(curve.samples()))
    return structs.replace(run, points=(point,))


def _retraction(replaced: str, run: Run, step: float) -> Annotation:
    reason = f"its curve went on to step {step:.15g}"
    return Annotation(format=1, kind=RETRACT, date=run.measured, target=replaced, text=reason)
