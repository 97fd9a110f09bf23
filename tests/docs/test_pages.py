"""The manual agrees with the code, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import pytest
from markdown_it import MarkdownIt

import paceline
from paceline.cli.main import program
from paceline.formats.registry import registry

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / "docs/reference"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda p: str(p.relative_to(ROOT)))


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def list_anchors(page):
    """Return the anchors that GitHub makes from a page's headings."""
    tokens = parse(page)
    headings = [tokens[n + 1].content for n, t in enumerate(tokens) if t.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_links(page):
    inline = [child for token in parse(page) for child in token.children or ()]
    return [link for child in inline if (link := child.attrGet("href") or child.attrGet("src"))]


def is_broken(link, page):
    parts = urlsplit(link)
    if parts.scheme:
        return False
    target = page.parent / unquote(parts.path) if parts.path else page
    return not target.exists() or bool(
        parts.fragment and unquote(parts.fragment) not in list_anchors(target)
    )


def list_command_lines(page):
    """Return the words after `paceline` in each command of a page's shell examples."""
    blocks = [token for token in parse(page) if token.info in ("sh", "console")]
    patterns = {"sh": r"(?m)^paceline (.*)", "console": r"(?m)^\$ (?:.*\| )?paceline (.*)"}
    lines = [line for block in blocks for line in re.findall(patterns[block.info], block.content)]
    return [shlex.split(line, comments=True) for line in lines]


@for_each_page
def test_every_relative_link_and_anchor_resolves(page):
    assert [link for link in list_links(page) if is_broken(link, page)] == []


@for_each_page
def test_every_example_is_a_command_line_that_paceline_accepts(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for words in list_command_lines(page):
        command = program
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        command.make_context("paceline", words)


def test_the_readme_links_to_every_page():
    linked = {ROOT / urlsplit(link).path for link in list_links(ROOT / "README.md")}
    assert set(PAGES) - linked == {ROOT / "README.md"}


def test_the_generated_pages_are_current():
    command = [sys.executable, ROOT / "tools/generate_docs.py", "--check"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_reference_has_every_command_and_flag():
    text = (REFERENCE / "commands.md").read_text(encoding="utf-8")
    sections = dict(re.findall(r"(?ms)^## `(\w+)(?: [^a-z`][^`]*)?`\n(.*?)(?=^## )", text))
    assert set(sections) == set(program.commands)
    for name, command in program.commands.items():
        options = [p for p in command.params if isinstance(p, click.Option) and not p.hidden]
        assert [o.opts for o in options if o.opts[-1] not in sections[name]] == [], name


def test_the_reference_has_every_public_python_name():
    text = (REFERENCE / "python-api.md").read_text(encoding="utf-8")
    assert set(re.findall(r"paceline\.(\w+)", text)) >= set(paceline.__all__)


def test_the_reference_names_the_cases_and_metrics_of_every_format():
    text = (REFERENCE / "formats.md").read_text(encoding="utf-8")
    written_by_hand = text.split("<!-- end generated -->")[1]
    rows = re.findall(r"(?m)^\| `([\w-]+)` \|", written_by_hand)
    assert sorted([*rows, "table"]) == registry().names()
