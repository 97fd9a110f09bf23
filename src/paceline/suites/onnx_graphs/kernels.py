"""The shared kernels, each as the smallest graph that computes it."""

from __future__ import annotations

from paceline.suites.onnx_graphs.graph import Graph, Network


def gemm(graph: Graph, m: int, n: int, k: int) -> Network:
    return graph.finish(graph.node("MatMul", graph.input(m, k), graph.input(k, n)), m, n)


def gemv(graph: Graph, m: int, k: int) -> Network:
    return graph.finish(graph.node("MatMul", graph.input(m, k), graph.input(k)), m)


def conv2d(graph: Graph, batch: int, channels: int, size: int, window: int) -> Network:
    image = (batch, channels, size, size)
    # Constant, as in a model: only then does a runtime pick the kernel that models get.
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
