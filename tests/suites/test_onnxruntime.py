import pytest
from frameworks import inside

CATALOG = """
import json
from paceline.suites.catalog import BuiltInSuite

def suite(kind, dtype="float32", files=()):
    settings = dict(ctx="cpu", dtype=dtype, inputs={}, imports=[], onnx=files, profiler=False)
    return BuiltInSuite(f"onnxruntime.{kind}", settings)

def derived(built, tier="pr"):
    return {key: built.derive(key, tier, True) for key in built.subjects(tier)["subjects"]}
"""


def run(code):
    return inside("onnxruntime", f"exec({CATALOG!r})\nif True:{code}")


def test_operators_come_from_the_registry():
    found = run("""
        print(json.dumps(derived(suite("ops"))))
    """)
    measured = {name for name, cases in found.items() if any("params" in each for each in cases)}
    assert len(measured) >= 150
    assert {"Add", "Conv", "LSTM", "Gelu", "Resize", "TopK"} <= measured
    assert not {"Identity", "Shape", "Constant", "Reshape"} & measured
    assert all(found[name][0]["left_out"] for name in set(found) - measured)


def test_models_have_the_published_parameter_counts():
    counted, published = run("""
        from paceline.suites import shapes
        from paceline.suites.onnx_graphs.listing import model_network
        rows = [shapes.Model(name, 1, 32, "float32", "pr") for name in shapes.PARAMETERS]
        counted = {row.name: model_network(row).parameters for row in rows}
        print(json.dumps([counted, shapes.PARAMETERS]))
    """)
    assert counted == published


def test_kernels_and_models_give_the_same_modest_outputs_in_every_process():
    code = """
        print(json.dumps({**derived(suite("kernels")), **derived(suite("models"))}))
    """
    found = run(code)
    assert found == run(code)
    for (case,) in found.values():
        assert 1e-4 < max(map(abs, case["outputs"]["numbers"])) < 100
        assert case["implementation"].startswith("CPUExecutionProvider: ")


def test_a_dtype_without_kernels_is_left_out():
    found = run("""
        print(json.dumps(derived(suite("models", "bfloat16"))))
    """)
    assert all("bfloat16" in case["left_out"] for (case,) in found.values())


def test_a_users_file_with_open_sizes_and_external_weights(tmp_path):
    (case,) = run(f"""
        import os, numpy as np, onnx
        from onnx import helper
        os.chdir({str(tmp_path)!r})
        os.mkdir("models")
        graph = helper.make_graph(
            [helper.make_node("Gather", ["table", "tokens"], ["y"])], "g",
            [helper.make_tensor_value_info("tokens", 7, ["batch", "length"])],
            [helper.make_tensor_value_info("y", 1, None)],
            [onnx.numpy_helper.from_array(np.full((2, 1), 3, np.float32), "table")],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
        onnx.save(model, "models/mine.onnx", save_as_external_data=True, size_threshold=0)
        built = suite("models", files=["models/mine.onnx"])
        print(json.dumps(built.derive("mine[mode=inference]", "pr", True)))
    """)
    assert (case["tier"], case["work"]) == ("pr", {"items": 1})
    assert case["outputs"]["numbers"] == [3] * 64


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "there is no ONNX file"), (b"", "not an ONNX model"), (b"text", "not an ONNX model")],
)
def test_a_bad_file_is_refused(tmp_path, content, message):
    path = tmp_path / "mine.onnx"
    if content is not None:
        path.write_bytes(content)
    assert message in run(f"""
        from paceline.suites.adapters import open_framework
        from paceline.suites.framework import Unavailable
        try:
            open_framework("onnxruntime", "cpu").models("float32", [{str(path)!r}])
        except Unavailable as error:
            print(json.dumps(str(error)))
    """)


def test_run_performance_test_takes_names_schemas_and_attributes():
    add, convolution, total = run("""
        import onnx
        from paceline.suites.opperf import run_performance_test as test
        image = {"X": (1, 4, 16, 16), "W": (4, 4, 3, 3), "strides": (2, 2)}
        print(json.dumps([
            *test("onnxruntime.Add", inputs=[{"A": (1024, 1024), "B": (1024, 1024)}], runs=2),
            *test(onnx.defs.get_schema("Conv"), inputs=[image], profiler="native"),
            *test("onnxruntime.ReduceSum", inputs=[{"data": (8, 8), "axes": [1], "keepdims": 0}]),
        ]))
    """)
    (row,) = add["Add"]
    assert set(row) == {"inputs", "avg_time_forward_Add", "max_storage_mem_alloc_cpu/0"}
    assert 3000 < row["max_storage_mem_alloc_cpu/0"] < 9000  # its output, which an arena would hide
    assert convolution["Conv"][0]["inputs"]["strides"] == [2, 2]
    assert "avg_time_forward_ReduceSum" in total["ReduceSum"][0]


def test_a_missing_device_is_an_error():
    assert "there is no device cuda:99" in run("""
        from paceline.suites.opperf import run_performance_test
        try:
            run_performance_test("onnxruntime.Add", ctx="cuda:99")
        except ValueError as error:
            print(json.dumps(str(error)))
    """)


def test_a_graph_that_the_runtime_has_no_kernel_for_is_left_out():
    reason = run("""
        from paceline.suites.framework import LeftOut
        from paceline.suites.onnx_graphs.graph import Graph
        from paceline.suites.onnxruntime.sessions import prepare
        graph = Graph("float64")
        try:
            prepare(graph.finish(graph.node("LRN", graph.input(1, 3, 4, 4), size=3), 1, 3, 4, 4), "cpu")
        except LeftOut as reason:
            print(json.dumps(str(reason)))
    """)
    assert reason.startswith("ONNX Runtime cannot run it: Could not find an implementation for LRN")


def test_recorded_nodes_all_run_in_as_few_sessions_as_their_weights_allow():
    code = """
        import collections, json, os, tempfile
        import numpy as np, onnxruntime
        from paceline.suites.onnxruntime.replay import Node, graphs_of
        from paceline.suites.onnxruntime.traces import node_events

        def product(rows):
            values = [np.ones((1, rows), "float32"), np.ones((rows, 2048), "float32")]
            return Node("MatMul", ("", 18), 1, 2, "fw", "y", values, {})

        relu = Node("Relu", ("", 18), 1, 5, "f", "y", [np.ones(4, "float32")], {})
        ran = []
        for graph in graphs_of([(relu, 5), (product(4), 3), (product(4096), 6)]):
            options = onnxruntime.SessionOptions()
            with tempfile.TemporaryDirectory() as folder:
                options.enable_profiling, options.profile_file_prefix = True, os.path.join(folder, "p")
                session, run = graph.open(options)
                run()
                nodes = collections.Counter(event["name"][0] for event in node_events(session))
            ran.append([graph.runs, nodes, session.get_session_options().intra_op_num_threads])
        print(json.dumps(ran))
    """
    assert inside("onnxruntime", code) == [[1, {"0": 5, "1": 3}, 1], [3, {"2": 2}, 1]]
