"""What a description says of a tensor is what the operator gets, or it is refused."""

import json

import numpy as np
import pytest
from frameworks import inside

import paceline
from paceline.suites.catalog import BuiltInSuite
from paceline.suites.opperf import opperf_inputs
from paceline.worker.protocol import RequestError

SHAPE = [2, 3, 4, 5]
LAYOUTS = [
    ({}, [60, 20, 5, 1]),
    ({"memory_format": "contiguous_format"}, [60, 20, 5, 1]),
    ({"memory_format": "channels_last"}, [60, 1, 15, 3]),
    ({"strides": [1, 2, 6, 24]}, [1, 2, 6, 24]),
    ({"strides": [200, 50, 10, 1]}, [200, 50, 10, 1]),
    ({"strided": True}, [120, 40, 10, 2]),
]


def received(value):
    seen = []

    def operator(x):
        seen.append(x)
        return np.negative(x)

    paceline.run_performance_test(operator, [{"x": value}], warmup=0, runs=1, backend="numpy")
    return seen[-1]


def numpy_cases(name, rows):
    settings = {"ctx": "cpu", "dtype": "float32", "imports": [], "onnx": [], "profiler": False}
    suite = BuiltInSuite("numpy.ops", {**settings, "inputs": {f"numpy.ops.{name}": rows}})
    return suite, json.loads(json.dumps(suite.derive(name, "pr", True)))


@pytest.mark.parametrize(("layout", "strides"), LAYOUTS)
def test_numpy_gets_the_layout_with_the_same_values(layout, strides):
    array = received({"shape": SHAPE, "dtype": np.float64, **layout})
    assert [step // 8 for step in array.strides] == strides
    assert np.array_equal(array, received({"shape": SHAPE, "dtype": "float64"}))


def test_a_stride_of_zero_broadcasts():
    array = received({"shape": [3, 4], "strides": [0, 1]})
    assert array.strides == (0, 4) and np.array_equal(array[2], received([3, 4])[0])


def test_torch_gets_the_layout_forward_and_backward():
    layouts = [*LAYOUTS, ({"strides": [0, 20, 5, 1]}, [0, 20, 5, 1])]
    found = inside(
        "torch",
        f"""
        import json, torch, paceline
        def strides(**description):
            seen = set()
            def operator(x):
                seen.add((x.requires_grad, x.stride(), bool(x.ne(0).all())))
                return x * 2
            paceline.run_performance_test(operator, [dict(x=description)], runs=1, backend="torch")
            return sorted(seen)
        found = [strides(shape={SHAPE}, **layout) for layout, _ in {layouts}]
        found.append(strides(shape=[1, 2, 3, 4, 5], memory_format=torch.channels_last_3d))
        print(json.dumps(found))
        """,
    )
    expected = [*(strides for _, strides in layouts), [120, 1, 40, 10, 2]]
    assert found == [[[False, strides, True], [True, strides, True]] for strides in expected]


def test_a_framework_without_layouts_says_so():
    refusal, warning = inside(
        "onnxruntime",
        """
        import json, warnings, numpy, paceline
        def run(x):
            paceline.run_performance_test("onnxruntime.Relu", [{"X": x}], runs=1)
        run({"shape": [2, 3], "strides": [3, 1]})
        with warnings.catch_warnings(record=True) as warned:
            run(numpy.ones((2, 3), "float32").T)
        try:
            run({"shape": [1, 2, 3, 4], "memory_format": "channels_last"})
        except ValueError as error:
            print(json.dumps([str(error), str(warned[0].message)]))
        """,
    )
    assert "cannot honour memory_format" in refusal and "layout is not timed" in warning


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({"dtpye": "float16"}, "the tensor x: unknown key 'dtpye'; did you mean 'dtype'"),
        ({"requires_grad": True}, "unknown key 'requires_grad'; choose from shape, dtype"),
        ({"shape": [2.5], "dtype": "float16"}, "shape must be a list of whole numbers"),
        ({"domain": "positive"}, "unknown domain 'positive'"),
        ({"domain": "unit", "dtype": "int32"}, "a domain is for floating-point tensors"),
        ({"domain": "unit", "below": 5}, "keep one"),
        ({"below": 2.5}, "below must be a whole number"),
        ({"below": 129, "dtype": "int8"}, "int8 cannot hold"),
        ({"memory_format": "channel_last"}, "did you mean 'channels_last'"),
        ({"memory_format": "channels_last"}, "needs 4 dimensions"),
        ({"memory_format": "contiguous_format", "strides": [1, 2]}, "keep one"),
        ({"strides": [1]}, "strides must be 2 whole numbers"),
        ({"strides": [-3, 1]}, "of zero or more"),
        ({"strides": [2, 1]}, "make dimensions overlap"),
        ({"strided": "no"}, "true or false"),
    ],
)
def test_what_cannot_be_honoured_is_refused(description, message):
    with pytest.raises(ValueError, match=message):
        received({"shape": [2, 3], **description})


def test_a_misspelt_setting_is_not_taken_for_a_tensor():
    def operator(x, y, window=(1,)):
        return x + y

    with pytest.raises(ValueError, match="a tensor that it needs is not among the inputs"):
        paceline.run_performance_test(operator, [{"x": [2], "windw": [2]}], backend="numpy")


def test_the_config_reaches_each_tensor_of_a_list():
    column_major = {"shape": [2, 3], "strides": [1, 2]}
    suite, [case] = numpy_cases("concatenate", [{"arrays": [column_major, [2, 3]]}])
    [arrays] = suite.build(case["recipe"]).call.args
    assert [array.strides for array in arrays] == [(4, 8), (12, 4)]
    shown = opperf_inputs(case["recipe"]["arguments"])
    assert shown == {"arrays": [{"shape": (2, 3), "strides": (1, 2)}, (2, 3)]}
    with pytest.raises(RequestError, match=r"entry 1 .* unknown key 'stride'"):
        numpy_cases("concatenate", [{"arrays": [{"shape": [2], "stride": [2]}]}])
    with pytest.raises(RequestError, match="an empty list"):
        numpy_cases("concatenate", [])


def test_the_recipe_of_a_dense_tensor_keeps_the_form_that_stored_definitions_digest():
    _, [case] = numpy_cases("negative", [{"x1": [2, 3]}])
    assert case["recipe"]["arguments"] == {
        "x1": {"tensor": [[2, 3], "float32", "signed", [], False]}
    }


def test_two_files_for_one_report_are_refused(repo):
    run = repo.plain("ops", "--backend", "numpy", "-o", "a.md", "--markdown", "b.md")
    assert run.code == 2 and "-o and --markdown name two files" in run.err
