"""The dashboard in Chromium."""

import csv
import functools
import io
import json
import random
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import jsonschema
import pytest
from dashboards import (
    HOSTILE,
    HOSTILE_SUBJECT,
    SLOWED,
    SPED_UP,
    START,
    WEB,
    built,
    commit_many,
    data_of,
    open_dashboard,
    point,
    store_run,
)
from msgspec import structs
from playwright.sync_api import expect

from paceline.history.alert_records import INVESTIGATED
from paceline.model.alerts import Culprit, Finding, Outcome, Person, Slowdown
from paceline.model.causes import Cause, Digest, Flame, Hunk
from paceline.model.links import alert_link
from paceline.model.runs import Annotation
from paceline.store.files import pack

FORGE = "https://forge.invalid/team/net"
MATMUL = "matmul n=64 x86"
expect.set_options(timeout=30_000)


def address(site):
    return (site / "index.html").as_uri()


@pytest.fixture
def visit(browser, eventful):
    with open_dashboard(browser, address(eventful[2])) as visit:
        yield visit


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def hosted(eventful):
    """As on GitHub Pages, under a path."""
    handler = functools.partial(Quiet, directory=eventful[0].root)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        path = quote(eventful[2].relative_to(eventful[0].root).as_posix())
        yield f"http://127.0.0.1:{server.server_port}/{path}/"
        server.shutdown()


def alert_on(site, text):
    [found] = [alert for alert in data_of(site, "alerts") if text in alert["headline"]]
    return found["id"]


def every_view(visit, site):
    yield visit.go("", ".trend")
    yield visit.go("trend?level=operator&testbed=x86&overlay=testbed", "canvas")
    yield visit.go("alerts?state=all", ".rows .badge")
    yield visit.go(f"alert/{alert_on(site, 'matmul')}", "canvas")
    yield visit.go("browse", "td.main")
    visit.series(MATMUL, "at=v1.1").get_by_role("region", name="Scaling").wait_for()
    yield visit.page
    yield visit.go("compare?base=v1.0&quiet=open", ".bins")
    yield visit.go("compare/testbeds?base=x86&head=arm", "text=newest commit that both measured")
    yield visit.go("panels", ".panel svg")


@pytest.mark.parametrize(
    "where",
    [pytest.param("light, from a file", marks=pytest.mark.long), "dark, on a phone, under a path"],
)
def test_every_view_is_clean_and_accessible(browser, eventful, hosted, where):
    phone = {"color_scheme": "dark", "viewport": {"width": 360, "height": 700}, "has_touch": True}
    base, options = (hosted, phone) if "phone" in where else (address(eventful[2]), {})
    with open_dashboard(browser, base, **options) as visit:
        for page in every_view(visit, eventful[2]):
            assert visit.accessibility_violations() == [], page.url
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url
            assert not re.search("NaN|undefined|Infinity", page.locator("main").inner_text())


def test_overview_says_what_is_wrong(visit):
    page = visit.go("")
    expect(page.locator("h1")).to_have_text("2 open alerts, 1 series failing")
    expect(page).to_have_title(re.compile("Net </title>$"))
    expect(page.get_by_role("region", name="Open alerts")).to_contain_text(HOSTILE_SUBJECT)
    expect(page.get_by_role("region", name="Largest regressions").locator("li")).to_have_count(3)
    expect(page.locator("main")).to_contain_text("out of <memory>")
    titles = {"Kernels", "Operators", "Model training", "Model inference"}
    assert set(page.locator(".trend h3").all_inner_texts()) == titles
    page.get_by_role("button", name="Year").click()
    expect(page.get_by_role("region", name="Largest improvements")).to_contain_text("relu")
    expect(page.locator(".halves")).not_to_contain_text("undone")


def test_search_and_filters_survive_a_reload(visit):
    page = visit.go("", ".trend")
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("OPS -relu")
    page.get_by_label("Testbed").select_option("x86")
    page.get_by_label("Sort by").select_option("name")
    for _ in range(2):
        names = [f"torch.ops.matmul[n={n}]" for n in (16, 256, 64)]
        expect(page.locator("td.main a")).to_have_text(names)
        page.reload()
    page.get_by_label("Param").select_option("n=64")
    expect(page.locator("td.main a")).to_have_count(1)
    page.get_by_label("Framework").select_option("torch")
    page.get_by_label("Level").select_option("kernel")
    expect(page.locator("main")).to_contain_text("Nothing matches")


