"""A project whose history has every kind of event, and a browser to look at its dashboard with."""

import contextlib
import json
import random
import shutil
import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from projects import Repo
from stores import write_run

WEB = Path(__file__).parents[1] / "web"
COMMITS = 60
SLOWED, SPED_UP, UPGRADED, BROKEN, EDITED = 55, 20, 30, 57, 40  # by the commit's number
HOSTILE = '=cmd|"../../<img src=x onerror=alert(1)></script>\u2028é'
HOSTILE_SUBJECT = "@SUM(1) <script>alert(2)</script>"
START = datetime(2024, 3, 1, tzinfo=UTC)

PANEL = {
    "title": "Matmul by size",
    "data": {"name": "latest"},
    "transform": [{"calculate": "datum.value * 1000", "as": "ms"}],
    "mark": "bar",
    "encoding": {
        "y": {"field": "params.n", "type": "ordinal"},
        "yOffset": {"field": "testbed"},
        "color": {"field": "testbed"},
        "x": {"field": "ms", "type": "quantitative"},
    },
}


def commit_many(repo, subjects):
    """Make a commit for each subject, a day apart, with one git process, and return their hashes."""
    stream = "".join(
        f"commit refs/heads/main\ncommitter Dev {n % 3} <dev{n % 3}@example.invalid> "
        f"{int((START + timedelta(n)).timestamp())} +0000\ndata {len(text.encode())}\n{text}\n"
        for n, text in enumerate(subjects)
    )
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=repo.root, input=stream.encode(), check=True
    )
    return repo.git("rev-list", "--reverse", "main").split()


def point(benchmark, value, level="operator", **fields):
    usual = {"metric": "time", "unit": "s", "better": "lower", "level": level}
    return {"benchmark": benchmark, "samples": [value], **usual, **fields}


def store_run(repo, number, commit, points, testbed="x86", subject="", **fields):
    """Store a run at a commit, dated `number` days after the start."""
    date = (START + timedelta(number)).isoformat()
    described = {"hash": commit, "date": date, "author": f"Dev {number % 3}", "subject": subject}
    run = {"format": 1, "measured": date, "testbed": testbed, "points": points, **fields}
    write_run(repo.root / ".paceline/store", run | ({"commit": described} if commit else {}))


def _points(n, testbed, draw):
    def noisy(value, noise=0.004):
        return value * draw.lognormvariate(0, noise) * (2 if testbed == "arm" else 1)

    slowed = 1.3 if n >= SLOWED and testbed == "x86" else 1
    yield from (
        point("torch.ops.matmul", noisy(size**2 * 1e-8) * slowed, params={"n": size})
        for size in (16, 64, 256)
    )
    yield point("torch.ops.relu", noisy(2e-5) * (0.5 if n >= SPED_UP else 1))
    yield point("torch.ops.relu", 4096, metric="peak_memory", unit="B")
    yield point("torch.kernels.gemm", noisy(3e-3) * (0.8 if n >= UPGRADED else 1), "kernel")
    for mode in ("training", "inference"):
        yield point("torch.models.resnet", noisy(0.4), "model", params={"mode": mode})
    if testbed == "arm":
        return
    edited = n >= EDITED
    yield point("own.edited", noisy(1e-3) / (1 + edited), definition="ab"[edited])
    yield point(HOSTILE, noisy(1e-3), params={"__proto__": "<b>x</b>"})
    yield point("own.undone", noisy(1e-3) * (1.5 if 10 <= n < 25 else 1))
    if n < BROKEN:
        yield point("own.conv", noisy(5e-3))
    if n % 7 == 3:
        yield point("own.weekly", noisy(2.0))


def eventful_project(root):
    """Make a project with steps, failures, edits, tags and notes. Return it and its commits."""
    repo, draw = Repo(root), random.Random(0)
    subjects = [HOSTILE_SUBJECT if n == SLOWED else f"Change {n}" for n in range(COMMITS)]
    commits = commit_many(repo, subjects)
    repo.git("remote", "add", "origin", "https://user:secret-token@forge.invalid/team/net.git")
    repo.git("tag", "v1.0", commits[15])
    repo.git("tag", "--annotate", "--message", "Release", "v1.1", commits[45])
    config = (
        '[site]\ntitle = "Net </title>"\npanels = [{ spec = "panel.json", cases = "matmul" }]\n'
    )
    repo.write({"paceline.toml": config, "panel.json": json.dumps(PANEL)})
    for n, commit in enumerate(commits):
        environment = {"processor": "Made-up CPU", "libraries": {"blas": "12"[n >= UPGRADED]}}
        shared = {"subject": subjects[n], "environment": environment}
        failures = [{"benchmark": "own.conv", "reason": "out of <memory>"}] * (n >= BROKEN)
        store_run(repo, n, commit, [*_points(n, "x86", draw)], failures=failures, **shared)
        if n % 2:
            store_run(repo, n, commit, [*_points(n, "arm", draw)], "arm", **shared)
        # A machine whose speed swings widely, and pairs that cancel that.
        ratio = draw.lognormvariate(0, 0.003) * (0.9 if n >= SPED_UP else 1)
        value = 1e-3 * ratio * draw.uniform(0.7, 1.4)
        paired = [point("own.paired", value, ratio=ratio, error=0.003)]
        store_run(repo, n, commit, paired, "shared", reference=commits[0], **shared)
    noted = repo.plain("note", "New <i>allocator</i>", "--commit", commits[SPED_UP], "-k", "relu")
    assert noted.code == 0, noted.err
    return repo, commits


def built(repo, out="site"):
    """Build the project's dashboard, and return its folder."""
    run = repo.plain("site", "--out", out)
    assert run.code == 0, run.err
    return repo.root / out


def data_of(site, name):
    """Return the content of one of a dashboard's data files."""
    [path] = site.glob(f"build-*/{name}.js")
    text = path.read_text()
    return json.loads(json.loads(text[text.index("JSON.parse(") + 11 : -4]))


def chromium():
    """Return the system's Chromium, or None to let Playwright use a browser of its own."""
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@dataclass
class DashboardPage:
    """A browser page with a dashboard open in it."""

    page: object
    base: str

    def go(self, view, shows="main h1"):
        self.page.goto(f"{self.base}#/{view}")
        self.page.locator(shows).first.wait_for(state="attached")
        return self.page

    def series(self, search, settings=""):
        address = self.go(f"browse?sort=name&q={search}", "td.main").locator("td.main a").first
        return self.go(f"{address.get_attribute('href')[2:]}?{settings}", "canvas")

    def download(self, button, place=0):
        with self.page.expect_download() as started:
            self.page.get_by_role("button", name=button).nth(place).click()
        return started.value.suggested_filename, Path(started.value.path()).read_bytes()

    def accessibility_violations(self):
        """Return the serious accessibility violations that axe finds on the page."""
        self.page.evaluate((WEB / "node_modules/axe-core/axe.min.js").read_text())
        found = self.page.evaluate("axe.run({ preload: false, resultTypes: ['violations'] })")
        return [
            (each["id"], each["nodes"][0]["html"])
            for each in found["violations"]
            if each["impact"] in ("serious", "critical")
        ]


@contextlib.contextmanager
def open_dashboard(browser, base, **options):
    """Yield a new page. Fail on any error in its console, dialog, or request beyond the site."""
    problems, folder = [], base.removesuffix("index.html")
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("console", lambda m: m.type == "error" and problems.append(m.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append("a dialog"), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith((folder, "blob:")) or problems.append(r.url))
        yield DashboardPage(page, base)
    assert problems == []
