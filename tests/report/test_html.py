import math
import re
import shlex
import shutil
from html.parser import HTMLParser

import pytest
from explanations import cause_of, explanation_of
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright
from projects import SLOW

from paceline.cli.main import program
from paceline.model.causes import Difference, Digest
from paceline.model.results import Comparison, Edit, Failure, Result, SideSummary, Skip, Verdict
from paceline.report.html_explanation import render_explanation_html
from paceline.report.html_parts import render_html_error
from paceline.report.html_plot import draw_pairs
from paceline.report.html_report import render_html


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(markup.encode().decode())

    def handle_starttag(self, tag, attributes):
        if tag != "wbr":
            self.elements.append((tag, {k: v for k, v in attributes if k != "title"}))

    def handle_data(self, data):
        self.text += data

    def places(self, kind):
        """How far right each mark of this kind is."""
        paths = (found["d"] for _, found in self.elements if found.get("class") == kind)
        return [float(x) for path in paths for x in re.findall(r"M([\d.]+) ", path)]


def measured(name="bench.case", ratios=(1.1,) * 4, verdict=Verdict.REGRESSED, **fields):
    ratio = fields.pop("ratio", 1.1)
    usual = {
        "interval": (ratio * 0.99, ratio * 1.01),
        "readings": tuple((2.0, 2.0 * each) for each in ratios),
        "blocks": verdict is Verdict.REGRESSED,
        "pairs": len(ratios),
        "threshold": 0.02,
        "base": 2.0,
        "head": 2.0 * ratio,
        "case": name,
    }
    return Result(name, {}, fields.pop("metric", "time"), verdict, ratio, **usual | fields)


def comparison_of(results, label="main", **fields):
    side = SideSummary(label, "a" * 40, "python", "3.11", env={label: label})
    return Comparison(Verdict.REGRESSED, 1, tuple(results), side, side, 0.02, 600, 5, **fields)


def with_text_everywhere(text):
    failed = Result(text, {}, text, Verdict.FAILED, case=text, failure=Failure("head", text, text))
    slower = measured(
        text, metric=text, unit=text, reason=text, reproduce=text, throughput={text: (1.0, 2.0)}
    )
    return comparison_of(
        [slower, measured(text, accepted=text), failed],
        text,
        edits=(Edit(text, "edited", text),),
        skipped=(Skip(text, text),),
        notes=(text,),
        explanations=(
            Digest(text, text, (cause_of(text),), (), (Difference(text, text, text),), (text,)),
        ),
    )


PIECES = ["<script>", "</pre>", "</title>", '"', "'", "&amp;", "<!--", "\0", "\ud800", "[", ","]


@given(st.lists(st.sampled_from(PIECES), max_size=6).map(lambda parts: "x" + "".join(parts)))
def test_users_text_stays_text(text):
    for render in (
        lambda t: render_html(with_text_everywhere(t)),
        render_html_error,
        lambda t: render_explanation_html(explanation_of(t)),
    ):
        page = Page(render(text))
        assert page.elements == Page(render("x")).elements
        assert re.sub("[\0\ud800]", "?", text) in page.text


def test_each_pair_is_drawn_at_its_ratio_and_confirming_pairs_differ_in_shape():
    page = Page(draw_pairs(measured(ratios=(1.0, 1 / 1.1, 1.1, 1.21), confirming=2), "red"))
    (none, faster), (slower, twice) = page.places("screening"), page.places("confirming")
    assert slower > none and page.places("estimate") == [slower]
    assert [none - faster, twice - slower] == pytest.approx([slower - none] * 2, abs=0.2)
    fills = {found.get("class"): found.get("fill") for _, found in page.elements}
    assert fills["screening"] == "none" != fills["confirming"]
    assert "Pairs: +0.0%, -9.1%. Confirming pairs: +10.0%, +21.0%." in page.text


def test_the_axis_says_which_way_is_worse():
    assert re.search("-.*better.*[+].*worse", Page(draw_pairs(measured(), "red")).text)
    assert re.search(
        "-.*worse.*[+].*better", Page(draw_pairs(measured(better="higher"), "red")).text
    )
    assert "worse" not in Page(draw_pairs(measured(better=None), "red")).text


