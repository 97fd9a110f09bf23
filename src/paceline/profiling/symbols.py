"""The names of native functions and libraries, without what a rebuild changes."""

import functools
import os
import re

_CLONE = re.compile(r"( \[clone [^]]*\])+$|(\.(isra|constprop|part|cold|lto_priv|llvm)[.\d]*)+$")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_INTERPRETER = re.compile(r"(lib)?python[\d.]*[dmt]*(\.so[\d.]*)?")
_ANONYMOUS = "(anonymous namespace)::"
_MOST_TEMPLATE = 40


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


def library_name(path: str) -> str:
    """Return a library's file name without its folder, build hash, version or extension."""
    return re.sub(r"(-[0-9a-f]{8})*\..*", "", os.path.basename(path)) or "unknown code"


def is_interpreter(path: str) -> bool:
    """Return whether `path` is the Python executable or its shared library."""
    return bool(_INTERPRETER.fullmatch(os.path.basename(path)))
