"""One field of an options record is both a flag and a Python keyword."""

import dataclasses
import inspect
import pydoc
from collections.abc import Mapping, Sequence

import click
import pytest
from click.testing import CliRunner

import paceline
from paceline.cli.flags import flags_of
from paceline.cli.main import program
from paceline.config.settings import Config
from paceline.model.option_records import Options, flag, takes_keywords
from paceline.model.options import CompareOptions
from paceline.model.results import SideSummary
from paceline.report.reproduction import comparison_command

SELECTION = "keywords level tier suites dtype ctx imports"
GATE = "threshold budget bound accept trailers strict"
PLACEMENT = "shard engine address target"
SIDES = "python base_python head_python base_env head_env"
# Each function's positional arguments and keywords, on which users' programs rely.
PUBLIC = {
    "compare": (
        "base head",
        f"{SIDES} {SELECTION} {GATE} {PLACEMENT} explain store testbed on_interrupt",
    ),
    "explain": ("base head", f"{SIDES} {SELECTION} threshold budget target store"),
    "profile": ("revision", f"python {SELECTION} samples target"),
    "check": ("", f"python {SELECTION} {GATE} samples update store testbed"),
    "run": (
        "revisions",
        f"python {SELECTION} {PLACEMENT} samples budget every force store testbed",
    ),
    "list_cases": ("", f"python {SELECTION}"),
    "query": ("store", "keywords metric level testbed since until commit dirty"),
}


class Example(Options):
    name: str | None = flag("--name TEXT", "A text.")
    count: int | None = flag("-c --count N", "A whole number.", minimum=1)
    share: float = flag("--share X", "A fraction.", default=0.5)
    loud: bool = flag("--loud", "A switch.", default=False)
    tidy: bool = flag("--tidy/--no-tidy", "A switch that is on.", default=True)
    words: Sequence[str] = flag("--word TEXT", "Several texts.", default=())
    env: Mapping[str, str] | None = flag("--env NAME=VALUE", "Assignments.")


def parse(line):
    @click.command()
    @flags_of(Example)
    def command(**arguments):
        return vars(Example(**arguments))

    result = CliRunner().invoke(command, line, standalone_mode=False, catch_exceptions=False)
    return result.return_value


def test_a_field_is_a_flag_and_a_keyword_with_the_same_value():
    function = takes_keywords(Example)(lambda options: vars(options))
    assert parse("") == function(env={})
    typed = parse("--name a -c 2 --share 0.25 --loud --no-tidy --word x --word y --env A=1")
    assert typed == function(
        name="a", count=2, share=0.25, loud=True, tidy=False, words=("x", "y"), env={"A": "1"}
    )


@pytest.mark.parametrize(
    "line", ["-c 0", "-c two", "--share half", "--env A", "--env A=1 --env A=2"]
)
def test_a_value_of_the_wrong_kind_is_refused(line):
    with pytest.raises(click.BadParameter):
        parse(line)


def test_options_cannot_be_changed():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Example().loud = True


@pytest.mark.parametrize("name", PUBLIC)
def test_public_functions_keep_their_arguments(name):
    function, (positional, keywords) = getattr(paceline, name), PUBLIC[name]
    parameters = inspect.signature(function).parameters
    by_position = [n for n, each in parameters.items() if each.kind is not each.KEYWORD_ONLY]
    assert by_position == positional.split()
    assert parameters.keys() >= {*keywords.split(), "path", "progress"}
    with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected keyword argument 'tear'"):
        function(tear="pr")
    page = pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert "level: str | None = None" in page and "keywords (-k): " in page


@pytest.mark.parametrize("name", ["compare", "check", "run", "list"])
def test_every_flag_that_is_not_about_output_is_a_keyword(name):
    flags = {each.name for each in program.commands[name].params if not each.name.endswith("_file")}
    function = getattr(paceline, "list_cases" if name == "list" else name)
    assert (
        flags - {"everything", "files", "format"} <= inspect.signature(function).parameters.keys()
    )


def test_the_command_to_reproduce_repeats_only_the_flags_that_affect_a_result():
    options = CompareOptions(
        head_python="new", threshold=0.4, tier="weekly", suites="np.ops", budget="1h", strict=True
    )
    sides = [SideSummary("", None, "", "", env=env) for env in ({}, {"A": "1"})]
    assert " ".join(comparison_command(options, Config(threshold=0.4), [], sides)) == (
        "paceline compare --head-python new --threshold 40% --tier weekly --head-env A=1 "
        "--suite numpy.ops"
    )
