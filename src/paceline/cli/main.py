"""The `paceline` program: its commands, and one message and exit code for every way out."""

import os
import signal
import sys
from typing import NoReturn

import click

from paceline import __version__
from paceline.cli.alerts import alerts
from paceline.cli.baseline import baseline
from paceline.cli.bisect import bisect
from paceline.cli.check import check
from paceline.cli.compare import compare
from paceline.cli.completion import completion, prepare_completion
from paceline.cli.demo import demo
from paceline.cli.detect import detect
from paceline.cli.doctor import doctor
from paceline.cli.explain import explain
from paceline.cli.export import export
from paceline.cli.help_page import ByTask
from paceline.cli.import_files import import_files
from paceline.cli.init import init
from paceline.cli.list_cases import list_cases
from paceline.cli.log import log
from paceline.cli.nightly import nightly
from paceline.cli.note import note
from paceline.cli.notify import notify
from paceline.cli.ops import ops
from paceline.cli.report import report
from paceline.cli.run import run
from paceline.cli.serve import serve
from paceline.cli.show import show
from paceline.cli.site import site
from paceline.cli.store import store
from paceline.model.errors import EXIT_NOT_MEASURED, EXIT_USAGE, PacelineError

_SIGNAL_EXIT = 128
_EXAMPLES = """\b
paceline demo                          # see it work on a small project
paceline init --ci github              # set up yours
paceline compare main                  # is the working tree slower than main?
paceline bisect v1.0 main -k matmul    # which commit made it so?
paceline explain main -k matmul        # and which function?
paceline ops --backend torch           # measure every operator

`paceline COMMAND --help` has each command's flags and examples.

\b
Exit codes: 0 fine, 1 regression, 2 wrong usage or input, 3 could not measure.
"""


@click.group(
    cls=ByTask,
    tasks={
        "Get started": (demo, init, list_cases, doctor, completion),
        "Judge a change": (compare, check, baseline, report),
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
    """Blocks the pull request that slows something down."""


def _fail(message: str, code: int) -> NoReturn:
    from paceline.report.wording import plain_lines

    click.echo("paceline: " + "\n".join(plain_lines(message)), err=True)
    sys.exit(code)


def _exit_on_termination() -> None:
    from paceline.system.platform import termination_signals

    for number in termination_signals():
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda caught, _: sys.exit(_SIGNAL_EXIT + caught))


def main() -> NoReturn:
    _exit_on_termination()
    try:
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
        pass  # reported below, once the traceback has let go of what filled the memory
    except OSError as error:
        _fail(f"{error.filename or 'cannot go on'}: {error.strerror or error}", EXIT_NOT_MEASURED)
    except Exception as error:
        # Python's own exit code for this is 1, which would read as a regression.
        if os.environ.get("PACELINE_DEBUG"):
            raise
        _fail(f"internal error: {error!r}; PACELINE_DEBUG=1 shows where", EXIT_NOT_MEASURED)
    _fail("ran out of memory; give Paceline more, or select less with -k", EXIT_NOT_MEASURED)
