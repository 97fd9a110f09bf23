"""Overlays, Scaling, Browse and the table of operators, in Chromium."""

import csv
import io
import random
from urllib.parse import parse_qs

import pytest
from dashboards import built, data_of, open_dashboard, point, store_run
from playwright.sync_api import expect
from projects import Repo

from paceline.site.catalog import tied_params

pytestmark = pytest.mark.end_to_end
expect.set_options(timeout=30_000)

COMMITS = [f"{n + 1:02x}" * 20 for n in range(48)]
ARM = "arm64-graviton3-ubuntu-24.04-python-3.12-openblas-single-threaded"
LONG = "bench_" + "averylongnamewithoutanybreak" * 3
REMOVED, SLOWED = 10, 30  # arm measures every fourth commit, so it sees the step at 32
SHAPES = {"tiny": "4x4", "medium": "128x128", "large": "1024x1024", "strided": "1024x1024"}
COSTS = {"tiny": 1e-6, "medium": 1e-5, "large": 1e-3, "strided": 2e-3}
PHONE = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}


def _operators(has_removed, factor):
    for name, cost in (("add", 1), ("mul", 3), ("old", 9))[: 2 + has_removed]:
        for inputs, shape in SHAPES.items():
            benchmark, time = f"torch.ops.{name}", COSTS[inputs] * cost * factor
            case = {"inputs": inputs, "shapes": f"{shape}+{shape}", "dtype": "float32"}
            forward, backward = ({"pass": each, **case} for each in ("forward", "backward"))
            yield point(benchmark, time, params=forward)
            yield point(benchmark, 4096 * cost, params=forward, metric="peak_memory", unit="B")
            if inputs != "tiny":
                yield point(benchmark, time * 8 / cost**2, params=backward)


def _points(n, testbed, draw):
    def noisy(value):
        return value * draw.lognormvariate(0, 0.002)

    factor = 2 if testbed == ARM else 1
    has_removed = testbed == "x86" and n < REMOVED
    yield from _operators(has_removed, factor)
    yield point("own.sparse", noisy(1e-3) * (2 if testbed == ARM and n >= SLOWED else 1))
    for shape, time in (([800, 400], 1.0), ([400, 800], 3.0), ([40, 80], 0.01), ([9, 9], 7.0)):
        if shape != [9, 9] or has_removed:
            yield point("own.transpose", time * factor, params={"shape": shape})
    if testbed == ARM:
        return
    yield from (point("own.sizes", size * 1e-6, params={"n": size}) for size in range(5, 175, 5))
    for m, k in ((256, 256), (16, 1024), (1024, 1024)):
        sizes = {"m": m, "n": k, "k": k, "dtype": "float32"}
        yield point("torch.kernels.gemm", m * k * k * 1e-11, "kernel", params=sizes)
    yield point("own.versioned", 1.0, version="ab"[n >= 45] * 64)
    yield point("own.drift", noisy(1.02 ** min(max(n - 10, 0), 28)))
    yield point("own.count", 123456789 + 210 * (n >= SLOWED), metric="copies", unit="")
    yield point(LONG, noisy(1e-3) * (1.5 if n >= SLOWED else 1))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    repo, draw = Repo(tmp_path_factory.mktemp("charts") / "project"), random.Random(0)
    for n, commit in enumerate(COMMITS):
        for testbed in ("x86", ARM)[: 1 if n % 4 else 2]:
            store_run(repo, n, commit, [*_points(n, testbed, draw)], testbed, subject=LONG * 2)
        # A machine whose speed swings widely, and pairs that cancel that.
        ratio = draw.lognormvariate(0, 0.002) * (1.1 if n >= SLOWED else 1)
        paired = point("own.paired", ratio * draw.uniform(0.6, 1.6), ratio=ratio, error=0.002)
        store_run(repo, n, commit, [paired], "shared", reference=COMMITS[0])
        store_run(repo, n, commit, [point("own.paired", 5.0)], "steady")
    return built(repo)


@pytest.fixture
def visit(browser, site):
    with open_dashboard(browser, (site / "index.html").as_uri()) as visit:
        yield visit


