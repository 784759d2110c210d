"""A forge's REST API: paging, backing off, and a token that goes to one origin only."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import httpx2
import tenacity

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.values import Struct

UNREACHABLE = error("forge-unreachable", "The forge did not answer")
REFUSED = error("forge-refused", "The forge refused a request")
RATE_LIMITED = error("forge-rate-limited", "The forge's rate limit is used up")
BAD_REPLY = error("forge-reply-unexpected", "The forge's reply makes no sense")

ATTEMPTS = 5
LONGEST_TOTAL_WAIT_SECONDS = 600
_FIRST_RATE_LIMIT_WAIT_SECONDS = 60
_TIMEOUT_SECONDS = 30
_MOST_REDIRECTS = 4
_CHECK_ADDRESS = "Check the API's address in GITHUB_API_URL or CI_API_V4_URL."


class Clock(Struct, frozen=True):
    sleep: Callable[[float], None] = time.sleep
    now: Callable[[], float] = time.time


class Forbidden(NodeplanError):
    """The token is valid, and may not do this."""


class NoAnswer(NodeplanError):
    """The request may or may not have taken effect."""


class MaybePosted(NoAnswer):
    """A POST got no answer, so look for what it may have made before sending another."""


class _RateLimited(NodeplanError):
    """The forge asks for a wait, of so many seconds if it says."""

    def __init__(self, trouble: str, seconds: float | None) -> None:
        least = _FIRST_RATE_LIMIT_WAIT_SECONDS if seconds is None else seconds
        super().__init__(
            RATE_LIMITED(trouble, f"Run the job again in {least:.0f} seconds or more.")
        )
        self.seconds = seconds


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
        """Sends a request. A POST that gets no answer is not repeated, since it may have worked."""
        reply = self._send(method, self._make_url(path), body)
        return dict(_parse(reply, lambda value: isinstance(value, dict)))

    def list_items(self, path: str) -> Iterator[dict[str, Any]]:
        url: httpx2.URL | None = self._make_url(path).copy_add_param("per_page", 100)
        seen = set()
        while url:
            if url in seen:
                raise NodeplanError(BAD_REPLY(f"The pages of {path} form a loop.", _CHECK_ADDRESS))
            seen.add(url)
            reply = self._send("GET", url, None)
            yield from _parse(
                reply, lambda page: isinstance(page, list) and all(type(i) is dict for i in page)
            )
            # The number comes first: behind a proxy, GitLab's links can name another host.
            if number := reply.headers.get("x-next-page"):
                url = reply.url.copy_set_param("page", number)
            else:
                link = reply.links.get("next")
                url = self._follow(reply, link["url"]) if link else None

    def make_retrier(self, worth_retrying: Callable[[BaseException], bool]) -> tenacity.Retrying:
        """Backs off after each such failure, or waits as long as its rate limit asks."""

        def is_too_long(state: tenacity.RetryCallState) -> bool:
            is_over = self._waited + state.upcoming_sleep > LONGEST_TOTAL_WAIT_SECONDS
            return isinstance(_read_failure(state), _RateLimited) and is_over

        def announce(state: tenacity.RetryCallState) -> None:
            seconds = state.upcoming_sleep
            self._progress(
                f"{_read_failure(state).diagnostics[0].detail}; trying again in {seconds:.0f} s"
            )
            self._waited += seconds

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(worth_retrying),
            stop=lambda state: state.attempt_number >= ATTEMPTS or is_too_long(state),
            wait=_choose_pause,
            before_sleep=announce,
            sleep=self._clock.sleep,
            reraise=True,
        )

    def _make_url(self, path: str) -> httpx2.URL:
        return httpx2.URL(str(self._root).rstrip("/") + path)

    def _follow(self, reply: httpx2.Response, reference: str) -> httpx2.URL:
        with suppress(httpx2.InvalidURL):
            if _read_origin(url := reply.url.join(reference)) == _read_origin(self._root):
                return url
        detail = f"{_name_request(reply)} points to {reference}, where the token will not be sent."
        raise NodeplanError(BAD_REPLY(detail, _CHECK_ADDRESS))

    def _send(self, method: str, url: httpx2.URL, body: object) -> httpx2.Response:
        passing = _RateLimited if method == "POST" else (_RateLimited, NoAnswer)
        retry = self.make_retrier(lambda failure: isinstance(failure, passing))
        return retry(self._send_once, method, url, body)

    def _send_once(self, method: str, url: httpx2.URL, body: object) -> httpx2.Response:
        no_answer = MaybePosted if method == "POST" else NoAnswer
        fix = "Run the job again. For a private certificate authority, set SSL_CERT_FILE."
        try:
            reply = self._client.request(method, url, json=body)
            for _ in range(_MOST_REDIRECTS):
                if reply.has_redirect_location:
                    url = self._follow(reply, reply.headers["location"])
                    reply = self._client.request(method, url, json=body)
        except httpx2.RequestError as failure:
            detail = f"{method} {url.path} on {url.host}: {failure!r}"
            raise no_answer(UNREACHABLE(detail, fix)) from None
        if reply.is_success:
            return reply
        trouble = f"{_name_request(reply)} gave {reply.status_code}: {_read_message(reply)}"
        if reply.is_server_error:
            raise no_answer(UNREACHABLE(trouble, fix))
        raise self._find_rate_limit(reply, trouble) or self._explain_refusal(reply, trouble)

    def _explain_refusal(self, reply: httpx2.Response, trouble: str) -> NodeplanError:
        if reply.status_code == httpx2.codes.FORBIDDEN:
            return Forbidden(REFUSED(trouble, self._advice))
        if reply.status_code == httpx2.codes.UNAUTHORIZED:
            return NodeplanError(REFUSED(trouble, f"The token is wrong or expired. {self._advice}"))
        fix = f"Check the API's address, the project and the request's number. {self._advice}"
        return NodeplanError(REFUSED(trouble, fix))

    def _find_rate_limit(self, reply: httpx2.Response, trouble: str) -> _RateLimited | None:
        """Tells a rate limit from a token that may not write: GitHub says 403 for both."""
        if reply.status_code not in (httpx2.codes.FORBIDDEN, httpx2.codes.TOO_MANY_REQUESTS):
            return None
        if (after := reply.headers.get("retry-after", "")).isdecimal():
            return _RateLimited(trouble, float(after))
        spent = reply.headers.get("x-ratelimit-remaining") == "0"
        if spent and (reset := reply.headers.get("x-ratelimit-reset", "")).isdecimal():
            return _RateLimited(trouble, max(float(reset) - self._clock.now(), 0) + 1)
        limited = reply.status_code == httpx2.codes.TOO_MANY_REQUESTS or after or spent
        is_said = "rate limit" in reply.text.lower()
        return _RateLimited(trouble, None) if limited or is_said else None


def _read_failure(state: tenacity.RetryCallState) -> NodeplanError:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, NodeplanError)
    return failure


def _choose_pause(state: tenacity.RetryCallState) -> float:
    doubling = 2.0 ** (state.attempt_number - 1)
    if not isinstance(limit := _read_failure(state), _RateLimited):
        return doubling
    return _FIRST_RATE_LIMIT_WAIT_SECONDS * doubling if limit.seconds is None else limit.seconds


def _read_origin(url: httpx2.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _name_request(reply: httpx2.Response) -> str:
    return f"{reply.request.method} {reply.url.path}"


def _read_message(reply: httpx2.Response) -> str:
    """Reads the forge's own words, with GitHub's list of errors."""
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        said = reply.json()
        return "; ".join(str(each["message"]) for each in (said, *said.get("errors", ())))
    return re.sub(r"\s+", " ", reply.text)[:200].strip() or reply.reason_phrase


def _parse(reply: httpx2.Response, expected: Callable[[Any], bool]) -> Any:
    with suppress(ValueError):
        if expected(value := reply.json()):
            return value
    detail = f"{_name_request(reply)} gave {reply.status_code}, without the JSON expected."
    raise NodeplanError(BAD_REPLY(detail, _CHECK_ADDRESS))
