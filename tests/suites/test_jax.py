import pytest
from frameworks import inside

from paceline.suites import shapes

pytestmark = pytest.mark.other_frameworks

OPEN = """
import json, math
import numpy as np
from paceline.suites.adapters import open_framework
from paceline.suites.operators import OperatorSuite
from paceline.suites.opperf import run_performance_test
from paceline.suites.tensors import Tensor
framework = open_framework("jax", "cpu")
"""


def run(*lines):
    return inside("jax", "\n".join([OPEN, *lines]))


def test_a_sample_of_operators_derives_with_the_passes_that_each_has():
    found = run(
        "suite = OperatorSuite(framework, {'dtype': 'float32', 'inputs': {}})",
        "names = 'numpy.add numpy.linalg.inv nn.relu lax.lt numpy.floor numpy.reshape numpy.save'",
        "cases = {name: list(suite.derive(name, 'pr', True)) for name in names.split()}",
        "print(json.dumps({name: sorted({c['params']['pass'] for c in each if 'params' in c})",
        "                  for name, each in cases.items()}))",
    )
    both = ["backward", "forward"]
    assert found == {
        **dict.fromkeys(["numpy.add", "numpy.linalg.inv", "nn.relu"], both),
        **{name: ["forward"] for name in ["lax.lt", "numpy.floor"]},
        **{name: [] for name in ["numpy.reshape", "numpy.save"]},
    }


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_gradient_of_sine_is_cosine_in_the_dtype_asked_for(dtype):
    error, dtypes, compiled, allocated = run(
        f"x = framework.tensor(Tensor([8, 8], '{dtype}'), 0)",
        "call = 'numpy.sin', framework.forms('numpy.sin')[0]",
        "arguments = {call[1].parameters[0].name: x}",
        "forward = framework.forward(*call, arguments)",
        "[gradient] = framework.backward(*call, arguments).call()",
        "error = float(abs(np.asarray(gradient) - np.cos(np.asarray(x))).max())",
        "dtypes = [forward.call()[0].dtype.name, gradient.dtype.name]",
        "allocated = framework.peak_memory(forward.call)",
        "print(json.dumps([error, dtypes, forward.compile_seconds is not None, allocated]))",
    )
    assert error < {"float32": 1e-6, "float64": 1e-14}[dtype]
    assert dtypes == [dtype, dtype]
    assert compiled
    assert allocated == 64 * shapes.ITEM_BYTES[dtype]


def test_run_performance_test_takes_its_functions():
    add, relu, integers = run(
        "import jax, jax.numpy as jnp",
        "pair = [{'lhs': (64, 64), 'rhs': (64, 64)}]",
        "print(json.dumps([",
        "    *run_performance_test(jnp.add, pair, runs=2),",
        "    *run_performance_test(jax.nn.relu, [{'data': (8, 8)}], runs=2),",
        "    *run_performance_test(jnp.add, pair, dtype='int32', warmup=0, runs=2)]))",
    )
    keys = {"inputs", "avg_time_forward_add", "max_storage_mem_alloc_cpu/0"}
    assert set(add["add"][0]) == keys | {"avg_time_backward_add"}
    assert set(integers["add"][0]) == keys
    assert add["add"][0]["max_storage_mem_alloc_cpu/0"] == 16.384
    assert "avg_time_backward_relu" in relu["relu"][0]


def test_the_resnets_are_the_published_ones_and_their_outputs_neither_vanish_nor_vary():
    counts, first, second = run(
        "from paceline.suites.jax.models import weights_of",
        "counts = {name: sum(math.prod(w.shape) for w in weights_of(name) if w.trainable)",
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
        "try: open_framework('jax', 'cuda:99')",
        "except Exception as error: print(json.dumps(repr(error)))",
    )
    assert "Unavailable('there is no device cuda:99" in message
