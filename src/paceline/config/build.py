"""The `[build]` table: how to build a side."""

from typing import Annotated, Literal

from msgspec import structs

from paceline.config.schema import (
    Duration,
    Table,
    Text,
    Written,
    doc,
)
from paceline.model.errors import UsageError


def _check_fetch_command(command: str) -> str:
    """Return the command if it has both placeholders that fetching a wheel needs."""
    if "{commit}" not in command or "{wheel_dir}" not in command:
        raise UsageError("the command must put the wheel of {commit} into {wheel_dir}; use both")
    return command


class Build(Table, frozen=True):
    """How to build a side."""

    mode: Annotated[
        Literal["auto", "always", "never", "installed"],
        doc(
            "When to build. `auto` builds a project with a `pyproject.toml` or `setup.py` if it "
            "has compiled or generated code, reads its own package metadata, or has dependencies "
            "that the interpreter lacks or that the change edits. `installed` uses each "
            "interpreter's own copy of the project."
        ),
    ] = "auto"
    command: Annotated[
        Text | None,
        doc(
            "A shell line, run with a private environment active. If it has `{wheel_dir}`, it must "
            "leave one wheel there. If not, it builds in place, as `make` does, and the files that "
            "it makes are added to the side.",
            "`pip wheel`",
        ),
    ] = None
    fetch: Annotated[
        str | None,
        Written(Text, _check_fetch_command),
        doc(
            "A shell line that puts the prebuilt wheel of `{commit}` into `{wheel_dir}`. If it "
            "fails, or there are uncommitted edits, the side is built. Both sides are also built "
            "if they differ in an environment variable that this command does not mention."
        ),
    ] = None
    incremental: Annotated[
        bool,
        doc(
            "Keep the build folder, and rewrite only the sources that changed. Wheel builds share "
            "one folder, so head builds on top of base; in-place builds keep one for each side. "
            "Other variables or tools get another folder. Use it only with a build tool that "
            "tracks headers and deleted files."
        ),
    ] = False
    align: Annotated[
        bool,
        doc(
            "Start each C, C++ and Rust function at a multiple of 64 bytes, so that editing one "
            "does not move the others across cache lines. CMake and Cargo builds need "
            "`wrap_compilers` for this."
        ),
    ] = True
    wrap_compilers: Annotated[
        bool,
        doc(
            "Start the compilers through wrappers that reuse earlier results for unchanged files, "
            "apply `align`, and keep the symbols of a wheel's libraries. Turn it off if the build "
            "must see the compilers' real paths."
        ),
    ] = True
    requirements: Annotated[
        tuple[Text, ...], doc("More packages for the benchmarks or the build command.")
    ] = ()
    ignore: Annotated[tuple[Text, ...], doc("Paths or globs that cannot affect the build.")] = ()
    variables: Annotated[
        tuple[Text, ...],
        doc(
            "Environment variables, or globs, that affect the build although the build cache would "
            "ignore them, such as `BUILD_NUMBER`. `PYTHONPATH` reaches the build only if it is "
            "named here."
        ),
    ] = ()
    ignore_variables: Annotated[
        tuple[Text, ...],
        doc(
            "More environment variables, or globs, that cannot affect the build. Head's list "
            "applies to both sides. If you list `PATH`, the cache checks only compilers, the usual "
            "build tools, and the programs that the command or a variable names."
        ),
    ] = ()
    timeout: Annotated[Duration, doc("The time limit for each step.")] = 6 * 3600.0

    @property
    def in_place(self) -> bool:
        """Whether the command builds inside the source tree, and makes no wheel."""
        return self.command is not None and "{wheel_dir}" not in self.command

    @property
    def is_unset(self) -> bool:
        """Whether the table leaves the way of building to asv.conf.json, or to the other side."""
        return structs.replace(self, ignore_variables=()) == Build()
