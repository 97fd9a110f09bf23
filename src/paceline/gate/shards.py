"""Checks that shards belong to one comparison, and merges their results into one verdict."""

import collections
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from msgspec import structs

from paceline.builds.sides import PreparedSide
from paceline.measure.verdict import overall_verdict, worst_first
from paceline.model.causes import digests_in_order
from paceline.model.errors import EXIT_REGRESSION, UsageError
from paceline.model.placement import MOST_SHARDS
from paceline.model.results import ChangedFunction, Comparison, ShardIdentity
from paceline.model.units import plural
from paceline.sources.trees import Tree
from paceline.system.folders import digest

T = TypeVar("T")
_SHARD_NOTE_START = "This is shard "
_MAX_SHARDS_NAMED = 10
_DISAGREEMENTS = {
    "count": "divide the suite into different numbers of shards; give every job the same N",
    "comparison": "are not of one comparison; give every job the same commits and flags",
    "suite": "found different cases; give every job the same packages and devices",
    "partition": "divided the cases differently, by other recorded durations; give every job the "
    "same store, and run them again",
}


def digest_sides(base: PreparedSide, head: PreparedSide) -> str:
    """Return a digest of what is compared: both sides' code, and how their packages differ.

    It is the same in each job of a matrix, whatever its machine, paths and leftover files.
    """
    one, other = (side.source.interpreter for side in (base, head))
    upgrade = one != other and (
        one.version,
        other.version,
        sorted(one.versions().items() - other.versions().items()),
        sorted(other.versions().items() - one.versions().items()),
    )
    return digest(_identify_code(base.source.tree), _identify_code(head.source.tree), upgrade)


def _identify_code(tree: Tree) -> object:
    """Return a tree's commit, with the contents of its edited files and untracked Python files."""
    untracked = tree.untracked if tree.commit else tree.contents.keys()
    names = (tree.uncommitted - tree.untracked) | {n for n in untracked if n.endswith(".py")}
    return tree.commit, {name: tree.contents.get(name) for name in names}


def shard_note(facts: ShardIdentity, cases: int, total: int) -> str:
    """Return the note that tells a reader that this report is of one shard only."""
    return (
        f"{_SHARD_NOTE_START}{facts.index}/{facts.count}, with {cases:,} of "
        f"{plural(total, 'case')}; `paceline report` merges the shards' JSON into the verdict."
    )


def merge(saved: Sequence[tuple[str, Comparison | str]]) -> Comparison | str:
    """Merge the shards' results, given as pairs of a file's name and content, into one.

    A string, as content or as the result, is the reason why nothing could be measured.
    """
    errors = [f"{name}: {each}" for name, each in saved if isinstance(each, str)]
    parts = [(name, each) for name, each in saved if not isinstance(each, str)]
    if not parts:
        return errors[0]
    facts = _check_shards([(name, each.shard) for name, each in parts], len(errors))
    shards = sorted((each for _, each in parts), key=lambda c: c.shard.index if c.shard else 0)
    if not errors and all(each.nothing_differs for each in shards):
        return structs.replace(shards[0], shard=None)
    results = worst_first([result for each in shards for result in each.results])
    edits = _join_distinct(each.edits for each in shards)
    findings = [finding for each in shards for finding in each.findings]
    verdict, exit_code = overall_verdict(results, edits, shards[0].strict, findings=findings)
    if errors and exit_code != EXIT_REGRESSION:
        return errors[0]
    notes = [
        n
        for n in _join_distinct(each.notes for each in shards)
        if not n.startswith(_SHARD_NOTE_START)
    ]
    notes += [n for n in facts[0].unmatched if not errors and all(n in f.unmatched for f in facts)]
    notes += ["A shard could not measure. " + error.partition("\n")[0] for error in errors]
    return structs.replace(
        shards[0],
        verdict=verdict,
        exit_code=exit_code,
        results=tuple(results),
        seconds=max(each.seconds for each in shards),
        edits=tuple(edits),
        skipped=tuple(_join_distinct(each.skipped for each in shards)),
        notes=tuple(notes),
        shard=None,
        needed_budget=max((each.needed_budget or 0.0 for each in shards), default=0.0) or None,
        changed=sum_cases(each.changed for each in shards),
        untraced=sum(each.untraced for each in shards),
        findings=tuple(findings),
        searched=tuple(_join_distinct(each.searched for each in shards)),
        nothing_differs=False,
        interrupted=any(each.interrupted for each in shards),
        explanations=digests_in_order(
            (d for each in shards for d in each.explanations), (r.case for r in results)
        ),
    )


def sum_cases(parts: Iterable[Iterable[ChangedFunction]]) -> tuple[ChangedFunction, ...]:
    """Merge several machines' lists of the changed functions, adding up the cases of each."""
    counts = collections.Counter[tuple[str, str]]()
    for each in itertools.chain(*parts):
        counts[each.name, each.file] += each.cases
    return tuple(ChangedFunction(*key, cases) for key, cases in counts.most_common())


def _join_distinct(parts: Iterable[Iterable[T]]) -> list[T]:
    """Concatenate the parts, keeping only the first of equal items."""
    return list(dict.fromkeys(itertools.chain(*parts)))


def _check_shards(
    named: Sequence[tuple[str, ShardIdentity | None]], failed: int
) -> list[ShardIdentity]:
    """Return the shards' facts, or raise `UsageError` unless they make up one whole comparison.

    `failed` counts the files that hold only an error. Those do not say which shard they are, so
    each may stand for any.
    """
    files: dict[int, list[str]] = collections.defaultdict(list)
    found: list[ShardIdentity] = []
    for name, facts in named:
        if facts is None or not 1 <= facts.index <= facts.count <= MOST_SHARDS:
            raise UsageError(f"{name} is no shard; only results of `compare --shard` can be merged")
        found.append(facts)
        files[facts.index].append(name)
        for field, problem in _DISAGREEMENTS.items():
            if getattr(facts, field) != getattr(found[0], field):
                raise UsageError(f"{named[0][0]} and {name} {problem}")
    _require_each_once(files, found[0].count, failed)
    return found


def _require_each_once(files: Mapping[int, Sequence[str]], count: int, failed: int) -> None:
    """Raise `UsageError` if a shard is given twice, or is missing and no failed file covers it."""
    for index, names in files.items():
        if len(names) > 1:
            raise UsageError(f"shard {index}/{count} is given twice: {names[0]} and {names[1]}")
    missing = [f"{index}/{count}" for index in range(1, count + 1) if index not in files]
    if len(missing) < failed:
        raise UsageError(f"there are more files than the {plural(count, 'shard')}; name each once")
    if len(missing) > failed:
        listed = ", ".join(missing[:_MAX_SHARDS_NAMED]) + ", ..." * (
            len(missing) > _MAX_SHARDS_NAMED
        )
        what = f"shard {listed} is" if len(missing) == 1 else f"the shards {listed} are"
        raise UsageError(f"{what} missing, so there is no verdict; name every shard's file")
