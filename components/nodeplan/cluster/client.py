"""A small Kubernetes client for discovery and paged lists, which rides out passing faults."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

import httpx2
from socksio import SOCKSError

from nodeplan.cluster import answers, transport
from nodeplan.cluster.credentials import (
    UNAUTHORIZED,
    Credential,
    find_login,
    make_impersonation_headers,
)
from nodeplan.cluster.kubeconfig import (
    BAD_KUBECONFIG,
    Connection,
    find_access,
    read_service_account,
)
from nodeplan.cluster.retrying import retry
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import GroupKind
from nodeplan.model.values import Struct

T = TypeVar("T")

UNREACHABLE = error("cluster-unreachable", "The cluster does not answer")

_PAGE = 500
_FIRST_PAUSE_SECONDS = 0.125
_LONGEST_PAUSE_SECONDS = 10
_TRIES, _FIRST_CONTACT_TRIES, _REFUSAL_TRIES = 7, 3, 4
_RESTARTS = 3
_NAMES_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_AT_ONCE = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"
_NO_SUCH_PATH = "404 page not found"


class Refused(Exception):
    """The API server's own answer, which a retry would not change."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_by_rbac(self) -> bool:
        """Whether RBAC refused, as opposed to admission."""
        return self.status == 403 and " cannot " in str(self).partition("User ")[2]


class _Fault(NamedTuple):
    """A failure of a request that may pass."""

    trouble: str
    status: int = 0
    pause: int | None = None
    """The seconds that the server asks for."""
    may_be_refusal: bool = False
    """A dry run gets a lasting 500 for a field outside the schema or a dead webhook."""


class Resource(Struct, frozen=True):
    """A kind as the server serves it."""

    group: str
    kind: str
    plural: str
    namespaced: bool
    versions: tuple[str, ...]
    """The server's preferred version first."""

    def api_version(self, version: str) -> str:
        return f"{self.group}/{version}".lstrip("/")

    def path(self, version: str, namespace: str | None) -> str:
        root = f"/apis/{self.group}/{version}" if self.group else f"/api/{version}"
        scope = f"/namespaces/{namespace}" if namespace and self.namespaced else ""
        return f"{root}{scope}/{self.plural}"


