"""Reads a Pulumi stack's resources, from an export or from inside the program."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from nodeplan import PLUGIN_VERSION
from nodeplan.cluster.kubeconfig import Connection
from nodeplan.declare.redaction import MASK, find_secret_fields
from nodeplan.kinds.comparison import restate_live
from nodeplan.kinds.registry import find_api, require_api
from nodeplan.model import marks
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.manifest import Key, Manifest, leaves, peek
from nodeplan.model.values import Struct, field
from nodeplan.plan.containers import OtherDeletion
from nodeplan.plan.inputs import DISOWNED_SUFFIX, Recorded

FAMILY_MISSING = error("family-missing", "The stack holds a kind that is not installed")

PROVIDER_TYPE = "pulumi:providers:kubernetes"
HELM_RELEASE = "kubernetes:helm.sh/v3:Release"
ENGINE_UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
"""How the engine spells a value that a preview does not know."""
HOOK_NAME = "nodeplan-gate"
"""The `before_delete` hook of nodeplan's objects. States hold this name, so it never changes."""

_DEFAULT_PROVIDER = f"default_{PLUGIN_VERSION.replace('.', '_')}"
_SIGNATURE, _SECRET = "4dabf18193072939515e22adb298388d", "1b47061264138c4ac30d75fd1eb44270"


def name_resource(key: Key, provider: str) -> str:
    return f"{key.label}@{provider}" if provider else key.label


def is_default_provider(urn: str) -> bool:
    """Whether the engine made this Kubernetes provider: `default`, or that and a version."""
    return bool(re.search(rf"::{PROVIDER_TYPE}::default(_\d+_\d+_\d+.*)?$", urn))


def has_hook(resource: Mapping[str, Any]) -> bool:
    """Whether the engine must ask nodeplan before it deletes this entry of an export."""
    return HOOK_NAME in (peek(resource, "resourceHooks.BeforeDelete") or ())


def count_unread_secrets(resources: Iterable[Mapping[str, Any]]) -> int:
    """Counts the secrets of an export that are content of live objects, which no plan reads."""
    return sum(
        isinstance(value, dict) and "ciphertext" in value
        for each in resources
        if peek(each, ("inputs", "metadata", "annotations", marks.CLUSTER))
        for name, value in (each.get("outputs") or {}).items()
        if name not in ("metadata", "__inputs")
    )


def name_provider(entry: Recorded) -> str:
    return entry.urn.split("::", 3)[3].removesuffix(DISOWNED_SUFFIX).partition("@")[2]


class State(Struct):
    """What a plan needs of a stack's resources."""

    objects: list[Recorded] = field(default_factory=list)
    connections: dict[str, Connection] = field(default_factory=dict)
    providers: set[str] = field(default_factory=set)
    """The Kubernetes providers' names; the empty one stands for a default of any version."""
    others: list[str] = field(default_factory=list)
    """The URNs of resources that are not nodeplan's, providers and components aside."""
    other_objects: dict[str, OtherDeletion] = field(default_factory=dict)
    """By URN, what deleting each Kubernetes object that is not nodeplan's would delete."""

    @classmethod
    def of(cls, resources: Iterable[Mapping[str, Any]]) -> State:
        """Reads resources that have `urn`, `type` and `outputs`; in an export, also `custom`."""
        state = cls()
        for resource in resources:
            urn, token, outputs = resource["urn"], resource["type"], resource.get("outputs") or {}
            name = urn.split("::", 3)[3]
            if token == PROVIDER_TYPE:
                provider = "" if is_default_provider(urn) else name
                state.providers.add(provider)
                if provider or name == _DEFAULT_PROVIDER:
                    state.connections[provider] = Connection.of(provider, reveal(outputs))
            entry = _read_recorded(urn, token, outputs)
            if entry:
                state.objects.append(entry)
            is_ours = entry is not None and entry.cluster is not None
            if resource.get("custom") and not is_ours and not token.startswith("pulumi:providers:"):
                state.others.append(urn)
            if not is_ours and (other := _read_other_object(urn, token, outputs)):
                state.other_objects[urn] = other
        return state


