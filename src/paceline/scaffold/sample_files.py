"""The templates and small projects in `samples`, kept as `.txt` so that nothing imports them."""

import re
from collections.abc import Mapping
from pathlib import Path

from paceline.system.folders import files_below

_SAMPLES = Path(__file__).with_name("samples")
_TEMPLATES = _SAMPLES / "init"
_PLACEHOLDER = re.compile(r"@([a-z_]+)@")
_BLOCK = re.compile(r"(?ms)^@if (not )?(\w+)\n(.*?)^@end\n")


def write_sample(name: str, target: Path) -> None:
    """Copy the sample project `name` into `target`, dropping `.txt` from the file names."""
    for file in files_below(_SAMPLES / name):
        path = target / file.removesuffix(".txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((_SAMPLES / name / file).read_bytes())


def fill_template(name: str, values: Mapping[str, str]) -> str:
    """Return one of `init`'s templates with the values filled in.

    `@NAME@` is replaced by its value, in one pass. The lines between `@if NAME` and `@end` are kept
    only if the value is not empty, and those after `@if not NAME` only if it is.
    """
    text = (_TEMPLATES / f"{name}.txt").read_text(encoding="utf-8")
    text = _BLOCK.sub(lambda block: block[3] * (bool(values[block[2]]) != bool(block[1])), text)
    lines = []
    for line in text.splitlines():
        filled = _PLACEHOLDER.sub(lambda found: values[found[1]], line)
        if filled.strip() or not line:
            lines.append(filled.replace("\n", "\n" + " " * (len(line) - len(line.lstrip()))))
    return "\n".join(lines) + "\n"
