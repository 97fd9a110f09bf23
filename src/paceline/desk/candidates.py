"""What `paceline time` ranks: reads what the user typed, and groups it by size."""

import ast
import builtins
import keyword
import math
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from paceline.model.cases import Case
from paceline.model.errors import UsageError, suggest_nearest
from paceline.model.naming import case_name
from paceline.model.sides import Side

MOST_AT_ONCE = 32  # each needs a process of its own
MOST_CANDIDATES = 400
# A param with another name is taken for a size only if its values look like sizes.
_SIZE_NAME = re.compile(r"(?i)n|n_\w+|num_\w+|rows|count|items|(\w+_)?(size|len|length|shape)")
_SHAPE = re.compile(r"\(?\d+(\s*[x,]\s*\d+)*,?\)?")
_FEWEST_UNNAMED_SIZES, _LEAST_UNNAMED_RANGE = 3, 4


class Candidate(Struct, frozen=True):
    """A statement, command or case, on the side that runs it."""

    label: str  # the statement's or command's text, or the benchmark's name
    params: dict[str, Any]
    case: Case
    side: Side
    is_typed: bool = False  # it is a statement or a command, and no benchmark of the project
    is_start: bool = False  # it runs the files as they were when watching began

    @property
    def name(self) -> str:
        return self.name_without(None)

    def name_without(self, param: str | None) -> str:
        """Return the name, leaving out one of the params."""
        params = {key: value for key, value in self.params.items() if key != param}
        return case_name(self.label + " " * bool(self.is_typed and params), params)


class Layout(NamedTuple):
    """Which candidates take turns with each other. The numbers are their indexes."""

    size: str | None  # the name of the param that is the size
    groups: list[list[int]]


def parse_params(typed: Mapping[str, str | Sequence[Any]]) -> dict[str, list[Any]]:
    """Return each param's values. In a text they are separated by commas."""
    params = {}
    for name, values in typed.items():
        if not name.isidentifier() or keyword.iskeyword(name):
            raise UsageError(f"{name!r} cannot name a param; use a name such as n")
        if isinstance(values, str):
            values = [_parse_value(each.strip()) for each in values.split(",") if each.strip()]
        values = list(values) if isinstance(values, Iterable) else [values]
        if not values:
            raise UsageError(f"the param {name} has no value; write it as in {name}=10,100,1000")
        if not all(isinstance(each, int | float | str | None) for each in values):
            raise UsageError(
                f"the values of {name} must be numbers or text; build others in the set-up"
            )
        params[name] = list({repr(each): each for each in values}.values())
    return params


def _parse_value(text: str) -> Any:
    """Return the number or constant that a text stands for, or else the text. 1e6 is an integer."""
    if re.fullmatch(r"\d{1,9}[eE]\d{1,2}", text):
        digits, zeros = re.split("[eE]", text)
        return int(digits + "0" * int(zeros))
    try:
        value = ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return text
    is_plain = isinstance(value, int | str | None)
    return value if is_plain or (isinstance(value, float) and math.isfinite(value)) else text


def is_shell_command(text: str, has_setup: bool) -> bool:
    """Return whether a text starts with a program's name, and could not work as Python."""
    first = next((word for word in text.split() if not re.match(r"\w+=", word)), "")
    if keyword.iskeyword(first) or not (first == "{python}" or shutil.which(first)):
        return False
    try:
        body = ast.parse(text.strip()).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return True
    # `ls -l` is a subtraction, but of names that nothing has defined.
    is_undefined = not (has_setup or hasattr(builtins, first))
    return is_undefined and all(isinstance(each, ast.Expr) for each in body)


def size_of(value: Any) -> float | None:
    """Return the size that a param's value gives, which for a shape is its number of elements."""
    if isinstance(value, str) and _SHAPE.fullmatch(value):
        value = [int(each) for each in re.findall(r"\d+", value)]
    lengths = value if isinstance(value, list) else [value]
    is_size = all(type(each) in (int, float) and 0 < each < 1e30 for each in lengths)
    return math.prod(lengths) if lengths and is_size else None


def find_size(candidates: Sequence[Candidate], named: str | None) -> str | None:
    """Return the param that is the size: the one that is `named`, or else the likeliest, if any."""
    sizes: dict[str, list[float]] = {}
    for name in candidates[0].params:
        found = [size_of(each.params.get(name)) for each in candidates]
        points = {(c.name_without(name), size) for c, size in zip(candidates, found, strict=True)}
        # Two shapes with the same number of elements would be one point of a curve.
        if None not in found and len(points) == len({each.name for each in candidates}):
            sizes[name] = sorted({size for size in found if size})
    if named is not None:
        if len(sizes.get(named, ())) < 2:
            hint = suggest_nearest(named, sizes.keys() - {named}, "name one that does")
            raise UsageError(f"no param {named!r} has several sizes, and one in every case; {hint}")
        return named
    likely = {
        name: (bool(_SIZE_NAME.fullmatch(name)), values[-1] / values[0])
        for name, values in sizes.items()
        if (len(values) > 1 and _SIZE_NAME.fullmatch(name))
        or (len(values) >= _FEWEST_UNNAMED_SIZES and values[-1] >= _LEAST_UNNAMED_RANGE * values[0])
    }
    return max(likely, key=lambda name: likely[name], default=None)


def lay_out(candidates: Sequence[Candidate], named_size: str | None) -> Layout:
    """Group the candidates: all in one group, or one group for each size, smallest first."""
    size = find_size([each for each in candidates if not each.is_start], named_size)
    by_size: dict[float, list[int]] = {}
    for index, each in enumerate(candidates):
        by_size.setdefault(size_of(each.params.get(size or "")) or 0, []).append(index)
    groups = [by_size[key] for key in sorted(by_size)]
    # With one curve, it is the sizes that are compared with each other.
    curves = {each.name_without(size) for each in candidates}
    if len(curves) == 1 and len(candidates) <= MOST_AT_ONCE:
        groups = [[index for group in groups for index in group]]
    check_count(len(candidates), max(map(len, groups)))
    return Layout(size, groups)


def check_count(total: int, at_once: int = 0) -> None:
    """Raise `UsageError` if there are too many candidates in all, or of one size."""
    if total > MOST_CANDIDATES or at_once > MOST_AT_ONCE:
        raise UsageError(
            f"that is {total:,} things to time, and `time` takes {MOST_AT_ONCE} of one size and "
            f"{MOST_CANDIDATES} in all, or half as many with --watch; select fewer, "
            "or measure them with `paceline run`"
        )