def _read_other_object(urn: str, token: str, outputs: Mapping[str, Any]) -> OtherDeletion | None:
    if token == HELM_RELEASE and outputs.get("name"):
        return _read_helm_release(urn, outputs)
    inputs = reveal(outputs.get("__inputs"))
    # Deleting a patch leaves its object.
    if token.endswith("Patch") or not isinstance(peek(inputs, "metadata.name"), str):
        return None
    is_cleared = peek(inputs, ("metadata", "annotations", marks.HOLDS_NO_POOLS)) == "true"
    return OtherDeletion(urn, Manifest(inputs).key, _read_uid(outputs), holds_no_pools=is_cleared)


def _read_helm_release(urn: str, outputs: Mapping[str, Any]) -> OtherDeletion:
    """Reads a release with its objects, listed as `[namespace/]name` by `Kind.group/...`."""
    namespace, name = reveal(outputs.get("namespace")), reveal(outputs["name"])
    contents = []
    for api, labels in reveal(outputs.get("resourceNames") or {}).items():
        kind, _, group = api.partition("/")[0].partition(".")
        known = find_api(group, kind)
        # With no namespace, an object of any other kind counts in all of them.
        usual = namespace if kind == "Cluster" or (known and known[1].namespaced) else None
        for written, _, own_name in (label.rpartition("/") for label in labels):
            contents.append(Key(group, kind, written or usual, own_name))
    return OtherDeletion(urn, Key("helm.sh", "Release", namespace, name), None, tuple(contents))


def _read_recorded(urn: str, token: str, outputs: Mapping[str, Any]) -> Recorded | None:
    package, _, rest = token.partition(":")
    if package != "kubernetes":
        return None
    group, kind = rest.partition("/")[0], rest.rpartition(":")[2]
    if not find_api(group, kind):
        parent = ["", *urn.split("::", 3)[2].split("$")][-2]
        if parent.startswith("nodeplan:") and parent.endswith(f":{kind}"):
            detail = (
                f"The stack holds a {kind}.{group}, which no installed family knows. Pulumi "
                "would delete it with none of nodeplan's checks."
            )
            fix = f"Install the package that has the family {parent.split(':')[1]} again."
            raise NodeplanError(FAMILY_MISSING(detail, fix))
        return None
    inputs = reveal(outputs.get("__inputs"))
    if not isinstance(peek(inputs, "metadata.name"), str):
        return None
    manifest = Manifest(inputs)
    if peek(inputs, "metadata.managedFields"):
        # A retry of 0.2.0 could store the whole live object in place of what was sent.
        key = manifest.key
        bare = Manifest.new(manifest.api_version, key.kind, key.namespace, key.name)
        manifest = restate_live(require_api(key)[0], manifest, bare)
    is_exposed = _exposes_secrets(manifest, outputs["__inputs"])
    return Recorded(urn, manifest, _read_uid(outputs), is_exposed)


def _exposes_secrets(manifest: Manifest, stored: Any) -> bool:
    fields = find_secret_fields(require_api(manifest.key)[0], manifest)
    readable = conceal(stored) if fields else None
    found = (leaf for steps in fields for _, leaf in leaves(peek(readable, steps)))
    return any(isinstance(leaf, str) and leaf != MASK for leaf in found)


def _read_uid(outputs: Mapping[str, Any]) -> str | None:
    uid: str | None = peek(reveal(outputs.get("metadata")), "uid")
    return uid


def reveal(value: Any) -> Any:
    """Opens the secrets of a state value, and makes its whole numbers whole again.

    Keys are sorted as in an export. The engine gives them in any order, which would vary digests.
    """
    if isinstance(value, dict):
        if value.get(_SIGNATURE) == _SECRET:
            return reveal(
                json.loads(value["plaintext"]) if "plaintext" in value else value["value"]
            )
        return {name: reveal(value[name]) for name in sorted(value)}
    if isinstance(value, list):
        return [reveal(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def conceal(value: Any) -> Any:
    """Masks the secrets of a state value."""
    if isinstance(value, dict):
        is_secret = value.get(_SIGNATURE) == _SECRET
        return MASK if is_secret else {name: conceal(item) for name, item in value.items()}
    return [conceal(item) for item in value] if isinstance(value, list) else reveal(value)
