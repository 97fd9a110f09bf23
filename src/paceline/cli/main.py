"""The `paceline` program: its list of commands, and the message and exit code for each error."""

import os
import signal
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import click

from paceline import __version__
from paceline.cli.finding_causes import bisect, explain, profile
from paceline.cli.flags import refuse_dropped_values
from paceline.cli.getting_started import (
    COMPLETION_VARIABLE,
    completion,
    demo,
    doctor,
    init,
    list_cases,
)
from paceline.cli.history import export, note, serve, show, site
from paceline.cli.hunting import hunt
from paceline.cli.judging import baseline, check, compare, report
from paceline.cli.recording import import_files, log, ops, run
from paceline.cli.store import store
from paceline.cli.timing import time
from paceline.cli.watching import alerts, detect, nightly, notify
from paceline.model.errors import EXIT_NOT_MEASURED, EXIT_USAGE, PacelineError

_SIGNAL_EXIT = 128
_SUMMARY_LENGTH = 200  # long enough that click never cuts the first sentence of a help page
_EXAMPLES = """\b
paceline demo                          # see it work on a small project
paceline init --ci github              # set up yours
paceline time 'f(x)' 'g(x)' -s SETUP   # which is faster?
paceline compare main                  # is the working tree slower than main?
paceline hunt main                     # or on an input that no benchmark has?
paceline bisect v1.0 main -k matmul    # which commit made it so?
paceline explain main -k matmul        # and which function?
paceline ops --backend torch           # measure every operator

`paceline COMMAND --help` has each command's flags and examples.

\b
Exit codes: 0 fine, 1 regression, 2 wrong usage or input, 3 could not measure.
Progress goes to standard error.
"""


class GroupByTask(click.Group):
    """A group whose help page lists the commands under the tasks that they serve."""

    def __init__(self, tasks: Mapping[str, Sequence[click.Command]], **settings: Any) -> None:
        settings["commands"] = [command for commands in tasks.values() for command in commands]
        super().__init__(**settings)
        self.tasks = tasks

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            refuse_dropped_values(command, rest)
        return name, command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for task, commands in self.tasks.items():
            with formatter.section(task):
                formatter.write_dl(
                    (f"{command.name:{width}}", command.get_short_help_str(_SUMMARY_LENGTH))
                    for command in commands
                )

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            formatter.write_text(self.epilog or "")


@click.group(
    cls=GroupByTask,
    tasks={
        "Get started": (demo, init, list_cases, doctor, completion),
        "Make code faster": (time, profile),
        "Judge a change": (compare, hunt, check, baseline, report),
        "Find the cause": (bisect, explain),
        "Record results": (run, ops, log, import_files),
        "Watch every night": (nightly, detect, alerts, notify),
        "Look at the history": (show, export, site, serve, note, store),
    },
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="paceline")
def program() -> None:
    """Benchmark a project, block the pull requests that slow it down, and find out why they do."""


def _fail(message: str, code: int) -> NoReturn:
    """Print an error to standard error, and exit with `code`."""
    from paceline.report.wording import sanitize_lines

    click.echo("paceline: " + "\n".join(sanitize_lines(message)), err=True)
    sys.exit(code)


def _exit_on_termination() -> None:
    """Make termination signals raise `SystemExit`, so that clean-up code runs."""
    from paceline.system.platform import termination_signals

    for number in termination_signals():
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda caught, _: sys.exit(_SIGNAL_EXIT + caught))


def main() -> NoReturn:
    """Run the command line, and turn any exception into one message and an exit code."""
    _exit_on_termination()
    try:
        if COMPLETION_VARIABLE in os.environ:
            from paceline.cli.completion import prepare_completion

            prepare_completion(program)
        sys.exit(program.main(prog_name="paceline", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(EXIT_USAGE)
    except click.ClickException as error:
        _fail(f"{error.format_message()} See --help.", EXIT_USAGE)
    except PacelineError as error:
        _fail(str(error), error.exit_code)
    except click.Abort:
        _fail("interrupted", _SIGNAL_EXIT + signal.SIGINT)
    except MemoryError:
        pass  # reported below, once the traceback has released the memory
    except OSError as error:
        _fail(f"{error.filename or 'cannot go on'}: {error.strerror or error}", EXIT_NOT_MEASURED)
    except Exception as error:
        # Python's own exit code for this is 1, which would read as a regression.
        if os.environ.get("PACELINE_DEBUG"):
            raise
        _fail(f"internal error: {error!r}; set PACELINE_DEBUG=1 for a traceback", EXIT_NOT_MEASURED)
    _fail("ran out of memory; give Paceline more, or select less with -k", EXIT_NOT_MEASURED)
