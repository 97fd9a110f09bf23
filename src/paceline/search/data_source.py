"""Writes the source that generates an array, a tensor or a plain container from its description."""

import math
import re

from paceline.search.trees import is_text
from paceline.worker.search.nodes import NUMPY, RECORDED, TORCH, Data

REPEATED, DISTINCT, FEW, CONSTANT = "repeated", "distinct", "few", "constant"
WIDE, MISSING, SPARSE = "wide", "missing", "sparse"
# How each kind of values, order and layout is worded in a report.
DESCRIPTIONS = {
    RECORDED: "the values that the project's own call has",
    REPEATED: "many different values that each occur a few times",
    DISTINCT: "values that are all different",
    FEW: "few different values",
    CONSTANT: "values that are all equal",
    WIDE: "values of a wide range",
    MISSING: "missing values",
    SPARSE: "values that are mostly zero",
    "sorted": "sorted values",
    "reversed": "values in descending order",
    "strided": "a strided array",
    "fortran": "column-major order",
    "flipped": "negative strides",
    "swapped": "swapped byte order",
}
# In these format strings, {x} is the variable that is being made and {rng} the random generator.
_NUMPY_STEPS = {
    MISSING: "np.where({rng}.random_sample({x}.shape) < 0.3, np.array(None, {x}.dtype), {x})",
    SPARSE: "np.where({rng}.random_sample({x}.shape) < 0.1, {x}, np.zeros_like({x}))",
    "sorted": "np.sort({x}, axis=None).reshape({x}.shape)",
    "reversed": "np.sort({x}, axis=None)[::-1].reshape({x}.shape).copy()",
    "strided": "np.repeat({x}, 2, axis=-1)[..., ::2]",
    "fortran": "np.asfortranarray({x})",
    "flipped": "np.flip(np.flip({x}).copy())",
    "swapped": "{x}.astype({x}.dtype.newbyteorder())",
}
_TORCH_STEPS = {
    MISSING: "{x}.masked_fill(torch.rand({x}.shape) < 0.3, nan)",
    SPARSE: "{x} * (torch.rand({x}.shape) < 0.1)",
    "sorted": "{x}.flatten().sort().values.reshape({x}.shape)",
    "reversed": "{x}.flatten().sort(descending=True).values.reshape({x}.shape)",
    "strided": "{x}.repeat_interleave(2, -1)[..., ::2]",
    "fortran": "{x}.transpose(0, -1).contiguous().transpose(0, -1)",
}
_PLAIN_STEPS = {
    MISSING: "[item if {rng}.random() < 0.7 else None for item in {x}]",
    SPARSE: "[item * ({rng}.random() < 0.1) for item in {x}]",
    "sorted": "sorted({x})",
    "reversed": "sorted({x}, reverse=True)",
}


def is_array(data: Data) -> bool:
    return data.container in (NUMPY, TORCH)


def layouts_for(data: Data) -> list[str]:
    """Return the layouts in memory that this data can have, other than the usual one."""
    known = _steps_for(data).keys() & {"strided", "fortran", "flipped", "swapped"}
    return sorted(known - {"fortran" * (len(data.shape) < 2)}) if data.shape else []


def is_as_recorded(data: Data) -> bool:
    return data.values == RECORDED and len(data.recorded) == math.prod(data.shape)


def holds_text(data: Data) -> bool:
    return data.dtype == "str" or (data.dtype == "object" and any(map(is_text, data.recorded)))


def data_source(data: Data) -> list[str]:
    """Return expressions that are assigned to `{x}` one after another, as format strings."""
    first = {NUMPY: _numpy_source, TORCH: _torch_source}.get(data.container, _plain_source)(data)
    steps = _steps_for(data)
    order = "" if is_as_recorded(data) and data.order == "sorted" else data.order
    later = [steps[name] for name in (data.values, order, data.layout) if name in steps]
    is_converted = data.container in ("tuple", "set") and (later or not _is_literal(data))
    return [*first, *later, *[f"{data.container}({{x}})"] * bool(is_converted)]


def _steps_for(data: Data) -> dict[str, str]:
    return {NUMPY: _NUMPY_STEPS, TORCH: _TORCH_STEPS}.get(data.container, _PLAIN_STEPS)


def _is_literal(data: Data) -> bool:
    return is_as_recorded(data) and len(data.shape) == 1


def _recorded_items(data: Data) -> list[str]:
    return [item.replace("{", "{{").replace("}", "}}") for item in data.recorded]


