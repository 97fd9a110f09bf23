"""From what two sides return to whether their outputs differ."""

import dataclasses
import json
import math
from collections import OrderedDict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from paceline.stats import agreement
from paceline.worker.instance import instance_of
from paceline.worker.outputs import MAX_ITEMS, summarise


def summary(value, private="/copy/base"):
    first = instance_of(value if callable(value) else lambda: value).first_call(MAX_ITEMS).result
    return json.loads(json.dumps(summarise(first.value, first, [private]), allow_nan=False))


def judged(*pairs):
    found = None
    for base, head in pairs:
        sides = summary(base), summary(head, "/copy/head")
        found = agreement.update_agreement(found, 0, *sides, agreement.DEFAULT_TOLERANCE)
    return found


@dataclasses.dataclass
class Fit:
    weights: object
    steps: int = 3


class Model:
    def __init__(self, coefficient, cache):
        self._coefficient, self._cache = coefficient, cache

    coefficient = property(lambda self: self._coefficient)


def changed(array, index, by):
    array = array.copy()
    array[index] += by
    return array


FLOATS, INTEGERS = np.random.default_rng(0).normal(size=10_000), np.arange(1_000_003)
LONG = changed(np.random.default_rng(0).normal(size=10**6), 5, math.nan)
CASES = {  # base, what agrees with it, and what does not
    "integer": (10**18, 10**18, 10**18 + 1),
    "vast integer": (7**9000, 7**9000, 7**9000 + 1),
    "text": ("a" * 10**5, "a" * 10**5, "a" * 10**5 + "b"),
    "path": ("/copy/base/out.txt", "/copy/head/out.txt", "/copy/head/other.txt"),
    "float": (1.0, 1 + 1e-7, 1.01),
    "residual": (1e-16, 3e-16, 1e-3),
    "not a number": ([math.nan, 1.0], [math.nan, 1.0], [1.0, 1.0]),
    "none": (3, 3.0, None),
    "list": ([*range(5000)], (*range(5000),), [*range(4999), 0]),
    "order": ([*range(500)], lambda: iter(range(500)), [*range(500)][::-1]),
    "set": ({"a", "b", (1, 2)}, {(1, 2), "b", "a"}, {"a", "b", (2, 1)}),
    "dict": ({n: n / 3 for n in range(99)}, {n: n / 3 for n in reversed(range(99))}, {n: n / 4 for n in range(99)}),
    "keys": ({"a": 1}, {"a": 1}, {"b": 1}),
    "array": (FLOATS, FLOATS.astype("float32"), changed(FLOATS, 4321, 1.0)),
    "array with NaN": (FLOATS, FLOATS.tolist(), changed(FLOATS, 4321, math.nan)),
    "shape": (np.ones((2, 3)), np.ones((3, 2)).T, np.ones((3, 2))),
    "integers": (INTEGERS, INTEGERS.astype("int32"), changed(INTEGERS, 777_777, 1)),
    "half precision": (FLOATS.astype("float16"), (FLOATS * 1.005).astype("float16"), (FLOATS * 1.1).astype("float16")),
    "complex": (FLOATS * 1j, FLOATS * (1j + 1e-9), FLOATS * -1j),
    "dataclass": (Fit(FLOATS), Fit(FLOATS + 1e-9), Fit(FLOATS, 4)),
    "frame": (pd.DataFrame({"a": ["x"], "b": [1.0]}), pd.DataFrame({"a": ["x"], "b": [1.0]}), pd.DataFrame({"a": ["y"], "b": [1.0]})),
    "beside a vast element": (np.array([-1e9, 0.1, 0.9]), np.array([-1e9, 0.1, 0.9 + 1e-7]), np.array([-1e9, 0.9, 0.1])),
    "rounded zeros": (np.eye(40) + 1e-8, np.eye(40) - 3e-8, np.eye(40) + 0.01),
    "float32 residual": (np.float32(1e-8), np.float32(3e-7), np.float32(1e-3)),
    "long with NaN": (LONG, LONG * (1 + 1e-6), changed(LONG, 777_777, 5.0)),
    "repeating view": tuple(np.broadcast_to(n, (10**6, 10**6)) for n in (1.0, 1.0, 2.0)),
    "index": tuple(pd.Series([1, 2], index=list(keys)) for keys in ("ab", "ab", "ba")),
    "date": tuple(pd.Timestamp(year, 1, 1) for year in (2020, 2020, 2021)),
    "mask": tuple(np.ma.array([0, 0], mask=mask) for mask in ([0, 1], [0, 1], [1, 0])),
    "ordered": tuple(OrderedDict.fromkeys(keys) for keys in ("ab", "ab", "ba")),
    "property": (Model(1, "old"), Model(1, "new"), Model(2, "old")),
    "path in a key": ({"/copy/base/a": b"/copy/base"}, {"/copy/head/a": b"/copy/head"}, {"/copy/head/b": b""}),
    "sparse": (sparse.eye(50, format="csr"), sparse.eye(50, format="csc"), sparse.eye(50, k=1, format="csr")),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_outputs_agree_or_differ(name):
    base, same, other = CASES[name]
    assert not judged((base, same)).differing
    found = judged(*[(base, other)] * 3)
    assert found.differing and not found.is_open


def test_only_the_parts_in_which_base_agrees_with_itself_count():
    def run(n, total):
        return {"pid": 100 + n, "seconds": 0.1 * (n + 1), "total": total}

    assert not judged((run(0, 6), run(1, 6)), (run(2, 6), run(3, 6))).differing
    pairs = [(run(n, 6), run(n + 1, 5)) for n in (0, 2, 4)]
    assert judged(*pairs[:2]).is_open
    assert judged(*pairs).cause == "its outputs differ from base's at ['total']: 6 → 5"


def test_the_last_of_many_generated_items_counts():
    def items(last):
        return lambda: (n if n < 59_999 else last for n in range(60_000))

    assert judged((items(1), items(2))).differing and not judged((items(1), items(1))).differing


def test_a_result_with_nothing_readable_is_known_as_that():
    assert judged(([object()], [object()])).unread == "object"
    assert not judged(([object(), 1], [object(), 1])).unread and not judged((None, None)).unread


def test_a_value_that_holds_itself_or_is_nested_deep_is_still_read():
    ring, deep = [1], 0
    ring.append(ring)
    for _ in range(5000):
        deep = [deep]
    assert summary(ring)["[0]"]["numbers"] == [1] and summary(deep)


VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text() | st.binary() | st.complex_numbers(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(), inner),
)


@given(VALUES)
def test_any_value_agrees_with_itself(value):
    assert summary(value) and not judged((value, value)).differing


def noisy_pairs(seed, size, factor):
    """Three pairs of arrays that vary by 1% on both sides, with head's multiplied by `factor`."""
    rng, exact = np.random.default_rng(seed), np.arange(1.0, size + 1)
    draws = ([exact * rng.normal(1, 0.01, size) for _ in "bh"] for _ in range(3))
    return [(base, factor * head) for base, head in draws]


@pytest.mark.parametrize("size", [3, 100])
def test_an_array_that_varies_differs_only_far_beyond_its_own_spread(size):
    for seed in range(50):
        same = judged(*noisy_pairs(seed, size, 1))
        assert not same.differing and same.is_mostly_random
        assert judged(*noisy_pairs(seed, size, 5)).differing


def test_a_timestamp_among_steady_parts_leaves_the_outputs_compared():
    pairs = [[{"a": 1, "b": "x", "at": 2.0 * n + side} for side in (1, 2)] for n in range(3)]
    found = judged(*pairs)
    assert (found.differing, found.varying, found.is_mostly_random) == ({}, 1, False)
