"""Finds the benchmark files that may have a selected case, so that no others are imported.

asv and pytest suites have hundreds of files, and some import slowly or not at all.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from paceline.model.name_filter import NameFilter
from paceline.model.naming import normalize_name
from paceline.model.suite_folders import SuiteFolder, file_in, module_name, name_start
from paceline.sources.suite_files import import_name_of, imported_words
from paceline.worker import protocol

_DEFINED = re.compile(r"\b(?:def|class)[ \t]+(\w+)")
_WORD = re.compile(r"\w+")


def files_to_import(folders: Mapping[str, SuiteFolder], names: NameFilter) -> set[str]:
    """Return the benchmark files to import in order to find the cases with these names."""
    files = {file_in(k, name): style for k, f in folders.items() for name, style in f.files.items()}
    if not names.is_partial:
        return set(files)
    texts = {
        file_in(key, name): text
        for key, folder in folders.items()
        for name, text in _texts_with_imports(folder).items()
    }
    starts = {file: _start_of_names(file, texts.get(file, "")) for file in files}
    wanted = _files_for_keywords(files, texts, names.keywords) if names.asks_for_names else {*files}
    wanted |= {file for file in files if names.regex_may_match_from(starts[file])}
    return {file for file in wanted if not names.excludes_all_from(starts[file])}


def _start_of_names(file: str, text: str) -> str:
    """Return what the names of all a file's cases start with, which is nothing if in doubt."""
    # asv lets a benchmark choose its whole name, and gives a suite's `__init__.py` no module name.
    is_free = "benchmark_name" in text or module_name(file).endswith("__init__")
    return "" if is_free else name_start(file)


def _files_for_keywords(
    files: Mapping[str, str], texts: Mapping[str, str], keywords: Sequence[str]
) -> set[str]:
    """Return the files that the keywords may match, given each one's style and text.

    Paceline's own are always among them. Another tool's is if it, or a file that it imports,
    contains all the words of a keyword.
    """
    wanted = {file for file, style in files.items() if style == protocol.OWN}
    own_modules = tuple(f"{normalize_name(module_name(file))}." for file in wanted)
    for keyword in keywords:
        if f"{normalize_name(keyword)}.".startswith(own_modules):
            # It names one of Paceline's own files, so it is no param that any file may compute.
            module = normalize_name(keyword).partition(".")[0]
            wanted |= {f for f in texts if module in normalize_name(f"{module_name(f)} {texts[f]}")}
        else:
            wanted |= files_matching(texts, keyword)
    return wanted


def files_matching(texts: Mapping[str, str], keyword: str) -> set[str]:
    """Return the files that a keyword may match, given each file's source text.

    That is all of them unless the keyword looks like a name, since params may be anything.
    """
    keyword, texts = (
        normalize_name(keyword),
        {file: normalize_name(text) for file, text in texts.items()},
    )
    words = _WORD.findall(keyword.partition("[")[0])
    modules = {file: normalize_name(module_name(file)) for file in texts}
    names = {f: " ".join([modules[f], *_DEFINED.findall(text)]) for f, text in texts.items()}
    if "=" in keyword.partition("[")[0] or not any(
        _has_all(each, words) for each in names.values()
    ):
        return set(texts)
    starting = {file for file in texts if keyword.startswith(f"{modules[file]}.")}
    return starting or {f for f, text in texts.items() if _has_all(f"{names[f]} {text}", words)}


def _has_all(text: str, words: Sequence[str]) -> bool:
    return all(word in text for word in words)


def _texts_with_imports(folder: SuiteFolder) -> dict[str, str]:
    """Return the text of each asv or pytest file, joined with the neighbours that it imports."""
    foreign = [name for name, style in folder.files.items() if style != protocol.OWN]
    beside = {p for n in foreign for p in (folder.path / n).parent.glob("*.py") if p.is_file()}
    sources = {path: path.read_bytes() for path in beside}
    imported = {path: imported_words(source) for path, source in sources.items()}
    by_word: dict[str, list[Path]] = {}
    for path in sources:
        by_word.setdefault(import_name_of(path.as_posix()), []).append(path)
    texts = {}
    for name in foreign:
        reached = [folder.path / name]
        for path in reached:  # grows as imports are followed
            named = (p for word in imported.get(path, ()) for p in by_word.get(word, ()))
            reached += set(named).difference(reached)
        texts[name] = b"\n".join(sources.get(path, b"") for path in reached).decode(
            errors="replace"
        )
    return texts
