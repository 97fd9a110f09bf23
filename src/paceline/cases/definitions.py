"""Tells whether a benchmark's definition changed, from its source text.

A definition is the function and whatever it reaches in the benchmarks folder. Comments, layout,
docstrings and the other benchmarks in its file are not part of it.
"""

import ast
import copy
import hashlib
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from msgspec import Struct

from paceline.model.cases import Case
from paceline.model.naming import asv_names
from paceline.model.sides import Side
from paceline.model.suite_folders import SuiteFolder
from paceline.system.folders import digest, files_below
from paceline.system.platform import TEST_FOLDERS
from paceline.worker import protocol

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# What asv and pytest take from a module, though no benchmark names it.
_IMPLICITLY_USED = (
    "setup",
    "teardown",
    "setup_cache",
    "params",
    "param_names",
    "number",
    "pytestmark",
)


class _Statement(Struct, frozen=True):
    """A top-level statement of a benchmark file, with the names that it binds, uses and imports."""

    text: str
    binds: frozenset[str]
    uses: frozenset[str]
    imports: frozenset[str]
    frame: str = ""  # the text without those of `methods`
    methods: tuple[tuple[str, str], ...] = ()  # of a class: those that are benchmarks, by name
    attributes: frozenset[str] = frozenset()


class Definitions:
    """Computes fingerprints of one folder's benchmarks, which change when their source does."""

    def __init__(
        self,
        folder: Path,
        files: Iterable[str] | None = None,
        counts: Mapping[str, int] | None = None,
    ) -> None:
        """`files` limits the files that count. `counts` are the fixed calls of built-in cases."""
        self._counts = [counts] if counts else []
        self._folder = folder
        names = files_below(folder) if files is None else files
        self._files = {name for name in names if (folder / name).is_file()}
        self._parsed: dict[str, list[_Statement]] = {}
        self._fingerprints: dict[object, str] = {}

    def fingerprint(self, case: Case) -> str:
        """Return a digest of everything that defines the case."""
        if case.definition:
            return case.definition
        if case.recipe is not None:
            return digest(case.benchmark, case.recipe.get("arguments"), *self._counts)
        if case.command is not None:
            return digest(case.command, self._digests_of_files_named_in(str(case.command.run)))
        if case.benchmark not in self._fingerprints:
            self._fingerprints[case.benchmark] = self._fingerprint_of_function(
                case.file, case.benchmark.split(".")[-1]
            )
        return self._fingerprints[case.benchmark]

    def fingerprint_of_names(self, file: str, names: tuple[str, ...]) -> str:
        """Return the digest of an asv or pytest benchmark.

        `names` are its class or function, then its method and its fixtures.
        """
        if (file, names) not in self._fingerprints:
            reached = _statements_reached_from(
                self._statements(file), names[0], *names[1:], *_IMPLICITLY_USED
            )
            for above in PurePosixPath(file).parents:
                conftest = str(above / "conftest.py")
                fixtures = self._statements(conftest) if conftest in self._files else []
                for name in {n for each in fixtures for n in each.binds}.intersection(names):
                    reached += _statements_reached_from(fixtures, name)
            whole = self._with_imported_files(file, reached)
            used = {*names, *(name for each in whole for name in each.attributes)}
            texts = {each.frame for each in whole}
            texts |= {text for each in whole for name, text in each.methods if name in used}
            self._fingerprints[file, names] = self._digest(sorted(texts))
        return self._fingerprints[file, names]

    def _fingerprint_of_function(self, file: str, function: str) -> str:
        """Return the digest of a benchmark function, and of all that it reaches."""
        reached = self._with_imported_files(
            file, _statements_reached_from(self._statements(file), function)
        )
        return self._digest(sorted(statement.text for statement in reached))

    def _digest(self, texts: list[str]) -> str:
        """Return a digest of the statements' texts, and of the files that they name."""
        return digest(texts, self._digests_of_files_named_in("".join(texts)))

    def _with_imported_files(self, file: str, reached: list[_Statement]) -> list[_Statement]:
        """Extend `reached` by the statements of every file of the folder that it leads to."""
        seen = {file}
        for statement in reached:  # grows as helper files are found
            for helper in self._files_named(statement.imports) - seen:
                seen.add(helper)
                reached.extend(self._statements(helper))
        return reached

    def _files_named(self, imported: frozenset[str]) -> set[str]:
        """Return the folder's Python files whose module or package has one of these names."""
        paths = map(PurePosixPath, self._files if imported else ())
        return {
            str(path)
            for path in paths
            if path.suffix == ".py"
            and (path.parent.name if path.stem == "__init__" else path.stem) in imported
        }

    def _digests_of_files_named_in(self, text: str) -> dict[str, str]:
        """Return a digest for each data file or script of the folder that the text names."""
        words = set(re.findall(r"[\w.-]+\.\w+", text))
        return {
            name: hashlib.sha256((self._folder / name).read_bytes()).hexdigest()
            for name in self._files
            if PurePosixPath(name).name in words
        }

    def _statements(self, file: str) -> list[_Statement]:
        """Return the top-level statements of a file, which is parsed only once."""
        if file not in self._parsed:
            self._parsed[file] = _parse((self._folder / file).read_bytes())
        return self._parsed[file]


