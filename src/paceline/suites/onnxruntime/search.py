"""Writes ONNX Runtime's operators as source for `paceline hunt`, alone and in loops and fusions."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from paceline.suites.call_writer import CallWriter, array
from paceline.suites.framework import Form
from paceline.suites.onnx_graphs.graph import IR_VERSION, OPSET
from paceline.suites.onnxruntime import schemas
from paceline.worker.search import nodes
from paceline.worker.search.nodes import Call, Node

_MODULES = {name: nodes.named(name) for name in ("onnx", "onnxruntime")}
_MODULES["np"] = nodes.named("numpy")
_SESSION_CALL = nodes.definition(
    "session_call",
    f"""
def session_call(nodes, arrays, constants=(), opsets=()):
    feeds = {{name: array for name, array in arrays.items() if name not in constants}}
    kind = onnx.helper.np_dtype_to_tensor_dtype
    graph = onnx.helper.make_graph(
        nodes,
        "main",
        [onnx.helper.make_tensor_value_info(n, kind(a.dtype), a.shape) for n, a in feeds.items()],
        [onnx.ValueInfoProto(name=name) for name in nodes[-1].output],
        [onnx.numpy_helper.from_array(arrays[name], name) for name in constants],
    )
    opsets = [onnx.helper.make_opsetid(*each) for each in {{"": {OPSET}, **dict(opsets)}}.items()]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version={IR_VERSION})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    providers = ["CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers)
    return lambda: session.run(None, feeds)
""",
    _MODULES,
)
_ONE_NODE = nodes.definition(
    "one_node",
    """
def one_node(operator, constant=False, **arguments):
    name, opset, domain, outputs = operator
    arrays, inputs, dtypes = {}, [], {}
    for formal in onnx.defs.get_schema(name, opset, domain).inputs:
        given = arguments.pop(formal.name, None)
        for value in given if isinstance(given, list) else [given]:
            inputs.append("" if value is None else f"input{len(inputs)}")
            if value is not None and not isinstance(value, np.ndarray):
                usual = "float32" if isinstance(value, float) else None
                value = np.array(value, dtypes.get(formal.type_str, usual))
            if value is not None:
                arrays[inputs[-1]], dtypes[formal.type_str] = value, value.dtype
    while inputs and not inputs[-1]:
        inputs.pop()
    outputs = [f"output{number}" for number in range(outputs)]
    node = onnx.helper.make_node(name, inputs, outputs, domain=domain, **arguments)
    return session_call([node], arrays, list(arrays)[1:] if constant else [], {domain: opset})
""",
    {"session_call": _SESSION_CALL},
)
_WITH_CONSTANTS = nodes.definition(
    "with_constant_inputs",
    "def with_constant_inputs(*args, **kwargs):\n"
    "    return one_node(*args, constant=True, **kwargs)",
    {"one_node": _ONE_NODE},
)
_FROM_TEXT = nodes.definition(
    "from_text",
    """
def from_text(text, **arrays):
    nodes = onnx.parser.parse_graph("main () => () {" + text + "}").node
    return session_call(nodes, arrays, [name for name in arrays if name != "x"])
""",
    {"session_call": _SESSION_CALL, "onnx": nodes.named("onnx", "onnx.parser")},
)
_ROWS = {"x": array(200, 64)}
_DENSE = {**_ROWS, "w": array(64, 64, label=1), "b": array(64, label=2)}
_IMAGE = {"x": array(2, 8, 32, 32), "w": array(8, 8, 3, 3, label=1), "b": array(8, label=2)}
_COUNT = "n = Size(x) yes = Constant <value = bool {1}> () s = ReduceSum <keepdims = 0> (x)"
# The operator that each composition tests, its nodes in ONNX's text format, and its arrays.
_COMPOSITIONS = (
    ("MatMul", "p = MatMul(x, w) s = Add(p, b) y = Relu(s)", _DENSE),
    ("MatMul", "t = Transpose(x) s = MatMul(x, t) p = Softmax(s) y = MatMul(p, x)", _ROWS),
    ("Conv", "c = Conv(x, w) n = BatchNormalization(c, b, b, b, b) y = Relu(n)", _IMAGE),
    ("Conv", "c = Conv(x, w, b) y = MaxPool <kernel_shape = [2, 2]> (c)", _IMAGE),
    ("Sigmoid", "s = Sigmoid(x) y = Mul(x, s)", _ROWS),
    ("LayerNormalization", "s = Add(x, x) y = LayerNormalization(s, b, b)", _DENSE),
    (
        "Loop",
        f"{_COUNT} y = Loop(n, yes, s) <body = step (int64 i, bool go, float a) => "
        "(bool on, float b) { on = Identity(go) b = Tanh(a) }>",
        {"x": array(500)},
    ),
    (
        "Scan",
        "y = Scan(b, x) <num_scan_inputs = 1, body = step (float[N] h, float[N] row) => "
        "(float[N] next) { s = Add(h, row) next = Tanh(s) }>",
        _DENSE,
    ),
)


class Writer(CallWriter):
    """Writes calls that each run a session of their own, on one thread."""

    dtypes = ("float32", "float64", "float16", "int64", "int32", "int8", "uint8", "bool")

    def contexts(self) -> Sequence[Node]:
        return [_ONE_NODE, _WITH_CONSTANTS]

    def call(self, operator: str, form: Form, arguments: dict[str, Node]) -> Call:
        schema, name = self.framework.target(operator), self.dotted_name(operator)
        # A variadic output is split in two, as the suite's families do it.
        outputs = schemas.output_count(schema, {"num_outputs": 2})
        identity = nodes.literal((operator, schemas.opset_of(schema), schema.domain, outputs))
        kinds = {each.name: each.kind for each in form.parameters}
        given = {
            key: node._replace(text=repr(float(node.text)))
            if kinds[key] == "float" and node.text.isdigit()
            else node
            for key, node in arguments.items()
        }
        return self.prepared(name, nodes.call(_ONE_NODE, [identity], given, name))

    def documented_values(self, operator: str) -> Mapping[str, list[Node]]:
        found = {}
        for name, each in self.framework.target(operator).attributes.items():
            if each.type.name == "STRING":
                words = re.findall(r"""['"`]([A-Za-z_]+)['"`]|\b([A-Z_]{4,})\b""", each.description)
                found[name] = [nodes.literal(word) for word in dict.fromkeys(map("".join, words))]
        return found

    def compositions(self) -> Sequence[Call]:
        return [
            self.prepared(
                self.dotted_name(name), nodes.call(_FROM_TEXT, [nodes.literal(text)], arrays)
            )
            for name, text, arrays in _COMPOSITIONS
        ]
