"""Makes new calls from a valid one, by changing its size, shape, types, values or keywords."""

import math
import random
import re
from collections.abc import Callable, Sequence

from paceline.search import data_source, trees
from paceline.search.corpus import Corpus
from paceline.search.data_source import holds_text, is_array
from paceline.worker.search import nodes
from paceline.worker.search.nodes import Call, Data, Node

MOST_ELEMENTS = 1_000_000
KEEPING_RESULTS = "[{} for _ in range(1000)]"
_MOST_PLAIN_ITEMS = 30_000  # these are made one by one
_SOME_ELEMENTS = 1000  # enough to outweigh a call's overhead, and quick even if quadratic
_SAFE_SECONDS = 0.2  # what a larger call may take if its time is quadratic
_QUICK_SECONDS = 4e-5
_NUMPY_DTYPES = (
    *("float64", "float32", "int64", "complex128") * 2,
    *("float16", "longdouble", "complex64", "int32", "int16", "int8", "uint8", "uint64", "bool"),
    *("object", "str", "datetime64[ns]", "timedelta64[ns]"),
)
_TORCH_DTYPES = ("float32", "float64", "float16", "bfloat16", "int64", "int32", "uint8", "bool")
_PLAIN_DTYPES = ("int64", "float64", "str")
_VALUES = (
    *(nodes.RANDOM, data_source.REPEATED, data_source.DISTINCT, data_source.FEW),
    *(data_source.CONSTANT, data_source.WIDE, data_source.MISSING, data_source.SPARSE),
)
_AXES = ("axis", "axes", "dim", "dims")
_ITERABLE = re.compile(r"iter|seq|items|elements|values|data")
_RANGES = ((0, 1), (-1, 1), (0, 100), (-100, 100))
_MORE_COLUMNS = "{{f'{{k}}{{n}}' if n else k: v for n in range({1}) for k, v in {0}.items()}}"

Choice = tuple[str, str, Node]  # a function, one of its parameters, and a value


def dtypes_for(call: Call, data: Data) -> Sequence[str]:
    """Return the types that are worth trying for some data, the most usual first."""
    known = {nodes.NUMPY: _NUMPY_DTYPES, nodes.TORCH: _TORCH_DTYPES}
    return call.dtypes or known.get(data.container, _PLAIN_DTYPES)


def with_dtype(data: Data, dtype: str) -> Data:
    """Return data of another type, with values that do not all round to one number."""
    is_kept = data.values != nodes.RECORDED or (is_array(data) and dtype == "object")
    data = data._replace(dtype=dtype, values=data.values if is_kept else nodes.RANDOM)
    is_whole = "float" not in dtype and "complex" not in dtype and dtype != "longdouble"
    if is_whole and (data.high - data.low < 3 or (dtype[0] == "u" and data.low < 0)):
        return data._replace(low=1, high=100)
    return data


