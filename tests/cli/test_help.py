"""The help pages, and the flags as one vocabulary."""

import re
import shlex
from collections import defaultdict

import click
import pytest
from click.testing import CliRunner

from paceline.cli.main import program

# Each is a first guess at the name of a flag that exists.
SYNONYMS = {"--output", "--reason", "--machine", "--rev", "--filter", "--framework", "--device"}


def walk_commands(command, words=()):
    yield words, command
    for name, each in getattr(command, "commands", {}).items():
        yield from walk_commands(each, (*words, name))


COMMANDS = dict(walk_commands(program))
OPTIONS = [p for c in COMMANDS.values() for p in c.params if isinstance(p, click.Option)]


def help_of(*words):
    return CliRunner().invoke(program, [*words, "--help"], prog_name="paceline").output


def parse_example(line):
    """Parse an example with its command's parser, and return the words that name the command."""
    rest = shlex.split(re.sub(r" > \S+", "", line), comments=True)[1:]
    words = max((w for w in COMMANDS if list(w) == rest[: len(w)]), key=len)
    assert words, line
    COMMANDS[words].make_context("paceline", rest[len(words) :])
    return words


def test_the_first_page_lists_each_command_once_under_a_task():
    sections = dict(re.findall(r"(?m)^([A-Z][a-z ]+):\n((?:  .*\n)+)", help_of()))
    del sections["Options"], sections["Examples"]
    listed = {task: re.findall(r"(?m)^  (\w+)", text) for task, text in sections.items()}
    assert sorted(name for names in listed.values() for name in names) == sorted(program.commands)
    assert "compare" in listed["Judge a change"] and "bisect" in listed["Find the cause"]
    assert "..." not in "".join(sections.values())


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_every_command_has_examples_that_it_accepts(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"(?m)^ +(paceline .*)", help_of(*words))
    assert any(found[: len(words)] == words for found in [*map(parse_example, examples)])


def kind_of_value(option):
    """A metavar may be the default, as `10m` is. A closed choice is still a name."""
    if option.is_flag:
        return "none"
    if isinstance(option.type, click.Choice):
        return "NAME"
    if "--out" in option.opts:
        return "what the command makes"
    if option.metavar.isdigit():
        return "number"
    return re.sub(r"^\d+%$", "percentage", re.sub(r"^\d+[smh]$", "duration", option.metavar))


def test_a_flag_takes_one_kind_of_value_in_every_command():
    kinds = defaultdict(set)
    for option in OPTIONS:
        for flag in option.opts:
            kinds[flag].add(kind_of_value(option))
    assert {flag: found for flag, found in kinds.items() if len(found) > 1} == {}


def test_one_thing_has_one_flag():
    flags = defaultdict(set)
    for option in OPTIONS:
        if not option.hidden:
            assert option.help, option.opts
            flags[option.help].add(tuple(option.opts))
    assert {meaning: found for meaning, found in flags.items() if len(found) > 1} == {}
    assert not SYNONYMS & {flag for option in OPTIONS for flag in option.opts}
