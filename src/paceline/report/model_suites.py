"""The suite that `ops --from-model` wrote."""

from collections.abc import Iterator

from paceline.model.model_suites import ModelSuite
from paceline.model.units import format_value, plural
from paceline.report.streams import aligned

_MOST_MODEL_ROWS = 15
_LOW_COVERAGE, _HIGH_COVERAGE = 0.75, 1.1


def model_suite_lines(suite: ModelSuite) -> Iterator[str]:
    """Yield the operators that `ops --from-model` recorded, and their share of its time."""
    shown = suite.operators[:_MOST_MODEL_ROWS]
    rows = [(each.name, each.inputs, str(each.calls), f"{each.share:.1%}") for each in shown]
    yield from aligned([("operator", "inputs", "calls", "share"), *rows], numeric=(2, 3))
    if rest := suite.operators[_MOST_MODEL_ROWS:]:
        yield f"and {len(rest):,} more, with {sum(each.share for each in rest):.1%} of the time"
    yield from (f"Left out {name}: {reason}" for name, reason in suite.left_out.items())
    yield ""
    yield (
        f"These {plural(len(suite.operators), 'call')} account for {suite.coverage:.0%} of "
        f"the {format_value(suite.seconds, 's')} that {suite.case} takes."
    )
    if suite.coverage < _LOW_COVERAGE:
        yield "The rest is Python code or operators left out, so keep benchmarking the model too."
    elif suite.coverage > _HIGH_COVERAGE:
        yield "Operators are slower alone than in the model, so the suite overweights small ones."
    yield f"Wrote {suite.file}. Commit it, and `paceline compare` will run it by default."
