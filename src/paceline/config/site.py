"""The config's `[site]` table: the dashboard's settings."""

from typing import Annotated

from msgspec import Meta

from paceline.config.schema import ProjectPath, Table, Text, TextOrNumber, Written, doc
from paceline.model.errors import UsageError
from paceline.model.links import web_address


class PanelSource(Table, frozen=True):
    """A chart that the project adds to the dashboard."""

    spec: Annotated[ProjectPath, doc("A Vega-Lite file in the project.", example='"panel.json"')]
    cases: Annotated[
        tuple[Text, ...],
        doc("The panel gets the data of the cases with one of these texts in their name.", "all"),
    ] = ()


def _parse_repository(text: str) -> str:
    """Return the web page of the repository at an address, without any credentials."""
    address = web_address(text)
    if address is None:
        raise UsageError('expected a web address, such as "https://github.com/OWNER/NAME"')
    return address


_Panel = Annotated[
    PanelSource,
    Meta(title="a path or a table"),
    Written(PanelSource | Annotated[ProjectPath, Written(ProjectPath, PanelSource)]),
]


class Site(Table, frozen=True):
    """The dashboard's settings."""

    url: Annotated[
        Text | None, doc("Where the dashboard is published, so that messages can link to an alert.")
    ] = None
    title: Annotated[
        TextOrNumber | None, doc("The dashboard's title.", "the repository's name")
    ] = None
    repository: Annotated[
        str | None,
        Written(Text, _parse_repository),
        doc(
            "The project's page on GitHub, GitLab, Gitea or Bitbucket, for links to commits.",
            "from `origin`, without credentials",
        ),
    ] = None
    tags: Annotated[
        tuple[Text, ...],
        doc(
            'Patterns of the tags that are releases, such as `"release-*"`.',
            "versions such as `v1.2` and `1.2.3`",
        ),
    ] = ()
    panels: Annotated[
        tuple[_Panel, ...],
        doc("Charts of your own. Each is a Vega-Lite file in the project, or a table as below."),
    ] = ()
