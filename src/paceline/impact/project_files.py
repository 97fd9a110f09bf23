"""Compares the two copies of the project: its sources, and what a build left among them."""

import functools
import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from paceline.builds.sides import PreparedSide
from paceline.impact import file_kinds
from paceline.impact.code_search import CodeSearch
from paceline.impact.installed_files import OwnFolders, build_folder
from paceline.impact.probes import ProbeTable
from paceline.impact.python_files import ChangedFile, are_few_enough_to_parse, has_same_code
from paceline.impact.syntax import MAX_SOURCE_BYTES, differ_only_in_comments
from paceline.model.own_models import paths_in_project
from paceline.sources.trees import Tree, changed_files
from paceline.system.folders import files_below, matches_path, read_start
from paceline.system.platform import CONFIG_FILE

_SCRIPT_SUFFIXES = (".sh", ".bash", ".js", ".ts", ".jl", ".java", ".lua", ".pl", ".rb", ".R")
_SETTINGS_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".cfg", ".ini")
_SIDE_FOLDERS = (*file_kinds.DOC_FOLDERS, *file_kinds.TOOL_FOLDERS, *file_kinds.TEST_FOLDERS)
_TASK_RUNNERS = ("noxfile.py", "pavement.py", "dodo.py", "tasks.py")


