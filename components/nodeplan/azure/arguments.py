"""From arguments to manifests, and back."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from nodeplan.azure import machine_pool
from nodeplan.azure.agent_pool_models import AgentPoolSettings, Owner
from nodeplan.azure.apis import AGENT_POOL, INFRA, MACHINE_POOL, choose_version
from nodeplan.azure.view import CREDENTIAL, DETACH, POLICY, ROTATE_ON, VERSION, AksPool
from nodeplan.model.args import Autoscale
from nodeplan.model.manifest import UNKNOWN, Manifest, assoc, compact, parse_path, peek
from nodeplan.model.mismatches import find_mismatches
from nodeplan.model.objects import Served
from nodeplan.model.schema import from_wire, to_wire

DEFAULT_MODE = "User"
_POLICY = ("metadata", "annotations", POLICY)


def build(name: str, args: Mapping[str, Any], served: Served) -> list[Manifest]:
    others, index = args.get("other_resources", []), peek(args, "agent_pool.index")
    embedded: Any = UNKNOWN
    if others is not UNKNOWN:
        keep = derive_annotations(args).get(POLICY)
        embedded = [_add_policy(each, keep) for each in others]
        agent_pool = _build_agent_pool(name, args, served)
        embedded.insert(index if isinstance(index, int) else 0, agent_pool)
    version = INFRA.api_version(served, args.get("api_version"))
    infra = Manifest.new(version, INFRA.kind, args["namespace"], name, spec={"resources": embedded})
    infra = infra.set(ROTATE_ON, "version" if args.get("rotate_on_version") is True else None)
    return [infra, machine_pool.build(infra, args, served)]


def _add_policy(resource: Any, policy: Any) -> Any:
    """One of `other_resources` under `keep_cloud_resource`, unless it has a policy of its own."""
    takes_it = policy and _is_in_azure(resource) and peek(resource, _POLICY) is None
    return assoc(resource, _POLICY, policy) if takes_it else resource


def _drop_policy(resource: Any) -> Any:
    if not _is_in_azure(resource) or peek(resource, _POLICY) != DETACH:
        return resource
    others = assoc(resource["metadata"]["annotations"], (POLICY,), None)
    return assoc(resource, _POLICY[:-1], others or None)


def _is_in_azure(resource: Any) -> bool:
    version = peek(resource, "apiVersion")
    return isinstance(version, str) and version.partition("/")[0].endswith(".azure.com")


def _build_agent_pool(name: str, args: Mapping[str, Any], served: Served) -> dict[str, Any]:
    spec = {
        "azureName": _choose_azure_name(name, args.get("os_type")),
        "owner": to_wire(Owner, args.get("owner")) or {"name": args["cluster"]},
        "mode": DEFAULT_MODE,
        **_build_scaling(args["size"]),
        **to_wire(AgentPoolSettings, args),
    }
    pinned = args.get("agent_pool_api_version")
    version = pinned.rpartition("/")[2] if pinned else choose_version(spec, served)
    metadata = {
        "name": peek(args, "agent_pool.name") or name,
        "labels": peek(args, "agent_pool.labels") or None,
        "annotations": _merge_annotations(args) or None,
    }
    return {
        "apiVersion": f"{AGENT_POOL[0]}/{version}",
        "kind": AGENT_POOL[1],
        "metadata": compact(metadata),
        "spec": spec,
    }


def find_name_limit(*, windows: bool) -> int:
    """The longest name of a pool in AKS."""
    return 6 if windows else 12


def derive_name(name: str, limit: int) -> str:
    """The name's letters and digits. If they are too many, a hash keeps like names apart.

    Another result for the same input would replace users' pools.
    """
    plain = re.sub(r"[^a-z0-9]", "", name.lower())
    if not plain[:1].isalpha():
        plain = f"p{plain}"
    if len(plain) <= limit:
        return plain
    return plain[: limit - 4] + hashlib.sha256(name.encode()).hexdigest()[:4]


def _choose_azure_name(name: str, os_type: Any) -> Any:
    linux, windows = (derive_name(name, find_name_limit(windows=w)) for w in (False, True))
    if os_type is UNKNOWN and linux != windows:
        return UNKNOWN
    return windows if os_type == "Windows" else linux


def _build_scaling(size: Any) -> dict[str, Any]:
    if isinstance(size, int):
        return {}
    return {
        "enableAutoScaling": UNKNOWN if size is UNKNOWN else True,
        "minCount": peek(size, "min"),
        "maxCount": peek(size, "max"),
    }


def derive_annotations(args: Mapping[str, Any]) -> dict[str, Any]:
    """The agent pool's annotations that have arguments of their own."""
    keep = args.get("keep_cloud_resource")
    policy = UNKNOWN if keep is UNKNOWN else DETACH if keep else None
    return compact({CREDENTIAL: args.get("credential_from"), POLICY: policy})


def _merge_annotations(args: Mapping[str, Any]) -> Any:
    given = peek(args, "agent_pool.annotations") or {}
    return given if given is UNKNOWN else compact({**given, **derive_annotations(args)})


def to_args(pool: AksPool) -> dict[str, Any]:
    key, spec = pool.infra.key, pool.get((), dict) or {}
    settings = from_wire(AgentPoolSettings, spec)
    # A version newer than the models may hold values that no argument accepts.
    for problem in find_mismatches(AgentPoolSettings, settings, at=None, wire=False):
        settings.pop(parse_path(problem.field or "")[0], None)
    usual_name = _choose_azure_name(key.name, spec.get("osType"))
    settings["azure_name"] = _omit_default(pool.azure_name, usual_name)
    settings["mode"] = _omit_default(settings.get("mode"), DEFAULT_MODE)
    cluster = pool.cluster_key.name if pool.cluster_key else pool.get("owner.name")
    companion = pool.machine_pool
    annotations = dict(peek(pool.embedded, "metadata.annotations") or {})
    others = pool.others
    keep = annotations.get(POLICY) == DETACH and all(_add_policy(o, DETACH) == o for o in others)
    if keep:
        del annotations[POLICY]
        others = [_drop_policy(each) for each in others]
    credential = annotations.pop(CREDENTIAL, None)
    agent_pool = {
        "name": _omit_default(pool.agent_pool_key.name, key.name),
        "labels": peek(pool.embedded, "metadata.labels") or None,
        "annotations": annotations or None,
        "index": pool.root[-1] or None,
    }
    args = {
        "namespace": key.namespace,
        "cluster": cluster,
        "version": companion and companion.get(VERSION),
        "size": _read_size(pool),
        **settings,
        "owner": _omit_default(from_wire(Owner, spec.get("owner")), {"name": cluster}),
        "credential_from": credential,
        "keep_cloud_resource": keep or None,
        "agent_pool": compact(agent_pool) or None,
        "machine_pool": (companion and machine_pool.to_args(companion, key.name)) or None,
        "other_resources": others or None,
        "agent_pool_api_version": _omit_default(pool.agent_pool_version, choose_version(spec, {})),
    }
    if pool.rotates_on_version:
        args |= {"rotate": True, "rotate_on_version": True}
    if pool.infra.api_version != INFRA.api_version({}):
        args["api_version"] = pool.infra.version
    if companion and companion.api_version != MACHINE_POOL.api_version({}):
        args["machine_pool_api_version"] = companion.version
    return compact(args)


def _read_size(pool: AksPool) -> Any:
    if limits := pool.limits:
        return Autoscale(min=limits[0], max=limits[1])
    return pool.replicas if pool.machine_pool else pool.get("count", int) or 1


def _omit_default(value: Any, default: Any) -> Any:
    return None if value == default else value