def downloaded(visit, place=0):
    text = visit.download("CSV", place)[1].decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text, newline="")))


def scaling_of(visit, search):
    region = visit.series(search).get_by_role("region", name="Scaling")
    region.wait_for()
    return region


def lines_of(page):
    return page.locator(".legend li:has(svg)")


def test_scaling_has_both_shapes_of_one_size_and_no_removed_case(visit):
    region = scaling_of(visit, "transpose (800,400) x86")
    expect(region.locator("tbody td:first-child")).to_have_text(
        ["(40,80)", "(400,800)", "(800,400)"]
    )
    own = [row for row in downloaded(visit, 1) if row["testbed"] == "x86"]
    assert [(row["size"], row["value"]) for row in own] == [
        ("3200", "0.01"),
        ("320000", "3"),
        ("320000", "1"),
    ]
    expect(region).to_contain_text("A hollow point is another case of the same size")


def test_scaling_offers_the_rest_of_a_long_table(visit):
    region = scaling_of(visit, "sizes n=10]")
    expect(region.locator("tbody tr")).to_have_count(30)
    region.get_by_role("button", name="Show more (4 left)").click()
    expect(region.locator("tbody td:first-child")).to_have_text(list(map(str, range(5, 175, 5))))


def test_an_overlay_has_its_lines_in_numeric_order_and_they_can_be_chosen(visit):
    page = visit.series("sizes n=100]", "overlay=param:n")
    expect(lines_of(page)).to_have_text([f"n={n}" for n in (*range(5, 40, 5), 100)])
    expect(page.get_by_label("n=170")).to_be_disabled()
    page.get_by_label("n=5", exact=True).uncheck()
    page.get_by_label("n=170").check()
    page.reload()
    chosen = [f"n={n}" for n in (*range(10, 40, 5), 100, 170)]
    expect(lines_of(page)).to_have_text(chosen)
    assert list(dict.fromkeys(row["line"] for row in downloaded(visit))) == chosen


@pytest.mark.parametrize("picked", [30, 32])
def test_a_step_on_a_sparser_line_has_that_lines_range(visit, picked):
    page = visit.series("own.sparse x86", f"overlay=testbed&at={COMMITS[picked]}")
    expect(page.locator(".range")).to_have_count(2)
    step, other = page.locator(".range").all()
    expect(step).to_contain_text(f"{ARM}The change is in: {COMMITS[28][:8]}..{COMMITS[32][:8]}")
    expect(other).to_contain_text(f"{COMMITS[picked - 1][:8]}..{COMMITS[picked][:8]}")
    [row] = [row for row in downloaded(visit) if row["step_ratio"]]
    assert (row["testbed"], row["step_since"], row["commit"]) == (ARM, COMMITS[28], COMMITS[32])
    step.get_by_role("link", name="What else changed here").click()
    expect(page.locator(".tally")).to_contain_text("1 worse")
    [compared] = [row for row in downloaded(visit) if row["group"] == "worse"]
    assert float(compared["ratio"]) == pytest.approx(float(row["step_ratio"]), rel=1e-6)


@pytest.mark.parametrize("case", ["own.drift", "own.count", "own.paired shared"])
def test_the_chart_browse_and_compare_give_the_same_figures(visit, case):
    visit.go(f"browse?q={case}", "td.main")
    [listed] = downloaded(visit)
    page = visit.series(case)
    rows = downloaded(visit)
    step = [row for row in rows if row["step_ratio"]][-1]
    assert (rows[-1]["level"], step["step_ratio"]) == (listed["value"], listed["change"])
    if case == "own.count":
        assert (rows[0]["value"], rows[-1]["value"]) == ("123456789", "123456999")
    page.goto(f"{page.url}at={step['commit']}")
    page.get_by_role("link", name="What else changed here").click()
    page.locator(".tally").wait_for()
    [compared] = [row for row in downloaded(visit) if row["case"] == listed["case"]]
    assert compared["group"] == "worse"
    assert [float(compared[key]) for key in ("base_level", "head_level")] == pytest.approx(
        [float(step[key]) for key in ("step_before", "step_after")], rel=1e-6
    )


