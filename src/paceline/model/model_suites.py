"""The operators of one model, as a suite that stands in for it."""

from msgspec import Struct


class WeightedOperator(Struct, frozen=True):
    """One operator of a model on one set of inputs, with its share of the model's time."""

    name: str
    inputs: str
    calls: int  # in one call of the model
    share: float  # of the model's time


class ModelSuite(Struct, frozen=True):
    """The benchmark file that `ops --from-model` wrote from one model's operator calls."""

    case: str  # the model's
    file: str
    seconds: float  # that the model takes
    coverage: float  # the share of those that its operators take when called one after another
    operators: tuple[WeightedOperator, ...]  # the largest share first
    left_out: dict[str, str] = {}  # why, by operator
