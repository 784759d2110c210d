"""kubectl's `oidc` auth provider: an ID token in the kubeconfig, renewed with a refresh token."""

from __future__ import annotations

import base64
import json
import shutil
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import httpx2
import yaml

from nodeplan.cluster import transport
from nodeplan.cluster.kubeconfig import Access

_MARGIN_SECONDS = 10


class NotRenewed(Exception):
    """The token has expired, and this is why there is no new one."""


def fetch_id_token(found: Access) -> tuple[str, float]:
    """Gives the token, renewed if need be, and when to ask again."""
    config: dict[str, Any] = found.user["auth-provider"].get("config") or {}
    if _read_expiry(config) <= time.time() and found.user_file:
        # kubectl or Pulumi's provider may have spent the refresh token since it was read.
        config |= _find_config(yaml.safe_load(found.user_file.read_bytes()), found.user_name)
    if _read_expiry(config) <= time.time():
        with ExitStack() as stack:
            if found.user_file:
                _lock(found.user_file, stack)
            config |= (renewed := _renew(config))
            if found.user_file:
                _save(found.user_file.resolve(), found.user_name, renewed)
    return config["id-token"], _read_expiry(config)


def _read_expiry(config: Mapping[str, Any]) -> float:
    try:
        claims = json.loads(base64.urlsafe_b64decode(config["id-token"].split(".")[1] + "=="))
        return float(claims["exp"]) - _MARGIN_SECONDS
    except (LookupError, ValueError, TypeError):
        return 0


def _find_config(document: Any, user: str) -> dict[str, Any]:
    entry = next(each for each in document["users"] if str(each["name"]) == user)
    config: dict[str, Any] = entry["user"]["auth-provider"]["config"]
    return config


def _renew(config: Mapping[str, Any]) -> dict[str, str]:
    for name in ("refresh-token", "idp-issuer-url", "client-id"):
        if not config.get(name):
            raise NotRenewed(f"the kubeconfig has no {name}")
    context = transport.make_tls_context(
        transport.read_material(config, "idp-certificate-authority")
    )

    def ask(method: str, url: str, **options: Any) -> httpx2.Response:
        with transport.open_session(context, transport.find_proxy(httpx2.URL(url))) as http:
            return http.request(method, url, follow_redirects=method == "GET", **options)

    issuer = config["idp-issuer-url"].removesuffix("/")
    client, secret = str(config["client-id"]), str(config.get("client-secret") or "")
    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    try:
        endpoint = ask("GET", f"{issuer}/.well-known/openid-configuration").json()["token_endpoint"]
        # Issuers differ in where they want the client's name, so Go's library tries both places.
        reply = ask("POST", endpoint, data=form, auth=(quote_plus(client), quote_plus(secret)))
        if not reply.is_success:
            named = {"client_id": client} | ({"client_secret": secret} if secret else {})
            reply = ask("POST", endpoint, data=form | named)
        tokens = reply.json()
        if not reply.is_success:
            raise NotRenewed(f"{issuer} answers {tokens['error']}")
        refresh_token = tokens.get("refresh_token") or config["refresh-token"]
        return {"id-token": tokens["id_token"], "refresh-token": refresh_token}
    except httpx2.RequestError as failure:
        raise NotRenewed(f"{issuer} does not answer ({failure})") from None
    except (ValueError, KeyError, TypeError):
        raise NotRenewed(f"{issuer} gave no ID token") from None


def _lock(file: Path, stack: ExitStack) -> None:
    """Locks the kubeconfig as kubectl does, so that the next refresh token is sure to be saved."""
    lock = file.with_name(f"{file.name}.lock")
    try:
        lock.touch(exist_ok=False)
    except OSError as failure:
        raise NotRenewed(f"{lock} cannot be created ({failure.strerror})") from None
    stack.callback(lock.unlink)


def _save(file: Path, user: str, tokens: Mapping[str, str]) -> None:
    document = yaml.safe_load(file.read_bytes())
    _find_config(document, user).update(tokens)
    with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as successor:
        yaml.safe_dump(document, successor, sort_keys=False)
    shutil.copymode(file, successor.name)
    Path(successor.name).replace(file)
