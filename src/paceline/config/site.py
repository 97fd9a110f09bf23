"""The config's `[site]` table."""

from typing import Any

from msgspec import Struct

from paceline.config import tables as read
from paceline.model.errors import UsageError
from paceline.model.links import web_address


class PanelSource(Struct, frozen=True):
    spec: str  # a Vega-Lite file in the project
    cases: tuple[str, ...] = ()  # its data is of the cases with one of these in their name


class Site(Struct, frozen=True):
    url: str | None = None  # where the dashboard is published
    title: str | None = None
    repository: str | None = None  # the project's page on its forge
    tags: tuple[str, ...] = ()  # patterns of the tags that are releases
    panels: tuple[PanelSource, ...] = ()


def _repository(value: Any) -> str:
    address = web_address(read.text(value))
    if address is None:
        raise UsageError('expected a web address, such as "https://github.com/OWNER/NAME"')
    return address


def _panel(value: Any) -> PanelSource:
    if not isinstance(value, dict):
        return PanelSource(read.inner_path(value))
    fields = read.read_fields(value, {"spec": read.inner_path, "cases": read.several(read.text)})
    if "spec" not in fields:
        raise UsageError('a panel needs its file, as in { spec = "panel.json" }')
    return PanelSource(**fields)


def read_site(value: Any) -> Site:
    readers = {
        "url": read.text,
        "title": read.label,
        "repository": _repository,
        "tags": read.several(read.text),
        "panels": read.several(_panel),
    }
    return Site(**read.read_fields(value, readers))
