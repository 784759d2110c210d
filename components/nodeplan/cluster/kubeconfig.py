"""Finds a cluster as Pulumi's Kubernetes provider does."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx2
import yaml

from nodeplan.cluster.engine import find_engine
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.values import Confidential, asdict, field, replace
from nodeplan.model.words import suggest_nearest

BAD_KUBECONFIG = error("bad-kubeconfig", "The kubeconfig cannot be used")
MISSING_CONTEXT = error("missing-context", "No such Kubernetes context")

_SECTIONS = {"clusters": "cluster", "contexts": "context", "users": "user"}
_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_CHECK_IT = "Check it with `kubectl config view`."
_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class Connection(Confidential, frozen=True, kw_only=True):
    """A provider's settings."""

    provider: str = ""
    """The name of an explicit provider; empty for the default one."""
    kubeconfig: str | None = None
    """A path or the contents."""
    context: str | None = None
    cluster: str | None = None
    identifier: str | None = None
    renders_to: str | None = None
    instance: str | None = None
    """Pulumi's ID for an explicit provider; None in a preview that creates or replaces it."""
    known: bool = True
    """False while the settings are Outputs of a cluster that does not exist yet."""
    settings: dict[str, Any] = field(default_factory=dict)
    """All that the provider was given."""
    last_seen: bytes | None = None
    """What the file held. Pulumi ESC removes the file that it supplies when the engine ends."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Connection) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[object, ...]:
        return tuple(v for name, v in asdict(self).items() if name not in ("settings", "last_seen"))

    @classmethod
    def of(cls, provider: str, settings: dict[str, Any]) -> Connection:
        kubeconfig = settings.get("kubeconfig")
        text = json.dumps(kubeconfig) if isinstance(kubeconfig, dict) else kubeconfig
        return cls(
            provider=provider,
            kubeconfig=text or None,
            context=settings.get("context") or None,
            cluster=settings.get("cluster") or None,
            identifier=settings.get("clusterIdentifier") or None,
            renders_to=settings.get("renderYamlToDirectory") or None,
            settings=settings,
            last_seen=_read_bytes(kubeconfig) if provider and isinstance(kubeconfig, str) else None,
        )


class Access(Confidential, frozen=True):
    """The cluster and the user of a kubeconfig's context."""

    context: str
    cluster: dict[str, Any]
    user: dict[str, Any]
    user_name: str = ""
    user_file: Path | None = None
    """Where renewed tokens are saved."""

    @property
    def server(self) -> httpx2.URL:
        server = str(self.cluster["server"])
        return httpx2.URL(server if "://" in server else f"http://{server}")

    @property
    def description(self) -> str:
        return f"context {self.context} ({self.cluster['server']})"


def read_service_account() -> Access:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}", "443") for part in ("HOST", "PORT"))
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": str(_ACCOUNT / "ca.crt")}
    return Access("default", cluster, {"tokenFile": str(_ACCOUNT / "token")})


