"""Checks of `spec.resources`, which the API server accepts whatever it holds."""

from __future__ import annotations

from nodeplan.azure.agent_pool_models import AgentPool, Embedded, EmbeddedMetadata
from nodeplan.azure.apis import AGENT_POOL, AGENT_POOL_VERSIONS, find_missing_values, find_schema
from nodeplan.azure.outcomes import is_handing_over
from nodeplan.azure.view import (
    DETACH,
    POLICY,
    AksPool,
    Found,
    find_embedders,
    index_agent_pools,
    list_embedded_keys,
    list_resources,
)
from nodeplan.declare.checks import DUPLICATE_OBJECT
from nodeplan.model.diagnostics import error, warning
from nodeplan.model.labels import validate_labels
from nodeplan.model.manifest import Steps, format_path, leaves, peek
from nodeplan.model.mismatches import INVALID_VALUE, MISSING_FIELD, UNKNOWN_FIELD, find_mismatches
from nodeplan.model.objects import Scope

NO_AGENT_POOL = error("aks-no-agent-pool", "No agent pool is embedded")
SEVERAL_AGENT_POOLS = warning("aks-several-agent-pools", "Only the first agent pool is managed")
UNKNOWN_VERSION = warning("aks-unknown-agent-pool-version", "The agent pool is partly unchecked")
UNSERVED_VERSION = error("aks-unserved-agent-pool-version", "The agent pool's version is unserved")
NAMESPACE_IGNORED = warning("aks-embedded-namespace", "An embedded object's namespace is ignored")
OWNER_BY_ID = warning("aks-owner-by-id", "A pool that names its cluster by ID is never ready")
INVALID_REFERENCE = error("aks-invalid-reference", "Reference is incomplete or ambiguous")
COUNT_CONFLICT = error("aks-count-conflict", "The embedded count contradicts the MachinePool")
EMBEDDED_COUNT = warning("aks-embedded-count", "The count belongs on the MachinePool")
VERSION_CONFLICT = error("aks-version-conflict", "The embedded version contradicts the MachinePool")
UNKNOWN_POLICY = warning("aks-unknown-policy", "A mistyped reconcile policy means manage")
SKIPPED = warning("aks-skipped", "No change to this pool reaches Azure")

_RESOURCES = ("spec", "resources")
_ONLY_IN_THE_LOG = "The controller stops, and says so only in its log."


def _locate_item(index: int, *steps: str) -> str:
    return format_path((*_RESOURCES, index, *steps))


def check_entries(pool: AksPool, scope: Scope) -> Found:
    for index, resource in enumerate(list_resources(pool.infra)):
        if not isinstance(resource, dict):
            continue
        here = (*_RESOURCES, index)
        head = {name: resource.get(name) for name in ("apiVersion", "kind", "metadata")}
        yield from find_mismatches(Embedded, head, at=pool.infra, path=here)
        if isinstance(metadata := resource.get("metadata"), dict):
            known = {name: metadata.get(name) for name in ("name", "labels", "annotations")}
            yield from find_mismatches(
                EmbeddedMetadata, known, at=pool.infra, path=(*here, "metadata")
            )
        if isinstance(labels := peek(resource, "metadata.labels"), dict):
            yield from validate_labels(labels, at=pool.infra, path=(*here, "metadata", "labels"))


def check_namespaces(pool: AksPool, scope: Scope) -> Found:
    own = pool.infra.key.namespace
    for index in range(len(list_resources(pool.infra))):
        field = _locate_item(index, "metadata", "namespace")
        if pool.infra.get(field, str) not in (None, own):
            detail = f"The controller creates the object in {own}."
            yield NAMESPACE_IGNORED(detail, "Remove the field.", at=pool.infra, field=field)


def check_agent_pools(pool: AksPool, scope: Scope) -> Found:
    indexes = list(index_agent_pools(pool.infra))
    if not indexes:
        fix = f"Add a {AGENT_POOL[1]} of {AGENT_POOL[0]}."
        yield NO_AGENT_POOL(_ONLY_IN_THE_LOG, fix, at=pool.infra, field="spec.resources")
    for index in indexes[1:]:
        yield SEVERAL_AGENT_POOLS(
            "This one is created too, but takes no size or version from the MachinePool. "
            "Plans do not count its nodes.",
            "Give it a pool of its own.",
            at=pool.infra,
            field=_locate_item(index),
        )


def check_schemas(pool: AksPool, scope: Scope) -> Found:
    for index in index_agent_pools(pool.infra):
        yield from _check_schema(pool, (*_RESOURCES, index))


def _check_schema(pool: AksPool, root: Steps) -> Found:
    resource, at = pool.infra.get(root), pool.infra
    written = resource["apiVersion"].rpartition("/")[2]
    version = find_schema(written)
    problems = find_mismatches(AgentPool, resource, at=at, path=root, version=version)
    if version is None:
        yield UNKNOWN_VERSION(
            f"nodeplan does not know {written}, so it accepts any field and any choice.",
            f"For a full check, use one of {', '.join(AGENT_POOL_VERSIONS)}.",
            at=at,
            field=format_path((*root, "apiVersion")),
        )
        yield from (p for p in problems if p.code not in (UNKNOWN_FIELD.name, INVALID_VALUE.name))
        return
    yield from problems
    for field, value, having in find_missing_values(version, resource.get("spec")):
        detail, fix = f"{written} has no {value}.", f"Use {' or '.join(having)}, or another value."
        yield INVALID_VALUE(detail, fix, at=at, field=format_path((*root, "spec", field)))