def test_a_search_reaches_the_address_at_a_pause_or_before_a_link(visit):
    page = visit.go("browse", "td.main")
    page.get_by_role("searchbox").fill("relu")
    page.wait_for_url(re.compile("q=relu$"))
    page.evaluate(
        """() => {
            const field = document.querySelector("[type=search]");
            field.value = "conv";
            field.dispatchEvent(new Event("input"));
            document.querySelector("td.main a").click();
        }"""
    )
    page.locator("canvas").first.wait_for()
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("conv")
    expect(page.locator("td.main a")).to_have_text(["own.conv"])


def test_a_series_by_keyboard_leads_to_the_forge(visit, eventful):
    good, bad = eventful[1][SLOWED - 1 : SLOWED + 1]
    page = visit.series(MATMUL)
    page.get_by_role("slider").focus()
    for _ in range(4):
        before = page.get_by_role("slider").get_attribute("aria-valuenow")
        page.keyboard.press("ArrowLeft")
        expect(page.get_by_role("slider")).not_to_have_attribute("aria-valuenow", before)
    expect(page.locator(".tip")).to_contain_text(f"{HOSTILE_SUBJECT}{bad[:8]} · Dev 1")
    page.keyboard.press("Enter")
    page.keyboard.press("+")
    page.wait_for_url(re.compile("from="))
    page.reload()
    expect(page.locator(f".pinned a[href='{FORGE}/compare/{good}...{bad}']")).to_be_visible()
    page.get_by_role("link", name="What else changed here").click()
    expect(page.get_by_role("status").first).to_contain_text("3 worse 0 better")


def rows_of(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def test_dragging_zooms_and_the_download_follows(visit):
    page = visit.series(MATMUL)
    box = page.locator(".u-over").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.25, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.5, box["y"] + 50, steps=3)
    page.mouse.up()
    page.wait_for_url(re.compile("from="))
    assert "at=" not in page.url
    assert 13 <= len(rows_of(visit.download("CSV")[1])) <= 18
    page.get_by_role("button", name="All").click()
    rows = rows_of(visit.download("CSV")[1])
    assert len(rows) == 60
    assert float(rows[0]["value"]) == pytest.approx(64**2 * 1e-8, rel=0.02)


def test_a_series_shows_what_happened(visit):
    def events(search):
        return visit.series(search).locator("section", has_text="What happened")

    found = events("relu time x86")
    for text in ("Note by Test", "New <i>allocator</i>", "v1.0", "v1.1", "blas 1 → 2", "better"):
        expect(found).to_contain_text(text)
    expect(events("gemm x86")).to_contain_text("Step with a new environment")
    expect(visit.page.locator("main")).not_to_contain_text("allocator")
    expect(events("own.edited")).to_contain_text("Benchmark edited")
    expect(events("own.conv")).to_contain_text("Failed at 3 commits")
    visit.series("own.weekly")
    values = [row["value"] for row in rows_of(visit.download("CSV")[1])]
    assert [bool(value) for value in values[:8]] == [True, *[False] * 6, True]


def test_overlays_and_paired_ratios(visit):
    page = visit.series(MATMUL)
    for overlay, lines in (("Testbeds", {"x86", "arm"}), ("n", {"n=16", "n=64", "n=256"})):
        page.get_by_label("Overlay").select_option(label=overlay)
        expect(page.locator(".legend").first).to_contain_text(min(lines))
        assert {row["line"] for row in rows_of(visit.download("CSV")[1])} == lines
    page = visit.series("own.paired")
    ratios = [float(row["value"]) for row in rows_of(visit.download("CSV")[1])]
    assert ratios[SPED_UP:] == pytest.approx([0.9] * (60 - SPED_UP), rel=0.015)
    page.get_by_role("button", name="Values").click()
    assert {row["unit"] for row in rows_of(visit.download("CSV")[1])} == {"s"}