def _value_range(data: Data) -> tuple[float, float, bool]:
    """Return the least and the greatest value to draw, and whether to draw whole numbers."""
    is_whole = not re.search("float|complex", data.dtype)
    count = data.shape[0] if data.shape and not is_array(data) else math.prod(data.shape)
    if data.dtype == "bool":
        return int(data.values == CONSTANT), 1, True
    if data.values == REPEATED:
        return 0, count // 3, True
    if data.values == FEW:
        return 0, 3, True
    if data.values == WIDE:
        bits = re.search(r"int(8|16)", data.dtype)
        high = 2 ** (int(bits[1]) - 1) - 1 if bits else 10**9 if is_whole else 10**4
        return 0 if data.low >= 0 else -high, high, is_whole
    low = data.high if data.values == CONSTANT else data.low
    if is_whole:
        return math.floor(low), max(math.floor(low), math.floor(data.high)), True
    return float(f"{low:.6g}"), float(f"{data.high:.6g}"), False


def _shape_text(data: Data) -> str:
    return str(data.shape[0] if len(data.shape) == 1 else data.shape)


def _numpy_source(data: Data) -> list[str]:
    shape, (low, high, is_whole) = _shape_text(data), _value_range(data)
    dtype = data.dtype if data.dtype in ("str", "object", "bool") else repr(data.dtype)
    if data.values == RECORDED:
        source = f"np.array([{', '.join(_recorded_items(data))}], {dtype})"
        if not is_as_recorded(data):
            return [f"np.resize({source}, {shape})"]
        return [source + f".reshape({shape})" * (len(data.shape) != 1)]
    if data.values == DISTINCT:
        source, is_whole = f"{{rng}}.permutation({math.prod(data.shape)})", True
        source += f".reshape({shape})" * (len(data.shape) != 1)
    elif is_whole:
        source = f"{{rng}}.randint({low}, {high + 1}, {shape})"
    else:
        source = f"{{rng}}.uniform({low}, {high}, {shape})"
    natural = "int64" if is_whole else "float64"
    if "complex" in data.dtype:
        source, natural = f"({source} + 1j * {source})", "complex128"
    found = []
    if _is_square(data) and data.structure:
        # A large diagonal keeps it invertible and, if it is symmetric, positive definite.
        size = data.shape[0]
        diagonal = f"{math.ceil(4 * size * max(abs(low), abs(high), 1))} * np.eye({size})"
        part = "{x} + {x}.T" if data.structure == "symmetric" else "np.tril({x})"
        found, source, natural = [source], f"({part} + {diagonal})", ""
    source += ".astype(str)" * (holds_text(data) and data.dtype != "str")
    return [*found, source + f".astype({dtype})" * (data.dtype != natural)]


def _is_square(data: Data) -> bool:
    return len(data.shape) == 2 and data.shape[0] == data.shape[1]


def _torch_source(data: Data) -> list[str]:
    low, high, is_whole = _value_range(data)
    count = math.prod(data.shape)
    if data.values == RECORDED:
        source = f"torch.tensor([{', '.join(_recorded_items(data))}])"
        if not is_as_recorded(data):
            source += f".repeat({count // max(1, len(data.recorded)) + 1})[:{count}]"
    elif data.values == DISTINCT:
        source = f"torch.randperm({count})"
    elif is_whole:
        source = f"torch.randint({low}, {high + 1}, ({count},))"
    else:
        source = f"torch.empty({count}).uniform_({low}, {high})"
    return [f"{source}.reshape({data.shape}).to(torch.{data.dtype})"]


def _plain_source(data: Data) -> list[str]:
    """Return the source of a list, whose rows are lists or tuples if it has two dimensions."""
    low, high, is_whole = _value_range(data)
    count, items = math.prod(data.shape), _recorded_items(data)
    if _is_literal(data):
        brackets = {"tuple": "({},)", "set": "{{{{{}}}}}"}.get(data.container, "[{}]")
        return [brackets.format(", ".join(items))]
    row = "tuple({})" if data.layout == "tuples" else "{}"
    if is_as_recorded(data):
        width = data.shape[1]
        brackets = "[{}]" if data.layout != "tuples" else "({})" if width > 1 else "({},)"
        rows = (", ".join(items[start : start + width]) for start in range(0, count, width))
        return [f"[{', '.join(brackets.format(each) for each in rows)}]"]
    convert = {"str": "str({})", "bool": "bool({})", "float64": "float({})"}.get(data.dtype, "{}")
    if data.values == RECORDED:
        source = f"([{', '.join(items)}] * {count // max(1, len(items)) + 1})[:{count}]"
    elif data.values == DISTINCT:
        source = f"[{convert.format('n')} for n in {{rng}}.sample(range({count}), {count})]"
    else:
        item = convert.format(f"{{rng}}.randint({low}, {high})")
        item = item if is_whole else f"{{rng}}.uniform({low}, {high})"
        source = f"[{item} for _ in range({count})]"
    if len(data.shape) == 1:
        return [source]
    width = data.shape[1]
    return [
        source,
        f"[{row.format(f'{{x}}[n : n + {width}]')} for n in range(0, {count}, {width})]",
    ]
