"""TLS and proxies by the rules of Go, which kubectl and Pulumi's provider both follow."""

from __future__ import annotations

import base64
import ipaddress
import re
import ssl
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx2

from nodeplan.cluster.engine import find_engine

_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def read_material(settings: Mapping[str, Any], name: str) -> bytes:
    """Reads what a kubeconfig gives either inline, as `NAME-data`, or in the file `NAME`."""
    if settings.get(name) and settings.get(f"{name}-data"):
        raise ValueError(f"{name} and {name}-data are both set")
    if settings.get(name):
        return Path(settings[name]).read_bytes()
    return base64.b64decode(settings.get(f"{name}-data") or "")


def make_tls_context(
    authorities: bytes, certificate: bytes = b"", *, insecure: bool = False
) -> ssl.SSLContext:
    """Makes the TLS settings for a server. `certificate` is a client's chain, then its key."""
    if authorities and insecure:
        raise ValueError("insecure-skip-tls-verify is set beside a certificate authority")
    if authorities:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=b"\n".join(_PEM.findall(authorities)).decode())
    else:
        context = httpx2.create_ssl_context(verify=not insecure)
    # Go trusts any certificate that it is given, root or not, and asks for no key identifiers.
    context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    if certificate:
        with tempfile.TemporaryDirectory() as private:
            (file := Path(private, "client.pem")).write_bytes(certificate)
            context.load_cert_chain(file, password=bytes)
    return context


def find_proxy(server: httpx2.URL, configured: str | None = None) -> httpx2.URL | None:
    named = configured or _read_variable(f"{server.scheme}_proxy")
    if not named or (not configured and _is_direct(server)):
        return None
    proxy = httpx2.URL(named if "://" in named else f"http://{named}")
    if proxy.scheme not in _PROXY_SCHEMES:
        raise ValueError(f"a proxy must be http, https or socks5, not {proxy.scheme}")
    return proxy


def open_session(
    context: ssl.SSLContext, proxy: httpx2.URL | None, **options: Any
) -> httpx2.Client:
    proxy_tls = context if proxy and proxy.scheme == "https" else None
    return httpx2.Client(
        verify=context,
        proxy=proxy and httpx2.Proxy(proxy, ssl_context=proxy_tls),
        trust_env=False,
        timeout=httpx2.Timeout(60, connect=10),
        # Long enough to keep the connections between two rounds of a wait.
        limits=httpx2.Limits(max_keepalive_connections=32, keepalive_expiry=30),
        **options,
    )


def _read_variable(name: str) -> str:
    variables = find_engine().variables
    return variables.get(name.upper()) or variables.get(name) or ""


def _is_direct(server: httpx2.URL) -> bool:
    host, port = server.host.lower(), server.port or _DEFAULT_PORTS.get(server.scheme)
    entries = ["127.0.0.0/8", "::1", *_read_variable("no_proxy").lower().split(",")]
    return host == "localhost" or any(_covers(entry.strip(), host, port) for entry in entries)


def _covers(entry: str, host: str, port: int | None) -> bool:
    """Whether an entry of NO_PROXY fits: `a.com` covers subdomains too, `.a.com` only those."""
    if with_port := re.fullmatch(r"(?:\[(.+)\]|([^:]+)):(\d+)", entry):
        if int(with_port[3]) != port:
            return False
        entry = with_port[1] or with_port[2]
    if entry in ("", "*"):
        return entry == "*"
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        with suppress(ValueError):
            return address in ipaddress.ip_network(entry, strict=False)
        return False
    domain = entry.removeprefix("*")
    return host == domain or host.endswith(domain if domain.startswith(".") else f".{domain}")