@pytest.mark.parametrize("opened", ["shared", "steady"])
def test_an_overlay_shows_paired_ratios(visit, opened):
    page = visit.series(f"own.paired {opened}", "overlay=testbed")
    expect(lines_of(page)).to_have_text(["shared", "steady, against its first level"])
    ratios = [float(row["value"]) for row in downloaded(visit)]
    assert ratios == pytest.approx([1] * SLOWED + [1.1] * (48 - SLOWED) + [1] * 48, rel=0.01)
    page.get_by_role("button", name="Values").click()
    expect(lines_of(page)).to_have_text(["shared", "steady"])
    assert {row["unit"] for row in downloaded(visit)} == {"s"}


def test_operators_and_kernels_have_overlays_and_scaling_across_their_inputs(visit):
    region = scaling_of(visit, "ops.add forward medium time x86")
    visit.page.get_by_label("Overlay").select_option(label="inputs, shapes")
    expect(lines_of(visit.page)).to_have_text(
        [f"inputs={inputs}, shapes={shape}+{shape}" for inputs, shape in SHAPES.items()]
    )
    sizes = [row["size"] for row in downloaded(visit, 1) if row["testbed"] == "x86"]
    assert sizes == ["32", "32768", "2097152", "2097152"]
    region = scaling_of(visit, "gemm m=256")
    expect(region).to_contain_text("Present levels against m × n × k")
    expect(region.locator("tbody tr")).to_have_count(3)


@pytest.mark.parametrize(
    ("benchmark", "cases", "tied"),
    [
        ("own.grid", ["1 a", "1 b", "2 a", "2 b"], ()),
        ("own.grid_with_a_gap", ["1 a", "1 b", "2 a"], ()),
        ("own.listed", ["1 a", "2 b", "3 b"], (("m", "n"),)),
        ("torch.kernels.gemm", ["1 1", "1 2", "2 1"], (("m", "n"),)),
    ],
)
def test_params_are_tied_if_one_tells_the_other(benchmark, cases, tied):
    params = [dict(zip("mn", case.split(), strict=True), dtype="float32") for case in cases]
    assert tied_params(benchmark, params) == tied


def test_the_table_of_operators_is_searched_sorted_and_linked(visit):
    page = visit.go("", ".trend")
    page.get_by_role("link", name="Operators", exact=True).click()
    page.get_by_label("Testbed").select_option("x86")
    expect(page.get_by_role("status")).to_have_text("2 operators, 8 rows")
    expect(page.locator("main")).to_contain_text("leaves out 11 series no longer measured")
    page.get_by_label("Testbed").select_option(ARM)
    page.get_by_role("searchbox").fill("-1024")
    backward = page.locator("td:nth-child(4)")
    for order in (["160 µs", "53.3 µs", "–", "–"], ["53.3 µs", "160 µs", "–", "–"]):
        page.get_by_role("button", name="Backward").click()
        page.reload()
        expect(backward).to_have_text(order)
    assert parse_qs(page.url.partition("?")[2])["order"] == ["ascending"]
    first = downloaded(visit)[0]
    assert (first["operator"], first["inputs"], first["testbed"]) == (
        "torch.ops.mul",
        "medium",
        ARM,
    )
    figures = [float(first[key]) for key in ("forward_s", "backward_s", "memory_bytes")]
    assert figures == pytest.approx([6e-5, 16e-5 / 3, 12288])
    backward.first.get_by_role("link").click()
    expect(page.locator("h1")).to_contain_text("pass=backward")
    expect(page.locator(".numbers")).to_contain_text("53.3 µs")


