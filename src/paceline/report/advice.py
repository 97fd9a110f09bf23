"""What a reader can do about a comparison that has not passed for lack of evidence."""

import collections
import math
from collections.abc import Sequence

from paceline.model.metrics import OUTPUTS
from paceline.model.results import MOOT, Comparison, Gap, Result, Verdict
from paceline.model.units import format_duration, format_threshold, plural
from paceline.report.wording import sanitize

_MOST_NAMED = 3
_NOISY_PAIRS = 20  # a result that is undecided after this many pairs is too noisy, not rushed


def unmeasured_line(comparison: Comparison) -> str:
    """Count and name the cases that were not measured, in one line; empty if there are none."""
    unmeasured = [result for result in comparison.results if result.is_unmeasured]
    if not unmeasured:
        return ""
    cases = {result.case for result in unmeasured}
    partly = cases & {r.case for r in comparison.results if not r.is_unmeasured}
    counts = [f"{plural(len(cases - partly), 'case')} not measured"] * bool(cases - partly)
    counts += [f"{plural(len(partly), 'case')} measured only in part"] * bool(partly)
    benchmarks = collections.Counter(case.partition("[")[0] for case in sorted(cases))
    names = [f"{name} ({n:,})" if n > 1 else name for name, n in benchmarks.most_common()]
    return sanitize(f"{' and '.join(counts)}: {_first_names(names, 'benchmark')}.")


def _first_names(names: Sequence[str], noun: str) -> str:
    """Join the first few names, and count the rest as so many more of `noun`."""
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {plural(rest, f'more {noun}')}" * (rest > 0)


def advice_lines(comparison: Comparison) -> list[str]:
    """Return a paragraph for each reason that evidence is lacking, saying what to do about it.

    Backquotes mark code. The paragraphs hold no text of the user's, so they need no escaping.
    """
    gaps = [result for result in comparison.results if result.gap and result.reason != MOOT]
    if comparison.testbed or comparison.from_files:
        return _unpaired_advice(comparison, gaps)
    lines, bound = [], format_threshold(comparison.bound)
    is_blocked = comparison.verdict is Verdict.REGRESSED
    noisy = [r for r in gaps if r.gap is not Gap.UNSEEN and r.pairs >= _NOISY_PAIRS]
    rushed = [r for r in gaps if r.gap is not Gap.UNSEEN and r.pairs < _NOISY_PAIRS]
    if suspects := sum(result.gap is Gap.SUSPECT for result in rushed):
        alone = " Run the command shown with each: measuring one case is far quicker."
        lines.append(
            f"{plural(suspects, 'result')} looked much worse, but there were too few measurements "
            f"to confirm it.{'' if _has_one_case(comparison) else alone}"
        )
    if moot := sum(r.reason == MOOT and r.counts for r in comparison.results):
        lines.append(
            f"The change was blocked before {plural(moot, 'other result')} could be decided. "
            "`--full` decides every one."
        )
    if comparison.interrupted:
        lines.append("The comparison was interrupted before it had finished. Run it again.")
    elif any(r.is_unmeasured if is_blocked else not r.failure for r in rushed):
        lines.append(_budget_advice(comparison))
    if noisy:
        lines.append(
            f"{plural(len(noisy), 'result')} varied too much to rule out a slowdown of {bound}, "
            "and more time is unlikely to help. Use a quieter machine, give threaded work one "
            "thread (`OMP_NUM_THREADS = 1` under `[env]`), or raise those cases' thresholds "
            "under `[thresholds]` in the config."
        )
    unseen = {result.metric for result in gaps if result.gap is Gap.UNSEEN}
    if OUTPUTS.name in unseen:
        lines.append(
            "Some benchmarks require equal outputs on both sides, but return values that Paceline "
            "cannot compare. Make them return numbers, text, arrays or containers of those, or "
            "remove their `outputs` setting. A changed setting applies once it is on base."
        )
    if unseen - {OUTPUTS.name}:
        lines.append(
            "Some cases use memory that Paceline cannot measure on this machine. To judge only "
            "their time, pass `memory=False` to those benchmarks, or set `memory = false` in the "
            "config. A changed setting applies once it is on base."
        )
    return lines


def _has_one_case(comparison: Comparison) -> bool:
    """Return whether there is nothing to gain by selecting fewer cases."""
    return len({result.case for result in comparison.results}) == 1


def _budget_advice(comparison: Comparison) -> str:
    """Say that the budget ran out, and suggest a larger one."""
    needed = comparison.needed_budget or 2 * comparison.budget
    typed = f"{math.ceil(needed / 60)}m" if needed > 90 else f"{10 * math.ceil(needed / 10)}s"
    ran_out = (
        f"The budget of {format_duration(comparison.budget)} ran out before a slowdown of "
        f"{format_threshold(comparison.bound)} was ruled out"
    )
    if _has_one_case(comparison):
        return f"{ran_out}. Try `--budget {typed}` or more."
    return (
        f"{ran_out} for every case. Try `--budget {typed}` or more, divide the suite among jobs "
        "with `--shard`, or select fewer cases with `-k`."
    )


def _unpaired_advice(comparison: Comparison, gaps: Sequence[Result]) -> list[str]:
    """Return the advice for a comparison with stored runs, or between result files."""
    lines = [_budget_advice(comparison)] * any(result.is_unmeasured for result in gaps)
    undecided = (r for r in comparison.results if r.verdict is Verdict.INCONCLUSIVE and r.counts)
    if not any(result.stored_runs for result in undecided):
        return lines
    if comparison.from_files:
        remedy = (
            "Declare the program with `paceline.command(..., format=...)` and run "
            "`paceline compare BASE`, which alternates the two sides so that the noise cancels."
        )
    else:
        remedy = "Use `paceline compare`, which alternates the two sides so that the noise cancels."
    return [*lines, f"Some results are inconclusive because separate runs vary too much. {remedy}"]
