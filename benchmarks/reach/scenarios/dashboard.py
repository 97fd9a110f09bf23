"""The dashboard of a store of PyTorch's size: building it, and using it in Chromium."""

import functools
import json
import shutil
import threading
from concurrent.futures import ProcessPoolExecutor
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

import click

from ..driver import SCRIPT
from ..made_up_runs import write_runs
from ..paths import STATE
from ..processes import execute
from ..record import Record, recording

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Page

REPEATS = 5
TYPED = "operator_12 bfloat"

# Does something, and gives the milliseconds until a frame has been painted in which `done` holds.
_TIMED = """async () => {{
    const start = {start};
    {action};
    const frame = () => new Promise(requestAnimationFrame);
    do await frame(); while (!({done}) && performance.now() - start < 60000);
    await new Promise(setTimeout);
    return performance.now() - start;
}}"""
_TRANSFERRED = """() => ["navigation", "resource"].flatMap((t) => performance.getEntriesByType(t))
    .reduce((sum, entry) => sum + entry.transferSize, 0)"""


def kept_store(series: int, commits: int) -> Path:
    """Return the large store. It is made on first use, which takes minutes."""
    store = STATE / "stores" / f"{series}x{commits}"
    if not (store / "whole").exists():
        click.echo(f"Making {store}", err=True)
        with ProcessPoolExecutor(2) as pool:
            halves = [
                pool.submit(write_runs, store, range(n, commits, 2), series, True) for n in (0, 1)
            ]
            (store / "whole").write_text(f"{sum(half.result() for half in halves)} bytes\n")
    return store


@click.command()
@click.option("--series", default=16_000)
@click.option("--commits", default=1_000)
@click.option("--first-index/--kept-index", default=True, help="Also time a build with no index.")
def dashboard(series: int, commits: int, first_index: bool) -> None:
    """Building the dashboard, its size, its first view, a search, and opening a series."""
    store = kept_store(series, commits)
    cache, site = store.with_name(f"{store.name}-cache"), store.with_name(f"{store.name}-site")
    with recording() as record:
        build = functools.partial(
            execute,
            [SCRIPT, "site", "--out", site, "--json", "-"],
            cwd=record.folder,
            env={"PACELINE_STORE": str(store), "PACELINE_CACHE": str(cache)},
        )
        if first_index or not cache.exists():
            shutil.rmtree(cache, ignore_errors=True)
            first = build()
            record.figure("with no index", f"{first.seconds:.0f} s, {first.peak_rss / 1e6:.0f} MB")
        built = build()
        record.figure("build", f"{built.seconds:.0f} s", "under 90 s", built.seconds < 90)
        memory = built.peak_rss / 1e6
        record.figure("its memory", f"{memory:.0f} MB", "under 2 GB", memory < 2000)
        record.figure("open alerts", json.loads(built.stdout)["open_alerts"])
        sizes = [path.stat().st_size for path in site.rglob("*") if path.is_file()]
        record.figure("on disk", f"{sum(sizes) / 1e6:.0f} MB", "under 300 MB", sum(sizes) < 3e8)
        record.figure("files", len(sizes), "under 2,000", len(sizes) < 2000)
        _use(site, record)


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


def _use(site: Path, record: Record) -> None:
    """Time the dashboard in Chromium, over loopback, from a server that compresses nothing."""
    from playwright.sync_api import sync_playwright

    handler = functools.partial(_Quiet, directory=str(site))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, sync_playwright() as playwright:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        url = f"http://127.0.0.1:{server.server_port}/"
        visits = [_visit(browser, url, number) for number in range(REPEATS)]
        browser.close()
        server.shutdown()
    targets = {
        "first view, transferred": (500, "kB"),
        "first view, drawn": (1000, "ms"),
        "opening Browse": (None, "ms"),
        "search, slowest key": (100, "ms"),
        "opening a series": (300, "ms"),
        "a series by its link": (None, "ms"),
        "opening Compare": (None, "ms"),
    }
    for place, (label, (most, unit)) in enumerate(targets.items()):
        found = [visit[place] for visit in visits]
        shown = f"{median(found):.0f} {unit}, at worst {max(found):.0f}"
        target = f"under {most:,} {unit}" if most else ""
        record.figure(label, shown, target, most is None or max(found) < most)


def _timed(page: "Page", action: str, done: str) -> float:
    """Time an action in the page. With no action, the time is from the start of the navigation."""
    start = "performance.now()" if action else "0"
    return float(page.evaluate(_TIMED.format(start=start, action=action, done=done)))


def _visit(browser: "Browser", url: str, number: int) -> list[float]:
    """Open the dashboard with an empty browser cache, and time its views."""

    def showing(selector: str) -> str:
        return f"document.querySelector('{selector}')"

    with browser.new_context() as context:
        page = context.new_page()
        page.goto(url, wait_until="commit")
        drawn = _timed(page, "", showing(".trend"))
        page.wait_for_load_state("networkidle")
        transferred = page.evaluate(_TRANSFERRED) / 1000
        browse = _timed(page, "location.hash = '#/browse'", showing("td.main"))
        keys = []
        for length in range(1, len(TYPED) + 1):
            field = showing("[type=search]")
            action = (
                f"{field}.value = '{TYPED[:length]}'; {field}.dispatchEvent(new Event('input'))"
            )
            keys.append(_timed(page, action, "true"))
        if not all("bfloat" in name for name in page.locator("td.main a").all_inner_texts()):
            raise click.ClickException("the search did not narrow the list")
        click_row = f"document.querySelectorAll('td.main a')[{number}].click()"
        opened = _timed(page, click_row, showing("canvas"))
        link = page.url
        compare = _timed(page, "location.hash = '#/compare'", showing(".bins"))
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(link, wait_until="commit")
        linked = _timed(page, "", showing("canvas"))
    return [transferred, drawn, browse, max(keys), opened, linked, compare]
