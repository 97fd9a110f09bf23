"""The formats that can be read: the modules of `readers`, and those of other packages."""

import functools
import importlib
import importlib.metadata
import pkgutil
from typing import NamedTuple

from paceline.formats import readers
from paceline.formats.format import Format
from paceline.model.errors import UsageError, suggest_nearest

ENTRY_POINTS = "paceline.formats"
TABLE = "table"  # the format of last resort, which `paceline.formats.tables` reads


class Registry(NamedTuple):
    """Every format that was loaded, and the plug-ins that could not be."""

    formats: tuple[Format, ...]
    broken: dict[str, str]  # the message for each plug-in that cannot be loaded, by its name

    def names(self) -> list[str]:
        """Return the names that `--format` accepts, sorted."""
        return sorted({TABLE, *(each.name for each in self.formats)})

    def named(self, requested: str) -> list[Format]:
        """Return the formats of this name, or raise `UsageError` if it is unknown or broken."""
        name = requested.strip().casefold()
        if name in self.broken:
            raise UsageError(self.broken[name])
        if name not in self.names():
            advice = suggest_nearest(name, self.names(), f"choose from {', '.join(self.names())}")
            raise UsageError(f"unknown format {requested!r}; {advice}")
        return [each for each in self.formats if each.name == name]


@functools.cache
def registry() -> Registry:
    """Load the built-in formats and the plug-ins, once for each process."""
    formats: list[Format] = []
    for found in pkgutil.iter_modules(readers.__path__, f"{readers.__name__}."):
        module = vars(importlib.import_module(found.name))
        formats += [module["FORMAT"]] if "FORMAT" in module else module.get("FORMATS", ())
    broken = {}
    for entry in importlib.metadata.entry_points(group=ENTRY_POINTS):
        try:
            formats.append(_check_plugin(entry.load()))
        except (Exception, SystemExit) as error:
            package = entry.dist.name if entry.dist else entry.module
            broken[entry.name.casefold()] = (
                f"the format {entry.name!r} cannot be loaded from {entry.value} "
                f"({type(error).__name__}: {error}); upgrade or uninstall {package}"
            )
    return Registry(tuple(formats), broken)


def _check_plugin(loaded: object) -> Format:
    """Return what an entry point loaded, with its name in lower case, if it is a `Format`."""
    if not isinstance(loaded, Format):
        raise TypeError("it is not a paceline.formats.plugin.Format")
    return loaded._replace(name=loaded.name.casefold())