class Variations:
    """Draws variations at random. Many are invalid, which one quick call on base shows."""

    def __init__(self, corpus: Corpus, rng: random.Random) -> None:
        self._corpus, self._rng = corpus, rng
        weights: dict[Callable[[Call, float], Call], float] = {
            self._change_keyword: 5,
            self._change_dtype: 4,
            self._redraw_arrays: 6,
            self.grow: 2,
            self._change_shape: 2,
            self._change_values: 2,
            self._change_one_length: 1.5,
            self._change_layout: 1.5,
            self._change_context: 1.5,
            self._scale_number: 1,
            self._scalar_to_array: 1,
            self._use_maker: 1,
            self._change_order: 0.7,
            self._shrink: 0.5,
            self._repeat_items: 0.7,
            self._iterable_to_list: 0.7,
            self._add_columns: 0.5,
            self._pass_twice: 0.3,
            self._change_container: 0.3,
            self._keep_results: 0.2,
        }
        self._changes, self._weights = list(weights), list(weights.values())

    def vary(self, call: Call, seconds: float) -> Call:
        """Return a call that differs in one or a few ways from one that takes `seconds`."""
        wanted = self._rng.choice((1, 1, 1, 2, 2, 3))
        for change in dict.fromkeys(self._rng.choices(self._changes, self._weights, k=12)):
            changed = change(call, seconds)
            wanted -= changed != call
            if trees.element_count(changed) > trees.element_count(call):
                seconds = _SAFE_SECONDS  # so that it does not grow twice without being timed
            call = changed
            if not wanted:
                break
        return call

    def grow(self, call: Call, seconds: float) -> Call:
        """Return the call on a larger input, as much larger as is safe."""
        rng, all_data = self._rng, [each for each in trees.data_of(call) if any(each.shape)]
        has_count = any(node.kind == nodes.SIZE for _, node in trees.parts(call.node))
        if not (all_data or has_count):
            ways = [self._use_maker, self._scale_number, self._scalar_to_array, self._repeat_items]
            ways.append(self._iterable_to_list)
            grown = (way(call, seconds) for way in rng.sample(ways, len(ways)))
            return next((each for each in grown if each != call), call)
        count = max(1, trees.element_count(call))
        factor = _safe_factor(seconds)
        if not all_data or count > math.prod(all_data[0].shape):
            return trees.resize(call, count, _rounded(min(count * factor, _MOST_PLAIN_ITEMS)))
        main = all_data[0] if rng.random() < 0.8 else rng.choice(all_data)
        old = rng.choice(
            [length for length in (main.shape[0], *main.shape, max(main.shape)) if length]
        )
        # A short list beside arrays is more often a setting than data of the same length.
        arrays = [each for each in all_data if is_array(each) or each == main]
        chosen = [each for each in rng.choice((all_data, all_data, arrays)) if old in each.shape]
        first_only = rng.random() < 0.4 and not main.structure
        power = 1 if first_only else max(each.shape.count(old) for each in chosen)
        to_arrays = self._corpus.has_numpy and rng.random() < 0.85
        most = MOST_ELEMENTS if to_arrays or all(map(is_array, chosen)) else _MOST_PLAIN_ITEMS
        new = _rounded(
            old * min(factor, max(most / 20 / count, min(5, most / count))) ** (1 / power)
        )
        if new <= old:
            return call
        whole_values = rng.choice(
            (nodes.RECORDED, nodes.RANDOM, *[data_source.REPEATED] * 2, data_source.DISTINCT)
        )
        renewed = {each: _with_new_values(each, whole_values, to_arrays) for each in chosen}
        if rng.random() < 0.6:  # a few numbers in a test are often in order by chance
            renewed = {
                old: new._replace(order="") if old.recorded else new for old, new in renewed.items()
            }
        call = trees.change_data(call, chosen, renewed.__getitem__)
        with_numbers = old > 16 or rng.random() < 0.3
        return trees.resize(call, old, new, list(renewed.values()), with_numbers, first_only)

    def _some_data(self, call: Call, alike: Callable[[Data], object]) -> list[Data]:
        """Choose some of a call's data: one, or more often all that are like it."""
        all_data = trees.data_of(call)
        if not all_data:
            return []
        one = self._rng.choices(all_data, [1 + math.prod(d.shape) ** 0.5 for d in all_data])[0]
        return [one, *(d for d in all_data if alike(d) == alike(one))][
            : None if self._rng.random() < 0.75 else 1
        ]

    def _redraw_arrays(self, call: Call, seconds: float) -> Call:
        """Change type, shape, layout and axis at once, since a slow path may need several."""
        if trees.element_count(call) < _SOME_ELEMENTS / 2:
            return call
        for change, chance in (
            (self._change_dtype, 0.55),
            (self._change_shape, 0.75),
            (self._change_layout, 0.6),
            (self._change_axis, 0.8),
        ):
            call = change(call, seconds) if self._rng.random() < chance else call
        return call

    def _change_axis(self, call: Call, seconds: float) -> Call:
        for node in self._named_calls(call)[:1]:
            for name, values in self._settings(node).items():
                if name in _AXES and values:
                    # The first few are the usual ones, and the others those of some test's shape.
                    return self.with_choice(call, (node.name, name, self._rng.choice(values[:3])))
        return call

    def in_dtype(self, call: Call, dtype: str) -> Call:
        """Return a call whose largest array, and those of its type, have another type."""
        arrays = [each for each in trees.data_of(call) if is_array(each)]
        alike = [e for e in arrays if e.dtype == arrays[0].dtype and dtype in dtypes_for(call, e)]
        return trees.change_data(call, alike, lambda data: with_dtype(data, dtype))

    def _change_dtype(self, call: Call, seconds: float) -> Call:
        chosen = self._some_data(call, lambda data: data.dtype)
        dtype = self._rng.choice(dtypes_for(call, chosen[0])) if chosen else ""
        fitting = [each for each in chosen if is_array(each) or dtype in _PLAIN_DTYPES]
        return trees.change_data(call, fitting, lambda data: with_dtype(data, dtype))

    def _change_values(self, call: Call, seconds: float) -> Call:
        chosen, values = self._some_data(call, lambda d: d.shape), self._rng.choice(_VALUES)
        if values == data_source.MISSING:  # an array of whole numbers cannot have any
            chosen = [each for each in chosen if not (is_array(each) and "int" in each.dtype)]
        if values == nodes.RANDOM:
            low, high = self._rng.choice(_RANGES)
            return trees.change_data(
                call, chosen, lambda d: d._replace(values=values, low=low, high=high)
            )
        return trees.change_data(call, chosen, lambda data: data._replace(values=values))

    def _change_order(self, call: Call, seconds: float) -> Call:
        order = self._rng.choice(("", "sorted", "sorted", "reversed"))
        chosen = [d for d in self._some_data(call, lambda d: d.shape) if d.values != nodes.RECORDED]
        return trees.change_data(call, chosen, lambda data: data._replace(order=order))

    def _change_layout(self, call: Call, seconds: float) -> Call:
        chosen = self._some_data(call, lambda data: data.shape)
        layouts = data_source.layouts_for(chosen[0]) if chosen else []
        if not layouts or (call.is_operator and chosen[0].container == nodes.NUMPY):
            return call  # a compiler copies its input into a layout of its own
        layout = self._rng.choice(layouts + ["strided"] * 2)
        return trees.change_data(
            call, [*filter(is_array, chosen)], lambda d: d._replace(layout=layout)
        )

    def _change_shape(self, call: Call, seconds: float) -> Call:
        """Give arrays another shape of about their size: flat, tall, wide, square or a batch."""
        chosen = [*filter(is_array, self._some_data(call, lambda data: data.shape))]
        count, few = (
            math.prod(chosen[0].shape) if chosen else 0,
            self._rng.choice((1, 2, 2, 3, 3, 8)),
        )
        many, side = _rounded(count / few), _rounded(math.sqrt(count))
        batch = _rounded(count / few**2)
        shapes = [(_rounded(count),), (many, few), (few, many), (side, side), (batch, few, few)]
        shape = self._rng.choice([*shapes, (few, batch, few), (batch, few, few)])
        return trees.change_data(call, chosen, lambda data: data._replace(shape=shape))

    def _change_one_length(self, call: Call, seconds: float) -> Call:
        """Make one length very short or much longer, and keep the size by changing another."""
        all_data = trees.data_of(call)
        lengths = sorted(set(all_data[0].shape) - {0}) if all_data else []
        if len(lengths) < 2:
            return call
        first, second = self._rng.sample(lengths, 2)
        new = self._rng.choice((1, 2, 2, 3, 5, 16, 100))
        other = _rounded(second * min(first / new, _safe_factor(seconds)))
        changed = trees.resize(call, second, other, with_numbers=False) if other != first else call
        changed = trees.resize(changed, first, new, with_numbers=False)
        return changed if trees.element_count(changed) <= MOST_ELEMENTS else call

    def _shrink(self, call: Call, seconds: float) -> Call:
        lengths = [
            length for data in trees.data_of(call)[:1] for length in data.shape if length > 16
        ]
        if not lengths:
            return call
        return trees.resize(
            call, max(lengths), self._rng.choice((1, 4, 10, _rounded(max(lengths) / 20)))
        )

    def _change_container(self, call: Call, seconds: float) -> Call:
        """Pass a list for an array, or an array for a list."""
        chosen = self._some_data(call, lambda data: data.container)[:1]
        if not chosen or call.is_operator or not self._corpus.has_numpy:
            return call
        data = chosen[0]
        fits = len(data.shape) in (1, 2) and 0 < math.prod(data.shape) <= _MOST_PLAIN_ITEMS
        if is_array(data) and not (fits and data.dtype in _PLAIN_DTYPES):
            return call
        container = "list" if is_array(data) else nodes.NUMPY
        return trees.change_data(call, chosen, lambda d: d._replace(container=container, layout=""))

    def _pass_twice(self, call: Call, seconds: float) -> Call:
        alike = self._some_data(call, lambda data: data.shape)
        return trees.change_data(call, alike, lambda _: alike[0])

    def _named_calls(self, call: Call) -> list[Node]:
        """Return the call itself and those that make its input, if their parameters are known."""
        calls = (node for _, node in trees.parts(call.node) if node.kind == nodes.CALL)
        return [node for node in calls if self._corpus.parameters(node.name)]

    def _named_call(self, call: Call) -> Node | None:
        found = self._named_calls(call)[: 1 if self._rng.random() < 0.5 else None]
        return self._rng.choice(found) if found else None

    def _settings(self, node: Node) -> dict[str, list[Node]]:
        """Return the parameters of a call that may be changed, with the values known for each."""
        given, unset = trees.arguments_of(node), nodes.literal(None)
        return {
            name: values
            for name, values in self._corpus.parameters(node.name).items()
            if name
            and not ((present := given.get(name, unset)).type or trees.is_protected(name, present))
            and not (present.data and is_array(present.data))
        }

    def known_choices(self, call: Call) -> list[Choice]:
        """Return each word and truth value that a call's parameters take, such as its methods."""
        return [
            (node.name, name, value)
            for node in self._named_calls(call)[:2]
            for name, values in self._settings(node).items()
            for value in values
            if trees.is_text(value.text) or value.text in ("True", "False")
        ]

    def with_choice(self, call: Call, choice: Choice) -> Call:
        """Return a call with one of `known_choices`, or as it is if that does not apply."""
        function, name, value = choice
        for node in self._named_calls(call):
            if node.name == function and name in self._settings(node):
                return trees.substitute(call, node, trees.with_argument(node, name, value))
        return call

    def _change_keyword(self, call: Call, seconds: float) -> Call:
        node = self._named_call(call)
        options, weights = [], []
        for name, own in self._settings(node).items() if node else ():
            values = own or self._corpus.values_elsewhere(name)
            weight = (1 if own else 0.2) / math.sqrt(len(values) or 1)
            options += [(name, value) for value in values]
            weights += [weight * (3 if name in _AXES else 1)] * len(values)
        if not (node and options):
            return call
        name, value = self._rng.choices(options, weights)[0]
        return trees.substitute(call, node, trees.with_argument(node, name, value))

    def _change_context(self, call: Call, seconds: float) -> Call:
        """Run an operator in another way, such as inside a loop or with constant inputs."""
        node = self._named_call(call)
        contexts = self._corpus.parameters(node.name).get(nodes.CALLEE) if node else None
        if not (node and contexts):
            return call
        return trees.substitute(
            call, node, trees.with_argument(node, nodes.CALLEE, self._rng.choice(contexts))
        )

    def _replace_child(self, call: Call, change: Callable[[str, Node], Node | None]) -> Call:
        """Replace one of the arguments or items for which `change` gives another value."""
        options = [
            (parent, index, new)
            for key, parent in trees.parts(call.node)
            if parent.kind != nodes.DEFINITION
            for index, (name, child) in enumerate(trees.keyed_children(parent, key))
            if not trees.is_protected(name, child) and (new := change(name, child))
        ]
        if not options:
            return call
        parent, index, new = self._rng.choice(options)
        return trees.substitute(call, parent, trees.with_child(parent, index, new))

    def _scale_number(self, call: Call, seconds: float) -> Call:
        """Make a whole number larger, since it may be a size."""
        numbers = trees.numbers_of(call)
        if not numbers:
            return call
        old = self._rng.choices(numbers, numbers)[0]
        factor = min(_safe_factor(seconds), self._rng.choice((4, 10, 30, 30)))
        new = _rounded(old * factor ** (1 / min(numbers.count(old), 3)))
        return trees.resize(call, old, new, chosen=()) if new <= MOST_ELEMENTS else call

    def _scalar_to_array(self, call: Call, seconds: float) -> Call:
        if call.is_operator or not self._corpus.has_numpy:
            return call
        lengths = [data.shape for data in trees.data_of(call)[:1] if math.prod(data.shape) > 1]

        def change(key: str, node: Node) -> Node | None:
            if node.kind != nodes.LITERAL or not node.text.lstrip("-").replace(".", "").isdigit():
                return None
            value, is_float = float(node.text), "." in node.text
            top = value if is_float else int(value)
            low, high = (0, 1) if 0 < value < 1 else sorted((0, top or 1))
            shape = lengths[0] if lengths else (_SOME_ELEMENTS,)
            data = Data(nodes.NUMPY, shape, "float64" if is_float else "int64", (), low, high)
            return Node(nodes.DATA, data=data._replace(label=len(trees.data_of(call)) + 1))

        # Only the call's own arguments: those of the calls that make them are settings.
        arguments = list(enumerate(trees.keyed_children(call.node)))[: call.node.positional + 1]
        options = [
            (i, new)
            for i, each in arguments
            if not trees.is_protected(*each) and (new := change(*each))
        ]
        if not options:
            return call
        index, new = options[0] if self._rng.random() < 0.6 else self._rng.choice(options)
        return call._replace(node=trees.with_child(call.node, index, new))

    def _use_maker(self, call: Call, seconds: float) -> Call:
        """Replace an object by another of its type whose size is a number, such as a graph's."""
        made = [node for _, node in trees.parts(call.node)[1:] if node.type in self._corpus.makers]
        if not made:
            return call
        old = self._rng.choice(made)
        maker = Call("", self._rng.choice(self._corpus.makers[old.type]))
        return trees.substitute(call, old, self._scale_number(maker, seconds).node)

    def _repeat_items(self, call: Call, seconds: float) -> Call:
        """Make a text or a list of objects many times as long."""
        times = Node(nodes.SIZE, str(_rounded(min(_safe_factor(seconds), 100))))

        def change(key: str, node: Node) -> Node | None:
            is_long_text = (
                node.kind == nodes.LITERAL and trees.is_text(node.text) and len(node.text) > 12
            )
            is_list = node.kind == nodes.ITEMS and node.text in ("list", "tuple")
            has_objects = is_list and any(child.kind != nodes.LITERAL for child in node.children)
            return (
                nodes.expression("{0} * {1}", node, times) if is_long_text or has_objects else None
            )

        return (
            self._replace_child(call, change)
            if trees.element_count(call) <= _MOST_PLAIN_ITEMS
            else call
        )

    def _iterable_to_list(self, call: Call, seconds: float) -> Call:
        """Pass a list of different numbers for a text or a range, if it is only iterated over."""
        length = _rounded(3 * _safe_factor(seconds))
        data = Data("list", (length,), "int64", high=length, values=data_source.DISTINCT)

        def change(key: str, node: Node) -> Node | None:
            is_text = node.kind == nodes.LITERAL and trees.is_text(node.text)
            is_range = node.kind == nodes.CALL and node.children[0].text == "builtins.range"
            fits = is_range or (is_text and bool(_ITERABLE.search(key)))
            return Node(nodes.DATA, data=data) if fits else None

        return self._replace_child(call, change)

    def _add_columns(self, call: Call, seconds: float) -> Call:
        """Give a dict of columns many more of them."""
        most = min(
            _safe_factor(seconds), 100, MOST_ELEMENTS / max(1, trees.element_count(call)) / 4
        )
        times = Node(nodes.SIZE, str(_rounded(most)))
        tables = [
            n
            for _, n in trees.parts(call.node)
            if n.kind == nodes.ITEMS and n.text == "dict" and any(c.data for c in n.children)
        ]
        is_wide = any(node.text == _MORE_COLUMNS for _, node in trees.parts(call.node))
        if is_wide or not tables or most < 2:
            return call
        return trees.rebuild(
            call, lambda _, n: nodes.expression(_MORE_COLUMNS, n, times) if n in tables else None
        )

    def _keep_results(self, call: Call, seconds: float) -> Call:
        """Make a quick call many times and keep what it returns, since that may slow later ones."""
        fits = seconds < _QUICK_SECONDS and trees.element_count(call) < _SOME_ELEMENTS
        is_plain = call.finish == "{}" and not (call.is_operator or call.is_fresh)
        return call._replace(finish=KEEPING_RESULTS) if fits and is_plain else call


def _safe_factor(seconds: float) -> float:
    """Return by how much an input may grow without a long call, even if its time is quadratic."""
    return min(200.0, max(1.0, math.sqrt(_SAFE_SECONDS / max(seconds, 1e-9))))


def _rounded(size: float) -> int:
    """Round a size to two digits, so that a script reads well."""
    return max(1, int(float(f"{size:.2g}")))


def _with_new_values(data: Data, whole_values: str, to_array: bool) -> Data:
    """Return recorded data as a description from which more of it can be drawn."""
    if to_array and not is_array(data) and data.layout != "tuples" and not holds_text(data):
        data = data._replace(container=nodes.NUMPY)
    if data.values != nodes.RECORDED:
        return data
    if "float" in data.dtype or "complex" in data.dtype:
        has_gaps = "nan" in data.recorded and data.container == nodes.NUMPY
        return data._replace(values=data_source.MISSING if has_gaps else nodes.RANDOM)
    is_time = data.dtype.startswith(("datetime", "timedelta"))
    return data._replace(values=nodes.RANDOM if is_time else whole_values)
