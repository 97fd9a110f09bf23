"""Which files of another tool's suite `-k` can concern, so that the others are never imported.

Such suites have hundreds of files, and some take long to import or cannot be imported at all.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from paceline.model.spelling import composed
from paceline.model.suite_folders import SuiteFolder, file_in, module_name
from paceline.sources.styles import imported_words, module_word
from paceline.worker import protocol

_DEFINED = re.compile(r"\b(?:def|class)[ \t]+(\w+)")
_WORD = re.compile(r"\w+")


def files_for(folders: Mapping[str, SuiteFolder], keywords: Sequence[str]) -> set[str]:
    """Those that name all the words of a keyword, themselves or in the files that they import."""
    files = {file_in(k, name): style for k, f in folders.items() for name, style in f.files.items()}
    if not keywords:
        return set(files)
    texts = {
        file_in(key, name): text
        for key, folder in folders.items()
        for name, text in _texts(folder).items()
    }
    wanted = {file for file, style in files.items() if style == protocol.OWN}
    for keyword in keywords:
        wanted |= narrowed(texts, keyword)
    return wanted


def narrowed(texts: Mapping[str, str], keyword: str) -> set[str]:
    """All of them, unless the keyword reads as a name: params are computed, and may be anything."""
    keyword, texts = composed(keyword), {file: composed(text) for file, text in texts.items()}
    words = _WORD.findall(keyword.partition("[")[0])
    modules = {file: composed(module_name(file)) for file in texts}
    names = {f: " ".join([modules[f], *_DEFINED.findall(text)]) for f, text in texts.items()}
    if "=" in keyword.partition("[")[0] or not any(_has(each, words) for each in names.values()):
        return set(texts)
    starting = {file for file in texts if keyword.startswith(f"{modules[file]}.")}
    return starting or {f for f, text in texts.items() if _has(f"{names[f]} {text}", words)}


def _has(text: str, words: Sequence[str]) -> bool:
    return all(word in text for word in words)


def _texts(folder: SuiteFolder) -> dict[str, str]:
    """Of each file that is another tool's, with those of the folder that it imports."""
    others = [name for name, style in folder.files.items() if style != protocol.OWN]
    beside = {p for n in others for p in (folder.path / n).parent.glob("*.py") if p.is_file()}
    own = {path: path.read_bytes() for path in beside}
    imported = {path: imported_words(source) for path, source in own.items()}
    by_word: dict[str, list[Path]] = {}
    for path in own:
        by_word.setdefault(module_word(path.as_posix()), []).append(path)
    texts = {}
    for name in others:
        reached = [folder.path / name]
        for path in reached:  # grows as imports are followed
            named = (p for word in imported.get(path, ()) for p in by_word.get(word, ()))
            reached += set(named).difference(reached)
        texts[name] = b"\n".join(own.get(path, b"") for path in reached).decode(errors="replace")
    return texts