class ProjectFiles:
    """The files of base's and head's trees. Names are relative to the top of the checkout."""

    def __init__(self, base: Tree, head: Tree, other_suites: Sequence[Path] = ()) -> None:
        """`other_suites` are the folders of benchmarks from other repositories."""
        self._trees, self._head, self._other_suites = (base, head), head, other_suites
        self._names = base.contents.keys() | head.contents.keys()
        self._changed = changed_files(base, head)

    def are_equivalent(self) -> bool:
        """Return whether the trees differ only in what cannot run, be read or change a build."""
        if self._trees[0].config != self._head.config or (
            self._changed and self._head.config.repositories
        ):
            return False
        # The quick tests come first, as the others may have to search all the code.
        sources = [name for name in self._changed if not self._is_documentation(name)]
        if not all(map(self._is_edited_in_place, sources)):
            return False
        if any(map(self._is_named_by_build, set(self._changed).difference(sources))):
            return False
        return are_few_enough_to_parse(list(map(self._file, sources))) and all(
            map(self._is_inert, self._changed)
        )

    def watch_sources(self, table: ProbeTable, is_built: bool) -> None:
        """Add the sources that differ. `is_built` says that built files stand for compiled ones."""
        table.benchmarks_differ |= self._trees[0].config != self._head.config
        modules = {}
        for name in self._changed:
            file = self._file(name)
            if matches_path(file.name, self._head.config.share):
                continue  # both sides see the checkout's own copy
            if self._is_benchmark(name) or file.name == CONFIG_FILE:
                table.benchmarks_differ = table.benchmarks_differ or not self._is_inert(name)
            elif self._is_documentation(name) and not self._reader_of(name):
                if name.endswith(".py"):
                    table.watch_import(file)
            elif self._is_link(name):
                table.add_untraceable(f"the link {file.name} differs")
            elif name.endswith(".py"):
                modules[self._module_name(name)] = file
            elif not self._is_inert(name):
                self._watch_other_file(table, name, is_built)
        table.watch_python_files(modules, self.code)

    def _watch_other_file(self, table: ProbeTable, name: str, is_built: bool) -> None:
        """Add a file that is not a Python module, and that differs in more than comments."""
        file = self._file(name)
        table.watch_text(file)
        is_compiled = file_kinds.is_compiled_source(name) or file_kinds.is_build_script(name)
        is_built = is_built and not matches_path(file.name, self._head.config.build.ignore)
        if name.endswith(".pyi"):
            return
        if (is_compiled and is_built) or file_kinds.is_packaging(name):
            reader = self.code.reader_of(name, "", benchmarks_only=True)
        elif self._is_documentation(name) or self._side_folder(name):
            reader = self._reader_of(name)
            if package := None if name.startswith(self._head.prefix) else self._package_of(name):
                table.watch_import(self._folder(package))
        else:
            table.add_untraceable(f"{file.name} differs")
            return
        if reader:
            table.add_untraceable(f"{file.name} differs, and {reader} may read it")

    def watch_built_files(
        self, table: ProbeTable, sides: Sequence[PreparedSide], folders: OwnFolders
    ) -> None:
        """Add the files that a build in place made or rewrote, and that differ."""
        listings = [
            {name: tree.snapshot / name for name in files_below(tree.snapshot)}
            for tree in self._trees
        ]
        # Built files may load each other from the folder in which they were made.
        origins = list(map(build_folder, sides))
        modules, edited = {}, set(self._changed)
        for name, (base, head) in folders.differing_files(*listings):
            file = ChangedFile(self._relative(name), (base, head))
            if name in edited or matches_path(file.name, self._head.config.share):
                continue
            if file_kinds.is_library(name):
                first, second = (
                    path and origin and origin / path.relative_to(tree.snapshot)
                    for path, origin, tree in zip(file.paths, origins, self._trees, strict=True)
                )
                table.watch_library(file, ChangedFile(file.name, (first, second)))
            elif name.endswith(".py"):
                modules[self._module_name(name)] = file
            elif not file_kinds.is_intermediate(name):
                table.add_untraceable(f"the built file {file.name} differs")
        table.watch_python_files(modules, self.code)

    def _relative(self, name: str) -> str:
        """Return a file's path from the project's folder, which it may lie outside of."""
        prefix = self._head.prefix
        return (
            name.removeprefix(prefix)
            if name.startswith(prefix)
            else posixpath.relpath(name, prefix)
        )

    def _file(self, name: str) -> ChangedFile:
        base, head = (t.snapshot / name if name in t.contents else None for t in self._trees)
        return ChangedFile(self._relative(name), (base, head))

    def _folder(self, name: str) -> ChangedFile:
        base, head = (tree.snapshot / name for tree in self._trees)
        return ChangedFile(self._relative(name), (base, head))

    def _is_link(self, name: str) -> bool:
        return any(tree.contents.get(name, "").startswith("link ") for tree in self._trees)

    def _is_edited_in_place(self, name: str) -> bool:
        """Return whether both sides have a name as a regular file, with the same mode."""
        return {tree.contents.get(name, " ")[0] for tree in self._trees} in ({"x"}, {"-"})

    def _is_benchmark(self, name: str) -> bool:
        return name.startswith(self._head.prefix) and self._head.layout.contains(
            self._relative(name)
        )

    def _package_of(self, name: str) -> str | None:
        """Return the outermost folder above a file that is a Python package, if there is one."""
        parts = name.split("/")
        folders = ("/".join(parts[:end]) for end in range(1, len(parts)))
        return next((folder for folder in folders if f"{folder}/__init__.py" in self._names), None)

    def _module_name(self, name: str) -> str:
        """Return the dotted name of a Python file, from the nearest folder on the import path."""
        roots = [
            posixpath.normpath(self._head.prefix + os.path.relpath(folder, tree.root)) + "/"
            for tree in self._trees
            for folder in tree.packaging.sources
        ]
        root = max((each for each in roots if name.startswith(each)), key=len, default="")
        return name.removeprefix(root).removesuffix(".py").replace("/", ".")

    def _is_documentation(self, name: str) -> bool:
        relative = name.removeprefix(self._head.prefix)
        top = relative.partition("/")[0]
        # A package deep inside the docs, such as a Sphinx extension, is documentation too.
        is_in_docs = top in file_kinds.DOC_FOLDERS and not self._is_in_own_package(relative)
        in_package = self._package_of(name) is not None and not is_in_docs
        is_source = any(relative.startswith(f"{each}/") for each in self._head.config.source)
        return file_kinds.is_documentation(relative, in_package or is_source)

    def _is_in_own_package(self, relative: str) -> bool:
        """Return whether the top folder of a path is a package at the project's root."""
        top = relative.partition("/")[0]
        return f"{self._head.prefix}{top}/__init__.py" in self._names

    def _side_folder(self, name: str) -> str:
        """Return the folder of docs, tests or tools, or of another project, that a file is in.

        Return "" for a file that belongs to the project proper.
        """
        prefix = self._head.prefix
        *folders, _ = name.removeprefix(prefix).split("/")
        if not name.startswith(prefix):
            return next((f for f in folders if f not in prefix.split("/")), "")
        if folders and folders[0] in _SIDE_FOLDERS and not self._is_in_own_package(folders[0]):
            return folders[0]
        return next((folder for folder in folders if folder in file_kinds.TEST_FOLDERS), "")

    def _is_inert(self, name: str) -> bool:
        """Return whether a file is unread documentation, or differs only in comments."""
        file = self._file(name)
        if self._is_documentation(name) and not self._reader_of(name):
            return True
        if not self._is_edited_in_place(name):
            return False
        if name.endswith((".py", ".pyi")):
            return has_same_code(file, self._module_name(name.removesuffix("i")), self.code)
        versions = file.read()
        is_whole = max(map(len, versions)) <= MAX_SOURCE_BYTES
        return is_whole and differ_only_in_comments(name, *versions)

    def _reader_of(self, name: str) -> str | None:
        """Return something that may read a file that is not part of the project proper."""
        for link, target in self._links.items():
            if f"{name}/".startswith(f"{target}/") and not self._is_documentation(link):
                return f"the link {self._relative(link)}"
        *folders, _ = name.removeprefix(self._head.prefix).split("/")
        folder = self._side_folder(name) or (folders[-1] if folders else "")
        if self._package_of(name) and not self._side_folder(name):
            folder = ""  # code names its own packages all the time
        return self.code.reader_of(name, folder)

    @functools.cached_property
    def _links(self) -> dict[str, str]:
        """Return the target of each symbolic link, relative to the top of the checkout."""
        return {
            name: posixpath.normpath(posixpath.join(posixpath.dirname(name), content[5:]))
            for tree in self._trees
            for name, content in tree.contents.items()
            if content.startswith("link ")
        }

    def _is_named_by_build(self, name: str) -> bool:
        """Return whether a build may make code from a file of the documentation."""
        words = [posixpath.basename(name)]
        if file_kinds.is_compiled_source(name) or file_kinds.is_build_script(name):
            words.append(self._side_folder(name))
        return not file_kinds.is_notice(name) and not self._build_words.isdisjoint(words)

    @functools.cached_property
    def _build_words(self) -> set[str]:
        """Return the words in the build command and the build scripts, without comments."""
        scripts = (
            read_start(self._head.snapshot / name, MAX_SOURCE_BYTES).decode(errors="replace")
            for name in self._head.contents
            if file_kinds.is_build_script(name) or self._relative(name) == "setup.py"
            if not self._is_documentation(name)
        )
        text = "\n".join([self._head.config.build.command or "", *scripts])
        return set(re.findall(r"[\w.+-]+", re.sub(r"(?m)^\s*#.*", "", text)))

    @functools.cached_property
    def commands(self) -> str:
        """Return the text of the config's commands, and of the settings that may name files."""
        config = self._head.config
        texts = [*config.env.values(), *config.suite_settings.onnx, *config.suite_settings.imports]
        texts += [spec.module_file for spec in config.suite_settings.models]
        for path in paths_in_project(config.suite_settings.models, self._head.root):
            texts += [path, f"{path}/*"]
        for command in filter(None, (case.command for case in config.commands)):
            run = [command.run] if isinstance(command.run, str) else command.run
            texts += [*run, command.cwd, *command.env.values()]
        texts += [str(value) for case in config.commands for value in case.params.values()]
        return " ".join(texts)

    @functools.cached_property
    def benchmark_code(self) -> Mapping[str, Path]:
        """Return head's benchmark files that can name other files, and the commands' scripts."""
        named = {posixpath.basename(word) for word in re.findall(r"[\w./+-]+", self.commands)}
        files = {
            self._relative(name): self._head.snapshot / name
            for name in self._head.contents
            if _is_code(name) or name.endswith(_SETTINGS_SUFFIXES)
            if self._is_benchmark(name) or posixpath.basename(name) in named
            if not file_kinds.is_packaging(name)
        }
        for folder in self._other_suites:
            files |= {f"{folder.name}/{n}": folder / n for n in files_below(folder) if _is_code(n)}
        return files

    @functools.cached_property
    def code(self) -> CodeSearch:
        """Return head's benchmarks, with the code of base that they may run."""
        base, config = self._trees[0], self._head.config
        suite = CodeSearch({}, self.benchmark_code)

        @functools.cache
        def is_used(folder: str) -> bool:
            pattern = r"""(from|import) +[\w.]*\b{}\b|["'/]{}["'/]"""
            return not folder or folder in self.commands or suite.matches(folder, pattern)

        files = {
            self._relative(name): base.snapshot / name
            for name in base.contents
            if _is_code(name)
            if config.commands or not (file_kinds.is_build_script(name) or name.endswith(".sh"))
            if not (file_kinds.is_packaging(name) or self._relative(name) in _TASK_RUNNERS)
            if not (self._is_documentation(name) or self._is_benchmark(name))
            if is_used(self._side_folder(name)) or not name.startswith(base.prefix)
        }
        compiled = set(filter(file_kinds.is_compiled_source, [*files, *self.benchmark_code]))
        return CodeSearch(files, self.benchmark_code, self.commands, compiled)


def _is_code(name: str) -> bool:
    return (
        name.endswith((".py", *_SCRIPT_SUFFIXES))
        or file_kinds.is_compiled_source(name)
        or file_kinds.is_build_script(name)
    )
