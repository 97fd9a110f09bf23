"""The commands `alerts accept`, `dismiss` and `reopen`: store a person's decision on alerts."""

from collections.abc import Sequence
from datetime import UTC, datetime

from paceline.history.alert_records import DECIDED
from paceline.history.alerts import find_alert
from paceline.model.alerts import State
from paceline.model.errors import UsageError
from paceline.model.progress import Progress
from paceline.model.runs import Annotation
from paceline.model.stored import Delivery
from paceline.model.texts import escape_surrogates
from paceline.nightly.detect import analyse_and_record, store_annotations
from paceline.record.stores import Location, open_store
from paceline.sources.authors import current_user

_MAX_NOTE_LENGTH = 2_000


def decide_alerts(
    ids: Sequence[str],
    state: State,
    note: str = "",
    *,
    path: Location = ".",
    store: Location | None = None,
    progress: Progress | None = None,
) -> tuple[list[str], Delivery]:
    """Put the alerts whose ids start with `ids` into `state`. Return the ids and the delivery.

    If one id is unknown, no alert is changed.
    """
    if len(note) > _MAX_NOTE_LENGTH:
        raise UsageError(
            f"a note may have at most {_MAX_NOTE_LENGTH:,} characters; link to the rest"
        )
    project_store = open_store(path, store, progress)
    alerts = analyse_and_record(project_store).detection.alerts
    whole_ids = list(dict.fromkeys(find_alert(alerts, typed).id for typed in ids))
    now, text, by = (
        datetime.now(UTC),
        escape_surrogates(note.strip()),
        current_user(project_store.project.git),
    )
    annotations = [Annotation(1, DECIDED, now, key, text, by, state=state) for key in whole_ids]
    return whole_ids, store_annotations(project_store, annotations)
