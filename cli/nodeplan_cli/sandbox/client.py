"""A small Kubernetes client for the sandbox's own use. Objects are plain dictionaries."""

from __future__ import annotations

import json
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import httpx2

from nodeplan_cli.sandbox.settings import ADMIN, Settings, locate_credential

Object = dict[str, Any]


class Resource(NamedTuple):
    """One version of one kind."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool = True

    @classmethod
    def of(cls, api_version: str, kind: str, *, namespaced: bool = True) -> Resource:
        """A kind whose plural is regular."""
        plural = kind.lower() + ("es" if kind.endswith("s") else "s")
        return cls(api_version, kind, plural, namespaced)

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str | None = None, *rest: str | None) -> str:
        scope = ("namespaces", namespace) if self.namespaced and namespace else ()
        parts = ("apis" if self.group else "api", self.api_version, *scope, self.plural, *rest)
        return "/" + "/".join(filter(None, parts))

    def path_of(self, obj: Object, subresource: str | None = None) -> str:
        return self.path(obj["metadata"].get("namespace"), obj["metadata"]["name"], subresource)

    def new(self, name: str, namespace: str | None = None, **metadata: Any) -> Object:
        """Makes the header of an object."""
        place = {"namespace": namespace} if namespace else {}
        metadata = {"name": name, **place, **metadata}
        return {"apiVersion": self.api_version, "kind": self.kind, "metadata": metadata}

    def refer(self, name: str) -> Object:
        """Makes a reference to an object, as Cluster API's v1beta2 writes one."""
        return {"apiGroup": self.group, "kind": self.kind, "name": name}


class ApiError(Exception):
    """The API server, or one of its webhooks, refused a request."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message


class Client:
    def __init__(self, directory: Path, user: str = ADMIN) -> None:
        settings = Settings.load(directory)
        self._http = httpx2.Client(
            base_url=settings.url("api"),
            headers={"Authorization": f"Bearer {settings.tokens[user]}", "Accept-Encoding": ""},
            verify=ssl.create_default_context(cafile=locate_credential(directory, "server-ca.crt")),
            trust_env=False,
            timeout=30,
        )

    def close(self) -> None:
        self._http.close()

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        media: str = "application/json",
        accept: str = "application/json",
        **query: str,
    ) -> Object:
        response = self._http.request(
            method,
            path,
            content=None if body is None else json.dumps(body, ensure_ascii=False),
            headers={"Content-Type": media, "Accept": accept},
            params=query,
        )
        is_json = "json" in response.headers.get("Content-Type", "")
        answer: Object = response.json() if is_json else {"message": response.text}
        if response.is_error:
            raise ApiError(response.status_code, answer.get("message", ""))
        return answer

    def get(self, path: str) -> Object | None:
        try:
            return self.request("GET", path)
        except ApiError as refusal:
            if refusal.code == 404:
                return None
            raise

    def apply(self, path: str, obj: Object, manager: str, **query: str) -> Object:
        query = {"fieldManager": manager, "force": "true", **query}
        return self.request("PATCH", path, obj, media="application/apply-patch+yaml", **query)

    def ensure(self, obj: Object, manager: str) -> Object:
        """Applies an object at the path that its kind and its name give."""
        return self.apply(Resource.of(obj["apiVersion"], obj["kind"]).path_of(obj), obj, manager)

    def merge(self, path: str, patch: Object, manager: str, **query: str) -> Object:
        media = "application/merge-patch+json"
        return self.request("PATCH", path, patch, media=media, fieldManager=manager, **query)

    def watch(self, path: str, since: str) -> Iterator[tuple[str, Object]]:
        """Each event's type and object, until the server ends the watch."""
        query = {"watch": "true", "resourceVersion": since, "allowWatchBookmarks": "true"}
        with self._http.stream("GET", path, params=query, timeout=None) as response:
            if response.is_error:
                raise ApiError(response.status_code, response.read().decode())
            # Not `iter_lines`, which also breaks at characters that JSON leaves unescaped.
            rest = b""
            for chunk in response.iter_bytes():
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(json.loads, lines):
                    if event["type"] == "ERROR":
                        raise ApiError(event["object"]["code"], event["object"]["message"])
                    yield event["type"], event["object"]
