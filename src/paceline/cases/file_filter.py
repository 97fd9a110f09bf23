"""Finds the files of an asv or pytest suite that `-k` may match, so that no others are imported.

Such suites have hundreds of files, and some take long to import or cannot be imported at all.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from paceline.model.naming import normalize_name
from paceline.model.suite_folders import SuiteFolder, file_in, module_name
from paceline.sources.suite_files import import_name_of, imported_words
from paceline.worker import protocol

_DEFINED = re.compile(r"\b(?:def|class)[ \t]+(\w+)")
_WORD = re.compile(r"\w+")


def files_to_import(folders: Mapping[str, SuiteFolder], keywords: Sequence[str]) -> set[str]:
    """Return the benchmark files to import for these keywords.

    Paceline's own are always among them. Another tool's is if it, or a file that it imports,
    contains all the words of a keyword.
    """
    files = {file_in(k, name): style for k, f in folders.items() for name, style in f.files.items()}
    if not keywords:
        return set(files)
    texts = {
        file_in(key, name): text
        for key, folder in folders.items()
        for name, text in _texts_with_imports(folder).items()
    }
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
