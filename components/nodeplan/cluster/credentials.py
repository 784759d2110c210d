"""Who nodeplan is to a cluster: each way in which a kubeconfig's user can say so."""

from __future__ import annotations

import base64
import json
import math
import os
import subprocess
import threading
import time
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from nodeplan.cluster import oidc
from nodeplan.cluster.engine import find_engine
from nodeplan.cluster.kubeconfig import Access
from nodeplan.cluster.transport import read_material
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.manifest import compact, peek
from nodeplan.model.values import Confidential

UNAUTHORIZED = error("cluster-unauthorized", "The cluster refuses the credentials")

_PLUGIN_APIS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_TOLD = ("tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
_FILE_SECONDS = 60


class Credential(Confidential, frozen=True):
    authorization: str = ""
    certificate: bytes = b""
    """The chain, then the key."""
    expires: float = math.inf

    def equals(self, other: Credential) -> bool:
        """Whether the server would be sent the same, whenever each expires."""
        return (self.authorization, self.certificate) == (other.authorization, other.certificate)


class Login:
    """Keeps a credential until it expires or is refused, so that a person is asked only once."""

    def __init__(self, found: Access) -> None:
        self._found, self._lock = found, threading.Lock()
        self._credential: Credential | None = None

    def fetch(self, refused: Credential | None = None) -> Credential:
        with self._lock:
            held = self._credential
            if held is None or held is refused or held.expires <= time.time():
                held = self._credential = _fetch(self._found)
            return held


_LOGINS: dict[str, Login] = {}


def find_login(found: Access) -> Login:
    return _LOGINS.setdefault(repr((found.cluster, found.user)), Login(found))


def make_impersonation_headers(user: Mapping[str, Any]) -> list[tuple[str, bytes]]:
    named = [("User", user.get("as")), ("Uid", user.get("as-uid"))]
    named += (("Group", group) for group in user.get("as-groups") or ())
    for key, values in (user.get("as-user-extra") or {}).items():
        named += ((f"Extra-{quote(key, safe='')}", value) for value in values)
    if not user.get("as") and any(value for _, value in named):
        raise ValueError("as-uid, as-groups and as-user-extra need `as`")
    return [(f"Impersonate-{name}", str(value).encode()) for name, value in named if value]


def _fetch(found: Access) -> Credential:
    """Gets the user's credential. Raises ValueError or OSError where kubectl would refuse too."""
    user = found.user
    if found.server.scheme != "https":
        return Credential()  # kubectl sends no credentials in the clear.
    chain = read_material(user, "client-certificate")
    certificate = chain and b"\n".join((chain, read_material(user, "client-key")))
    has_token = user.get("token") or user.get("tokenFile")
    if (has_token and user.get("username")) or (user.get("exec") and user.get("auth-provider")):
        raise ValueError("its user has two ways to log in that exclude each other")
    if user.get("tokenFile"):
        token = Path(user["tokenFile"]).read_text().strip()
        return Credential(f"Bearer {token}", certificate, time.time() + _FILE_SECONDS)
    if has_token:
        return Credential(f"Bearer {str(user['token']).strip()}", certificate)
    if user.get("username"):
        pair = f"{user['username']}:{user.get('password') or ''}".encode()
        return Credential(f"Basic {base64.b64encode(pair).decode()}", certificate)
    if provider := user.get("auth-provider"):
        if (name := provider.get("name")) != "oidc":
            raise ValueError(f"kubectl has no auth-provider {name}; use a credential plugin")
        try:
            token, expires = oidc.fetch_id_token(found)
        except oidc.NotRenewed as failure:
            raise _refuse(found, f"Its OIDC token could not be renewed: {failure}.") from None
        return Credential(f"Bearer {token}", certificate, expires)
    if user.get("exec") and not certificate:
        return _run_plugin(found, user["exec"])
    return Credential("", certificate)


def _run_plugin(found: Access, plugin: Mapping[str, Any]) -> Credential:
    command, api = plugin.get("command"), plugin.get("apiVersion")
    if not command or api not in _PLUGIN_APIS:
        raise ValueError(f"exec needs a command, and the apiVersion {' or '.join(_PLUGIN_APIS)}")
    interactive = plugin.get("interactiveMode") != "Never" and os.isatty(0)
    if plugin.get("interactiveMode") == "Always" and not interactive:
        raise _refuse(found, f"{command} needs a terminal, as its interactiveMode is Always.")
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _describe_cluster(found.cluster)
    variables = {each["name"]: str(each.get("value") or "") for each in plugin.get("env") or ()}
    info = json.dumps({"apiVersion": api, "kind": "ExecCredential", "spec": spec})
    try:
        # Standard error stays the user's: that is where a device code or a prompt appears.
        done = subprocess.run(
            [command, *map(str, plugin.get("args") or ())],
            env=find_engine().variables | variables | {"KUBERNETES_EXEC_INFO": info},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
    except OSError as failure:
        detail = f"The credential plugin {command} cannot be run: {failure.strerror}."
        raise _refuse(found, detail, plugin.get("installHint") or "Install it.") from None
    if done.returncode:
        raise _refuse(found, f"The credential plugin {command} ended with {done.returncode}.")
    try:
        return _parse_answer(json.loads(done.stdout), api)
    except (ValueError, KeyError, TypeError, AttributeError):
        detail = f"The credential plugin {command} gave no token or certificate in {api}."
        raise _refuse(found, detail) from None


def _describe_cluster(cluster: Mapping[str, Any]) -> dict[str, Any]:
    extensions = {each["name"]: each.get("extension") for each in cluster.get("extensions") or ()}
    authorities = base64.b64encode(read_material(cluster, "certificate-authority")).decode()
    told = {name: cluster.get(name) or None for name in _TOLD}
    told |= {"server": cluster["server"], "certificate-authority-data": authorities or None}
    return compact(told) | {"config": extensions.get("client.authentication.k8s.io/exec")}


def _parse_answer(answer: Any, api: str) -> Credential:
    status = answer["status"]
    token, chain = status.get("token"), status.get("clientCertificateData")
    if peek(answer, "apiVersion") != api or not (token or chain):
        raise ValueError
    expiry = status.get("expirationTimestamp")
    return Credential(
        f"Bearer {token}" if token else "",
        f"{chain}\n{status['clientKeyData']}".encode() if chain else b"",
        datetime.fromisoformat(expiry).timestamp() if expiry else math.inf,
    )


def _refuse(found: Access, detail: str, fix: str = "") -> NodeplanError:
    fix = fix or "Log in again; `kubectl auth whoami` tries the same thing."
    return NodeplanError(UNAUTHORIZED(f"{found.description}: {detail}", fix))
