"""People's notes on commits. A store never deletes, so a note is removed by another annotation."""

from collections.abc import Mapping

from paceline.model.runs import Annotation

NOTE = "note"  # its target is a commit
REMOVAL = "unnote"  # its target is a note


def current_notes(annotations: Mapping[str, Annotation]) -> dict[str, Annotation]:
    """Return the notes that have not been removed, by id, oldest first."""
    removed = {each.target for each in annotations.values() if each.kind == REMOVAL}
    notes = [(key, a) for key, a in annotations.items() if a.kind == NOTE and key not in removed]
    return dict(sorted(notes, key=lambda note: (note[1].date, note[0])))
