"""Writes JAX's operators as source for `paceline hunt`, alone and in loops and fusions."""

from __future__ import annotations

from collections.abc import Sequence

from paceline.suites.call_writer import CallWriter, array
from paceline.worker.search import nodes
from paceline.worker.search.nodes import Call, Node

_MODULES = {"jax": nodes.named("jax"), "np": nodes.named("numpy")}
_COMPILED = nodes.definition(
    "compiled",
    """
def compiled(function, *args, around=lambda f: f, **kwargs):
    leaves, tree = jax.tree_util.tree_flatten((args, kwargs))
    arrays = [jax.numpy.asarray(x) for x in leaves if isinstance(x, np.ndarray)]

    def of_arrays(*traced):
        rest = iter(traced)
        given = [next(rest) if isinstance(x, np.ndarray) else x for x in leaves]
        args, kwargs = tree.unflatten(given)
        return function(*args, **kwargs)

    jitted = jax.jit(around(of_arrays))
    jax.block_until_ready(jitted(*arrays))
    return lambda: jax.block_until_ready(jitted(*arrays))
""",
    _MODULES,
)
# By name, a function of `f`, which is the operator, and of its arrays `xs`.
_AROUND = {
    "under_vmap": "jax.vmap(f)(*xs)",
    "inside_a_loop": "jax.lax.map(lambda row: f(*row), xs)",
    "fused_with_a_sum": "jax.numpy.tanh(f(xs[0] + xs[0], *xs[1:])).sum(-1)",
    "with_its_gradient": "jax.grad(lambda x: f(x, *xs[1:]).sum())(xs[0])",
}
_VECTOR, _INTEGERS = array(2000), array(2000, dtype="int32", high=1999, label=1)
_ROWS, _SQUARE = array(200, 16, label=2), array(16, 16, label=3)
# The function that each composition tests, its source, and its arrays.
_COMPOSITIONS = (
    (
        "lax.while_loop",
        "lambda x: jax.lax.while_loop(lambda s: s[0] < len(x), "
        "lambda s: (s[0] + 1, s[1] + x[s[0]]), (0, x[0]))",
        [_VECTOR],
    ),
    (
        "lax.fori_loop",
        "lambda x: jax.lax.fori_loop(0, len(x), lambda i, s: s + x[i], x[0])",
        [_VECTOR],
    ),
    (
        "lax.fori_loop",
        "lambda x: jax.lax.fori_loop(1, len(x), lambda i, y: y.at[i].add(y[i - 1]), x)",
        [_VECTOR],
    ),
    ("lax.scan", "lambda x: jax.lax.scan(lambda s, row: (s + row, s), x[0], x)", [_VECTOR]),
    (
        "lax.scan",
        "lambda x, w: jax.lax.scan(lambda h, row: (jax.numpy.tanh(h @ w + row), h), x[0], x)",
        [_ROWS, _SQUARE],
    ),
    ("lax.map", "lambda x: jax.lax.map(lambda row: (row * row).sum(), x)", [_ROWS]),
    (
        "lax.cond",
        "lambda x: jax.lax.map(lambda v: jax.lax.cond(v > x[0], abs, jax.numpy.negative, v), x)",
        [_VECTOR],
    ),
    (
        "lax.switch",
        "lambda i: jax.lax.map(lambda v: jax.lax.switch(v % 2, [abs, jax.numpy.sign], v), i)",
        [_INTEGERS],
    ),
    ("lax.associative_scan", "lambda x: jax.lax.associative_scan(jax.numpy.add, x)", [_VECTOR]),
    ("lax.gather", "lambda x, i: x[i]", [_VECTOR, _INTEGERS]),
    ("lax.scatter", "lambda x, i: x.at[i].set(x)", [_VECTOR, _INTEGERS]),
    ("lax.scatter_add", "lambda x, i: x.at[i].add(x)", [_VECTOR, _INTEGERS]),
    (
        "lax.reduce_window",
        "lambda x: jax.lax.reduce_window(x, 0.0, jax.lax.add, (2, 2), (1, 1), 'VALID')",
        [_ROWS],
    ),
    ("random.normal", "lambda x: jax.random.normal(jax.random.PRNGKey(0), x.shape)", [_VECTOR]),
    ("random.permutation", "lambda x: jax.random.permutation(jax.random.PRNGKey(0), x)", [_VECTOR]),
    ("jit", "lambda x: (jax.numpy.exp(-x * x) * x + 1).sum(0)", [_ROWS]),
    ("jit", "lambda x, w: jax.nn.softmax(x @ w @ x.T) @ x", [_ROWS, _SQUARE]),
    ("grad", "jax.grad(lambda w, x: jax.nn.relu(jax.nn.relu(x @ w) @ w).sum())", [_SQUARE, _ROWS]),
    ("vmap", "jax.vmap(lambda row: row @ jax.numpy.outer(row, row))", [_ROWS]),
    ("jacfwd", "jax.jacfwd(lambda w: jax.numpy.sin(w) @ w)", [_SQUARE]),
)


class Writer(CallWriter):
    """Writes calls that are compiled before they are timed, as in `jax.ops`."""

    dtypes = ("float32", "int32", "float16", "bfloat16", "uint8", "bool", "complex64")

    def function(self, operator: str) -> Node:
        dotted = self.dotted_name(operator)
        return nodes.named(dotted, dotted.rpartition(".")[0])

    def contexts(self) -> Sequence[Node]:
        source = (
            "def {}(*args, **kwargs):\n"
            "    return compiled(*args, around=lambda f: lambda *xs: {}, **kwargs)"
        )
        variables = {"compiled": _COMPILED}
        others = (
            nodes.definition(n, source.format(n, body), variables) for n, body in _AROUND.items()
        )
        return [_COMPILED, *others]

    def compositions(self) -> Sequence[Call]:
        return [
            self.prepared(
                f"jax.{name}",
                nodes.call(_COMPILED, [nodes.definition("", source, _MODULES), *arrays]),
            )
            for name, source, arrays in _COMPOSITIONS
        ]
