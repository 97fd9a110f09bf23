import io
import json
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec import structs
from rich.console import Console

from paceline.model.results import (
    MOOT,
    ChangedFunction,
    Comparison,
    Edit,
    Failure,
    Gap,
    Result,
    SideSummary,
    Skip,
    Verdict,
)
from paceline.report.advice import advice_lines
from paceline.report.json_report import render_json
from paceline.report.junit import render_junit
from paceline.report.markdown import render_markdown
from paceline.report.terminal import draw_interval, print_comparison
from paceline.report.wording import accepting_trailer


def comparison_of(text, count=1):
    side = SideSummary(text, "a" * 40, "python", "3.11", env={text: text})
    measured = {"ratio": 1.1, "interval": (1.08, 1.12), "base": 1.0, "head": 1.1, "threshold": 0.02}
    named = {"case": text, "reproduce": text, "blocks": True}
    results = (
        *[Result(text, {"p": text}, text, Verdict.REGRESSED, unit=text, **measured, **named)]
        * count,
        *[Result(text, {}, "time", Verdict.FAILED, failure=Failure("head", text, text), **named)]
        * count,
    )
    extras = {
        "edits": (Edit(text, "edited", text),) * count,
        "skipped": (Skip(text, text),) * count,
    }
    return Comparison(
        Verdict.REGRESSED, 1, results, side, side, 0.02, 600, 5, notes=(text,), **extras
    )


def on_terminal(comparison, width=100_000):
    console = Console(file=io.StringIO(), width=width, markup=False, emoji=False, soft_wrap=True)
    print_comparison(console, comparison)
    return console.file.getvalue()


PIECES = [
    "|",
    "\\",
    "`",
    "```",
    "\n",
    "\r",
    "@team",
    "<b>",
    "[/red]",
    "\x1b[2J",
    "\0",
    "\ud800",
    "]]>",
    "::error::",
    " ",
    "**",
    "\uffff",
]
HOSTILE = st.lists(st.sampled_from(PIECES), max_size=6).map(lambda parts: "".join(parts) + "x")


@given(HOSTILE)
def test_users_text_stays_text_in_markdown(text):
    tokens = MarkdownIt("commonmark").enable("table").parse(render_markdown(comparison_of(text)))
    inline = [child for token in tokens for child in token.children or ()]
    assert not any("@team" in child.content for child in inline if child.type == "text")
    assert not any(
        "<b>" in each.content for each in (*inline, *tokens) if each.type.startswith("html")
    )
    cells = [
        tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "td_open"
    ]
    assert len(cells) == 16 and "regressed" in cells[2] and "failed" in cells[10]


@given(HOSTILE)
def test_users_text_stays_text_in_junit_json_and_on_the_terminal(text):
    comparison = comparison_of(text)
    suite = ElementTree.fromstring(render_junit(comparison).encode())[0]
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == [
        "4",
        "1",
        "1",
        "1",
    ]
    assert json.loads(render_json(comparison).encode())["results"][0]["params"] == {"p": text}
    lines = on_terminal(comparison).split("\n")
    assert all(line.isprintable() and not line.lstrip().startswith("::") for line in lines)


def test_a_huge_report_fits_a_comment_and_says_what_it_left_out():
    text = render_markdown(comparison_of("bench_operators.a_rather_long_name", count=3000))
    assert len(text) < 65_536 and "more did not fit" in text


@pytest.mark.parametrize("width", [80, 100, 160])
def test_a_narrow_terminal_keeps_the_verdict_the_change_and_the_interval(width):
    rows = [line for line in on_terminal(comparison_of("time"), width).split("\n") if "┊" in line]
    assert len(rows) == 1 and len(rows[0]) <= width
    assert "regressed" in rows[0] and "+10.0%" in rows[0]


@pytest.mark.parametrize(
    ("ratio", "interval", "drawn"),
    [
        (1.0, (0.99, 1.01), "        ┊━●━┊        "),
        (1.05, (1.03, 1.07), "        ┊ │ ┊━━●━━   "),
        (15.0, (14.0, 16.0), "        ┊ │ ┊       ▶"),
    ],
)
def test_intervals_are_drawn_against_the_threshold(ratio, interval, drawn):
    assert draw_interval(ratio, interval, 0.02) == drawn


def test_unreached_cpp_functions_are_named_once_and_without_their_types():
    names = [
        "long find<char>(Indexer<char>, long)",
        "long find<int>(int (*)(int)) const",
        "a.<b>.c",
    ]
    changed = [ChangedFunction(name, "lib.so", 0) for name in names]
    comparison = structs.replace(comparison_of("x"), changed=tuple(changed))
    assert "no measured case runs them: find, a.<b>.c." in on_terminal(comparison)


@pytest.mark.parametrize("cases", [["a"], ["a", "b"]])
def test_fewer_cases_are_advised_only_if_there_are_several(cases):
    undecided = {"verdict": Verdict.INCONCLUSIVE, "gap": Gap.SUSPECT, "pairs": 1}
    results = tuple(Result(name, {}, "time", case=name, **undecided) for name in cases)
    comparison = structs.replace(comparison_of("x"), verdict=Verdict.INCONCLUSIVE, results=results)
    advice = " ".join(advice_lines(comparison))
    assert "--budget 20m" in advice
    assert {each in advice for each in ("--shard", "-k", "one case")} == {len(cases) > 1}


def test_the_line_to_accept_names_no_case_that_the_change_does_not_reach():
    worse = {"ratio": 1.5, "threshold": 0.02, "unit": "s", "better": "lower"}
    results = [Result("slow", {}, "time", Verdict.REGRESSED, case="slow", blocks=True, **worse)]
    results += [
        Result(n, {}, "time", Verdict.INCONCLUSIVE, case=n, reason=MOOT, affected=each, **worse)
        for n, each in {"reached": True, "unreached": False}.items()
    ]
    comparison = structs.replace(comparison_of("x"), results=tuple(results))
    assert accepting_trailer(comparison) == "Paceline-Accept: slow, reached"
