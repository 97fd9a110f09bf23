import pytest
from frameworks import inside

pytestmark = pytest.mark.other_frameworks

CATALOG = """
import json
from paceline.suites import shapes
from paceline.suites.catalog import BuiltInSuite

def suite(kind, files=()):
    settings = dict(ctx="cpu", dtype="float32", inputs={}, imports=[], onnx=files, profiler=False)
    return BuiltInSuite(f"tvm.{kind}", settings)
"""


def run(code):
    return inside("tvm", f"exec({CATALOG!r})\nif True:{code}")


def test_every_operator_of_its_models_is_measured():
    counted, published, measured = run("""
        import tvm
        from paceline.suites.onnx_graphs.listing import model_network
        from paceline.suites.tvm.models import import_network
        counted, used = {}, set()

        def note(node):
            if isinstance(node, tvm.ir.Op):
                used.add(node.name.partition(".")[2])

        for name in shapes.PARAMETERS:
            network = model_network(shapes.Model(name, 1, 32, "float32", "pr"), unrolled=True)
            counted[name] = network.parameters
            module = import_network(network)[0]
            tvm.relax.analysis.post_order_visit(module["main"], note)
            # The front end lowers a few operators at once, to functions named after them.
            used.update(each.name_hint.rstrip("0123456789") for each in module.get_global_vars())
        used -= {"main", "call_tir", "shape_of", "shape_to_tensor"}
        built = suite("ops")
        measured = {name: "params" in built.derive(name, "pr", True)[0] for name in used}
        print(json.dumps([counted, shapes.PARAMETERS, measured]))
    """)
    assert counted == published
    assert {"nn.conv2d", "matmul", "sigmoid", "nn.softmax"} <= set(measured)
    assert [name for name in measured if not measured[name]] == []


def test_the_unrolled_lstm_agrees_with_onnxs_reference():
    assert (
        run("""
        from onnx.reference import ReferenceEvaluator
        from paceline.suites.onnx_graphs.listing import model_network
        from paceline.suites.tvm.compiling import Program
        from paceline.suites.tvm.models import import_network
        row = shapes.Model("lstm", 2, 3, "float32", "pr")
        whole = model_network(row)
        (expected,) = ReferenceEvaluator(whole.model).run(None, whole.feeds)
        found = Program(*import_network(model_network(row, unrolled=True))).work().call().numpy()
        print(float(abs(found - expected).max()))
    """)
        < 1e-4
    )


def test_kernels_name_their_target():
    found = run("""
        built = suite("kernels")
        print(json.dumps([built.derive(key, "pr", True) for key in built.subjects("pr")["subjects"]]))
    """)
    assert found
    for (case,) in found:
        assert case["implementation"].startswith("llvm ")
        assert any(case["outputs"]["numbers"])


def test_a_users_file(tmp_path):
    path = str(tmp_path / "mine.onnx")
    (case,) = run(f"""
        import onnx
        from onnx import helper
        x, y = (helper.make_tensor_value_info(name, 1, ["batch", 5]) for name in "xy")
        graph = helper.make_graph([helper.make_node("Softmax", ["x"], ["y"])], "g", [x], [y])
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), {path!r})
        print(json.dumps(suite("models", [{path!r}]).derive("mine[mode=inference]", "pr", True)))
    """)
    assert sum(case["outputs"]["numbers"]) == pytest.approx(1, abs=1e-3)


def test_run_performance_test_takes_functions_operators_and_names():
    found = run("""
        import tvm.relax
        from paceline.suites.opperf import run_performance_test
        operators = [tvm.relax.op.add, tvm.ir.Op.get("relax.add"), "tvm.add"]
        inputs = [{"x1": (64, 64), "x2": (64, 64)}]
        print(json.dumps(run_performance_test(operators, inputs, profiler="native")))
    """)
    keys = {"inputs", "avg_time_forward_add", "max_storage_mem_alloc_cpu/0"}
    assert [set(result["add"][0]) for result in found] == [keys] * 3


def test_a_missing_device_is_an_error():
    assert "there is no device cuda:0" in run("""
        from paceline.suites.opperf import run_performance_test
        try:
            run_performance_test("tvm.add", ctx="cuda")
        except ValueError as error:
            print(json.dumps(str(error)))
    """)