@given(
    st.lists(st.floats(-1e300, 1e300), max_size=5),
    st.floats(1e-200, 1e200),
    st.sampled_from([0.0, 0.5, 1.0]),
    st.sampled_from([1.0, 2.0, math.inf]),
    st.sampled_from([None, -2.0, 1e-6, 0.02, 5.0]),
)
def test_every_mark_lies_within_the_picture(ratios, ratio, low, high, threshold):
    interval = (ratio * low, ratio * high)
    page = Page(
        draw_pairs(
            measured(ratios=ratios, ratio=ratio, interval=interval, threshold=threshold), "red"
        )
    )
    places = page.places("screening") + page.places("estimate")
    assert len(places) == sum(each > 0 for each in ratios) + 1
    assert all(0 < x < int(page.elements[0][1]["width"]) for x in places)


def test_compare_report_and_check_write_the_page(library, tmp_path):
    file = tmp_path / "page.html"
    assert library.plain("run", "-k", "work", "--samples", "2").code == 0
    library.write({"lib.py": SLOW})
    run = library.compare("main", "-k", "work", "--html", file)
    page = Page(file.read_text())
    assert run.code == 1 and "Blocked: 1 regression" in page.text
    assert re.search("paceline explain [0-9a-f]{12} .*-k bench_lib.work --html", page.text)
    assert len(page.places("confirming")) == run.result("work")["confirming"] > 0
    assert library.plain("report", tmp_path / "report.json", "--html", "-").out == file.read_text()

    checked = library.plain("check", "-k", "work", "--samples", "2", "--html", "-")
    assert checked.out.startswith("<!doctype html>") and checked.out.endswith("</html>\n")
    assert "bench_lib.work" in Page(checked.out).text

    library.write({"paceline.toml": '[build]\ncommand = "echo no compiler; exit 1"\n'})
    assert library.compare("main", "--html", file).code == 3
    assert re.search("(?s)Could not measure.*no compiler", Page(file.read_text()).text)


def test_a_regression_comes_with_an_explain_command_that_works():
    kept = ["abc", "--head-env", "FLAGS=-a --full -b", "-k", "net[mode=it's]"]
    repeat = shlex.join(["paceline", "compare", "abc", "--bound", "50%", "--full", *kept[1:]])
    results = [measured(metric="first_call", reproduce="paceline compare -k other")]
    assert "explain" not in Page(render_html(comparison_of(results))).text
    text = Page(render_html(comparison_of([*results, measured(reproduce=repeat)]))).text
    words = shlex.split(re.search("paceline explain (.*why.html)", text)[1])
    assert words == [*kept, "--html", "why.html"] and "--explain" in text
    assert program.commands["explain"].make_context("explain", words).params["base"] == "abc"


def test_the_page_says_why_a_case_was_not_profiled():
    digest = Digest("bench.case", "It could not be profiled.", notes=("perf may not attach.",))
    page = Page(render_html(comparison_of([measured()], explanations=(digest,))))
    assert "perf may not attach." in page.text


def test_unchanged_results_are_folded_only_beside_others():
    still = measured("still", (1.0,), Verdict.UNCHANGED, ratio=1.0)
    for results, folded in (([still], False), ([measured(), still], True)):
        page = Page(render_html(comparison_of(results)))
        assert "still" in page.text
        assert any(tag == "details" for tag, _ in page.elements) == folded


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_large_page_in_a_browser(tmp_path):
    slower = [measured(f"bench.{'long' * 30}_{n}") for n in range(300)]
    still = [measured(f"still_{n}", (1.0,), Verdict.UNCHANGED, ratio=1.0) for n in range(4_700)]
    file = tmp_path / "page.html"
    file.write_text(render_html(comparison_of([*slower, *still])), encoding="utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, seen = browser.new_page(viewport={"width": 340, "height": 700}), []
        page.on("request", lambda request: seen.append(request.url))
        page.on("console", lambda message: seen.append(message.text))
        page.goto(file.as_uri())
        shown = "[...document.querySelectorAll('svg')].filter(e => e.checkVisibility()).length"
        assert page.evaluate("document.querySelectorAll('svg').length") == 5_000
        assert page.evaluate(shown) == 50
        page.click("main > details:last-of-type > summary")
        assert page.evaluate(shown) == 250
        assert page.evaluate("document.documentElement.scrollWidth") <= 340

        background = "getComputedStyle(document.body).backgroundColor"
        light = page.evaluate(background)
        page.emulate_media(color_scheme="dark")
        assert page.evaluate(background) != light

        page.evaluate("document.querySelector('style').remove()")  # as Jenkins does, in effect
        dots = "getComputedStyle(document.querySelector('.screening')).stroke"
        assert page.evaluate(dots) == "rgb(192, 38, 45)"
        assert seen == [file.as_uri()]
