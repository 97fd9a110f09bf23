"""Linker flags that move a project's compiled code without changing it, as a harmless edit does."""

import os
import shlex
import subprocess

from paceline.system.workspace import Workspace

# Each quarter of a cache line, at several distances within a page.
PADDINGS = (16 + 64, 32 + 64 * 6, 48 + 64 * 19)


def padded_link_flags(size: int, workspace: Workspace) -> dict[str, str] | None:
    """Return an `LDFLAGS` variable that links `size` bytes of padding before the project's code.

    Return None if the C compiler cannot assemble the padding.
    """
    # Linkers put this section before ordinary code, whatever the order of their inputs.
    source = (
        f'.section .text.unlikely,"ax",%progbits\n.skip {size}\n'
        '.section .note.GNU-stack,"",%progbits\n'
    )
    with workspace.entry("padding", f"{size:05d}") as folder:
        padding = folder / "padding.o"
        compiler = shlex.split(os.environ.get("CC") or "cc")
        try:
            subprocess.run(
                [*compiler, "-c", "-x", "assembler", "-o", str(padding), "-"],
                input=source.encode(),
                capture_output=True,
                check=True,
            )
        except (OSError, subprocess.CalledProcessError):
            return None
    return {"LDFLAGS": f"{os.environ.get('LDFLAGS', '')} {shlex.quote(str(padding))}".strip()}
