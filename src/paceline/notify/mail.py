"""Sends an alert as mail, over SMTP."""

import contextlib
import email.policy
import email.utils
import smtplib
import ssl
from collections.abc import Iterator
from email.message import EmailMessage

from paceline.config.notify import MailSettings, is_mail_address
from paceline.model.alerts import Alert
from paceline.model.errors import UsageError
from paceline.model.notifications import SentMessage
from paceline.notify import http_client
from paceline.notify.alert_selection import addressees
from paceline.notify.channel import Send, delivery_key
from paceline.notify.errors import RefusedError, SendError
from paceline.report import alert_message
from paceline.system import secrets

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_POLICY = email.policy.SMTP.clone(cte_type="7bit")  # which every relay carries


class Mail:
    """The channel that mails an alert to its authors, its owners and the configured addresses."""

    name = "mail"

    def __init__(self, settings: MailSettings, site: str | None) -> None:
        self._settings, self._site = settings, site
        self._domain = settings.sender.rpartition("@")[2]

    def _addresses(self, alert: Alert) -> list[str]:
        """Return the distinct addresses to mail an alert to.

        Names are left out, because whoever makes a commit can put anything into them.
        """
        people = addressees(alert) if self._settings.authors else ()
        authors = [each.email for each in people if "noreply" not in each.email.casefold()]
        owners = [each.email for each in alert.owners]
        addresses = [*filter(is_mail_address, authors + owners), *self._settings.to]
        return list({address.casefold(): address for address in addresses}.values())

    def recipients(self, alert: Alert) -> str:
        return ", ".join(self._addresses(alert))

    @contextlib.contextmanager
    def open(self) -> Iterator[Send]:
        """Check the login settings, and yield the function that sends an alert."""
        user, password = (
            secrets.read_secret(secrets.SMTP_USER),
            secrets.read_secret(secrets.SMTP_PASSWORD),
        )
        variable = secrets.SMTP_PASSWORD[0]
        if user and not password:
            raise UsageError(f"{variable} is not set, though {secrets.SMTP_USER[0]} is; set both")
        if not f"{user}{password}".isascii():
            raise UsageError(f"{variable} and the user's name must be ASCII")
        is_unencrypted = (
            self._settings.security == "none" and self._settings.host not in _THIS_MACHINE
        )
        if password and is_unencrypted:
            raise UsageError(f"{variable} would travel unencrypted; set notify.mail.security")
        yield lambda alert: self._send(alert, user or self._settings.sender, password)

    def _compose(self, alert: Alert) -> EmailMessage:
        """Return the mail for an alert, with a message id that is the same in every job."""
        message = EmailMessage(_POLICY)
        message["From"] = f"Paceline <{self._settings.sender}>"
        message["To"] = self.recipients(alert)
        message["Subject"] = alert_message.title(alert)
        message["Date"] = email.utils.formatdate(usegmt=True)
        message["Message-ID"] = f"<{delivery_key(alert)}@{self._domain}>"
        message["Auto-Submitted"] = "auto-generated"
        message.set_content(alert_message.as_text(alert, self._site), cte="quoted-printable")
        return message

    def _connect(self) -> smtplib.SMTP:
        """Open a connection to the configured SMTP server."""
        where = self._settings.host, self._settings.port, self._domain
        if self._settings.security == "ssl":
            context = ssl.create_default_context()
            return smtplib.SMTP_SSL(*where, timeout=http_client.TIMEOUT, context=context)
        return smtplib.SMTP(*where, timeout=http_client.TIMEOUT)

    def _send(self, alert: Alert, user: str, password: str) -> SentMessage:
        """Mail an alert over a new connection, and return who got it and who was refused."""
        settings, addresses = self._settings, self._addresses(alert)
        where = f"the mail server {settings.host}:{settings.port}"
        try:
            with contextlib.closing(self._connect()) as server:
                if settings.security == "starttls":
                    server.starttls(context=ssl.create_default_context())
                if password:
                    server.login(user, password)
                refused = server.send_message(self._compose(alert), settings.sender, addresses)
                with contextlib.suppress(OSError):  # the mail is sent, even if QUIT fails
                    server.quit()
        except smtplib.SMTPRecipientsRefused as error:
            code, _ = next(iter(error.recipients.values()))
            raise RefusedError(
                f"{where} refused {', '.join(error.recipients)} ({code})", code
            ) from None
        except smtplib.SMTPAuthenticationError as error:
            variables = f"{secrets.SMTP_USER[0]} and {secrets.SMTP_PASSWORD[0]}"
            problem = f"{where} refused the login ({error.smtp_code}); check {variables}"
            raise SendError(problem) from None
        except smtplib.SMTPDataError as error:
            problem = f"{where} refused the message ({error.smtp_code})"
            raise RefusedError(problem, error.smtp_code) from None
        except OSError as error:
            raise SendError(f"{where}: {alert_message.clipped(str(error))}") from None
        reached = ", ".join(address for address in addresses if address not in refused)
        return SentMessage(
            alert.id, self.name, reached + f"; refused: {', '.join(refused)}" * bool(refused)
        )