@pytest.mark.long
def test_the_table_has_what_ops_stored_and_is_offered_only_then(browser, repo):
    repo.commit({"README": "A project"})
    store_run(repo, 0, None, [point("bench.ops.sort", 1.0)])
    assert data_of(built(repo), "overview")["operators"] is False
    run = repo.plain("ops", "--backend", "numpy", "--samples", "1", "-k", "numpy.ops.arctan2")
    assert run.code == 0, run.err
    stored = {
        (row["params"]["inputs"], row["metric"]): row["value"]
        for row in repo.export("-k", "arctan2")
    }
    with open_dashboard(browser, (built(repo) / "index.html").as_uri()) as visit:
        page = visit.go("operators", ".operators")
        rows = downloaded(visit)
        assert [row["inputs"] for row in rows][:2] == ["tiny", "medium"]
        for row in rows:
            assert [float(row["forward_s"]), float(row["memory_bytes"])] == pytest.approx(
                [stored[row["inputs"], "time"], stored[row["inputs"], "peak_memory"]], rel=1e-6
            )
        page.locator("td.main a").first.click()
        expect(lines_of(page)).to_have_count(len(rows))
        expect(page.get_by_role("region", name="Scaling")).to_contain_text("128x128+128x128")


@pytest.mark.parametrize("view", ["browse?", "operators?", "trend?level=operator&"])
def test_an_unknown_testbed_is_named_and_another_can_be_chosen(visit, view):
    page = visit.go(f"{view}testbed=x68")
    expect(page.get_by_role("alert")).to_contain_text("There is no testbed called “x68”")
    expect(page.locator("td, canvas")).to_have_count(0)
    page.get_by_role("alert").get_by_role("button", name="x86").click()
    expect(page.locator("td.main, canvas").first).to_be_visible()


def test_browse_marks_and_filters_what_is_no_longer_measured(visit):
    page = visit.go("browse?q=own. x86&sort=name", "td.main")
    page.get_by_label("State").select_option("no longer measured")
    expect(page.locator("td.main .facts:not(.narrow)")).to_have_text(
        [
            "time · x86 No longer measured, last on 10 Mar 2024",
            "time · x86 · version aaaaaaaaaaaa Older version, last on 14 Apr 2024",
        ]
    )
    page.locator("td.main a").last.click()
    expect(page.locator(".numbers")).to_contain_text("Last level")
    page.get_by_role("link", name="time (version bbbbbbbbbbbb)").click()
    expect(page.locator(".numbers")).to_contain_text("Present level")
    visit.go("browse?q=versioned&state=still measured", "td.main")
    assert [row["version"] for row in downloaded(visit)] == ["b" * 64]


def test_back_returns_to_the_place_in_browse_and_a_link_to_its_top(visit):
    page = visit.go("browse?rows=100", "td.main")
    link = page.locator("td.main a").nth(70)
    link.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    link.click()
    page.locator("canvas").first.wait_for()
    assert place > 1000 and page.evaluate("scrollY") == 0
    page.go_back()
    link.wait_for()
    assert page.evaluate("scrollY") == place
    visit.go("browse", "td.main")
    page.locator("td.main a").nth(24).click()
    page.get_by_role("link", name="Browse").click()
    page.locator(".catalog").wait_for()
    assert page.evaluate("scrollY") == 0


NARROWEST_TEXT = """() => Math.min(...[...document.querySelectorAll("td, th")]
    .filter((cell) => cell.offsetWidth && cell.innerText.length > 20)
    .map((cell) => cell.offsetWidth))"""


@pytest.mark.parametrize("options", [{}, PHONE], ids=["desktop", "phone"])
def test_long_names_squeeze_no_column(browser, site, options):
    def pages():
        yield visit.go("", ".trend")
        yield visit.go(f"browse?q={LONG}", "td.main")
        yield visit.series(LONG)
        scaling_of(visit, "ops.add forward medium time x86")
        yield visit.page
        yield visit.go("operators", ".operators")

    with open_dashboard(browser, (site / "index.html").as_uri(), **options) as visit:
        for page in pages():
            assert page.evaluate(NARROWEST_TEXT) >= 110, page.url
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url
        assert visit.accessibility_violations() == []


def test_a_phone_shows_levels_before_and_after(browser, site):
    with open_dashboard(browser, (site / "index.html").as_uri(), **PHONE) as visit:
        row = visit.go(f"browse?q={LONG}", "td.main").locator("tbody tr")
        assert "1.50 ms" in row.inner_text()
        page = visit.series(LONG)
        assert "1.00 ms → 1.50 ms" in page.locator(".numbers").inner_text()
        assert f"{COMMITS[29][:8]}..{COMMITS[30][:8]}" in page.locator("tbody").inner_text()
