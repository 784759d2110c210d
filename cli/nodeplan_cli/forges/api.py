"""A forge's REST API: paging, backing off, and a token that goes to one origin only."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx2

from nodeplan.model.diagnostics import NodeplanError, error

UNREACHABLE = error("forge-unreachable", "The forge did not answer")
REFUSED = error("forge-refused", "The forge refused a request")
RATE_LIMITED = error("forge-rate-limited", "The forge's rate limit is used up")
BAD_REPLY = error("forge-reply-unexpected", "The forge's reply makes no sense")

ATTEMPTS = 5
LONGEST_TOTAL_WAIT_SECONDS = 600
_FIRST_RATE_LIMIT_WAIT_SECONDS = 60
_TIMEOUT_SECONDS = 30
_CHECK_ADDRESS = "Check the API's address in GITHUB_API_URL or CI_API_V4_URL."


@dataclass(frozen=True)
class Clock:
    sleep: Callable[[float], None] = time.sleep
    now: Callable[[], float] = time.time


class Forbidden(NodeplanError):
    """The token is valid, and may not do this."""


class NoAnswer(NodeplanError):
    """The request may or may not have taken effect."""


class Api:
    def __init__(
        self,
        root: httpx2.URL,
        headers: Mapping[str, str],
        *,
        token_advice: str,
        clock: Clock,
        progress: Callable[[str], None],
    ) -> None:
        self._root, self._advice = root, token_advice
        self._clock, self._progress = clock, progress
        self._client = httpx2.Client(headers=headers, timeout=_TIMEOUT_SECONDS)
        self._waited = 0.0

    def close(self) -> None:
        self._client.close()

    def call(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        """A POST that gets no answer is not repeated, since it may have worked."""
        reply = self._send(method, self._url(path), body)
        return dict(_parsed(reply, lambda value: isinstance(value, dict)))

    def items(self, path: str) -> Iterator[dict[str, Any]]:
        url: httpx2.URL | None = self._url(path).copy_add_param("per_page", 100)
        seen = set()
        while url:
            if url in seen:
                raise NodeplanError(BAD_REPLY(f"The pages of {path} form a loop.", _CHECK_ADDRESS))
            seen.add(url)
            reply = self._send("GET", url, None)
            yield from _parsed(
                reply, lambda page: isinstance(page, list) and all(type(i) is dict for i in page)
            )
            # The number comes first: behind a proxy, GitLab's links can name another host.
            if number := reply.headers.get("x-next-page"):
                url = reply.url.copy_set_param("page", number)
            else:
                link = reply.links.get("next")
                url = self._followed(reply, link["url"]) if link else None

    def pause(self, attempt: int, why: str) -> None:
        self._wait(2.0**attempt, why)

    def _url(self, path: str) -> httpx2.URL:
        return httpx2.URL(str(self._root).rstrip("/") + path)

    def _followed(self, reply: httpx2.Response, reference: str) -> httpx2.URL:
        with suppress(httpx2.InvalidURL):
            if _origin(url := reply.url.join(reference)) == _origin(self._root):
                return url
        detail = f"{_named(reply)} points to {reference}, where the token will not be sent."
        raise NodeplanError(BAD_REPLY(detail, _CHECK_ADDRESS))

    def _send(self, method: str, url: httpx2.URL, body: object) -> httpx2.Response:
        for attempt in range(ATTEMPTS):
            last = attempt == ATTEMPTS - 1
            try:
                reply = self._client.request(method, url, json=body)
            except httpx2.RequestError as failure:
                trouble = f"{method} {url.path} on {url.host}: {failure!r}"
            else:
                if reply.is_success:
                    return reply
                if reply.has_redirect_location and not last:
                    url = self._followed(reply, reply.headers["location"])
                    continue
                trouble = f"{_named(reply)} gave {reply.status_code}: {_message(reply)}"
                if (seconds := self._rate_limit_wait(reply, attempt)) is not None:
                    if last or self._waited + seconds > LONGEST_TOTAL_WAIT_SECONDS:
                        fix = f"Run the job again in {seconds:.0f} seconds or more."
                        raise NodeplanError(RATE_LIMITED(trouble, fix))
                    self._wait(seconds, "The forge limits requests")
                    continue
                if not reply.is_server_error:
                    raise self._refusal(reply, trouble)
            if last or method == "POST":
                break
            self.pause(attempt, trouble)
        fix = "Run the job again. For a private certificate authority, set SSL_CERT_FILE."
        raise NoAnswer(UNREACHABLE(trouble, fix))

    def _refusal(self, reply: httpx2.Response, trouble: str) -> NodeplanError:
        if reply.status_code == httpx2.codes.FORBIDDEN:
            return Forbidden(REFUSED(trouble, self._advice))
        if reply.status_code == httpx2.codes.UNAUTHORIZED:
            return NodeplanError(REFUSED(trouble, f"The token is wrong or expired. {self._advice}"))
        fix = f"Check the API's address, the project and the request's number. {self._advice}"
        return NodeplanError(REFUSED(trouble, fix))

    def _rate_limit_wait(self, reply: httpx2.Response, attempt: int) -> float | None:
        """GitHub says 403 both for a rate limit and for a token that may not write."""
        if reply.status_code not in (httpx2.codes.FORBIDDEN, httpx2.codes.TOO_MANY_REQUESTS):
            return None
        if (after := reply.headers.get("retry-after", "")).isdecimal():
            return float(after)
        spent = reply.headers.get("x-ratelimit-remaining") == "0"
        if spent and (reset := reply.headers.get("x-ratelimit-reset", "")).isdecimal():
            return max(float(reset) - self._clock.now(), 0) + 1
        limited = reply.status_code == httpx2.codes.TOO_MANY_REQUESTS or after or spent
        if limited or "rate limit" in reply.text.lower():
            return _FIRST_RATE_LIMIT_WAIT_SECONDS * 2.0**attempt
        return None

    def _wait(self, seconds: float, why: str) -> None:
        self._progress(f"{why}; trying again in {seconds:.0f} s")
        self._waited += seconds
        self._clock.sleep(seconds)


def _origin(url: httpx2.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _named(reply: httpx2.Response) -> str:
    return f"{reply.request.method} {reply.url.path}"


def _message(reply: httpx2.Response) -> str:
    """The forge's own words, with GitHub's list of errors."""
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        said = reply.json()
        return "; ".join(str(each["message"]) for each in (said, *said.get("errors", ())))
    return re.sub(r"\s+", " ", reply.text)[:200].strip() or reply.reason_phrase


def _parsed(reply: httpx2.Response, expected: Callable[[Any], bool]) -> Any:
    with suppress(ValueError):
        if expected(value := reply.json()):
            return value
    detail = f"{_named(reply)} gave {reply.status_code}, without the JSON expected."
    raise NodeplanError(BAD_REPLY(detail, _CHECK_ADDRESS))