class Client:
    def __init__(self, connection: Connection) -> None:
        self._found = found = find_access(connection) or read_service_account()
        self.description = found.description
        with self._blaming_the_kubeconfig():
            self._proxy = transport.find_proxy(found.server, found.cluster.get("proxy-url"))
            self._headers = [
                ("Accept", b"application/json"),
                *make_impersonation_headers(found.user),
            ]
        if found.cluster.get("disable-compression"):
            self._headers.append(("Accept-Encoding", b"identity"))
        name = found.cluster.get("tls-server-name")
        self._extensions = {"sni_hostname": name} if name else {}
        self._login, self._lock = find_login(found), threading.Lock()
        self._sessions: dict[bytes, httpx2.Client] = {}
        self._answered = False

    def request(self, method: str, path: str, *, exists: bool = False, **options: Any) -> Any:
        """Sends a request, with retries. A 404 is retried too if the path `exists` for certain."""
        send = partial(self._send_once, method, path, options, exists=exists)
        answer = retry(send(), send, self._choose_pause)
        if not isinstance(answer, _Fault):
            return answer
        if answer.may_be_refusal:
            raise Refused(answer.status, answer.trouble)
        through = f", through the proxy {self._proxy.netloc.decode()}" if self._proxy else ""
        fix = "Check the network and the kubeconfig. For the sandbox, run `nodeplan sandbox up`."
        raise NodeplanError(UNREACHABLE(f"{self.description}{through}: {answer.trouble}", fix))

    def _send_once(
        self, method: str, path: str, options: dict[str, Any], *, exists: bool
    ) -> dict[str, Any] | _Fault:
        try:
            response = self._send_with_login(method, path, options)
        except (httpx2.RequestError, SOCKSError) as problem:
            return _Fault(answers.describe_break(problem))
        status, body = response.status_code, answers.read_body(response)
        self._answered |= body is not None and status != 404
        if body and response.is_success:
            return body
        trouble = str(body.get("message")) if body else answers.describe_foreign(response)
        if status == 401:
            detail = f"{self.description} answers: {trouble}"
            raise NodeplanError(UNAUTHORIZED(detail, "Log in again, or renew the token."))
        is_its_own = bool(body) or (self._answered and response.text.strip() == _NO_SUCH_PATH)
        if status == 404 and exists:
            trouble = f"{path} is not served there: {trouble}"
        elif is_its_own and status != 429 and status < 500:
            raise Refused(status, trouble)
        asked = response.headers.get("Retry-After", "")
        pause = min(int(asked), _LONGEST_PAUSE_SECONDS) if asked.isdecimal() else None
        return _Fault(trouble, status, pause, is_its_own and status == 500 and method != "GET")

    def _choose_pause(self, answer: object, tries: int) -> float | None:
        if not isinstance(answer, _Fault):
            return None
        is_there = self._answered or answer.status == 429 or answer.status >= 500
        usual = _TRIES if is_there else _FIRST_CONTACT_TRIES
        if tries >= (_REFUSAL_TRIES if answer.may_be_refusal else usual):
            return None
        return _FIRST_PAUSE_SECONDS * 2 ** (tries - 1) if answer.pause is None else answer.pause

    def _send_with_login(self, method: str, path: str, options: dict[str, Any]) -> httpx2.Response:
        """Sends it with the user's credential, which is fetched anew, once, if it is refused."""

        def send(credential: Credential) -> httpx2.Response:
            headers = dict(options.get("headers") or {})
            if credential.authorization:
                headers["Authorization"] = credential.authorization
            sent: dict[str, Any] = options | {"headers": headers, "extensions": self._extensions}
            return self._open_session(credential.certificate).request(method, path, **sent)

        response = send(first := self._fetch_credential())
        second = self._fetch_credential(first) if response.status_code == 401 else first
        return response if second.equals(first) else send(second)

    def _fetch_credential(self, refused: Credential | None = None) -> Credential:
        with self._blaming_the_kubeconfig():
            return self._login.fetch(refused)

    def _open_session(self, certificate: bytes) -> httpx2.Client:
        """Opens one client for each certificate, since a connection keeps its first."""
        with self._lock, self._blaming_the_kubeconfig():
            if certificate not in self._sessions:
                cluster = self._found.cluster
                context = transport.make_tls_context(
                    transport.read_material(cluster, "certificate-authority"),
                    certificate,
                    insecure=bool(cluster.get("insecure-skip-tls-verify")),
                )
                self._sessions[certificate] = transport.open_session(
                    context, self._proxy, base_url=self._found.server, headers=self._headers
                )
            return self._sessions[certificate]

    @contextmanager
    def _blaming_the_kubeconfig(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, httpx2.InvalidURL) as problem:
            detail = f"{self.description} cannot be loaded: {problem}."
            raise NodeplanError(BAD_KUBECONFIG(detail, "Check it with kubectl.")) from None
        except (AttributeError, KeyError, TypeError):
            detail = f"{self.description} has a setting of the wrong shape."
            raise NodeplanError(BAD_KUBECONFIG(detail, "Check it with kubectl.")) from None

    def discover(self, groups: Iterable[str]) -> dict[GroupKind, Resource]:
        """Finds the kinds served in these groups. From Kubernetes 1.30 on, in one round trip."""
        wanted = set(groups)

        def get(path: str, accept: str = "application/json") -> Any:
            try:
                return self.request("GET", path, headers={"Accept": accept}, exists=True)
            except Refused as refusal:
                detail = f"{self.description} does not say what it serves: {refusal}"
                raise NodeplanError(UNAUTHORIZED(detail, "Log in again.")) from None

        def list_kinds(group: str, version: Any) -> Iterable[tuple[str, str, bool]]:
            if version.get("freshness") == "Current":
                return [
                    (each["responseKind"]["kind"], each["resource"], each["scope"] == "Namespaced")
                    for each in version.get("resources", ())
                    if each.get("responseKind")
                ]
            listing = get(f"/apis/{group}/{version['version']}" if group else "/api/v1")
            whole = (each for each in listing["resources"] if "/" not in each["name"])
            return [(each["kind"], each["name"], each["namespaced"]) for each in whole]

        with ThreadPoolExecutor(8) as pool:
            asked = {("", "v1"): pool.submit(list_kinds, "", {})} if "" in wanted else {}
            index = get("/apis", _AT_ONCE)
            for each in index.get("items") or index.get("groups") or ():
                if (group := each.get("name") or each["metadata"]["name"]) in wanted:
                    for offer in each["versions"]:
                        asked[group, offer["version"]] = pool.submit(list_kinds, group, offer)
        found: dict[GroupKind, Resource] = {}
        for (group, version), answer in asked.items():
            for kind, plural, namespaced in answer.result():
                earlier = found.get((group, kind))
                versions = (*(earlier.versions if earlier else ()), version)
                found[group, kind] = Resource(group, kind, plural, namespaced, versions)
        return found

    def list(
        self, resource: Resource, version: str, namespace: str | None, *, names_only: bool = False
    ) -> list[Manifest]:
        pages = partial(self.stream, resource, version, namespace, names_only=names_only)
        return restart_on_expiry(lambda: [Manifest(item) for item in pages()])

    def stream(
        self, resource: Resource, version: str, namespace: str | None, *, names_only: bool = False
    ) -> Iterator[dict[str, Any]]:
        """Lists a page at a time. Use it within `restart_on_expiry`."""
        head = {"apiVersion": resource.api_version(version), "kind": resource.kind}
        headers = {"Accept": _NAMES_ONLY} if names_only else {}
        path, cursor = resource.path(version, namespace), ""
        while True:
            query = {"limit": _PAGE, "continue": cursor}
            page = self.request("GET", path, params=query, headers=headers, exists=True)
            yield from (item | head for item in page["items"] or ())
            if not (cursor := page["metadata"].get("continue")):
                return


def restart_on_expiry(read: Callable[[], T]) -> T:
    """Calls `read`, and again from its start if one of its lists expires between two pages."""
    for _ in range(_RESTARTS):
        try:
            return read()
        except Refused as refusal:
            if refusal.status != 410:
                raise
    return read()
