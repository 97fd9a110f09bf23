"""The config's `[hunt]` table: the search for inputs that got slower."""

from typing import Annotated

from paceline.config.schema import Duration, Table, Threshold, doc


class HuntSettings(Table, frozen=True):
    """The settings of `paceline hunt`, and of the searches in `compare` and `nightly`."""

    threshold: Annotated[Threshold, doc("The smallest slowdown or rise in memory to report.")] = 0.5
    budget: Annotated[Duration, doc("The time for `hunt`, and for the weekly search.")] = 600.0
    compare: Annotated[
        bool,
        doc(
            "Whether `compare` searches the changed functions that no case reaches, for up to a "
            "tenth of its budget."
        ),
    ] = True
    block: Annotated[bool, doc("Whether a finding makes `compare` fail.")] = False
    weekly: Annotated[
        bool, doc("Whether `nightly --tier weekly` searches what the last eight days changed.")
    ] = True
