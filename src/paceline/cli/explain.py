from pathlib import Path
from typing import Any

import click

from paceline.cli import options


@click.command()
@click.argument("base", required=False)
@click.argument("head", required=False)
@options.selection
@options.threshold
@click.option("--budget", metavar="40s", help="The longest to measure, builds apart.")
@options.sides
@options.target
@options.output("json", "the causes as JSON")
@options.output("markdown", "the causes as Markdown")
@options.output("html", "one self-contained page, with the flame graph and the assembler")
def explain(
    json_file: Path | None, markdown_file: Path | None, html_file: Path | None, **arguments: Any
) -> int:
    """Say which operator, function and instruction got slower.

    The sides are as in `compare`. With -k, cases of any tier are chosen; of several, the one that
    got slowest is explained.

    \b
      paceline explain main -k resnet18 --html why.html
      paceline explain --base-python old/bin/python --head-python new/bin/python -k unique
    """
    from paceline.cli.run import recorded
    from paceline.gate.explain import explain
    from paceline.model.errors import EXIT_FINE, PacelineError, UsageError
    from paceline.report.explanation import explanation_lines, render_explanation_markdown
    from paceline.report.html_explanation import render_explanation_html
    from paceline.report.html_parts import render_html_error
    from paceline.report.json_report import render_json
    from paceline.report.markdown import render_markdown_error
    from paceline.report.streams import print_lines

    try:
        found = recorded(explain, json_file, {"causes": []}, **arguments)
    except UsageError:
        raise
    except PacelineError as error:
        message = str(error)
        options.write(markdown_file, lambda: render_markdown_error(message))
        options.write(html_file, lambda: render_html_error(message))
        raise
    options.write(json_file, lambda: render_json(found))
    options.write(markdown_file, lambda: render_explanation_markdown(found))
    options.write(html_file, lambda: render_explanation_html(found))
    print_lines(explanation_lines(found), options.takes_stdout(json_file, markdown_file, html_file))
    return EXIT_FINE
