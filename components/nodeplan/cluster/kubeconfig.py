"""Finds a cluster as Pulumi's Kubernetes provider does."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from nodeplan.model.diagnostics import NodeplanError, error, nearest

BAD_KUBECONFIG = error("bad-kubeconfig", "The kubeconfig cannot be used")
MISSING_CONTEXT = error("missing-context", "No such Kubernetes context")

_SECTIONS = {"clusters": "cluster", "contexts": "context", "users": "user"}
_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True, kw_only=True)
class Connection:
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

    @classmethod
    def of(cls, provider: str, settings: dict[str, Any]) -> Connection:
        kubeconfig = settings.get("kubeconfig")
        return cls(
            provider=provider,
            kubeconfig=json.dumps(kubeconfig)
            if isinstance(kubeconfig, dict)
            else kubeconfig or None,
            context=settings.get("context") or None,
            cluster=settings.get("cluster") or None,
            identifier=settings.get("clusterIdentifier") or None,
            renders_to=settings.get("renderYamlToDirectory") or None,
        )


@dataclass(frozen=True)
class Access:
    context: str
    cluster: dict[str, Any]
    user: dict[str, Any]


def access(connection: Connection) -> Access | None:
    """None in a pod with no kubeconfig, where the service account is used."""
    merged: dict[str, dict[str, Any]] = {section: {} for section in _SECTIONS}
    current, where = None, "the provider's kubeconfig"
    if connection.kubeconfig and _is_contents(connection.kubeconfig):
        current = _merge(merged, connection.kubeconfig, Path.cwd(), where)
    else:
        where = connection.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        paths = [Path(name).expanduser() for name in where.split(os.pathsep) if name]
        if not any(map(os.path.isfile, paths)):
            if not connection.kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ:
                return None
            fix = "Set KUBECONFIG or kubernetes:kubeconfig, or run `nodeplan sandbox up`."
            raise NodeplanError(BAD_KUBECONFIG(f"There is no file at {where}.", fix))
        for path in filter(os.path.isfile, paths):
            named = _merge(merged, path, path.resolve().parent, str(path))
            current = current or named
    name = connection.context or current
    if name not in merged["contexts"]:
        guess = nearest(name or "", merged["contexts"])
        raise NodeplanError(
            MISSING_CONTEXT(
                f"{where} has no context {name}." if name else f"{where} has no current context.",
                f"Did you mean {guess}?"
                if guess
                else f"Set kubernetes:context to one of: {', '.join(merged['contexts'])}.",
            )
        )
    context = merged["contexts"][name]
    cluster = merged["clusters"].get(connection.cluster or context.get("cluster"))
    if not cluster or not cluster.get("server"):
        detail = f"The context {name} in {where} names no cluster with a server."
        raise NodeplanError(BAD_KUBECONFIG(detail, "Check it with `kubectl config view`."))
    return Access(str(name), cluster, merged["users"].get(context.get("user")) or {})


def _is_contents(text: str) -> bool:
    return "\n" in text or text.lstrip().startswith("{")


def _merge(
    merged: dict[str, dict[str, Any]], source: str | Path, folder: Path, where: str
) -> str | None:
    """Adds a file's entries, of which the first of each name wins. Returns its current context."""
    try:
        config = yaml.safe_load(source.read_bytes() if isinstance(source, Path) else source) or {}
        for section, singular in _SECTIONS.items():
            for entry in config.get(section) or ():
                settings = dict(entry.get(singular) or {})
                settings |= {f: str(folder / settings[f]) for f in _FILE_FIELDS if settings.get(f)}
                if "/" in (command := (settings.get("exec") or {}).get("command", "")):
                    settings["exec"] = settings["exec"] | {"command": str(folder / command)}
                merged[section].setdefault(entry["name"], settings)
        return config.get("current-context") or None
    except (OSError, yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError) as problem:
        # The parser's own message would quote the file, credentials included.
        detail = f"{where} is not a readable kubeconfig ({type(problem).__name__})."
        raise NodeplanError(
            BAD_KUBECONFIG(detail, "Check it with `kubectl config view`.")
        ) from None
