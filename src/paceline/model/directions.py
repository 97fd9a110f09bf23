"""Whether a higher or a lower value of a metric is better.

Every way in which a number arrives asks `implied_direction`, unless the direction was stated.
"""

import functools
import re

from paceline.model.metrics import Direction
from paceline.model.naming import asv_names
from paceline.model.units import COUNTED_FLOPS, base_unit

# Metrics that do not say what was measured, so that the benchmark's name has to.
_UNNAMED = {"value", "result", "mean", "median", "average", "avg"}

_SAYS_HIGHER = re.compile(r"↑|\b(higher|bigger|larger|greater|more) (is )?better\b")
_SAYS_LOWER = re.compile(r"↓|\b(lower|smaller|less) (is )?better\b")

_WORD_BREAK = re.compile(
    r"(?<=[a-z]{2})(?=[A-Z])|(?:(?<=[A-Z]{2})|(?<=\d))(?=[A-Z][a-z]{2})|[_.:,()\[\]-]"
)
_SECONDS = r"[mμun]?s|[mμun]?secs?|(milli|micro|nano)?seconds?"
_TIME_UNITS = rf"{_SECONDS}|min|minute|h|hr|hour"
_BYTES = r"[kmgt]i?b|(kilo|mega|giga)?bytes"
_THINGS = (
    r"tok|toks|tokens|img|imgs|images|it|iters|items|samples|examples|req|reqs|requests|queries"
    r"|ops|calls|steps|batches|frames|words|rows|records|events|messages|elements"
)
_RATE_UNIT = re.compile(rf"(\bper |/ ?)({_TIME_UNITS})\b|\b[kmg]?hz$")
# In a name, `tokens/ms` and `tokens_s` are rates, while `latency/s` and `step_s` are times.
_RATE_NAME = re.compile(
    rf"\bper ({_TIME_UNITS})\b|\b({_THINGS}|{_BYTES})( ?/ ?({_TIME_UNITS})\b| s$| sec$)"
    r"|^(?!.*(time|latency|duration) ?/).*/ ?(s|sec|second|minute|hour)\b|\b[kmg]?hz$"
)
_TIME = re.compile(rf".[ /]({_SECONDS})$")
_TIME_FOR_EACH = re.compile(rf"(^| )({_SECONDS})( per | ?/)")
_SIZE = re.compile(rf". ({_BYTES})$|\b({_BYTES})( per | ?/)")
_FAULTS = r"errors|errs|failures|faults|misses|timeouts"
_FAULT_RATE = re.compile(
    rf"\b({_FAULTS}|(error|err|failure|fault|miss|drop)( rate)?|retries|drops)( per |/|$)"
)
_SPARE_BYTES = re.compile(r"\b(free|available|headroom|saved|savings?|throughput|bandwidth)\b")

_HIGHER = (
    r"accuracy|accuracies|acc|(?<!mixed )(?<!half )(?<!single )(?<!double )precision|recall|f1"
    r"|sensitivity|specificity|auc|auroc|auprc|map(?= ?[\d@]|$)|m?iou|dice|ndcg|mrr|r2|bleu"
    r"|rouge\w*|meteor|psnr|ssim|reward|exact match|pass ?(@|at) ?\w+|(?<!negative )likelihood"
    r"|(hit|success|win|pass|frame|acceptance) (rate|ratio)|compression ratio|efficiency|mfu"
    r"|throughput|thrpt|goodput|bandwidth|speedup|speed up|speed$|[kmgtp]?flops|[qfrtisw]ps|iops"
    r"|[kmg]bps"
)
_LOWER = (
    rf"loss|losses|error|err|{_FAULTS}|(failure|miss) (rate|ratio)|mse|rmse|mae|mape|wer|cer|fid"
    r"|brier|nll|negative (log )?likelihood|cross entropy|perplexity|ppl|latency|latencies|time"
    r"|runtime|walltime|elapsed|duration|seconds|ttft|tpot|itl|overhead|slowdown"
    r"|memory|mem|rss|vram|footprint|(?<!batch )size|allocations|allocs|cycles|instructions"
    r"|instruction count|graph breaks|cudagraph skips|(steps|epochs|iterations)(?= to )"
)
_SUBJECT = re.compile(rf"\b(?:(?P<higher>{_HIGHER})|{_LOWER})(?=@?\d*\b)")
# These count only where no other word does, as `top1_error` and `fid_score` show.
_WEAKLY_HIGHER = re.compile(r"\b(top ?\d+|score)\b")
# What follows one of these is a condition, as in `time_to_accuracy`.
_PREPOSITION = re.compile(r" (?:to|per|at|in|on|for|with|without|after|under|vs) ")
# A last word that describes a change in the subject, or its spread.
_GAIN = re.compile(r". (saved|savings?|reduction|improvement|speedup)$")
_SETBACK = re.compile(r". (drop|degradation|std|stdev|stddev|variance)$")


