"""Describes this machine's hardware, and the hardware that a binary was compiled for.

This is apart from `platform` so that the commands that measure nothing need not import it.
"""

import msgspec

from paceline.model.devices import Machine
from paceline.worker.platforms import machine
from paceline.worker.platforms.machine import binary_format as binary_format


def describe_machine(with_gpus: bool = True) -> Machine:
    """Return this machine's system, processor, memory and, if asked for, its GPUs."""
    return msgspec.convert(machine.describe(with_gpus), Machine)
