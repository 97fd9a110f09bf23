import json

import numpy as np
import pytest

import paceline
from paceline.suites.catalog import BuiltInSuite
from paceline.suites.numpy_tensors import make_array
from paceline.suites.tensors import Tensor, parse_tensors

SETTINGS = {
    "ctx": "cpu",
    "dtype": "float32",
    "inputs": {},
    "imports": [],
    "onnx": [],
    "profiler": False,
}


def derived(names, tier="pr", **settings):
    suite = BuiltInSuite("numpy.ops", {**SETTINGS, **settings})
    found = {
        name: json.loads(json.dumps(suite.derive(name, tier, True)))
        for name in names or suite.subjects(tier)["subjects"]
    }
    return suite, found


def test_every_ufunc_and_routine_is_measured_or_left_out_with_a_reason():
    suite, found = derived(None)
    measured = {name for name, each in found.items() if any("recipe" in case for case in each)}
    ufuncs = {value.__name__ for value in vars(np).values() if isinstance(value, np.ufunc)}
    routines = {
        "sort",
        "argsort",
        "partition",
        "lexsort",
        "searchsorted",
        "argmax",
        "where",
        "nonzero",
        "unique",
        "isin",
        "union1d",
        "intersect1d",
    }
    views = {"diagonal", "matrix_transpose", "LinAlgError"}
    routines |= {f"linalg.{name}" for name in set(np.linalg.__all__) - views} | {
        f"fft.{name}" for name in np.fft.__all__
    }
    assert ufuncs | routines <= measured
    assert all(found[name][0]["left_out"] for name in found.keys() - measured)
    assert "view" in found["transpose"][0]["left_out"] and "linalg.test" not in measured
    for name in ("log", "arccosh", "arctanh", "linalg.cholesky", "prod"):
        for case in found[name]:
            assert np.isfinite(suite.build(case["recipe"]).call()).all(), case


def test_tiers_add_larger_broadcast_and_strided_inputs():
    def shapes(tier):
        return {
            case["params"]["inputs"]: case["params"]["shapes"]
            for case in derived(["subtract"], tier)[1]["subtract"]
        }

    assert shapes("pr") == {"tiny": "4x4+4x4", "medium": "128x128+128x128"}
    assert shapes("nightly")["broadcast"] == "1024x1024+1x1024" and "huge" not in shapes("nightly")
    assert not make_array(Tensor([4, 4], "float32", strided=True), 0).flags.contiguous


def test_another_dtype_is_used_or_the_operator_is_left_out():
    suite, found = derived(["add"], dtype="int32")
    assert suite.build(found["add"][0]["recipe"]).call().dtype == np.int32
    assert "took none" in derived(["linalg.inv"], dtype="float16")[1]["linalg.inv"][0]["left_out"]


def test_inputs_are_seeded_and_inside_their_domains():
    matrix, index, absent = parse_tensors(
        "s s:definite; 2*a:index<b; -", "medium", "float64", "signed"
    )
    assert absent is None and np.linalg.eigvalsh(make_array(matrix, 1)).min() > 0.5
    drawn = make_array(index, 1)
    assert (
        drawn.shape == (256,) and drawn.dtype == np.int64 and 0 <= drawn.min() < drawn.max() < 128
    )
    assert (drawn == make_array(index, 1)).all() and (drawn != make_array(index, 2)).any()


def test_run_performance_test_has_opperfs_shape():
    inputs = [{"lhs": (1000, 1000), "rhs": (1000, 1000)}, {"lhs": (2,), "rhs": np.ones(2)}]
    added, subtracted = paceline.run_performance_test(
        [np.add, np.subtract], inputs, dtype="int32", warmup=0, runs=2
    )
    large, small = added["add"]
    assert list(subtracted) == ["subtract"] and large["inputs"] == inputs[0]
    assert large.keys() == {"inputs", "avg_time_forward_add", "max_storage_mem_alloc_cpu/0"}
    assert large["max_storage_mem_alloc_cpu/0"] == pytest.approx(4000, rel=0.05)
    assert small["max_storage_mem_alloc_cpu/0"] < 50
    assert paceline.run_performance_test("numpy.linalg.inv", runs=1)[0]["inv"][0]["inputs"] == {
        "a": (32, 32)
    }


@pytest.mark.parametrize(
    ("operator", "keywords", "message"),
    [
        (np.add, {"inputs": [{"a": (2, 3), "b": (4, 5)}]}, "broadcast"),
        (np.add, {"inputs": [{"a": (2, 3)}]}, "a tensor that it needs"),
        (np.sum, {"inputs": [{"a": (1024.0, 8)}]}, "not a shape"),
        (np.sum, {"inputs": [{"a": 1024}]}, "none of the inputs is a tensor"),
        (np.add, {"ctx": "gpu(0)"}, "no device cuda:0"),
        (np.add, {"runs": 0}, "at least 1"),
        ("numpy.nothing", {}, "no such operator"),
        (len, {}, "pass backend="),
    ],
)
def test_what_cannot_run_is_named(operator, keywords, message):
    with pytest.raises(ValueError, match=message):
        paceline.run_performance_test(operator, **keywords)


def test_inputs_mean_what_opperfs_users_expect():
    def kilobytes(operator, inputs):
        [result] = paceline.run_performance_test(operator, [inputs], runs=1)
        return pytest.approx(result[operator.__name__][0]["max_storage_mem_alloc_cpu/0"], abs=5)

    assert kilobytes(np.matmul, {"rhs": (200, 100), "lhs": (100, 200)}) == 40
    assert kilobytes(np.add, {"lhs": (100, 200), "rhs": 2.0}) == 80
    assert kilobytes(np.sum, {"a": (2, 2, 5000), "axis": [0, 1]}) == 20
    with pytest.warns(UserWarning, match="no profiler"):
        paceline.run_performance_test(np.add, profiler="native", runs=1)


def test_given_inputs_with_other_arguments_are_other_cases():
    given = [{"a": [9, 9]}, {"a": [9, 9], "kind": "stable"}]
    cases = derived(["sort"], inputs={"numpy.ops.sort": given})[1]["sort"]
    assert len({case["params"]["inputs"] for case in cases}) == 2


def test_given_inputs_go_by_their_name_and_unnamed_ones_keep_their_series():
    given = [{"a": [9, 9], "name": "square"}, {"a": [9, 9]}]
    named, unnamed = derived(["sort"], inputs={"numpy.ops.sort": given})[1]["sort"]
    assert (named["params"]["inputs"], unnamed["params"]["inputs"]) == ("square", "given-92670459")
    assert named["recipe"] == unnamed["recipe"]
