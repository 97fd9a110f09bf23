"""Where the functions of a source file begin and end."""

import ast
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from paceline.sources.python_syntax import parse_python

_MOST_BYTES = 4 * 2**20
_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\'', re.DOTALL)
_DIRECTIVE = re.compile(r"(?m)^[ \t]*#(?:.*\\\r?\n)*.*")
_BRACED = re.compile(r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|inl|inc|rs|go|mm?)(\.src|\.in)?$")
_CYTHON = re.compile(r"\.(pyx|pxd|pxi)(\.in|\.tp)?$")
_NOT_A_BODY = re.compile(r"\b(namespace|class|struct|union|enum|extern|mod|impl .* for)\b|=")
_NOT_A_NAME = re.compile(r"__\w+__|__declspec|alignas|decltype|noexcept|throw|func|pub")
_CALL = re.compile(r"([\w@]+)\s*(?:<[^()]*>)?\s*\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)")
_LONGEST_HEADING = 2000
_CYTHON_HEADING = re.compile(
    r"\s*(?:(?:cdef\s+(?:\w+\s+)*?)?class\s+(?P<scope>\w+)"
    r"|(?:async\s+)?c?p?def\s+[^=(#]*?(?P<function>[\w{}]+)\s*\()"
)


class Span(NamedTuple):
    """The first and last line of a function's definition, and the lines of its docstring.

    Where a macro or a template makes the name, a `*` stands for each part that is not known.
    """

    name: str
    first: int
    last: int
    docstring: range = range(0)


def read_source(path: Path) -> str:
    """Return a source file's text; empty if it is very large or cannot be read."""
    try:
        return path.read_text("utf-8-sig", "replace") if path.stat().st_size < _MOST_BYTES else ""
    except OSError:
        return ""


@functools.lru_cache(maxsize=256)
def python_functions(text: str) -> list[Span]:
    """Return the functions in Python source by qualified name, outer ones before inner ones."""

    def functions_below(node: ast.AST, prefix: str) -> Iterator[Span]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
                first = min(each.lineno for each in (child, *child.decorator_list))
                first_statement = child.body[0]
                lines = range(first_statement.lineno, (first_statement.end_lineno or 0) + 1)
                docstring = lines if ast.get_docstring(child) else range(0)
                yield Span(prefix + child.name, first, child.end_lineno or first, docstring)
            if not isinstance(child, ast.expr):
                named = isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
                yield from functions_below(
                    child, f"{prefix}{getattr(child, 'name', '')}." if named else prefix
                )

    module = parse_python(text)
    try:
        return list(functions_below(module, "")) if module else []
    except RecursionError:
        return []


def python_function_at(spans: list[Span], name: str, line: int) -> Span | None:
    """Return the innermost function called `name` that contains `line`, if there is one.

    A lambda or a comprehension belongs to the function around it.
    """
    around = (span for span in reversed(spans) if span.first <= line <= span.last)
    return next(
        (
            s
            for s in around
            if name.endswith(">") or s.name.rpartition(".")[2] == name.rpartition(".")[2]
        ),
        None,
    )


def is_cython(file: str) -> bool:
    return bool(_CYTHON.search(file))


def is_compiled_source(file: str) -> bool:
    """Return whether `compiled_functions` can read a file of this name."""
    return is_cython(file) or bool(_BRACED.search(file))


@functools.lru_cache(maxsize=64)
def compiled_functions(file: str, text: str) -> list[Span]:
    """Return the outermost functions in the text of a Cython, C, C++, CUDA, Rust or Go file."""
    return list(_cython_functions(text) if is_cython(file) else _braced_functions(text))


def without_comments(text: str) -> str:
    """Return C-like source without its comments and white space, for comparing two versions."""
    return re.sub(r"\s", "", _NOT_CODE.sub(lambda found: found[0] * (found[0][0] != "/"), text))


def _braced_functions(text: str) -> Iterator[Span]:
    """Yield each block that follows a list of parameters, and is not inside another such block."""
    code = _DIRECTIVE.sub(_only_newlines, _NOT_CODE.sub(_only_newlines, text))
    statement, depth, name, first, line, counted = 0, 0, "", 0, 1, 0
    for found in re.finditer("[{};]", code):
        mark, at = found[0], found.start()
        line, counted = line + code.count("\n", counted, at), at
        if depth:
            depth += (mark == "{") - (mark == "}")
            # The branches of an #if may each open a block, so the first column is trusted more.
            if not depth or code[at - 1 : at + 1] == "\n}":
                depth = 0
                yield Span(name, first, line)
        elif mark == "{":
            heading = re.split(r"\n\s*\n(?=\S)", code[statement:at].rstrip()[-_LONGEST_HEADING:])[
                -1
            ]
            if name := _name_in_heading(heading):
                start = code.rindex(heading, statement, at) + len(heading) - len(heading.lstrip())
                depth, first = 1, line - code.count("\n", start, at)
        statement = at + 1


def _only_newlines(found: re.Match[str]) -> str:
    return "\n" * found[0].count("\n")


def _name_in_heading(heading: str) -> str:
    """Return the name of the function that the text before a brace declares; empty if none."""
    if _NOT_A_BODY.search(heading.rpartition(")")[2]):
        return ""
    heading = re.split(r"(?<=\))\s*(?::(?!:)|->)", heading)[0]  # initialisers, or the result
    calls = [each for each in _CALL.finditer(heading) if not _NOT_A_NAME.fullmatch(each[1])]
    if not calls:
        return "operator*" if re.search(r"\boperator\b", heading) else ""
    call = next((each for each in reversed(calls) if not each[1].isupper()), calls[-1])
    is_macro = call[1].isupper() or heading[call.end() :].lstrip().startswith("(")
    words = [word for word in re.findall(r"\w+", call[2]) if not word.isupper()]
    if is_macro and words and not re.search(r"\w[\s*]+\w", call[2]):  # not parameters
        return f"*{'*'.join(words)}*"
    return re.sub(r"@\w+@", "*", call[1])


def _cython_functions(text: str) -> Iterator[Span]:
    """Yield Cython's functions and methods by qualified name. Each ends where its indent does."""
    opened: list[tuple[int, str, int]] = []  # indent, name and first line, which is 0 for a class
    last = 0
    code = re.sub(r'(?s)""".*?"""', _only_newlines, text)
    for number, line in enumerate([*code.split("\n"), "end"], start=1):
        if line.lstrip()[:1] in ("", "#", ")"):
            continue
        indent = len(line) - len(line.lstrip())
        while opened and opened[-1][0] >= indent:
            name = ".".join(each for _, each, _ in opened)
            if first := opened.pop()[2]:
                yield Span(re.sub(r"\{\{\w+\}\}", "*", name), first, last)
        last = number
        if not (opened and opened[-1][2]) and (found := _CYTHON_HEADING.match(line)):
            name = found["scope"] or found["function"]
            opened.append((indent, name, number if found["function"] else 0))
