"""The operators of one model, as a suite that stands in for it."""

from msgspec import Struct


class WeightedOperator(Struct, frozen=True):
    """One operator on one set of inputs."""

    name: str
    inputs: str
    calls: int  # in one call of the model
    share: float  # of the model's time


class ModelSuite(Struct, frozen=True):
    case: str  # the model's
    file: str
    seconds: float  # that the model takes
    coverage: float  # the part of those that its operators take, called one after another
    operators: tuple[WeightedOperator, ...]  # the largest share first
    left_out: dict[str, str] = {}  # why, by operator