def find_access(connection: Connection) -> Access | None:
    """Finds the cluster and user that the settings name; None in a pod with no kubeconfig."""
    merged: dict[str, dict[str, Any]] = {section: {} for section in _SECTIONS}
    user_files: dict[str, Path] = {}
    current, where = None, "the provider's kubeconfig"
    if connection.kubeconfig and _is_contents(connection.kubeconfig):
        current = _merge(merged, connection.kubeconfig, Path.cwd(), where)
    elif connection.last_seen and not Path(connection.kubeconfig or "").is_file():
        current = _merge(merged, connection.last_seen, Path.cwd(), where)
    else:
        folder, variables = find_engine()
        where = connection.kubeconfig or variables.get("KUBECONFIG") or "~/.kube/config"
        paths = [folder / Path(name).expanduser() for name in where.split(os.pathsep) if name]
        is_inherited = connection.provider and where == os.environ.get("KUBECONFIG")
        if connection.kubeconfig and len(paths) > 1 and not is_inherited:
            detail = f"Pulumi's provider takes one file as its kubeconfig, not the list {where}."
            raise NodeplanError(BAD_KUBECONFIG(detail, "Unset it, and list them in KUBECONFIG."))
        if not any(map(os.path.isfile, paths)):
            if not connection.kubeconfig and "KUBERNETES_SERVICE_HOST" in variables:
                return None
            fix = "Set KUBECONFIG or kubernetes:kubeconfig, or run `nodeplan sandbox up`."
            raise NodeplanError(BAD_KUBECONFIG(f"There is no file at {where}.", fix))
        for path in filter(os.path.isfile, paths):
            named = _merge(merged, path, path.absolute().parent, str(path))
            user_files = dict.fromkeys(merged["users"], path) | user_files
            current = current or named
    name = connection.context or current
    if name not in merged["contexts"]:
        detail = f"{where} has no context {name}." if name else f"{where} has no current context."
        fix = "Point KUBECONFIG or kubernetes:kubeconfig at a file that has a context."
        if known := merged["contexts"]:
            fix = f"Set kubernetes:context to one of: {', '.join(known)}."
        raise NodeplanError(MISSING_CONTEXT(detail, suggest_nearest(name or "", known, fix)))
    context = merged["contexts"][name]
    cluster = merged["clusters"].get(connection.cluster or str(context.get("cluster")))
    if not cluster or not cluster.get("server"):
        detail = f"The context {name} in {where} names no cluster with a server."
        raise NodeplanError(BAD_KUBECONFIG(detail, _CHECK_IT))
    user = str(context.get("user"))
    return Access(str(name), cluster, merged["users"].get(user) or {}, user, user_files.get(user))


def refuse_relative_paths(connection: Connection) -> None:
    """Refuses a named kubeconfig whose relative paths the provider would not find.

    It reads the file as text, so they start at the program's folder.
    """
    if not connection.kubeconfig or _is_contents(connection.kubeconfig):
        return
    if not (content := _read_bytes(str(Path(connection.kubeconfig).expanduser()))):
        return
    ours = find_access(connection)
    theirs = find_access(replace(connection, kubeconfig=content.decode(errors="replace") + "\n"))
    if ours and theirs and (ours.cluster, ours.user) != (theirs.cluster, theirs.user):
        detail = (
            f"{connection.kubeconfig} names a file by a relative path. Pulumi's provider would "
            "look for it beside the program, so every write would fail."
        )
        fix = "Make its paths absolute, or embed the files with `kubectl config view --flatten`."
        raise NodeplanError(BAD_KUBECONFIG(detail, fix))


def _read_bytes(path: str) -> bytes | None:
    with suppress(OSError, ValueError):
        return Path(path).read_bytes()
    return None


def _is_contents(text: str) -> bool:
    return "\n" in text or text.lstrip().startswith("{")


def _merge(
    merged: dict[str, dict[str, Any]], source: str | bytes | Path, folder: Path, where: str
) -> str | None:
    """Adds a file's entries, of which the first of each name wins. Returns its current context."""
    try:
        text = source.read_bytes() if isinstance(source, Path) else source
        config = yaml.load(text, yaml.CSafeLoader) or {}
        for section, singular in _SECTIONS.items():
            for entry in config.get(section) or ():
                settings = dict(entry.get(singular) or {})
                settings |= {f: str(folder / settings[f]) for f in _FILE_FIELDS if settings.get(f)}
                if "/" in (command := (settings.get("exec") or {}).get("command", "")):
                    settings["exec"] = settings["exec"] | {"command": str(folder / command)}
                merged[section].setdefault(str(entry["name"]), settings)
        return str(config.get("current-context") or "") or None
    except (OSError, yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError) as problem:
        # The parser's own message would quote the file, credentials included.
        detail = f"{where} is not a readable kubeconfig ({type(problem).__name__})."
        raise NodeplanError(BAD_KUBECONFIG(detail, _CHECK_IT)) from None
