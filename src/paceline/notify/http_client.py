"""A client for one HTTP service, which follows its redirects, pages and rate limits safely."""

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
from paceline.notify.errors import RefusedError, SendError, UnansweredError
from paceline.report.alert_message import clipped
from paceline.system.secrets import read_secret

TIMEOUT = 30.0
FIRST_PAUSE = 1.0
TRIES = 3
_MAX_TOTAL_WAIT = 180.0  # seconds that one job waits for one service's rate limits, in all
_MAX_REQUESTS = 8  # for one answer, with redirects and waits
_MAX_PAGES = 100
_CONNECT_ERRORS = (httpx.ConnectError, httpx.ConnectTimeout)

T = TypeVar("T")


def parse_url(url: str, source: str) -> httpx.URL:
    """Parse an HTTP address that came from the setting `source`, or raise `UsageError`.

    The message leaves the address out, since a webhook's is a secret.
    """
    try:
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16:
            return parsed
    except (httpx.InvalidURL, ValueError):
        pass
    raise UsageError(f"{source} is not an address; it must start with https:// or http://")


def require_secret(names: tuple[str, ...], what: str) -> str:
    """Return the secret in the first of these variables that is set, or raise `UsageError`."""
    value = read_secret(names)
    if not value:
        raise UsageError(f"{names[0]} is not set; give the job {what} in that variable")
    if not re.fullmatch(r"[!-~]+", value):
        raise UsageError(f"{names[0]} has a space or an odd character in it; set it again")
    return value


def rate_limit_wait(response: httpx.Response, now: float, default: float) -> float | None:
    """Return the seconds that a rate-limited response asks to wait, or None for any other.

    Return `default` if it names no time.
    """
    headers, status = response.headers, response.status_code
    after, quota_used = headers.get("retry-after", ""), headers.get("x-ratelimit-remaining") == "0"
    is_rate_limit = status == 403 and (
        after or quota_used or "rate limit" in response.text.casefold()
    )
    if not (status == 429 or is_rate_limit or (status == 503 and after)):
        return None
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", after):
        return float(after)
    if date := email.utils.parsedate_tz(after):
        return max(email.utils.mktime_tz(date) - now, 0) + 1
    if quota_used and re.fullmatch(r"[0-9]{1,12}", reset := headers.get("x-ratelimit-reset", "")):
        return max(int(reset) - now, 0) + 1
    return default


class HttpClient:
    """Sends requests to one service, and never to another host that it points to."""

    def __init__(
        self,
        name: str,
        url: httpx.URL,
        headers: Mapping[str, str],
        read_error: Callable[[httpx.Response], str],
        default_wait: float = 2.0,
    ) -> None:
        self.name, self.url = name, url
        self._headers = {"User-Agent": "paceline", **headers}
        self._read_error, self._default_wait = read_error, default_wait
        self._wait_left = _MAX_TOTAL_WAIT
        self._client: httpx.Client | None = None

    def close(self) -> None:
        if self._client:
            self._client.close()

    def url_for(self, path: str, **query: str | int) -> httpx.URL:
        """Return the URL of a path below the service's address."""
        return httpx.URL(str(self.url).rstrip("/") + path, params=query or None)

    def get(self, path: str, kind: type[T], **query: str | int) -> T:
        """Fetch a path, and decode its JSON as `kind`."""
        return self.decode(self.request("GET", self.url_for(path, **query)), kind)

    def pages(self, path: str, kind: type[T], **query: str | int) -> Iterator[T]:
        """Yield the items of a paged list as `kind`, fetching each page when it is needed."""
        url = self.url_for(path, per_page=100, **query)
        for _ in range(_MAX_PAGES):
            response = self.request("GET", url)
            yield from self.decode(response, list[kind])  # type: ignore[valid-type]
            if "next" not in response.links:
                return
            url = self._resolve_same_host(response, response.links["next"]["url"])
        raise SendError(f"{self.name} lists more than {_MAX_PAGES} pages")

    def decode(self, response: httpx.Response, kind: type[T]) -> T:
        """Decode a response's JSON as `kind`, or raise `SendError`."""
        try:
            return msgspec.json.decode(response.content, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise SendError(
                f"{self.name} gave an answer that its API would not; check the address"
            ) from None

    def request(
        self,
        method: str,
        url: httpx.URL,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        idempotent: bool = False,
    ) -> httpx.Response:
        """Send a request, following redirects, waiting out rate limits and retrying failures.

        A POST that may have taken effect is repeated only if it is `idempotent`.
        """
        repeatable, failures = idempotent or method != "POST", itertools.count(1)
        for attempt in range(_MAX_REQUESTS):
            try:
                response = self._send_once(method, url, body, headers)
            except httpx.HTTPError as error:
                unsent = isinstance(error, _CONNECT_ERRORS)
                cause = clipped(str(error) if unsent else type(error).__name__)
                problem = (SendError if unsent else UnansweredError)(
                    f"{self.name}: no answer ({cause})"
                )
            else:
                status = response.status_code
                if response.is_success:
                    return response
                if response.has_redirect_location and (method == "GET" or status in (307, 308)):
                    url = self._resolve_same_host(response, response.headers["location"])
                    continue
                wait = rate_limit_wait(response, time.time(), self._default_wait * 2**attempt)
                if wait is not None:
                    self._wait_for_rate_limit(wait)
                    continue
                message = (
                    f"{self.name} answered {status} {clipped(self._read_error(response))}".rstrip()
                )
                if status < 500:
                    raise RefusedError(message, status)
                problem, unsent = UnansweredError(message), False
            failed = next(failures)
            if failed >= TRIES or not (repeatable or unsent):
                raise problem
            time.sleep(FIRST_PAUSE * failed)
        raise SendError(
            f"{self.name} kept redirecting, or limiting the rate of requests; try again later"
        )

    def _send_once(
        self, method: str, url: httpx.URL, body: Any, headers: Mapping[str, str] | None
    ) -> httpx.Response:
        """Send one request, creating the HTTP client on first use."""
        try:
            self._client = self._client or httpx.Client(headers=self._headers, timeout=TIMEOUT)
        except (OSError, ValueError, ImportError, httpx.InvalidURL):
            raise SendError("SSL_CERT_FILE or a proxy variable cannot be used; check it") from None
        return self._client.request(method, url, json=body, headers=headers)

    def _wait_for_rate_limit(self, seconds: float) -> None:
        """Sleep as the service asks, or raise `SendError` if that would be too long in all."""
        if seconds > self._wait_left:
            raise SendError(
                f"{self.name} limits the rate of requests, and asks for a wait of "
                f"{format_duration(seconds)}; try again then"
            )
        self._wait_left -= seconds
        time.sleep(seconds)

    def _resolve_same_host(self, response: httpx.Response, link: str) -> httpx.URL:
        """Resolve a link in a response, and raise `SendError` if it leads to another host."""
        try:
            url = response.url.join(link)
            if (url.scheme, url.netloc) == (self.url.scheme, self.url.netloc):
                return url
        except (httpx.InvalidURL, ValueError):
            pass
        raise SendError(
            f"{self.name} pointed to another host, to which nothing was sent; check the address"
        )
