"""Histories that raise alerts, and a real mail server, for the tests of messages."""

import contextlib
import email
import email.policy
import socket
import ssl
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from projects import Repo

from paceline.model.runs import Annotation, Commit, Point, Run
from paceline.store.directory import Directory
from paceline.store.files import pack

COMMITS, STEP = 30, 15
SUBJECT = "Fix #1 for @everyone <!channel> `x` **now**"
PASSWORD = "pa55word-of-the-relay"
_START = datetime.now(UTC).replace(microsecond=0) - timedelta(days=COMMITS)
_CO_AUTHORS = (
    "Co-authored-by: Bo <12+bo-dev@users.noreply.github.com>\n"
    "Co-authored-by: Cy <cy@example.invalid>\n"
    "Co-authored-by: helper[bot] <9+helper[bot]@users.noreply.github.com>\n"
)
# The real program, with a lease and pauses that a test can wait for.
_WITH_SHORT_WAITS = (
    *(sys.executable, "-P", "-c"),
    "import sys; from paceline.notify import delivery_log, http_client; from paceline.cli.main import main\n"
    "delivery_log.LEASE_SECONDS, delivery_log._POLL_SECONDS = float(sys.argv[1]), 0.05\n"
    "http_client.FIRST_PAUSE = 0.01\n"
    "del sys.argv[1:6]; main()",
)


def with_short_waits(lease=600):
    """Return a prefix for `Repo.paceline` that runs the program with short leases and pauses."""
    return (*_WITH_SHORT_WAITS, str(lease))


def date_of(number):
    return _START + timedelta(days=number)


class History(Repo):
    """Each commit has its own author. The one at STEP has co-authors, a bot among them."""

    def __init__(self, root):
        super().__init__(root)
        stream = ""
        for number in range(COMMITS):
            who = f"Dev {number} <dev{number}@example.invalid> {date_of(number).timestamp():.0f} +0000"
            text = f"{SUBJECT}\n\n{_CO_AUTHORS}" if number == STEP else f"Change {number}\n"
            stream += f"commit refs/heads/main\ncommitter {who}\ndata {len(text)}\n{text}\n"
        subprocess.run(
            ["git", "fast-import", "--quiet"], cwd=root, input=stream.encode(), check=True
        )
        self.hashes = self.git("rev-list", "--reverse", "main").split()
        self.culprit = self.hashes[STEP]
        self.store = self.root.parent / "store"

    def configure(self, table, store=None):
        start = (
            f'store = "{store or self.store}"\n[site]\nurl = "https://charts.example.invalid/lib"\n'
        )
        self.write({"paceline.toml": start + table})

    def add(self, *records):
        Directory(self.store).write({p.name: p.content for p in map(pack, records)})

    def measure(self, steps, skip=()):
        """`steps` says at which commit each benchmark becomes half as slow again."""
        for number in set(range(COMMITS)) - set(skip):
            wobble = 1 + (number * 7 % 5) / 2000
            points = tuple(
                Point(
                    name,
                    "time",
                    (wobble * (0.015 if number >= at else 0.01),),
                    unit="s",
                    better="lower",
                )
                for name, at in steps.items()
            )
            subject = SUBJECT if number == STEP else f"Change {number}"
            commit = Commit(self.hashes[number], date=date_of(number), subject=subject)
            self.add(Run(1, date_of(number), "box", commit, points=points))

    def investigated(self, alert, finding):
        self.add(Annotation(1, "investigated", datetime.now(UTC), alert, finding=finding))


class Mailbox:
    def __init__(self):
        self.mails, self.unknown = [], set()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if not session.authenticated:
            return "530 Authentication required"
        if address in self.unknown:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.mails.append((envelope.rcpt_tos, mail))
        return "250 OK"


@contextlib.contextmanager
def mail_server(folder, security="starttls"):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(folder / "authority.pem")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {
        "starttls": {"tls_context": context, "require_starttls": True},
        "ssl": {"ssl_context": context, "auth_require_tls": False},
        "none": {"auth_require_tls": False},
    }[security]

    def check(server, session, envelope, mechanism, given):
        return AuthResult(success=tuple(given) == (b"ci", PASSWORD.encode()), handled=False)

    box = Mailbox()
    box.table = f'[notify.mail]\nhost = "127.0.0.1"\nport = {port}\nfrom = "ci@example.invalid"\n'
    box.env = {
        "PACELINE_SMTP_USER": "ci",
        "PACELINE_SMTP_PASSWORD": PASSWORD,
        "SSL_CERT_FILE": str(folder / "authority.pem"),
    }
    server = Controller(
        box, "127.0.0.1", port, server_hostname="relay", authenticator=check, **options
    )
    server.start()
    try:
        yield box
    finally:
        server.stop()
