"""Writes a dashboard to a folder: index.html, the built scripts and styles, and the data."""

from html import escape
from importlib import resources
from pathlib import Path

import numpy as np

from paceline.history.ranking import by_rank
from paceline.model.alerts import State
from paceline.model.progress import Progress
from paceline.model.units import plural
from paceline.report.alert_summary import alert_size, headline
from paceline.site import folder
from paceline.site.contents import DashboardInput, data_files
from paceline.site.encoding import as_script

_BUNDLE = ("app.js", "app.css", "uplot.js", "icon.svg", "licences.txt")
_FOR_PANELS = ("vega.js",)
_MOST_ALERTS = 20
# With this policy the browser refuses any request to another host, even one that a panel makes.
_POLICY = (
    "default-src 'none'; script-src 'self' file:; style-src 'self' file: 'unsafe-inline'; "
    "img-src 'self' file: data:; base-uri 'none'; form-action 'none'"
)


def write_dashboard(subject: DashboardInput, out: Path, progress: Progress) -> tuple[int, int]:
    """Write the dashboard to `out`, and return the number of its files and of their bytes."""
    progress.step("Writing the dashboard")
    bundle = resources.files("paceline.site") / "bundle"
    # A store may hold any finite number. What overflows is written as null, and shown as a dash.
    with folder.new_build(out) as build, np.errstate(all="ignore"):
        sizes = [
            (build / name).write_bytes((bundle / name).read_bytes())
            for name in _BUNDLE + _FOR_PANELS * bool(subject.panels)
        ]
        for name, content in data_files(subject):
            sizes.append((build / f"{name}.js").write_bytes(as_script(name, content)))
            progress.detail(f"{plural(len(sizes), 'file')} written")
        sizes.append(
            (build / folder.INDEX).write_bytes(_render_index(subject, build.name).encode())
        )
    return len(sizes), sum(sizes)


def _render_index(subject: DashboardInput, folder: str) -> str:
    """Return index.html. Its body lists the open alerts, for browsers that block scripts."""
    open_alerts = [
        alert for alert in by_rank(subject.detection.alerts) if alert.state is State.OPEN
    ]
    items = "".join(
        f"<li>{escape(headline(alert))} ({escape(alert_size(alert))}) "
        f"<code>{escape(alert.id)}</code></li>\n"
        for alert in open_alerts[:_MOST_ALERTS]
    )
    title = escape(subject.title)
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta name="referrer" content="no-referrer">
<title>{title}: performance</title>
<link rel="icon" href="{folder}/icon.svg">
<link rel="stylesheet" href="{folder}/app.css">
<script defer src="{folder}/app.js"></script>
</head>
<body>
<main id="plain">
<h1>{title}: {plural(len(open_alerts), "open alert")}</h1>
<p>{subject.detection.series:,} series, as of {subject.built:%Y-%m-%d %H:%M} UTC.</p>
<ul>
{items}</ul>
<p>The charts need scripts, which did not run here. If reloading does not help, they are blocked,
as Jenkins does by default: download this folder and open index.html, or give Jenkins a Resource
Root URL.</p>
</main>
</body>
</html>
"""
