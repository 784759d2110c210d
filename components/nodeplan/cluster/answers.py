"""Tells the API server's own answers from what a proxy or a broken connection gives."""

from __future__ import annotations

import re
from typing import Any

import httpx2

_TITLE = re.compile(r"<title[^>]*>([^<]{1,200})<", re.IGNORECASE)


def read_body(response: httpx2.Response) -> dict[str, Any] | None:
    """Reads the Kubernetes object in a response, which for a failure is a Status; else None."""
    try:
        body = response.json()
    except ValueError:
        return None
    kind = body.get("kind") if isinstance(body, dict) else None
    return dict(body) if kind and (response.is_success or kind == "Status") else None


def describe_foreign(response: httpx2.Response) -> str:
    """Says what came in place of an answer."""
    status = f"HTTP {response.status_code} {response.reason_phrase}".strip()
    text = response.text[:4096].strip()
    if response.has_redirect_location:
        target = response.headers["Location"].partition("?")[0]
        return f"{status} to {target}, as from a proxy that wants a login"
    if text.startswith("<") or "html" in response.headers.get("Content-Type", ""):
        title = f' titled "{" ".join(found[1].split())}"' if (found := _TITLE.search(text)) else ""
        return f"{status} with an HTML page{title}, as from a proxy and not the API server"
    if response.is_success and (not text or text.startswith("{")):
        return "the answer was cut off, or is not the API server's"
    said = f" ({text.splitlines()[0][:200]})" if text else ""
    return f"{status}{said}, which is no answer of the Kubernetes API"


def describe_break(failure: Exception) -> str:
    """Says why no answer came."""
    if isinstance(failure, httpx2.LocalProtocolError):
        return "a token or a name to impersonate holds a line break"  # Its own words quote it.
    said = str(failure) or type(failure).__name__
    if isinstance(failure, httpx2.ProxyError):
        return f"the proxy refuses the connection ({said})"
    if isinstance(failure, httpx2.RemoteProtocolError | httpx2.ReadError | httpx2.DecodingError):
        return f"the connection was cut off ({said})"
    return said
