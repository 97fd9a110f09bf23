import pytest
from frameworks import inside

from paceline.suites import shapes

pytestmark = pytest.mark.other_frameworks

OPEN = """
import json, math
import mxnet as mx
from paceline.suites.adapters import open_framework
from paceline.suites.operators import OperatorSuite
from paceline.suites.opperf import run_performance_test
from paceline.suites.tensors import Tensor
framework = open_framework("mxnet", "cpu")
"""


def run(*lines):
    return inside("mxnet", "\n".join([OPEN, *lines]))


def test_a_sample_of_operators_derives_with_the_passes_that_each_has():
    listed, found = run(
        "suite = OperatorSuite(framework, {'dtype': 'float32', 'inputs': {}})",
        "names = 'Convolution SequenceLast linalg.det npi.mean floor random.normal adam_update'",
        "cases = {name: list(suite.derive(name, 'pr', True)) for name in names.split()}",
        "passes = {name: sorted({c['params']['pass'] for c in each if 'params' in c})",
        "          for name, each in cases.items()}",
        "print(json.dumps([list(framework.operators()), passes]))",
    )
    both = ["backward", "forward"]
    assert found == {
        **dict.fromkeys(["Convolution", "SequenceLast", "linalg.det", "npi.mean"], both),
        **{name: ["forward"] for name in ["floor", "random.normal"]},
        "adam_update": [],
    }
    assert set(found) <= set(listed)
    assert {"Concat", "concat", "_backward_sin"} & set(listed) == {"Concat"}


def test_the_gradient_of_a_square_is_twice_the_input_on_every_call():
    errors = run(
        "x = framework.tensor(Tensor([8, 8], 'float32'), 0)",
        "heads = framework.tensor(Tensor([8, 8], 'float32', 'unit'), 0)",
        "call = framework.backward('square', framework.forms('square')[0], {'data': x}).call",
        "errors = [(call()[0] - 2 * x * heads).abs().max().asscalar() for _ in range(2)]",
        "print(json.dumps([float(error) for error in errors]))",
    )
    assert max(errors) < 1e-6


def test_run_performance_test_takes_opperfs_arguments():
    convolution, add, integers = run(
        "pair = [{'lhs': (64, 64), 'rhs': (64, 64)}]",
        "layer = {'data': (2, 3, 32, 32), 'weight': (8, 3, 3, 3), 'bias': (8,),",
        "         'kernel': (3, 3), 'num_filter': 8}",
        "print(json.dumps([",
        "    *run_performance_test(mx.nd.Convolution, [layer], profiler='native', runs=2,",
        "),",
        "    *run_performance_test(mx.nd.add, pair, ctx=mx.cpu(), runs=2),",
        "    *run_performance_test(mx.nd.add, pair, dtype='int32', warmup=0, runs=2)]))",
    )
    keys = {"inputs", "avg_time_forward_add", "max_storage_mem_alloc_cpu/0"}
    assert set(add["add"][0]) == keys | {"avg_time_backward_add"}
    assert set(integers["add"][0]) == keys
    assert "avg_time_backward_Convolution" in convolution["Convolution"][0]
    # Its own output, whatever ran before it.
    assert add["add"][0]["max_storage_mem_alloc_cpu/0"] == pytest.approx(16.384, abs=0.01)


def test_the_resnets_are_the_published_ones_and_their_outputs_neither_vanish_nor_vary():
    counts, first, second = run(
        "from paceline.suites.mxnet.models import resnet",
        "counts = {name: sum(map(math.prod, resnet(name).infer_shape(data=(1, 3, 64, 64))[0][1:]))",
        "          for name in ('resnet18', 'resnet50')}",
        "entry = next(iter(framework.models('float32', [])))",
        "outputs = [framework.sample(entry.build().call(), 64) for _ in range(2)]",
        "print(json.dumps([counts, *outputs]))",
    )
    assert counts == {name: shapes.PARAMETERS[name] for name in ("resnet18", "resnet50")}
    assert first == second
    assert 0.3 < max(map(abs, first)) < 30


def test_a_missing_device_is_refused():
    message = run(
        "try: open_framework('mxnet', 'cuda:99')",
        "except Exception as error: print(json.dumps(repr(error)))",
    )
    assert "Unavailable('there is no device cuda:99" in message


def test_profiling_deletes_no_null_device_and_leaves_no_file(tmp_path):
    (tmp_path / "null").touch()
    inside(
        "mxnet",
        f"""
        import os, tempfile, mxnet as mx, paceline
        os.devnull, tempfile.tempdir = {str(tmp_path / "null")!r}, {str(tmp_path)!r}
        paceline.run_performance_test(mx.nd.relu, [dict(data=(4, 4))], profiler="native", runs=1)
        print(0)
        """,
    )
    assert [path.name for path in tmp_path.iterdir()] == ["null"]
