"""What a side has to measure."""

import msgspec

from paceline.measure.workers import Trouble
from paceline.model.cases import Case
from paceline.model.listing import LeftOut
from paceline.project.config import Config
from paceline.worker import protocol


class Listing(msgspec.Struct):
    cases: dict[str, Case] = {}  # by name
    unloaded: dict[str, Trouble] = {}  # by file
    left_out: list[LeftOut] = []
    known: set[str] = set()  # the benchmarks of built-in suites, selected or not

    def add_commands(self, config: Config) -> None:
        self.cases.update({case.name: case for case in config.commands})


def while_importing(trouble: Trouble) -> Trouble:
    if trouble.kind != protocol.RAISED:
        return trouble
    return msgspec.structs.replace(trouble, cause=f"failed to import: {trouble.cause}")