def definitions_on(side: Side) -> Definitions:
    """Return the definitions of a side's benchmarks folder, commands and built-in suites."""
    asked = {"runs": side.suite_settings.runs, "warmup": side.suite_settings.warmup}
    return Definitions(side.suite_folder, counts={k: n for k, n in asked.items() if n is not None})


def definitions_of(folder: SuiteFolder) -> Definitions:
    """Return the definitions of the benchmarks in a suite's folder.

    For pytest that folder is the whole project, so only the tests and their helpers count.
    """
    if protocol.PYTEST not in folder.files.values():
        return Definitions(folder.path)
    tests = [PurePosixPath(name) for name in folder.files]
    conftests = (str(above / "conftest.py") for test in tests for above in test.parents)
    homes = {test.parent for test in tests if test.parent.name in TEST_FOLDERS}
    beside = (str(home / name) for home in homes for name in files_below(folder.path / home))
    return Definitions(folder.path, {*folder.files, *conftests, *beside})


def import_effects(source: bytes) -> set[str]:
    """Return the statements by which importing a file may change a library, and so every case."""
    statements = _parse(source)
    imported = {name for each in statements if each.imports for name in each.binds}
    acting = (each for each in statements if not each.binds and each.uses & imported)
    return {each.text for each in acting if "__main__" not in each.text}


def _parse(source: bytes) -> list[_Statement]:
    """Parse a file into top-level statements without docstrings. A file that fails is one
    statement.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):  # written for a newer Python, perhaps
        return [_Statement(repr(source), frozenset(), frozenset(), frozenset(), repr(source))]
    for node in ast.walk(module):
        if isinstance(node, (ast.Module, *_SCOPES)) and ast.get_docstring(node) is not None:
            del node.body[0]
    return [_analyse(part) for node in module.body for part in _split_imports(node)]


def _split_imports(node: ast.stmt) -> list[ast.stmt]:
    """Split an import of several names into one for each.

    That way, importing one more name for another benchmark does not count as an edit.
    """
    if isinstance(node, ast.ImportFrom):
        return [ast.ImportFrom(node.module, [alias], node.level) for alias in node.names]
    if isinstance(node, ast.Import):
        return [ast.Import([alias]) for alias in node.names]
    return [node]


def _analyse(statement: ast.stmt) -> _Statement:
    """Collect the names that a top-level statement binds, uses and imports."""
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
    text = frame = ast.dump(statement)
    attributes = {node.attr for node in ast.walk(statement) if isinstance(node, ast.Attribute)}
    methods = [
        (node.name, ast.dump(node))
        for node in (statement.body if isinstance(statement, ast.ClassDef) else ())
        if isinstance(node, ast.FunctionDef)
        and (node.name.startswith("test") or asv_names.kind_of(node.name))
    ]
    if isinstance(statement, ast.ClassDef):
        rest = copy.copy(statement)
        rest.body = [n for n in rest.body if getattr(n, "name", "") not in dict(methods)]
        frame = ast.dump(rest)
    names = frozenset(binds - {"*"}), frozenset(uses), frozenset(imports - {""})
    return _Statement(text, *names, frame, tuple(methods), frozenset(attributes))


def _statements_reached_from(
    statements: list[_Statement], function: str, *others: str
) -> list[_Statement]:
    """Return the statements that define these names or what they use, and any side effects."""
    binding: dict[str, list[_Statement]] = {}
    for statement in statements:
        for name in statement.binds:
            binding.setdefault(name, []).append(statement)
    if function not in binding:  # made at run time
        return list(statements)
    reached = [*binding.pop(function), *(each for each in statements if not each.binds)]
    reached += [statement for name in others for statement in binding.pop(name, ())]
    for statement in reached:  # grows as names are followed
        for name in statement.uses:
            reached.extend(binding.pop(name, ()))
    return reached
