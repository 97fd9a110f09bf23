"""Tells whether a benchmark's definition changed, from its source text.

A definition is the function and whatever it reaches in the benchmarks folder. Comments, layout,
docstrings and the other benchmarks in its file are not part of it.
"""

import ast
import hashlib
import re
import warnings
from pathlib import Path, PurePosixPath

from msgspec import Struct

from paceline.model.cases import Case
from paceline.project.contents import digest, files_below

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class _Statement(Struct, frozen=True):
    text: str
    binds: frozenset[str]
    uses: frozenset[str]
    imports: frozenset[str]


class Definitions:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files = {name for name in files_below(folder) if (folder / name).is_file()}
        self._parsed: dict[str, list[_Statement]] = {}
        self._known: dict[str, str] = {}

    def fingerprint(self, case: Case) -> str:
        if case.recipe is not None:
            return digest(case.benchmark, case.recipe.get("arguments"))
        if case.command is not None:
            return digest(case.command, self._mentioned(str(case.command.run)))
        if case.benchmark not in self._known:
            self._known[case.benchmark] = self._of_function(
                case.file, case.benchmark.split(".")[-1]
            )
        return self._known[case.benchmark]

    def _of_function(self, file: str, function: str) -> str:
        reached = _reached(self._statements(file), function)
        seen = {file}
        for statement in reached:  # grows as helper files are found
            for helper in self._helpers(statement.imports) - seen:
                seen.add(helper)
                reached.extend(self._statements(helper))
        texts = sorted(statement.text for statement in reached)
        return digest(texts, self._mentioned("".join(texts)))

    def _helpers(self, imported: frozenset[str]) -> set[str]:
        paths = map(PurePosixPath, self._files if imported else ())
        return {
            str(path)
            for path in paths
            if path.suffix == ".py"
            and (path.parent.name if path.stem == "__init__" else path.stem) in imported
        }

    def _mentioned(self, text: str) -> dict[str, str]:
        """Data files and scripts of the folder that the text names."""
        words = set(re.findall(r"[\w.-]+\.\w+", text))
        return {
            name: hashlib.sha256((self._folder / name).read_bytes()).hexdigest()
            for name in self._files
            if PurePosixPath(name).name in words
        }

    def _statements(self, file: str) -> list[_Statement]:
        if file not in self._parsed:
            self._parsed[file] = _parse((self._folder / file).read_bytes())
        return self._parsed[file]


def _parse(source: bytes) -> list[_Statement]:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):  # written for a newer Python, perhaps
        return [_Statement(repr(source), frozenset(), frozenset(), frozenset())]
    for node in ast.walk(module):
        if isinstance(node, (ast.Module, *_SCOPES)) and ast.get_docstring(node) is not None:
            del node.body[0]
    return [_describe(part) for node in module.body for part in _one_name_each(node)]


def _one_name_each(node: ast.stmt) -> list[ast.stmt]:
    """So that importing one more name, for another benchmark, edits no existing one."""
    if isinstance(node, ast.ImportFrom):
        return [ast.ImportFrom(node.module, [alias], node.level) for alias in node.names]
    if isinstance(node, ast.Import):
        return [ast.Import([alias]) for alias in node.names]
    return [node]


def _describe(statement: ast.stmt) -> _Statement:
    binds: set[str] = set()
    uses: set[str] = set()
    imports: set[str] = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Name):
            (binds if isinstance(node.ctx, ast.Store) else uses).add(node.id)
        elif isinstance(node, ast.alias):
            imports.update(node.name.split("."))
            binds.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.ImportFrom):
            imports.update((node.module or "").split("."))
    if isinstance(statement, _SCOPES):
        binds = {statement.name}
    elif not isinstance(statement, ast.Assign | ast.AnnAssign | ast.Import | ast.ImportFrom):
        binds = set()  # it may do anything, so it is part of every definition
    return _Statement(
        ast.dump(statement), frozenset(binds - {"*"}), frozenset(uses), frozenset(imports - {""})
    )


def _reached(statements: list[_Statement], function: str) -> list[_Statement]:
    binding: dict[str, list[_Statement]] = {}
    for statement in statements:
        for name in statement.binds:
            binding.setdefault(name, []).append(statement)
    if function not in binding:  # made at run time
        return list(statements)
    reached = [*binding.pop(function), *(each for each in statements if not each.binds)]
    for statement in reached:  # grows as names are followed
        for name in statement.uses:
            reached.extend(binding.pop(name, ()))
    return reached
