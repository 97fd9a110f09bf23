"""The names of native functions and libraries, without what a rebuild changes."""

import functools
import os
import re

_CLONE = re.compile(r"( \[clone [^]]*\])+$|(\.(isra|constprop|part|cold|lto_priv|llvm)[.\d]*)+$")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_INTERPRETER = re.compile(r"(lib)?python[\d.]*[dmt]*(\.so[\d.]*)?")
_ANONYMOUS = "(anonymous namespace)::"
_MOST_TEMPLATE = 40
_CYTHON = re.compile(r".*__pyx_(f|pf|pw|gb)_(\d\w*)")  # one name may contain another


@functools.lru_cache(maxsize=2**16)
def simplify_symbol(symbol: str) -> str:
    """Strip a native symbol of its parameters, return type, suffixes and long templates."""
    symbol = _RUST_HASH.sub("", _CLONE.sub("", symbol.partition("@")[0])).replace(_ANONYMOUS, "")
    name, depth, opened = "", 0, 0
    for token in re.findall(r"operator(?:\(\)|[<>=-]+| \w+)|\.\(\*?\w+\)|.", symbol):
        if token == "(" and not depth and name:
            break
        if token == " " and not depth:  # what came before is the return type
            name = ""
            continue
        if token in "<{" and not depth:
            opened = len(name)
        depth += (token in "<{") - (token in ">}")
        name += token
        if token == ">" and not depth and len(name) - opened > _MOST_TEMPLATE:
            name = name[:opened] + "<…>"
    return name or symbol


def function_name(symbol: str, library: str) -> str:
    """Return the name for a symbol of a library: simplified, or for Cython as in the source."""
    name = simplify_symbol(symbol)
    if not (found := _CYTHON.fullmatch(name)):
        return name
    kind, rest = found.groups()
    scopes: list[str] = []
    while (length := re.match(r"\d+", rest)) and rest[length.end() + int(length[0]) :][:1] == "_":
        end = length.end() + int(length[0])
        scopes, rest = [*scopes, rest[length.end() : end]], rest[end + 1 :]
    # Python functions are numbered, and such a number can pass for the length of a scope. Wrappers
    # have odd numbers, and bodies have even ones, of which zero is left out.
    if scopes and kind != "f" and not rest[:1].isdigit():
        is_scope = scopes[-1] == library_name(library) or scopes[-1].lstrip("_")[:1].isupper()
        if kind == "pw" or not (is_scope or len(scopes[-1]) % 2):
            rest = f"{scopes.pop()}_{rest}"
    return ".".join([*scopes, re.sub(r"^\d*(__pyx_fuse_\d+(_\d+)*)?", "", rest)])


def unqualified_name(name: str) -> str:
    """Return a function's name without its module, class, namespace or template arguments."""
    return re.split(r"::|\.", re.sub("(?<=.)<.*>", "", name))[-1] or name


def library_name(path: str) -> str:
    """Return a library's file name without its folder, build hash, version or extension."""
    return re.sub(r"(-[0-9a-f]{8})*\..*", "", os.path.basename(path)) or "unknown code"


def is_interpreter(path: str) -> bool:
    """Return whether `path` is the Python executable or its shared library."""
    return bool(_INTERPRETER.fullmatch(os.path.basename(path)))
