import json

import pytest
from frameworks import inside, python_of

from paceline.suites.shapes import PARAMETERS

CUSTOM = """
import os, torch

@torch.library.custom_op("mine::cube", mutates_args=())
def cube(x: torch.Tensor, scale: float) -> torch.Tensor:
    return x**3 * scale

cube.register_autograd(lambda ctx, grad: (grad * 3, None))

@torch.library.custom_op("mine::crash", mutates_args=())
def crash(x: torch.Tensor) -> torch.Tensor:
    os.abort()
"""


def test_the_registry_gives_hundreds_of_operators_forward_and_backward():
    found = inside(
        "torch",
        """
        import json
        from paceline.suites.catalog import BuiltInSuite
        suite = BuiltInSuite("torch.ops", dict(ctx="cpu", dtype="float32", inputs={}, imports=[], onnx=[], profiler=False))
        found = {name: suite.derive(name, "pr", True) for name in suite.subjects("pr")["subjects"]}
        print(json.dumps({name: [c.get("left_out") or c["params"]["pass"] for c in each] for name, each in found.items()}))
    """,
    )
    forward, backward = (
        {name for name, each in found.items() if direction in each}
        for direction in ("forward", "backward")
    )
    assert len(forward) >= 560 and len(backward) >= 430 and all(found.values())
    assert {
        "conv2d",
        "layer_norm",
        "scaled_dot_product_attention",
        "max_pool2d",
        "embedding",
        "linalg_cholesky",
    } <= backward
    assert not {"view", "t", "detach", "contiguous", "empty_like", "add_", "size"} & forward


def test_the_models_are_the_real_architectures_and_their_outputs_are_ordinary_numbers():
    found = inside(
        "torch",
        """
        import json, torch
        from paceline.suites.torch import adapter, networks
        with torch.device("meta"):
            counts = {name: sum(p.numel() for p in make().parameters()) for name, make in networks.NETWORKS.items()}
        framework = adapter.Adapter("cpu")
        entries = [entry for entry in framework.models("float32", []) if entry.tier == "pr"]
        print(json.dumps([counts, [max(map(abs, framework.sample(e.build().call(), 50))) for e in entries]]))
    """,
    )
    assert found[0] == PARAMETERS
    assert len(found[1]) == 9 and all(1e-3 < largest < 1e3 for largest in found[1]), found[1]


def test_run_performance_test_takes_pytorchs_own_objects():
    rows = inside(
        "torch",
        """
        import json, torch, paceline
        import torch.nn.functional as F
        def row(operator, inputs, **more):
            [result] = paceline.run_performance_test(operator, inputs and [inputs], warmup=0, runs=1, **more)
            [[found]] = result.values()
            return {key: value for key, value in found.items() if key != "inputs"}
        square = {"lhs": (500, 500), "rhs": (500, 500)}
        print(json.dumps([
            row(torch.add, square),
            row(torch.add, square, dtype=torch.int64, ctx=torch.device("cpu")),
            row(torch.ops.aten.mul.Tensor, square, profiler="native"),
            row(F.conv2d, {"input": (1, 3, 8, 8), "weight": (4, 3, 3, 3), "stride": (2, 2)}),
            row(F.layer_norm, {"input": (4, 8), "normalized_shape": (8,)}),
            row(torch.nn.Linear(8, 2), {"input": (4, 8)}),
            row(torch.cat, {"tensors": [(2, 3), (4, 3)]}, run_backward=False),
            row(torch.log, None),
        ]))
    """,
    )
    memory = [row.pop("max_storage_mem_alloc_cpu/0") for row in rows]
    assert memory[:3] == [1000, 2000, 1000]
    assert rows[0].keys() == {"avg_time_forward_add", "avg_time_backward_add"}
    assert [len(row) for row in rows] == [2, 1, 2, 2, 2, 2, 1, 2]
    assert all(time > 0 for row in rows for time in row.values())


