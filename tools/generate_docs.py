"""Regenerate the parts of docs/reference that come from the code.

A page marks each such part with `<!-- generated: NAME -->` and `<!-- end generated -->`, and the
rest of the page is written by hand. With `--check`, nothing is written, and the exit code is 1 if
a page is out of date.
"""

import inspect
import re
import sys
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import click

import paceline
from paceline.cli.main import program
from paceline.formats.registry import registry

REFERENCE = Path(__file__).parents[1] / "docs/reference"
GENERATED_PART = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end generated -->)", re.DOTALL)
LINE_WIDTH = 100
# Each command words these flags' help for its own result, which would repeat them on the page.
REPORT_FLAGS = {
    "--json": "Write the command's result as [JSON](json.md).",
    "--markdown": "Write the command's result as Markdown.",
    "--html": "Write the command's result as one HTML page.",
}


def first_paragraph(text: str | None) -> str:
    return " ".join(inspect.cleandoc(text or "").split("\n\n")[0].split())


def first_sentence(text: str | None) -> str:
    return re.split(r"(?<=\w\.|[`)]\.) (?=[A-Z`])", first_paragraph(text))[0]


def wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(text, LINE_WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def render_table(header: tuple[str, str], rows: Iterable[tuple[str, str]]) -> str:
    lines = [header, ("---", "---"), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def walk_commands(group: click.Group, prefix: str = "") -> Iterator[tuple[str, click.Command]]:
    """Yield each command below a group with its full name, such as `store list`."""
    for name, command in group.commands.items():
        yield prefix + name, command
        if isinstance(command, click.Group):
            yield from walk_commands(command, f"{prefix}{name} ")


def list_flags(command: click.Command) -> dict[tuple[str, str], str]:
    """Map the table row of each visible flag, which is its usage and meaning, to its name."""
    flags = {}
    for option in command.params:
        if isinstance(option, click.Option) and not option.hidden:
            usage = ", ".join([*option.opts, *option.secondary_opts])
            if not option.is_flag:
                usage += " " + option.make_metavar(click.Context(command))
            name = option.opts[-1]
            flags[f"`{usage}`", REPORT_FLAGS.get(name, first_sentence(option.help))] = name
    return flags


def find_shared_flags(commands: Iterable[click.Command]) -> set[tuple[str, str]]:
    """Return the row of each flag's most common meaning, if several commands have that meaning."""
    uses: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for command in commands:
        for row, name in list_flags(command).items():
            uses[name][row] += 1
    commonest = (rows.most_common(1)[0] for rows in uses.values())
    return {row for row, count in commonest if count > 1}


def render_command(name: str, command: click.Command, shared: set[tuple[str, str]]) -> str:
    """Return a command's section, which describes its own flags and only names the shared ones."""
    arguments = [
        piece
        for parameter in command.params
        for piece in parameter.get_usage_pieces(click.Context(command))
    ]
    flags = list_flags(command)
    parts = [f"## `{' '.join([name, *arguments])}`", first_sentence(command.help)]
    if own := [row for row in flags if row not in shared]:
        parts.append("\n".join(f"- {usage}: {meaning}" for usage, meaning in own))
    if others := [f"`{flag}`" for row, flag in flags.items() if row in shared]:
        parts.append(wrap(f"Shared flags: {', '.join(others)}"))
    return "\n\n".join(parts)


def render_commands() -> str:
    """Return a section for each command, followed by one table of the flags that they share."""
    commands = dict(walk_commands(program))
    shared = find_shared_flags(commands.values())
    sections = [render_command(name, command, shared) for name, command in commands.items()]
    rows = sorted(shared, key=lambda row: row[0].strip("`-"))
    return "\n\n".join([*sections, "## Shared flags", render_table(("Flag", "Meaning"), rows)])


def render_function(name: str) -> str:
    """Return a public function's signature without its types, and the summary of its docstring."""
    function = getattr(paceline, name)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
    ]
    call = wrap(f"paceline.{name}{inspect.Signature(parameters)}", indent="    ")
    return f"```text\n{call}\n```\n\n{first_paragraph(function.__doc__)}"


def render_functions(*names: str) -> str:
    return "\n\n".join(map(render_function, names))


def render_formats() -> str:
    names = ", ".join(f"`{name}`" for name in registry().names())
    return wrap(f"`--format` takes one of {names}.")


RENDERERS: dict[str, Callable[[], str]] = {
    "commands": render_commands,
    "benchmark functions": lambda: render_functions("benchmark", "fresh", "skip", "log_data"),
    "command functions": lambda: render_functions(
        "compare", "hunt", "time", "check", "run", "list_cases"
    ),
    "profiling functions": lambda: render_functions("explain", "profile"),
    "history functions": lambda: render_functions("query", "find_changes"),
    "operator functions": lambda: render_functions("run_performance_test"),
    "formats": render_formats,
}


def regenerate(page: str) -> str:
    """Return the text of a page with each of its generated parts brought up to date."""
    return GENERATED_PART.sub(lambda part: f"{part[1]}\n{RENDERERS[part[2]]()}\n\n{part[3]}", page)


@click.command(help=__doc__)
@click.option("--check", is_flag=True, help="Only report the pages that are out of date.")
def main(check: bool) -> None:
    pages = {path: path.read_text(encoding="utf-8") for path in sorted(REFERENCE.glob("*.md"))}
    stale = {path: new for path, old in pages.items() if (new := regenerate(old)) != old}
    for path, text in stale.items():
        if check:
            click.echo(f"docs/reference/{path.name} is out of date. Run `make docs`.", err=True)
        else:
            path.write_text(text, encoding="utf-8")
    sys.exit(1 if check and stale else 0)


if __name__ == "__main__":
    main()
