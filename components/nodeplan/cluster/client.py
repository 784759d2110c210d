"""A small Kubernetes client for paged lists and dry runs, which rides out passing faults."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import httpx2
from lightkube import ConfigError, KubeConfig, SingleConfig
from lightkube.config import client_adapter

from nodeplan.cluster.kubeconfig import BAD_KUBECONFIG, Access, Connection, access
from nodeplan.model import marks
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import GroupKind

UNREACHABLE = error("cluster-unreachable", "The cluster does not answer")
UNAUTHORIZED = error("cluster-unauthorized", "The cluster refuses the credentials")

_PAGE = 500
_PAUSES = (0.1, 0.3, 0.6, 1, 2, 4, 8)
_FIRST_CONTACT_TRIES = 3
_NAMES_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class Refused(Exception):
    """The API server's own answer, which a retry would not change."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Resource:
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
        found = access(connection)
        cluster = found.cluster if found else {}
        parameters = client_adapter.ConnectionParams(
            timeout=httpx2.Timeout(60, connect=5), proxy=cluster.get("proxy-url")
        )
        try:
            config = _single_config(found)
            self._http = client_adapter.Client(config, parameters)
        except (ConfigError, OSError, ValueError) as problem:
            detail = f"Its certificates or credentials cannot be loaded: {problem}."
            raise NodeplanError(BAD_KUBECONFIG(detail, "Check it with kubectl.")) from None
        name = cluster.get("tls-server-name")
        self._extensions = {"sni_hostname": name} if name else {}
        self._answered = False
        self.description = f"context {config.context_name} ({config.cluster.server})"

    def request(self, method: str, path: str, **options: Any) -> Any:
        for attempt, pause in enumerate(_PAUSES, 1):
            try:
                response = self._http.request(method, path, extensions=self._extensions, **options)
            except httpx2.TransportError as problem:
                trouble = str(problem) or type(problem).__name__
                if not self._answered and attempt == _FIRST_CONTACT_TRIES:
                    break
            except (ConfigError, OSError, KeyError, ValueError) as problem:
                detail = f"The credential plugin of {self.description} gave no token: {problem}"
                raise NodeplanError(UNAUTHORIZED(detail, "Log in again.")) from None
            else:
                self._answered = True
                if response.is_success:
                    return response.json()
                trouble = _message(response)
                if response.status_code == 401:
                    detail = f"{self.description} answers: {trouble}"
                    raise NodeplanError(UNAUTHORIZED(detail, "Log in again, or renew the token."))
                # A dry run gets a lasting 500 for a field outside the schema, or a dead webhook.
                insists = method != "GET" and response.status_code == 500 and attempt > 3
                if insists or (response.status_code != 429 and response.status_code < 500):
                    raise Refused(response.status_code, trouble)
                asked = response.headers.get("Retry-After", "")
                pause = min(int(asked), 10) if asked.isdecimal() else pause
            if attempt < len(_PAUSES):
                time.sleep(pause)
        fix = "Check the network and the kubeconfig. For the sandbox, run `nodeplan sandbox up`."
        raise NodeplanError(UNREACHABLE(f"{self.description}: {trouble}", fix))

    def discover(self, groups: Iterable[str]) -> dict[GroupKind, Resource]:
        """What the server serves in these groups."""
        wanted = set(groups)
        versions = [("", "v1")] if "" in wanted else []
        for group in self.request("GET", "/apis")["groups"]:
            if group["name"] in wanted:
                versions += ((group["name"], each["version"]) for each in group["versions"])
        paths = (f"/apis/{group}/{version}" if group else "/api/v1" for group, version in versions)
        with ThreadPoolExecutor(8) as pool:
            listings = list(pool.map(lambda path: self.request("GET", path), paths))
        found: dict[GroupKind, Resource] = {}
        for (group, version), listing in zip(versions, listings, strict=True):
            for each in (each for each in listing["resources"] if "/" not in each["name"]):
                kind, earlier = each["kind"], found.get((group, each["kind"]))
                served = (*(earlier.versions if earlier else ()), version)
                found[group, kind] = Resource(group, kind, each["name"], each["namespaced"], served)
        return found

    def list(
        self, resource: Resource, version: str, namespace: str | None, *, names_only: bool = False
    ) -> list[Manifest]:
        head = {"apiVersion": resource.api_version(version), "kind": resource.kind}
        headers = {"Accept": _NAMES_ONLY} if names_only else {}
        found: list[Manifest] = []
        cursor = ""
        while True:
            try:
                query = {"limit": _PAGE, "continue": cursor}
                page = self.request(
                    "GET", resource.path(version, namespace), params=query, headers=headers
                )
            except Refused as refusal:
                if refusal.status != 410 or not cursor:
                    raise
                found, cursor = [], ""
                continue
            found += (Manifest(item | head) for item in page["items"] or ())
            if not (cursor := page["metadata"].get("continue")):
                return found

    def dry_run(self, resource: Resource, manifest: Manifest) -> None:
        """Asks admission about a write, and stores nothing."""
        self.request(
            "PATCH",
            f"{resource.path(manifest.version, manifest.key.namespace)}/{manifest.key.name}",
            content=json.dumps(manifest.body),
            headers={"Content-Type": "application/apply-patch+yaml"},
            params={"dryRun": "All", "force": "true", "fieldManager": marks.FIELD_MANAGER},
        )


def _message(response: httpx2.Response) -> str:
    try:
        return str(response.json()["message"])
    except (ValueError, KeyError, TypeError):
        return f"HTTP {response.status_code} {response.reason_phrase}"


def _single_config(found: Access | None) -> SingleConfig:
    if found is None:
        config = KubeConfig.from_service_account()
    else:
        user = dict(found.user)
        if plugin := user.get("exec"):
            # lightkube speaks v1beta1, which differs from v1 only in name.
            info = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential"}
            told = json.dumps(info | {"spec": {"interactive": False}})
            user["exec"] = plugin | {
                "apiVersion": "client.authentication.k8s.io/v1beta1",
                "env": [
                    *(plugin.get("env") or ()),
                    {"name": "KUBERNETES_EXEC_INFO", "value": told},
                ],
            }
        config = KubeConfig.from_dict(
            {
                "clusters": [{"name": "it", "cluster": found.cluster}],
                "users": [{"name": "it", "user": user}],
                "contexts": [{"name": found.context, "context": {"cluster": "it", "user": "it"}}],
                "current-context": found.context,
            }
        )
    single = config.get()
    assert single is not None
    return single