def test_compare_follows_the_detected_steps(visit):
    def groups(settings):
        visit.go("", ".trend")
        visit.go(f"compare{settings}", ".tally")
        rows = [r for r in rows_of(visit.download("CSV")[1]) if r["metric"] == "time"]
        return {row["case"].split(".")[-1]: (row["group"], row["ratio"]) for row in rows}

    found = groups("?base=2024-03-02")
    assert found["matmul[n=64]"][0] == "worse" and found["relu"][0] == "better"
    assert float(found["matmul[n=64]"][1]) == pytest.approx(1.3, rel=0.01)
    assert [found[name][0] for name in ("undone", "conv", "weekly")] == ["quiet", "failed", "lone"]
    expect(visit.page.get_by_role("button", name="Within the noise")).to_have_attribute(
        "aria-expanded", "false"
    )
    found = groups("?base=v1.1&head=v1.0")
    assert found["relu"][0] == "worse" and found["matmul[n=64]"][0] == "quiet"
    [(group, ratio)] = groups("?base=v1.0&testbed=shared").values()
    assert (group, float(ratio)) == ("better", pytest.approx(0.9, rel=0.01))
    [(group, ratio)] = groups("?base=v1.1&testbed=shared").values()
    assert (group, float(ratio)) == ("quiet", pytest.approx(1, rel=0.015))
    group, ratio = groups("/testbeds?base=x86&head=arm")["gemm"]
    assert (group, float(ratio)) == ("worse", pytest.approx(2, rel=0.01))


def compared_groups(visit, settings):
    """Return the group that the Compare view puts each case in."""
    visit.go("", ".status")
    visit.go(f"compare{settings}", ".tally")
    return {row["case"]: row["group"] for row in rows_of(visit.download("CSV")[1])}


