"""Which testbed the results of other tools belong to."""

from collections.abc import Callable, Sequence

from paceline.builds.testbeds import testbed_name
from paceline.formats.records import Origin
from paceline.model.naming import MAX_NAME
from paceline.model.progress import Progress
from paceline.model.texts import storable

UNNAMED = "imported"


def choose_testbeds(
    origins: Sequence[Origin], named: str | None, progress: Progress
) -> Callable[[Origin], str]:
    """`named` is the user's choice. It is followed unless it would mix unlike numbers."""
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
            parts = [named or _described(origin)]
        elif named and len(machines) == 1:
            parts = [named, origin.variant * side_by_side]
        else:
            parts = [origin.machine, origin.variant]
        return storable("-".join(filter(None, parts)))[:MAX_NAME]

    return testbed


def _described(origin: Origin) -> str:
    """As `run` would name it, so that a series continues on the same kind of machine."""
    environment = origin.environment
    if not (environment.processor or environment.devices):
        return UNNAMED
    words = testbed_name(origin.platform, environment, ()).split("-")
    return "-".join(word for word in words if word not in ("py", "nonec")) or UNNAMED
