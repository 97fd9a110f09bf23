"""Converts selected points to a dict of columns, which both pandas and Polars accept."""

from typing import Any

import numpy as np

from paceline.history.selection import SelectedResults
from paceline.store.index_columns import Rows, join_columns

_OF_LABEL = ("benchmark", "case", "metric", "unit", "better", "level", "version", "implementation")
_ORDER = (
    *("benchmark", "params", "metric", "unit", "value", "commit", "testbed", "date", "case"),
    *("better", "level", "version", "measured", "run", "dirty", "implementation"),
)


def as_columns(selected: SelectedResults) -> dict[str, Any]:
    """Return the selected points as equally long columns, by name. Failures are left out."""
    batches = list(selected.batches()) or [join_columns([])]
    value, label, run = (
        np.concatenate([getattr(batch, name)[~np.isnan(batch.value)] for batch in batches])
        for name in ("value", "label", "run")
    )
    label_numbers, label = np.unique(label, return_inverse=True)
    run_numbers, run = np.unique(run, return_inverse=True)
    labels = [selected.index.labels[number] for number in label_numbers]
    runs = [selected.index.runs[number] for number in run_numbers]
    columns: dict[str, Any] = {
        **{
            name: _expand_texts([getattr(each, name) for each in labels], label)
            for name in _OF_LABEL
        },
        **{
            name: _expand_texts([getattr(each, name) for each in runs], run)
            for name in ("commit", "testbed")
        },
        "params": _expand_texts([each.params.decode() for each in labels], label),
        "run": _expand_texts([each.id for each in runs], run),
        "dirty": np.array([each.dirty for each in runs], bool)[run],
        "value": value,
    }
    for name in ("date", "measured"):
        moments = [getattr(each, name).replace(tzinfo=None) for each in runs]
        columns[name] = np.array(moments, "datetime64[us]")[run]
    return {name: columns[name] for name in _ORDER}


def _expand_texts(distinct: list[str | None], numbers: Rows) -> list[str | None]:
    """Return `distinct[n]` for each of `numbers`.

    It is a list, since Polars would not take an array of objects for text.
    """
    return list(np.array(distinct, object)[numbers].tolist())