def test_compare_the_overview_and_the_alerts_agree_on_what_is_still_worse(browser, repo):
    levels = {
        "mostly_undone": (10, 100, 20),
        "partly_undone": (10, 20, 12),
        "undone": (10, 20, 10.1),
        "loose": (10, 20, 12),
    }
    repo.write({"paceline.toml": '[thresholds]\nloose = "50%"\n'})
    commits, draw = [f"{n + 1:02x}" * 20 for n in range(60)], random.Random(0)
    for n, commit in enumerate(commits):
        values = {name: each[n // 20] for name, each in levels.items()} | {"drift": 1.01**n}
        points = [point(name, v * draw.lognormvariate(0, 0.002)) for name, v in values.items()]
        store_run(repo, n, commit, points)
    worse = {"mostly_undone", "partly_undone", "drift"}
    changes = [c for alert in repo.paceline("detect").report["alerts"] for c in alert["changes"]]
    assert {change["benchmark"] for change in changes if not change["recovered"]} == worse
    site = built(repo)
    assert {
        row["name"] for row in data_of(site, "overview")["movers"]["year"]["worse"]["rows"]
    } == worse
    with open_dashboard(browser, address(site)) as visit:
        groups = compared_groups(visit, f"?base={commits[5]}&head={commits[55]}")
        assert groups == dict.fromkeys(levels, "quiet") | dict.fromkeys(worse, "worse")
        assert compared_groups(visit, f"?base={commits[25]}&head={commits[35]}")["drift"] == "worse"
        assert compared_groups(visit, f"?base={commits[25]}&head={commits[26]}")["drift"] == "quiet"


def test_testbeds_are_compared_by_the_threshold_and_floor_of_each_series(browser, repo):
    repo.write({"paceline.toml": '[thresholds]\nloose = "50%"\n'})
    for n in range(6):
        for testbed, factor in (("x86", 1), ("arm", 1.25)):
            speck = point("speck", 4096 * factor, metric="peak_memory", unit="B")
            points = [point("strict", factor), point("loose", factor), speck]
            store_run(repo, n, f"{n + 1:02x}" * 20, points, testbed)
    with open_dashboard(browser, address(built(repo))) as visit:
        groups = compared_groups(visit, "/testbeds?base=x86&head=arm")
    assert groups == {"strict": "worse", "loose": "quiet", "speck": "quiet"}


def test_a_commit_can_be_typed(visit, eventful):
    page = visit.go("compare?testbed=arm", ".tally")
    for typed, says in (
        ("nonsense", "Not one commit"),
        (eventful[1][2][:7], "last one measured"),
    ):
        page.get_by_label("Base", exact=True).fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator(".end").first).to_contain_text(says)


def test_a_message_links_to_its_alert(visit, eventful):
    identity = alert_on(eventful[2], "matmul")
    visit.page.goto(alert_link(visit.base, identity))
    expect(visit.page.locator(".command code")).to_have_text(
        [re.compile("^paceline compare ")]
        + [f'paceline alerts {verb} {identity} --note "why"' for verb in ("accept", "dismiss")]
    )
    expect(visit.page.locator("td.main")).to_have_count(3)
    expect(visit.page.locator(f"a[href='{FORGE}/commit/{eventful[1][SLOWED]}']")).to_be_visible()


@pytest.mark.long
def test_an_alert_shows_its_bisection_and_state(browser, repo):
    commits = commit_many(repo, ["Change"] * 23)
    for n in range(0, 24, 2):
        store_run(repo, n, commits[n], [point("net", (1 + n % 3 / 500) * (1 + (n > 12)))])
    [alert] = repo.paceline("detect").report["alerts"]
    slowdown = Slowdown("net", "time", 2.0, (1.9, 2.1))
    author = Person("Dev 1", "dev1@example.invalid")
    culprit = Culprit(*commits[12:14], commits[13], (slowdown,), 1, "Copy twice", (author,))
    hunk = Hunk("net.py", 7, "net.pad", ("+    x = <b>x</b>.copy()",))
    cause = Cause("net.pad<i>", "python", 0.9, 0.9, file="net.py", line=5, hunks=(hunk,))
    flames = (Flame(0, "net", 1.0, 2.0), Flame(1, "net.pad<i>", 0.1, 1.0), Flame(1, "x", 0.9, 1.0))
    culprit = structs.replace(culprit, explanation=Digest("net", "Slower.", (cause,), flames))
    finding = Finding(Outcome.CONFIRMED, commits[12], commits[14], "x86", (culprit,))
    record = pack(Annotation(1, INVESTIGATED, START, alert["id"], finding=finding))
    (repo.root / ".paceline/store" / record.name).parent.mkdir(exist_ok=True)
    (repo.root / ".paceline/store" / record.name).write_bytes(record.content)
    assert repo.plain("alerts", "accept", alert["id"], "--note", "Safer <b>").code == 0
    site = built(repo)
    with open_dashboard(browser, address(site)) as visit:
        main = visit.go(f"alert/{alert['id']}", "canvas").locator("main")
        for text in (
            "Accepted",
            "Accepted by Test on 2",
            ": Safer <b>",
            "Confirmed",
            "Copy twice",
            "+90.0% to 2.1×",
        ):
            expect(main).to_contain_text(text)
        expect(main).not_to_contain_text("alerts accept")
        expect(main).to_contain_text(f"paceline alerts reopen {alert['id']}")
        for text in ("90% of it · net.py:5", "x = <b>x</b>.copy()", "paceline explain "):
            expect(main.locator(".why")).to_contain_text(text)
        root, callee, _ = (box.bounding_box() for box in main.locator(".flames div").all())
        assert (
            callee["y"] == root["y"] + 20 and main.locator(".flames").bounding_box()["height"] == 40
        )
        expect(main.locator(".flames .worse")).to_have_text(
            ["+1.00 s net", "+900 ms net.pad<i>", "+100 ms x"]
        )
        assert visit.accessibility_violations() == []
        main.get_by_role("link", name="Compare both ends").click()
        expect(main.locator(".tally")).to_contain_text("1 worse")
        # Its culprit was never measured.
        visit.go(f"compare?base={commits[12]}&head={commits[13][:9]}", "text=first one measured")
        expect(main.locator(".tally")).to_contain_text("1 worse")
        visit.go(f"compare?base={commits[11]}&head={commits[12]}", "text=last one measured")
        expect(main.locator(".tally")).to_contain_text("0 worse")
    assert not any(b"example.invalid" in path.read_bytes() for path in site.rglob("*.js"))


def test_hostile_text_stays_text(visit):
    page = visit.series("onerror")
    assert page.locator("h1").text_content() == f"{HOSTILE}[__proto__=<b>x</b>]"
    expect(page.locator("main img, main script")).to_have_count(0)
    name, content = visit.download("CSV")
    assert re.fullmatch(r"paceline-series-[0-9a-f]{12}\.csv", name)
    row = rows_of(content)[SLOWED]
    assert row["chart"].startswith(f"'{HOSTILE}") and row["subject"] == f"'{HOSTILE_SUBJECT}"


def test_downloaded_specs_are_vega_lite_and_draw(visit):
    schema = json.loads((WEB / "node_modules/vega-lite/build/vega-lite-schema.json").read_bytes())
    visit.series(MATMUL, "scale=log&x=date").get_by_role("region", name="Scaling").wait_for()
    specs = [visit.download("Vega-Lite"), visit.download("Vega-Lite", 1)]
    for view, shows in (
        ("trend?level=kernel&testbed=arm", "text=Kernels on"),
        ("compare", ".bins"),
    ):
        visit.go(view, shows)
        specs.append(visit.download("Vega-Lite"))
    # The page hands what arrives to this function, so the test can take the renderer there.
    visit.page.evaluate(
        "() => { const own = pacelineData;"
        " pacelineData = (name, content) => { window[`got_${name}`] = content; own(name, content) } }"
    )
    visit.go("panels", ".panel svg")
    expect(visit.page.locator(".panel .mark-rect.role-mark path")).to_have_count(6)
    specs.append(visit.download("Vega-Lite"))
    draw = """async (spec) => {
        const box = document.createElement("div");
        await got_vega.draw(box, spec, false);
        return box.querySelectorAll(".role-mark path[d]").length;
    }"""
    for name, content in specs:
        spec = json.loads(content)
        jsonschema.Draft7Validator(schema).validate(spec)
        assert visit.page.evaluate(draw, spec) >= 3, name


def test_a_panel_cannot_reach_out_or_break_the_others(browser, repo):
    store_run(repo, 0, "a" * 40, [point("net", 1.0)])
    image = {"mark": "image", "encoding": {"url": {"value": "http://127.0.0.1:9/a.png"}}}
    specs = {
        "image": image,
        "wrong": {"mark": "point", "transform": [{"filter": "("}]},
        "right": {"mark": "point"},
    }
    repo.write({f"{name}.json": json.dumps(spec) for name, spec in specs.items()})
    repo.write({"paceline.toml": '[site]\npanels = ["image.json", "wrong.json", "right.json"]'})
    with open_dashboard(browser, address(built(repo))) as visit:
        page = visit.go("panels", ".mark-image")
        expect(page.get_by_role("region", name="wrong")).to_contain_text("could not draw")
        expect(page.locator(".mark-symbol path")).to_have_count(1)


@pytest.mark.long
@pytest.mark.parametrize("runs", [0, 1, 2])
def test_a_young_store_gives_a_helpful_page(browser, repo, runs):
    odd = [point("zero", 0), point("huge", 1e300), point("loss", -2, metric="score", better=None)]
    for n in range(runs):
        failures = [{"benchmark": "never", "reason": "no device"}] * n
        store_run(repo, n, None, [point("net", 1.0), *odd], failures=failures)
    with open_dashboard(browser, address(built(repo))) as visit:
        expect(visit.go("").locator("main")).to_contain_text("paceline run")
        assert visit.accessibility_violations() == []
        for view in ("alerts", "browse", "compare", "panels", "series/0", "alert/x", "trend", "%"):
            visit.go(view)
            expect(visit.page.locator(".loading")).to_have_count(0)
        for name in ("net", "zero", "huge", "loss", "never")[: (0, 4, 5)[runs]]:
            visit.series(name, "scale=log&x=date")
            assert not re.search("NaN|undefined|∞", visit.page.locator("main").inner_text())


def test_without_scripts_the_page_still_has_the_alerts(browser, eventful):
    with open_dashboard(browser, address(eventful[2]), java_script_enabled=False) as visit:
        text = visit.go("").locator("main").text_content()
    assert "Net </title>: 2 open alerts" in text and "own.conv began to fail" in text
    assert "Jenkins" in text


def test_a_page_that_was_open_during_a_rebuild_offers_to_reload(browser, repo):
    store_run(repo, 0, "a" * 40, [point("net", 1.0)])
    with browser.new_page() as page:
        page.goto(address(built(repo)))
        page.locator(".status").wait_for()
        built(repo)
        page.get_by_role("link", name="Browse").click()
        page.get_by_role("button", name="Reload").click()
        expect(page.locator("td.main a")).to_have_text(["net"])


def test_the_chosen_theme_lasts(browser, hosted):
    with open_dashboard(browser, hosted) as visit:
        visit.go("").get_by_role("button", name="Dark").click()
        visit.page.reload()
        expect(visit.page.locator("html")).to_have_css("color-scheme", "dark")