def implied_direction(metric: str, unit: str = "", benchmark: str = "") -> Direction | None:
    """Work out the direction from a metric's name and unit, or return None if neither tells.

    The benchmark's name stands in for a metric that is only called `value` or the like.
    """
    if metric.casefold() not in _UNNAMED:
        return _direction_of_name_and_unit(metric, unit)
    name = benchmark.partition("[")[0]
    if asv_names.kind_of(name) == "track":  # its module and class may be named for anything
        name = name.rpartition(".")[2]
    return _direction_of_name_and_unit(name, unit)


def stored_direction(
    recorded: Direction | None, metric: str, unit: str, benchmark: str
) -> Direction | None:
    """Return the direction in which a stored point is judged.

    A store is never edited, so two kinds of record are corrected as they are read: those with no
    direction, and the values of asv's `track_` benchmarks, whose `lower` is only asv's default.
    """
    is_default = (recorded, metric) == ("lower", "value") and (
        asv_names.kind_of(benchmark) == "track"
    )
    if recorded is None or is_default:
        return implied_direction(metric, unit, benchmark) or recorded
    return recorded


def names_a_rate(name: str) -> bool:
    """Return whether a name describes a rate, as `tokens/ms` does and `latency/s` does not."""
    return _RATE_NAME.search(_split_words(name)) is not None


@functools.lru_cache(maxsize=4096)
def _direction_of_name_and_unit(name: str, unit: str) -> Direction | None:
    """Return the direction that the name states, or else that its unit or words imply."""
    words, base = _split_words(name), base_unit(unit)[0]
    # Some tools put the quantity's name where its unit would be, so that is read as words too.
    unit_words = _split_words(unit)
    if _SAYS_HIGHER.search(words) or _SAYS_LOWER.search(words):
        return "higher" if _SAYS_HIGHER.search(words) else "lower"
    has_rate_unit = base.endswith("/s") or _RATE_UNIT.search(unit_words)
    if base == "s" or (_TIME_FOR_EACH.search(unit_words) and not has_rate_unit):
        return "lower"
    if base == "B":
        return "higher" if _SPARE_BYTES.search(words) else "lower"
    if has_rate_unit or names_a_rate(name):
        if name.startswith("gc."):  # it rises with faster code and with more wasteful code alike
            return None
        return "lower" if _FAULT_RATE.search(words) or _FAULT_RATE.search(unit_words) else "higher"
    if COUNTED_FLOPS.fullmatch(unit):
        return None
    return _direction_of_words(words) or _direction_of_words(unit_words)


def _split_words(name: str) -> str:
    """Split a name into lower-case words, leaving out a count of FLOPs, which is not a rate."""
    spaced = _WORD_BREAK.sub(" ", COUNTED_FLOPS.sub("", name))
    return " ".join(spaced.casefold().split())


def _direction_of_words(words: str) -> Direction | None:
    """Return the direction that words such as "loss" or "accuracy" imply, if any does."""
    if _SIZE.search(words):
        return "higher" if _SPARE_BYTES.search(words) else "lower"
    if _TIME.search(words) or _TIME_FOR_EACH.search(words) or _SETBACK.search(words):
        return "lower"
    for phrase in (_up_to_preposition(words), words):
        if subjects := list(_SUBJECT.finditer(phrase)):
            # As in English, the last word says what the thing is: `memory_bandwidth`.
            is_spare = subjects[-1][0] in ("memory", "mem") and _SPARE_BYTES.search(words)
            return (
                "higher" if subjects[-1]["higher"] or is_spare or _GAIN.search(words) else "lower"
            )
    return "higher" if _WEAKLY_HIGHER.search(words) else None


def _up_to_preposition(words: str) -> str:
    """Cut the words after the first preposition, as what follows it is only a condition."""
    found = _PREPOSITION.search(words)
    return words[: found.end()] if found else words
