import contextlib
from typing import Any

import click

from paceline.cli import options
from paceline.model.errors import EXIT_FINE


@click.command()
@click.argument("built", metavar="[DIR]", required=False)
@click.option("--host", default="127.0.0.1", metavar="127.0.0.1", help="The address to listen on.")
@click.option(
    "--port", default=8000, type=click.IntRange(0, 65535), metavar="8000", help="0 takes any."
)
@options.store
def serve(built: str | None, **arguments: Any) -> int:
    """Serve the store's dashboard, or the one in DIR.

    \b
      paceline serve --store git:paceline-log
      paceline serve public --port 8080
    """
    from paceline.nightly.site import serving
    from paceline.report.streams import Notices, print_lines

    if not arguments["host"].strip():  # which would mean every address
        raise click.UsageError("--host is empty; name an address.")
    notices = Notices()
    with serving(built, **arguments, progress=notices) as server:
        if not server.private:
            notices.warn("anyone who can reach this machine can read the dashboard")
        with contextlib.suppress(KeyboardInterrupt):
            print_lines([f"Serving {server.url} until Ctrl-C."])
            server.serve_forever()
    return EXIT_FINE