@pytest.mark.long
def test_a_new_operator_needs_no_edit_and_a_crash_costs_only_its_own(repo):
    repo.commit({"my_ops.py": CUSTOM})
    flags = (
        "--python",
        python_of("torch"),
        "--import",
        "my_ops",
        "--samples",
        "1",
        "--opperf",
        "-",
    )
    run = repo.paceline("ops", "--backend", "torch", "-k", "mine.", "--profiler", *flags)
    assert run.code == 3 and {p["benchmark"] for p in run.report["points"]} == {
        "torch.ops.mine.cube"
    }
    assert {(p["params"]["pass"], p["metric"]) for p in run.report["points"]} == {
        (direction, metric)
        for direction in ("forward", "backward")
        for metric in ("time", "compute_time", "peak_memory")
    }
    [failure] = run.report["failures"]
    assert failure["benchmark"] == "torch.ops.mine.crash" and "SIGABRT" in failure["reason"]
    assert json.loads(run.out)[0]["mine.cube"][1]["inputs"] == {"x": [128, 128], "scale": 0.5}


@pytest.mark.long
def test_a_kernel_that_picks_another_implementation_is_pointed_out(repo):
    repo.commit(
        {"switch.py": "import os, torch\ntorch.backends.mkldnn.enabled = 'OFF' not in os.environ"}
    )
    flags = (
        "--python",
        python_of("torch"),
        "--import",
        "switch",
        "--head-env",
        "OFF=1",
        "--threshold",
        "5000%",
        "--budget",
        "30s",
    )
    run = repo.paceline(
        "compare", "--suite", "torch.kernels", "-k", "conv2d[batch=1,channels=64", *flags
    )
    [result] = [result for result in run.report["results"] if result["metric"] == "time"]
    if "oneDNN" not in result["implementations"][0]:
        pytest.skip("this PyTorch has no oneDNN")
    assert "the implementation differs" in run.out and "oneDNN" not in result["implementations"][1]
    assert run.code == 0 and result["throughput"].keys() == {"FLOP/s", "B/s"}


@pytest.mark.long
def test_a_missing_device_is_a_clear_error(repo):
    run = repo.plain(
        "ops", "--backend", "torch", "--python", python_of("torch"), "--ctx", "cuda:99"
    )
    assert run.code == 2 and "no device cuda:99" in run.err


def test_an_operator_object_gets_its_name_in_the_registry():
    names = inside(
        "torch",
        f"""
        import json
        exec({CUSTOM!r})
        from paceline.suites.torch.adapter import Adapter
        aten, mine = torch.ops.aten, torch.ops.mine
        operators = [torch.mul, aten.mul, aten.mul.Scalar, cube, mine.cube, mine.cube.default]
        print(json.dumps([Adapter("cpu").adopt(each) for each in operators]))
    """,
    )
    assert names == ["mul"] * 3 + ["mine.cube"] * 3


def test_a_device_that_an_extension_adds_is_waited_for():
    names = inside(
        "torch",
        """
        import json, types, torch
        from paceline.worker import devices
        torch.utils.rename_privateuse1_backend("npu")
        torch.npu = types.SimpleNamespace(is_initialized=lambda: True, synchronize=lambda: None)
        print(json.dumps([device.name for device in devices.in_use()]))
    """,
    )
    assert "npu" in names


def test_a_python_wrapper_that_replaces_an_operators_function_is_what_is_timed():
    code = """
        import json, torch
        from paceline.suites.catalog import BuiltInSuite
        calls, native = [], torch.cumsum
        torch.cumsum = lambda *given, **named: calls.append(1) or native(*given, **named)
        suite = BuiltInSuite("torch.ops", dict(ctx="cpu", dtype="float32", inputs={}, imports=[], onnx=[], profiler=False))
        case = next(c for c in suite.derive("cumsum", "pr", True) if c["params"]["pass"] == "forward")
        work = suite.build(case["recipe"])
        calls.clear()
        work.call()
        print(json.dumps(len(calls)))
    """
    assert inside("torch", code) == 1
