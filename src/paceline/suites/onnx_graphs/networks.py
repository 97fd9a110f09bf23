"""The shared kernels and models as ONNX graphs.

Each public function builds the one that it is named after. A kernel is the smallest graph that
computes it. Batch normalisation is left for the framework to fold.
"""

from __future__ import annotations

from paceline.suites import shapes
from paceline.suites.onnx_graphs.graph import Graph, Network
from paceline.suites.shapes import (
    CLASSES,
    HEADS,
    HIDDEN,
    MOBILE_STAGES,
    RESNET_BLOCKS,
    VOCABULARY,
    WIDTH,
)

# The gain of a residual branch's last layer. Without training, the sums would otherwise grow with
# each block.
_BRANCH_GAIN = 0.3


def gemm(graph: Graph, m: int, n: int, k: int) -> Network:
    """Build the product of an m×k matrix and a k×n matrix."""
    return graph.finish(graph.node("MatMul", graph.input(m, k), graph.input(k, n)), m, n)


def gemv(graph: Graph, m: int, k: int) -> Network:
    """Build the product of an m×k matrix and a vector."""
    return graph.finish(graph.node("MatMul", graph.input(m, k), graph.input(k)), m)


def conv2d(graph: Graph, batch: int, channels: int, size: int, window: int) -> Network:
    image = (batch, channels, size, size)
    # The weights are constant, since only then does a runtime pick the kernel that models get.
    weights = graph.weight([channels, channels, window, window], (channels * window**2) ** -0.5)
    output = graph.node(
        "Conv", graph.input(*image), weights, kernel_shape=[window] * 2, pads=[window // 2] * 4
    )
    return graph.finish(output, *image)


def attention(graph: Graph, batch: int, heads: int, length: int, width: int) -> Network:
    shape = (batch, heads, length, width)
    query, key, value = (graph.input(*shape) for _ in range(3))
    return graph.finish(graph.attention(query, key, value, width), *shape)


def softmax(graph: Graph, rows: int, columns: int) -> Network:
    return graph.finish(graph.node("Softmax", graph.input(rows, columns), axis=-1), rows, columns)


def _conv_and_norm(
    graph: Graph,
    x: str,
    in_channels: int,
    out_channels: int,
    window: int,
    stride: int = 1,
    *,
    groups: int = 1,
    gain: float = 2**0.5,
) -> str:
    """Add a convolution and its batch normalisation. The default gain makes up for a ReLU."""
    shape = [out_channels, in_channels // groups, window, window]
    x = graph.node(
        "Conv",
        x,
        graph.weight(shape, (shape[1] * window**2) ** -0.5),
        kernel_shape=[window] * 2,
        strides=[stride] * 2,
        pads=[window // 2] * 4,
        group=groups,
    )
    scale, shift = (
        graph.weight([out_channels], 0.05 * gain, gain),
        graph.weight([out_channels], 0.05),
    )
    mean, variance = (
        graph.statistic([out_channels], 0.05),
        graph.statistic([out_channels], 0.05, 1.0),
    )
    return graph.node("BatchNormalization", x, scale, shift, mean, variance)


def _classify(graph: Graph, x: str, channels: int, batch: int) -> Network:
    """Finish an image model with average pooling and a linear classifier."""
    pooled = graph.node("Flatten", graph.node("GlobalAveragePool", x))
    return graph.finish(graph.linear(pooled, channels, CLASSES), batch, CLASSES)


def _resnet(
    graph: Graph, batch: int, size: int, depths: tuple[int, ...], bottleneck: bool
) -> Network:
    """Build a ResNet with `depths` blocks in its stages."""
    x = graph.node("Relu", _conv_and_norm(graph, graph.input(batch, 3, size, size), 3, 64, 7, 2))
    x = graph.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = 64
    for stage, depth in enumerate(depths):
        inner = 64 * 2**stage
        outer = 4 * inner if bottleneck else inner
        for block in range(depth):
            stride = 2 if stage and not block else 1
            if bottleneck:
                y = graph.node("Relu", _conv_and_norm(graph, x, channels, inner, 1))
                y = graph.node("Relu", _conv_and_norm(graph, y, inner, inner, 3, stride))
            else:
                y = graph.node("Relu", _conv_and_norm(graph, x, channels, inner, 3, stride))
            y = _conv_and_norm(graph, y, inner, outer, 1 if bottleneck else 3, gain=_BRANCH_GAIN)
            if stride != 1 or channels != outer:
                x = _conv_and_norm(graph, x, channels, outer, 1, stride, gain=1.0)
            x, channels = graph.node("Relu", graph.node("Add", x, y)), outer
    return _classify(graph, x, channels, batch)


def resnet18(graph: Graph, batch: int, size: int) -> Network:
    return _resnet(graph, batch, size, RESNET_BLOCKS["resnet18"], bottleneck=False)


def resnet50(graph: Graph, batch: int, size: int) -> Network:
    return _resnet(graph, batch, size, RESNET_BLOCKS["resnet50"], bottleneck=True)


def mobilenet_v2(graph: Graph, batch: int, size: int) -> Network:
    limits = graph.number(0), graph.number(6)

    def relu6(x: str) -> str:
        return graph.node("Clip", x, *limits)

    x, channels = relu6(_conv_and_norm(graph, graph.input(batch, 3, size, size), 3, 32, 3, 2)), 32
    for expansion, outer, blocks, first_stride in MOBILE_STAGES:
        for block in range(blocks):
            inner, stride = channels * expansion, 1 if block else first_stride
            y = relu6(_conv_and_norm(graph, x, channels, inner, 1)) if expansion > 1 else x
            y = relu6(_conv_and_norm(graph, y, inner, inner, 3, stride, groups=inner))
            y = _conv_and_norm(graph, y, inner, outer, 1, gain=_BRANCH_GAIN if block else 1.0)
            x, channels = graph.node("Add", x, y) if block else y, outer
    return _classify(graph, relu6(_conv_and_norm(graph, x, channels, 1280, 1)), 1280, batch)


def lstm(graph: Graph, batch: int, length: int, unrolled: bool = False) -> Network:
    """Build the LSTM language model.

    `unrolled` builds the same function from plain operators, for a framework without an LSTM.
    """
    width = shapes.LSTM_WIDTH
    tokens = graph.input(length, batch, below=VOCABULARY)
    x = graph.node("Gather", graph.weight([VOCABULARY, width], 1.0), tokens)
    for _ in range(shapes.LSTM_LAYERS):
        weights = [graph.weight([1, 4 * width, width], 2 * width**-0.5) for _ in range(2)]
        weights.append(graph.weight([1, 8 * width], 0.05))
        if unrolled:
            x = _unrolled_lstm_layer(graph, x, weights, batch, length)
        else:
            x = graph.node("LSTM", x, *weights, hidden_size=width)
        x = graph.reshape(x, length, batch, width)
    return graph.finish(graph.linear(x, width, VOCABULARY), length, batch, VOCABULARY)


def _unrolled_lstm_layer(graph: Graph, x: str, weights: list[str], batch: int, length: int) -> str:
    """Add one LSTM layer, as plain operators for each step of the sequence."""
    node, width = graph.node, shapes.LSTM_WIDTH
    input_weights, hidden_weights = (
        node("Transpose", graph.reshape(w, 4 * width, width)) for w in weights[:2]
    )
    bias = node("Add", *graph.split(weights[2], 2, axis=1))
    projected = node("MatMul", graph.reshape(x, length * batch, width), input_weights)
    hidden = cell = graph.zeros(batch, width)
    outputs = []
    for step in graph.split(node("Add", projected, bias), length, axis=0):
        gates = graph.split(node("Add", step, node("MatMul", hidden, hidden_weights)), 4, axis=1)
        input_gate, output_gate, forget_gate = (node("Sigmoid", gate) for gate in gates[:3])
        cell = node(
            "Add", node("Mul", forget_gate, cell), node("Mul", input_gate, node("Tanh", gates[3]))
        )
        hidden = node("Mul", output_gate, node("Tanh", cell))
        outputs.append(hidden)
    return node("Concat", *outputs, axis=0)


def transformer(graph: Graph, batch: int, length: int) -> Network:
    """Build the transformer encoder, which classifies a sequence of tokens."""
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
    """Add the layer normalisation of `x + y`."""
    scale, shift = graph.weight([WIDTH], 0.05, 1.0), graph.weight([WIDTH], 0.05)
    return graph.node("LayerNormalization", graph.node("Add", x, y), scale, shift, axis=-1)


def _gelu(graph: Graph, x: str) -> str:
    """Add GELU from plain operators, as exporters do, since its own is newer than the opset."""
    error = graph.node("Erf", graph.node("Div", x, graph.number(2**0.5)))
    doubled = graph.node("Mul", x, graph.node("Add", error, graph.number(1)))
    return graph.node("Mul", doubled, graph.number(0.5))
