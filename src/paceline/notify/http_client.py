"""Requests to one HTTP service, within its rules for redirects, paging and retries."""

import email.utils
import itertools
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import httpx
import msgspec

from paceline.model.errors import UsageError
from paceline.model.units import format_duration
from paceline.notify.errors import Refused, SendError, Unanswered
from paceline.report.alert_message import clipped
from paceline.system.secrets import secret

TIMEOUT = 30.0
FIRST_PAUSE = 1.0
TRIES = 3
_PATIENCE = 180.0  # all of one job's waiting for one service
_MOST_REQUESTS = 8  # for one answer, with redirects and waits
_MOST_PAGES = 100
_UNSENT = (httpx.ConnectError, httpx.ConnectTimeout)

T = TypeVar("T")


def checked_url(url: str, source: str) -> httpx.URL:
    """The message leaves the address out, since a webhook's is a secret."""
    try:
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16:
            return parsed
    except (httpx.InvalidURL, ValueError):
        pass
    raise UsageError(f"{source} is not an address; it must start with https:// or http://")


def required(names: tuple[str, ...], what: str) -> str:
    value = secret(names)
    if not value:
        raise UsageError(f"{names[0]} is not set; give the job {what} in that variable")
    if not re.fullmatch(r"[!-~]+", value):
        raise UsageError(f"{names[0]} has a space or an odd character in it; set it again")
    return value


def asked_wait(response: httpx.Response, now: float, unstated: float) -> float | None:
    """Seconds, where the service turned the request away for its rate; else None."""
    headers, status = response.headers, response.status_code
    after, spent = headers.get("retry-after", ""), headers.get("x-ratelimit-remaining") == "0"
    said = status == 403 and (after or spent or "rate limit" in response.text.casefold())
    if not (status == 429 or said or (status == 503 and after)):
        return None
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", after):
        return float(after)
    if date := email.utils.parsedate_tz(after):
        return max(email.utils.mktime_tz(date) - now, 0) + 1
    if spent and re.fullmatch(r"[0-9]{1,12}", reset := headers.get("x-ratelimit-reset", "")):
        return max(int(reset) - now, 0) + 1
    return unstated


class Service:
    def __init__(
        self,
        name: str,
        url: httpx.URL,
        headers: Mapping[str, str],
        explain: Callable[[httpx.Response], str],
        unstated_wait: float = 2.0,
    ) -> None:
        self.name, self.url = name, url
        self._headers = {"User-Agent": "paceline", **headers}
        self._explain, self._unstated_wait = explain, unstated_wait
        self._patience = _PATIENCE
        self._client: httpx.Client | None = None

    def close(self) -> None:
        if self._client:
            self._client.close()

    def at(self, path: str, **query: str | int) -> httpx.URL:
        return httpx.URL(str(self.url).rstrip("/") + path, params=query or None)

    def get(self, path: str, kind: type[T], **query: str | int) -> T:
        return self.decode(self.request("GET", self.at(path, **query)), kind)

    def pages(self, path: str, kind: type[T], **query: str | int) -> Iterator[T]:
        url = self.at(path, per_page=100, **query)
        for _ in range(_MOST_PAGES):
            response = self.request("GET", url)
            yield from self.decode(response, list[kind])  # type: ignore[valid-type]
            if "next" not in response.links:
                return
            url = self._own(response, response.links["next"]["url"])
        raise SendError(f"{self.name} lists more than {_MOST_PAGES} pages")

    def decode(self, response: httpx.Response, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(response.content, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise SendError(f"{self.name}'s answer is not its API's; check the address") from None

    def request(
        self,
        method: str,
        url: httpx.URL,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        harmless: bool = False,
    ) -> httpx.Response:
        """A POST that may have landed is repeated only where that is `harmless`."""
        repeatable, failures = harmless or method != "POST", itertools.count(1)
        for attempt in range(_MOST_REQUESTS):
            try:
                response = self._send(method, url, body, headers)
            except httpx.HTTPError as error:
                unsent = isinstance(error, _UNSENT)
                cause = clipped(str(error) if unsent else type(error).__name__)
                problem = (SendError if unsent else Unanswered)(f"{self.name}: no answer ({cause})")
            else:
                status = response.status_code
                if response.is_success:
                    return response
                if response.has_redirect_location and (method == "GET" or status in (307, 308)):
                    url = self._own(response, response.headers["location"])
                    continue
                wait = asked_wait(response, time.time(), self._unstated_wait * 2**attempt)
                if wait is not None:
                    self._wait_as_asked(wait)
                    continue
                said = f"{self.name} answered {status} {clipped(self._explain(response))}".rstrip()
                if status < 500:
                    raise Refused(said, status)
                problem, unsent = Unanswered(said), False
            failed = next(failures)
            if failed >= TRIES or not (repeatable or unsent):
                raise problem
            time.sleep(FIRST_PAUSE * failed)
        raise SendError(f"{self.name} kept redirecting, or limiting the rate of requests")

    def _send(
        self, method: str, url: httpx.URL, body: Any, headers: Mapping[str, str] | None
    ) -> httpx.Response:
        try:
            self._client = self._client or httpx.Client(headers=self._headers, timeout=TIMEOUT)
        except (OSError, ValueError, ImportError, httpx.InvalidURL):
            raise SendError("SSL_CERT_FILE or a proxy variable cannot be used; check it") from None
        return self._client.request(method, url, json=body, headers=headers)

    def _wait_as_asked(self, seconds: float) -> None:
        if seconds > self._patience:
            raise SendError(
                f"{self.name} limits the rate of requests, and asks for a wait of "
                f"{format_duration(seconds)}; try again then"
            )
        self._patience -= seconds
        time.sleep(seconds)

    def _own(self, response: httpx.Response, link: str) -> httpx.URL:
        try:
            url = response.url.join(link)
            if (url.scheme, url.netloc) == (self.url.scheme, self.url.netloc):
                return url
        except (httpx.InvalidURL, ValueError):
            pass
        raise SendError(f"{self.name} pointed to another host, which gets no secret or message")