def check_served(pool: AksPool, scope: Scope) -> Found:
    versions = [v for v in scope.before.served.get(AGENT_POOL, ()) if not v.endswith("storage")]
    if versions and pool.agent_pool_version not in versions:
        yield UNSERVED_VERSION(
            f"The cluster has no {AGENT_POOL[1]} in {pool.agent_pool_version}. {_ONLY_IN_THE_LOG}",
            f"Use one of: {', '.join(versions)}. No node is replaced for that.",
            at=pool.infra,
            field=format_path((*pool.root, "apiVersion")),
        )


def check_duplicates(pool: AksPool, scope: Scope) -> Found:
    keys = list(list_embedded_keys(pool.infra))
    for index, key in enumerate(keys):
        holders = [each.key for each in find_embedders(key, scope.declared)]
        if key.name and (key in keys[:index] or holders[:1] not in ([], [pool.infra.key])):
            yield DUPLICATE_OBJECT(
                f"{key} is also embedded in {holders[0]}, and goes when either entry does.",
                "Remove or rename one.",
                at=pool.infra,
                field=_locate_item(index, "metadata", "name"),
            )


def check_owner(pool: AksPool, scope: Scope) -> Found:
    name, arm_id = pool.get("owner.name"), pool.get("owner.armId")
    fix = "Set only name, to that of the ManagedCluster object."
    if name and arm_id:
        yield pool.report(INVALID_REFERENCE, "owner", "It has both a name and an ID.", fix)
    elif arm_id:
        detail = "The controller looks the ManagedCluster up by name."
        yield pool.report(OWNER_BY_ID, "owner.armId", detail, fix)
    elif not name and pool.get("owner", dict) is not None:
        yield pool.report(MISSING_FIELD, "owner.name", "name is required.", fix)


def check_references(pool: AksPool, scope: Scope) -> Found:
    for field in dict.fromkeys(_find_reference(steps) for steps, _ in leaves(pool.get(()))):
        reference = peek(pool.embedded, ("spec", *field)) if field else None
        if isinstance(reference, dict):
            given = {part for part in ("armId", "group", "kind", "name") if reference.get(part)}
            if given not in ({"armId"}, {"group", "kind", "name"}):
                detail = f"It has {', '.join(sorted(given)) or 'nothing'}."
                fix = "Give either armId alone, or group, kind and name."
                yield pool.report(INVALID_REFERENCE, field, detail, fix)


def _find_reference(steps: Steps) -> Steps:
    for depth, step in enumerate(steps, start=1):
        if str(step).endswith(("Reference", "References")):
            return steps[: depth + str(step).endswith("s")]
    return ()


def check_count(pool: AksPool, scope: Scope) -> Found:
    if (embedded := pool.get("count", int)) is None:
        return
    live = pool.find_live(scope.before)
    if live and embedded == pool.replicas and is_handing_over(live, pool):
        return  # nodeplan's own, for one pass.
    fix = "Remove it, and set the MachinePool's replicas."
    if not pool.is_fixed:
        detail = "Each pass of the controller would undo what the autoscaler did."
        yield pool.report(EMBEDDED_COUNT, "count", detail, "Remove it.")
    elif pool.replicas in (None, embedded):
        detail = "The controller stops as soon as the MachinePool asks for another number."
        yield pool.report(EMBEDDED_COUNT, "count", detail, fix)
    else:
        detail = f"It is {embedded}, and the MachinePool has {pool.replicas}. {_ONLY_IN_THE_LOG}"
        yield pool.report(COUNT_CONFLICT, "count", detail, fix)


def check_version(pool: AksPool, scope: Scope) -> Found:
    embedded, pinned = pool.get("orchestratorVersion", str), pool.pinned_version
    if embedded and pinned and embedded != pinned:
        detail = f"It is {embedded}, and must be exactly {pinned}. {_ONLY_IN_THE_LOG}"
        fix = "Remove it; the MachinePool's version is enough."
        yield pool.report(VERSION_CONFLICT, "orchestratorVersion", detail, fix)


def check_policy(pool: AksPool, scope: Scope) -> Found:
    value, field = pool.annotation(POLICY), format_path(pool.locate_annotation(POLICY))
    if value == "skip":
        detail = "Under the policy skip, the operator neither creates, changes nor deletes it."
        fix = f"To keep the pool only on deletion, use {DETACH}."
        yield SKIPPED(detail, fix, at=pool.infra, field=field)
    elif value not in (None, "manage", DETACH):
        detail = f"{value!r} is no policy, so deleting the object deletes the pool in Azure."
        fix = f"Write manage, skip or {DETACH}, in lowercase."
        yield UNKNOWN_POLICY(detail, fix, at=pool.infra, field=field)


CHECKS = (
    check_entries,
    check_namespaces,
    check_agent_pools,
    check_schemas,
    check_owner,
    check_references,
    check_version,
    check_policy,
    check_count,
    check_served,
    check_duplicates,
)
