"""The LSTM language model and the transformer."""

from __future__ import annotations

from paceline.suites import shapes
from paceline.suites.onnx_graphs.graph import Graph, Network
from paceline.suites.shapes import HEADS, HIDDEN, VOCABULARY, WIDTH


def lstm(graph: Graph, batch: int, length: int, unrolled: bool = False) -> Network:
    """`unrolled` is the same function, for a framework that has no LSTM operator."""
    width = shapes.LSTM_WIDTH
    tokens = graph.input(length, batch, below=VOCABULARY)
    x = graph.node("Gather", graph.weight([VOCABULARY, width], 1.0), tokens)
    for _ in range(shapes.LSTM_LAYERS):
        weights = [graph.weight([1, 4 * width, width], 2 * width**-0.5) for _ in range(2)]
        weights.append(graph.weight([1, 8 * width], 0.05))
        if unrolled:
            x = _steps(graph, x, weights, batch, length)
        else:
            x = graph.node("LSTM", x, *weights, hidden_size=width)
        x = graph.reshape(x, length, batch, width)
    return graph.finish(graph.linear(x, width, VOCABULARY), length, batch, VOCABULARY)


def _steps(graph: Graph, x: str, weights: list[str], batch: int, length: int) -> str:
    node, width = graph.node, shapes.LSTM_WIDTH
    across, along = (node("Transpose", graph.reshape(w, 4 * width, width)) for w in weights[:2])
    bias = node("Add", *graph.split(weights[2], 2, axis=1))
    projected = node("MatMul", graph.reshape(x, length * batch, width), across)
    hidden = cell = graph.zeros(batch, width)
    outputs = []
    for step in graph.split(node("Add", projected, bias), length, axis=0):
        gates = graph.split(node("Add", step, node("MatMul", hidden, along)), 4, axis=1)
        let_in, let_out, keep = (node("Sigmoid", gate) for gate in gates[:3])
        cell = node("Add", node("Mul", keep, cell), node("Mul", let_in, node("Tanh", gates[3])))
        hidden = node("Mul", let_out, node("Tanh", cell))
        outputs.append(hidden)
    return node("Concat", *outputs, axis=0)


def transformer(graph: Graph, batch: int, length: int) -> Network:
    tokens = graph.input(batch, length, below=VOCABULARY)
    words = graph.node("Gather", graph.weight([VOCABULARY, WIDTH], 0.7), tokens)
    positions = graph.weight([shapes.POSITIONS, WIDTH], 0.7)
    x = graph.node("Add", words, graph.node("Gather", positions, graph.integers(range(length))))
    for _ in range(shapes.LAYERS):
        x = _add_and_norm(graph, x, _self_attention(graph, x, batch, length))
        hidden = _gelu(graph, graph.linear(x, WIDTH, HIDDEN))
        x = _add_and_norm(graph, x, graph.linear(hidden, HIDDEN, WIDTH))
    first = graph.node("Gather", x, graph.integers(0), axis=1)
    return graph.finish(graph.linear(first, WIDTH, shapes.LABELS), batch, shapes.LABELS)


def _self_attention(graph: Graph, x: str, batch: int, length: int) -> str:
    def heads() -> str:
        split = graph.reshape(graph.linear(x, WIDTH, WIDTH), batch, length, HEADS, WIDTH // HEADS)
        return graph.node("Transpose", split, perm=[0, 2, 1, 3])

    mixed = graph.attention(heads(), heads(), heads(), WIDTH // HEADS)
    joined = graph.reshape(graph.node("Transpose", mixed, perm=[0, 2, 1, 3]), batch, length, WIDTH)
    return graph.linear(joined, WIDTH, WIDTH)


def _add_and_norm(graph: Graph, x: str, y: str) -> str:
    scale, shift = graph.weight([WIDTH], 0.05, 1.0), graph.weight([WIDTH], 0.05)
    return graph.node("LayerNormalization", graph.node("Add", x, y), scale, shift, axis=-1)


def _gelu(graph: Graph, x: str) -> str:
    """Spelt out as exporters do, since the operator is newer than the opset."""
    error = graph.node("Erf", graph.node("Div", x, graph.number(2**0.5)))
    doubled = graph.node("Mul", x, graph.node("Add", error, graph.number(1)))
    return graph.node("Mul", doubled, graph.number(0.5))
