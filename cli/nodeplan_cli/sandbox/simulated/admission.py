"""Admission webhooks, under the real ones' names and with their status codes."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from nodeplan_cli.sandbox import resources, settings
from nodeplan_cli.sandbox.client import ApiError, Client, Object, Resource
from nodeplan_cli.sandbox.simulated import aso, capi, config_connector, machine_deployments
from nodeplan_cli.sandbox.simulated.config_connector import (
    CONFLICT_POLICY,
    PROJECT,
    STATE_INTO_SPEC,
)
from nodeplan_cli.sandbox.simulated.objects import dig, merge, nest, read_annotations, read_name

_SIZE_LIMIT = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-{}-size"
_SEMANTIC_VERSION = r"v(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(-[\w.-]+)?(\+[\w.-]+)?"


class Review(Struct, frozen=True):
    new: Object
    old: Object | None
    client: Client


class Hook(Struct, frozen=True):
    name: str
    judge: Callable[[Review], Object | None]
    """Raises ApiError or, in a mutating hook, returns a merge patch."""
    resources: Sequence[Resource]
    operations: Sequence[str] = ("CREATE", "UPDATE")
    mutating: bool = False
    only_if: str | None = None
    """A CEL expression, which spares the API server the call when it is false."""
    match_policy: str = "Equivalent"


def _default_workers(review: Review) -> Object:
    """Gives the defaults that a MachinePool and a MachineDeployment share."""
    spec, version = review.new.get("spec", {}), dig(review.new, "spec.template.spec.version")
    replicas = spec["replicas"] if "replicas" in spec else _default_replicas(review)
    machine = {"version": "v" + version.removeprefix("v")} if version else {}
    return {
        "metadata": {"labels": {capi.CLUSTER_LABEL: spec.get("clusterName", "")}},
        "spec": {"replicas": replicas, "template": {"spec": machine}},
    }


def _default_machine_pool(review: Review) -> Object:
    path = "spec.template.spec.deletion.nodeDeletionTimeoutSeconds"
    return dict(merge(_default_workers(review), nest(path, dig(review.new, path, 10))))


def _default_replicas(review: Review) -> int:
    limits = [read_annotations(review.new).get(_SIZE_LIMIT.format(end)) for end in ("min", "max")]
    if None in limits:
        return 1
    try:
        low, high = (int(str(limit)) for limit in limits)
    except ValueError as problem:
        raise ApiError(403, f"could not parse an autoscaler annotation: {problem}") from problem
    return int(max(low, min(high, dig(review.old, "spec.replicas", low))))


def _default_deployment(review: Review) -> Object:
    spec = review.new.get("spec", {})
    selected = {capi.CLUSTER_LABEL: spec.get("clusterName", "")}
    if not any(dig(spec, "selector", {}).values()):
        selected[machine_deployments.NAME_LABEL] = read_name(review.new)
    strategy = {"type": "RollingUpdate"} | dig(spec, "rollout.strategy", {})
    if strategy["type"] == "RollingUpdate":
        strategy = merge({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}, strategy)
    defaults = {
        "selector": {"matchLabels": selected},
        "rollout": {"strategy": strategy},
        "template": {"metadata": {"labels": selected}},
    }
    return dict(merge(_default_workers(review), {"spec": defaults}))


def _deny_template_changes(review: Review) -> None:
    if dig(review.old, "spec.template.spec") != dig(review.new, "spec.template.spec"):
        raise ApiError(422, f"{review.new['kind']} spec.template.spec field is immutable")


def _validate_workers(review: Review) -> None:
    if faults := list(_find_worker_faults(review)):
        kind = review.new["kind"]
        listed = faults[0] if len(faults) == 1 else f"[{', '.join(faults)}]"
        raise ApiError(
            422, f'{kind}.cluster.x-k8s.io "{read_name(review.new)}" is invalid: {listed}'
        )


def _find_worker_faults(review: Review) -> Iterator[str]:
    cluster = dig(review.new, "spec.clusterName")
    machine = dig(review.new, "spec.template.spec", {})
    if not dig(machine, "bootstrap.configRef") and dig(machine, "bootstrap.dataSecretName") is None:
        yield (
            "spec.template.spec.bootstrap: Required value: expected either spec.template.spec."
            "bootstrap.dataSecretName or spec.template.spec.bootstrap.configRef to be populated"
        )
    if review.old and dig(review.old, "spec.clusterName") != cluster:
        yield "spec.clusterName: Forbidden: field is immutable"
    if machine.get("clusterName") != cluster:
        yield (
            f'spec.clusterName: Invalid value: "{cluster}": spec.clusterName and '
            "spec.template.spec.clusterName must be set to the same value"
        )
    if (version := machine.get("version")) and not re.fullmatch(_SEMANTIC_VERSION, version):
        yield (
            f'spec.template.spec.version: Invalid value: "{version}": '
            "must be a valid semantic version"
        )
    pace = dig(review.new, "spec.rollout.strategy.rollingUpdate", {})
    if pace.get("maxSurge") == pace.get("maxUnavailable") == 0:
        yield "spec.rollout.strategy.rollingUpdate: maxUnavailable and maxSurge cannot both be 0"
    if machine.get("taints") and review.new["kind"] == resources.MACHINE_POOL.kind:
        yield "spec.taints: Forbidden: taints feature for MachinePools is not yet implemented"


def _default_agent_pool(review: Review) -> Object:
    return {"spec": {"azureName": dig(review.new, "spec.azureName") or read_name(review.new)}}


def _validate_agent_pool(review: Review) -> None:
    if aso.RESOURCE_ID not in read_annotations(review.new):
        return
    for path in ("spec.azureName", "spec.owner.name", "spec.owner.armId"):
        if dig(review.old, path) != dig(review.new, path):
            kind = f"{review.new['apiVersion']}, Kind={review.new['kind']}"
            raise ApiError(
                403, f"updating '{path}' is not allowed for '{kind} : {read_name(review.new)}"
            )


def _default_project(review: Review) -> Object:
    name = review.new["metadata"]["namespace"]
    namespace = review.client.get(resources.NAMESPACE.path(None, name))
    return {"metadata": {"annotations": {PROJECT: read_annotations(namespace).get(PROJECT, name)}}}


def _default_conflict_policy(review: Review) -> Object:
    policy = read_annotations(review.new).get(CONFLICT_POLICY, "none")
    if policy == "resource":
        raise ApiError(
            400, f"the resource kind does not support usage of {CONFLICT_POLICY}='resource'"
        )
    if policy != "none":
        message = f"invalid management conflict policy '{policy}', can be one of {{none, resource}}"
        raise ApiError(400, message)
    return {"metadata": {"annotations": {CONFLICT_POLICY: policy}}}


def _deny_immutable_changes(review: Review) -> None:
    before, after = read_annotations(review.old), read_annotations(review.new)
    if before.get(STATE_INTO_SPEC) != after.get(STATE_INTO_SPEC):
        raise ApiError(403, f"annotation {STATE_INTO_SPEC} is immutable")
    if before.get(PROJECT) != after.get(PROJECT):
        raise ApiError(
            400,
            "error validating container annotations: cannot make changes to container "
            f"annotation {PROJECT}",
        )
    changed = list(_find_changes(dig(review.old, "spec", {}), dig(review.new, "spec", {}), ""))
    if changed:
        code, fields = (403, ["spec.resourceID"]) if "resourceID" in changed else (400, changed)
        raise ApiError(code, config_connector.describe_immutable(fields))


def _find_changes(old: Any, new: Any, path: str) -> Iterator[str]:
    """Finds the changed paths, less the template, an output-only field and the items of lists."""
    if path in ("nodeTemplateRef", "nodeTypeFlexibility.localSsd"):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from _find_changes(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new and not (isinstance(old, list) and isinstance(new, list)):
        yield path


def _make_worker_hooks(resource: Resource, default: Callable[[Review], Object]) -> Iterator[Hook]:
    suffix = f"{resource.kind.lower()}.{resource.group}"
    yield Hook(f"default.{suffix}", default, [resource], mutating=True)
    yield Hook(f"validation.{suffix}", _validate_workers, [resource])


def _make_agent_pool_hooks() -> Iterator[Hook]:
    stored, exact = resources.AGENT_POOL, functools.partial(Hook, match_policy="Exact")
    for version in resources.SERVED[stored]:
        served = [stored._replace(api_version=f"{stored.group}/{version}")]
        suffix = f"{version}.{stored.plural}.{stored.group}"
        yield exact(f"default.{suffix}", _default_agent_pool, served, mutating=True)
        yield exact(f"validate.{suffix}", _validate_agent_pool, served, ["UPDATE"])


_GCP = (resources.NODE_GROUP, resources.NODE_TEMPLATE)

HOOKS = (
    *_make_worker_hooks(resources.MACHINE_POOL, _default_machine_pool),
    *_make_worker_hooks(resources.CAPI_DEPLOYMENT, _default_deployment),
    Hook(
        "validation.machinetemplate.infrastructure.cluster.x-k8s.io",
        _deny_template_changes,
        [*resources.MACHINE_TEMPLATES, resources.METAL_MACHINE_TEMPLATE],
        ["UPDATE"],
    ),
    *_make_agent_pool_hooks(),
    Hook(
        "container-annotation-handler.cnrm.cloud.google.com",
        _default_project,
        _GCP,
        ["CREATE"],
        mutating=True,
        only_if=f"object.metadata.?annotations[?'{PROJECT}'].orValue('') == ''",
    ),
    Hook(
        "management-conflict-annotation-defaulter.cnrm.cloud.google.com",
        _default_conflict_policy,
        _GCP,
        ["CREATE"],
        mutating=True,
    ),
    Hook(
        "deny-immutable-field-updates.cnrm.cloud.google.com",
        _deny_immutable_changes,
        _GCP,
        ["UPDATE"],
        only_if=f"request.userInfo.username != '{settings.SIMULATOR}'",
    ),
)
