"""A framework's private names appear only in the modules called `private_api.py`."""

import ast
import re
from pathlib import Path

import pytest

import paceline

PACKAGE = Path(paceline.__file__).parent
MODULES = sorted(path for part in ("suites", "worker") for path in (PACKAGE / part).rglob("*.py"))
PRIVATE_API_MODULES = [path for path in MODULES if path.name == "private_api.py"]

# These are internal to a framework although they have no underscore.
INTERNAL = {"capi", "kineto_results", "profiler_legacy", "randbits"}
# These have an underscore, but belong to the standard library or to Paceline.
NOT_A_FRAMEWORKS = {
    "_asdict",
    "_attributes",
    "_exit",
    "_fields",
    "_getframe",
    "_replace",
    "_thread",
    "_winapi",
    "_IMPORTED_IN",
}
FRAMEWORK_MODULE = re.compile(r"(jax|jaxlib|mxnet|numpy|onnx|onnxruntime|torch|tvm)(\.\w+)+")


def names_used(node):
    """Return the attributes and the parts of module names that one node refers to."""
    match node:
        case ast.Attribute(attr=name):
            return [name]
        case ast.alias(name=name) | ast.ImportFrom(module=str(name)):
            return name.split(".")
        case ast.Call(ast.Name("getattr" | "hasattr" | "setattr"), [_, ast.Constant(name), *_]):
            return [name]
        case ast.Constant(str(text)) if FRAMEWORK_MODULE.fullmatch(text):
            return text.split(".")
    return []


def name_defined(node):
    match node:
        case ast.FunctionDef(name=name) | ast.Attribute(ast.Name("self"), name):
            return name
    return None


def private_names(source):
    """Return the private names that `source` uses, apart from those of its own classes."""
    nodes = list(ast.walk(ast.parse(source)))
    used = {name for node in nodes for name in names_used(node)}
    private = {name for name in used if name in INTERNAL or re.match(r"_(?!_|paceline)\w", name)}
    return private - set(map(name_defined, nodes)) - NOT_A_FRAMEWORKS


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("torch._C.anything()", {"_C"}),
        ("session._sess = None", {"_sess"}),
        ("self._profile.kineto_results", {"kineto_results"}),
        ("import numpy._core.umath", {"_core"}),
        ("from mxnet.base import _LIB", {"_LIB"}),
        ("from onnxruntime.capi import state", {"capi"}),
        ("getattr(operator, '_schema', None)", {"_schema"}),
        ("sys.modules.get('jax._src.xla_bridge')", {"_src"}),
        ("self._parts == other._parts, spec._replace(), torch.__version__", set()),
    ],
)
def test_each_way_to_reach_a_private_name_is_noticed(source, expected):
    assert private_names(source) == expected


def test_only_the_private_api_modules_use_private_names():
    found = {path: private_names(path.read_text("utf-8")) for path in MODULES}
    assert [path for path in MODULES if found[path]] == PRIVATE_API_MODULES, {
        path: names for path, names in found.items() if names
    }
