"""A small Kubernetes client for paged lists and dry runs, which rides out passing faults."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, NoReturn

import httpx2
from socksio import SOCKSError

from nodeplan.cluster import answers, transport
from nodeplan.cluster.credentials import UNAUTHORIZED, Credential, impersonation, login
from nodeplan.cluster.kubeconfig import BAD_KUBECONFIG, Connection, access, service_account
from nodeplan.model import marks
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import GroupKind
from nodeplan.model.values import Struct

UNREACHABLE = error("cluster-unreachable", "The cluster does not answer")

_PAGE = 500
_FIRST_PAUSE_SECONDS = 0.125
_LONGEST_PAUSE_SECONDS = 10
_TRIES, _FIRST_CONTACT_TRIES, _REFUSAL_TRIES = 7, 3, 4
_NAMES_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_AT_ONCE = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"
_IN_EVERY_CLUSTER = ("/api/v1", "/apis", "/api/v1/namespaces/kube-system")
_NO_SUCH_PATH = "404 page not found"


class Refused(Exception):
    """The API server's own answer, which a retry would not change."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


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
        self._found = found = access(connection) or service_account()
        self.description = found.description
        with self._blaming_the_kubeconfig():
            self._proxy = transport.proxy_for(found.server, found.cluster.get("proxy-url"))
            self._headers = [("Accept", b"application/json"), *impersonation(found.user)]
        if found.cluster.get("disable-compression"):
            self._headers.append(("Accept-Encoding", b"identity"))
        name = found.cluster.get("tls-server-name")
        self._extensions = {"sni_hostname": name} if name else {}
        self._login, self._lock = login(found), threading.Lock()
        self._sessions: dict[bytes, httpx2.Client] = {}
        self._answered = False

    def request(self, method: str, path: str, **options: Any) -> Any:
        return self._request(method, path, options, exists=path in _IN_EVERY_CLUSTER)

    def _request(self, method: str, path: str, options: dict[str, Any], *, exists: bool) -> Any:
        """Sends a request, with retries. A 404 for a path that is known to exist is retried too."""
        send = partial(self._send_once, method, path, options, exists=exists)
        answer = send()
        return self._retry(answer, send) if isinstance(answer, _Fault) else answer

    def _send_once(
        self, method: str, path: str, options: dict[str, Any], *, exists: bool
    ) -> dict[str, Any] | _Fault:
        try:
            response = self._send_with_login(method, path, options)
        except (httpx2.RequestError, SOCKSError) as problem:
            return _Fault(answers.describe_break(problem))
        status, body = response.status_code, answers.body_of(response)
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

    def _retry(self, first: _Fault, send: Callable[[], object]) -> Any:
        import tenacity  # Most runs meet no fault, and need not wait for it.

        def last(state: tenacity.RetryCallState) -> _Fault:
            assert state.outcome is not None
            fault: _Fault = state.outcome.result()
            return fault

        doubling = tenacity.wait_exponential(_FIRST_PAUSE_SECONDS)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_result(lambda answer: isinstance(answer, _Fault)),
            wait=lambda state: doubling(state) if (asked := last(state).pause) is None else asked,
            stop=lambda state: state.attempt_number >= self._tries_for(last(state)),
            retry_error_callback=lambda state: self._give_up(last(state)),
        )
        return retrying(next, chain([first], iter(send, None)))

    def _tries_for(self, fault: _Fault) -> int:
        if fault.may_be_refusal:
            return _REFUSAL_TRIES
        is_there = self._answered or fault.status == 429 or fault.status >= 500
        return _TRIES if is_there else _FIRST_CONTACT_TRIES

    def _give_up(self, fault: _Fault) -> NoReturn:
        if fault.may_be_refusal:
            raise Refused(fault.status, fault.trouble)
        through = f", through the proxy {self._proxy.netloc.decode()}" if self._proxy else ""
        fix = "Check the network and the kubeconfig. For the sandbox, run `nodeplan sandbox up`."
        raise NodeplanError(UNREACHABLE(f"{self.description}{through}: {fault.trouble}", fix))

    def _send_with_login(self, method: str, path: str, options: dict[str, Any]) -> httpx2.Response:
        """Sends it with the user's credential, which is fetched anew, once, if it is refused."""

        def send(credential: Credential) -> httpx2.Response:
            headers = dict(options.get("headers") or {})
            if credential.authorization:
                headers["Authorization"] = credential.authorization
            sent: dict[str, Any] = options | {"headers": headers, "extensions": self._extensions}
            return self._session(credential.certificate).request(method, path, **sent)

        response = send(first := self._credential())
        if response.status_code == 401 and not (second := self._credential(first)).equals(first):
            return send(second)
        return response

    def _credential(self, refused: Credential | None = None) -> Credential:
        with self._blaming_the_kubeconfig():
            return self._login.credential(refused)

    def _session(self, certificate: bytes) -> httpx2.Client:
        """The client for a certificate: a connection keeps the one that it was opened with."""
        with self._lock, self._blaming_the_kubeconfig():
            if certificate not in self._sessions:
                cluster = self._found.cluster
                context = transport.tls(
                    transport.material(cluster, "certificate-authority"),
                    certificate,
                    insecure=bool(cluster.get("insecure-skip-tls-verify")),
                )
                self._sessions[certificate] = transport.session(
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
        """What the server serves in these groups. From Kubernetes 1.30 on, in one round trip."""
        wanted = set(groups)

        def get(path: str, accept: str = "application/json") -> Any:
            try:
                return self._request("GET", path, {"headers": {"Accept": accept}}, exists=True)
            except Refused as refusal:
                detail = f"{self.description} does not say what it serves: {refusal}"
                raise NodeplanError(UNAUTHORIZED(detail, "Log in again.")) from None

        def served(group: str, version: Any) -> Iterable[tuple[str, str, bool]]:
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
            asked = {("", "v1"): pool.submit(served, "", {})} if "" in wanted else {}
            index = get("/apis", _AT_ONCE)
            for each in index.get("items") or index.get("groups") or ():
                if (group := each.get("name") or each["metadata"]["name"]) in wanted:
                    for offer in each["versions"]:
                        asked[group, offer["version"]] = pool.submit(served, group, offer)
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
        found: list[Manifest] = []
        items = self.items(resource, version, namespace, names_only=names_only, restart=found.clear)
        for item in items:
            found.append(Manifest(item))
        return found

    def items(
        self,
        resource: Resource,
        version: str,
        namespace: str | None,
        *,
        names_only: bool = False,
        restart: Callable[[], object] = lambda: None,
    ) -> Iterator[dict[str, Any]]:
        """Lists a page at a time. If the list expires, it calls `restart` and begins again."""
        head = {"apiVersion": resource.api_version(version), "kind": resource.kind}
        headers = {"Accept": _NAMES_ONLY} if names_only else {}
        cursor = ""
        while True:
            try:
                query = {"limit": _PAGE, "continue": cursor}
                options = {"params": query, "headers": headers}
                page = self._request("GET", resource.path(version, namespace), options, exists=True)
            except Refused as refusal:
                if refusal.status != 410 or not cursor:
                    raise
                restart()
                cursor = ""
                continue
            yield from (item | head for item in page["items"] or ())
            if not (cursor := page["metadata"].get("continue")):
                return

    def dry_run(self, resource: Resource, manifest: Manifest) -> None:
        """Asks admission about a write, and stores nothing."""
        self.request(
            "PATCH",
            f"{resource.path(manifest.version, manifest.key.namespace)}/{manifest.key.name}",
            content=json.dumps(manifest.body),
            headers={"Content-Type": "application/apply-patch+yaml"},
            params={"dryRun": "All", "force": "true", "fieldManager": marks.FIELD_MANAGER},
        )
