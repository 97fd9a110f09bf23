import itertools
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from searching import array, corpus_of, seed

from paceline.search import data_source, trees
from paceline.search.programs import write_program
from paceline.search.variations import Variations, with_dtype
from paceline.worker.search import nodes
from paceline.worker.search.data import describe_array, describe_container
from paceline.worker.search.nodes import Node

KEEP = nodes.definition("keep", "def keep(*args, **kwargs):\n    return args, kwargs", {})


def arguments(*given):
    scope = {}
    exec(write_program(nodes.Call("keep", nodes.call(KEEP, given))).source, scope)
    return scope["set_up"]()()[0]


@pytest.mark.parametrize("values", [nodes.RANDOM, *list(data_source.DESCRIPTIONS)[1:8]])
def test_generated_arrays_have_their_shape_and_type(values):
    dtypes = ("float32", "complex128", "int8", "uint64", "bool", "object", "datetime64[ns]")
    for dtype, shape, layout in itertools.product(
        dtypes, [(12,), (3, 4, 2)], ["", "strided", "flipped"]
    ):
        if values != "missing" or "int" not in dtype:
            data = with_dtype(array(*shape, layout=layout, values=values).data, dtype)
            [made] = arguments(Node(nodes.DATA, data=data))
            assert (made.shape, made.dtype, made.flags.c_contiguous) == (
                shape,
                np.dtype(dtype),
                not layout,
            )


@pytest.mark.parametrize(("values", "different"), [("distinct", 3000), ("few", 4), ("constant", 1)])
@pytest.mark.parametrize("container", [nodes.NUMPY, "list"])
def test_generated_values_repeat_and_are_ordered_as_described(values, different, container):
    [made] = arguments(
        array(3000, container=container, dtype="int64", values=values, order="reversed")
    )
    assert len(set(made)) == different and list(made) == sorted(made, reverse=True)


SCALARS = [st.integers(), st.floats(), st.text(max_size=20), st.booleans()]


@given(st.one_of([st.lists(each, min_size=1, max_size=9) for each in SCALARS]))
def test_a_recorded_list_is_made_again_exactly(items):
    [made] = arguments(Node(nodes.DATA, data=describe_container(items, 0)))
    assert repr(made) == repr(items)


@pytest.mark.parametrize(
    "original",
    [
        np.array([[1.5, np.nan], [-np.inf, 0]], "float32"),
        np.array(["{a}", "it's"]),
        np.array(["a", None], object),
        np.array(["2020-01-01", "NaT"], "datetime64[D]"),
        np.zeros((0, 3)),
        np.array(2 + 1j),
    ],
    ids=repr,
)
def test_a_recorded_array_is_made_again_exactly(original):
    [made] = arguments(Node(nodes.DATA, data=describe_array(original, 0)))
    np.testing.assert_array_equal(made, original, strict=True)


def test_an_array_that_is_passed_twice_stays_one_object():
    first, second, third = arguments(array(50), array(50), array(50, label=1))
    assert first is second and not np.array_equal(first, third)


@given(st.integers(0, 10**6))
def test_paths_addresses_commands_and_counts_of_workers_are_never_varied(number):
    fixed = {
        "path": nodes.literal("results_of_the_day"),
        "command": array(
            2, container="list", dtype="str", recorded=("'rm'", "'x'"), values="recorded"
        ),
        "port": nodes.literal(8080),
        "where": nodes.literal("https://example.invalid/a/b"),
        "names": array(
            1, container="list", dtype="str", recorded=("'data.csv'",), values="recorded"
        ),
        "n_jobs": nodes.literal(12),
    }
    options = nodes.items(
        "dict", [nodes.literal("cache_dir"), nodes.literal("a_long_name_of_a_folder")]
    )
    call = seed("lib.f", array(12), options, **fixed)
    other = seed("lib.g", path=nodes.literal("other"), where=nodes.literal("plain"))
    variations = Variations(
        corpus_of(call, other, path=("home",), where=("there",)), random.Random(number)
    )
    for _ in range(10):
        call = variations.vary(call, 1e-5)
        now = trees.arguments_of(call.node)
        assert {key: now[key] for key in fixed} == fixed and call.node.children[2] == options
        compile(write_program(call).source, "program", "exec")
