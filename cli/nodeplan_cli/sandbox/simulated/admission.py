"""Admission webhooks, under the real ones' names and with their status codes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from nodeplan_cli.sandbox import resources, settings
from nodeplan_cli.sandbox.client import Client, Object, Resource
from nodeplan_cli.sandbox.simulated import aso, capi, machine_deployments
from nodeplan_cli.sandbox.simulated.config_connector import (
    CONFLICT_POLICY,
    PROJECT,
    STATE_INTO_SPEC,
)
from nodeplan_cli.sandbox.simulated.objects import annotations_of, dig, merged, name_of

_SIZE_LIMIT = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-{}-size"
_SEMANTIC_VERSION = r"v(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(-[\w.-]+)?(\+[\w.-]+)?"


class Denied(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Review:
    new: Object
    old: Object | None
    client: Client
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Hook:
    name: str
    judge: Callable[[Review], Object | None]
    """Raises Denied or, in a mutating hook, returns a merge patch."""
    resources: Sequence[Resource]
    operations: Sequence[str] = ("CREATE", "UPDATE")
    mutating: bool = False
    only_if: str | None = None
    """A CEL expression, which spares the API server the call when it is false."""
    match_policy: str = "Equivalent"


def _default_machine_pool(review: Review) -> Object:
    spec, machine = review.new.get("spec", {}), dig(review.new, "spec.template.spec", {})
    timeout = dig(machine, "deletion.nodeDeletionTimeoutSeconds", 10)
    defaults: Object = {"deletion": {"nodeDeletionTimeoutSeconds": timeout}}
    if version := machine.get("version"):
        defaults["version"] = "v" + version.removeprefix("v")
    replicas = spec["replicas"] if "replicas" in spec else _default_replicas(review)
    return {
        "metadata": {"labels": {capi.CLUSTER_LABEL: spec.get("clusterName", "")}},
        "spec": {"replicas": replicas, "template": {"spec": defaults}},
    }


def _default_replicas(review: Review) -> int:
    limits = [annotations_of(review.new).get(_SIZE_LIMIT.format(end)) for end in ("min", "max")]
    if None in limits:
        return 1
    try:
        low, high = (int(str(limit)) for limit in limits)
    except ValueError as problem:
        raise Denied(403, f"could not parse an autoscaler annotation: {problem}") from problem
    return int(max(low, min(high, dig(review.old, "spec.replicas", low))))


def _default_deployment(review: Review) -> Object:
    spec = review.new.get("spec", {})
    labels = {capi.CLUSTER_LABEL: spec.get("clusterName", "")}
    selected = dict(labels)
    if not any(dig(spec, "selector", {}).values()):
        selected[machine_deployments.NAME_LABEL] = name_of(review.new)
    strategy = {"type": "RollingUpdate"} | dig(spec, "rollout.strategy", {})
    if strategy["type"] == "RollingUpdate":
        strategy = merged({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}, strategy)
    version = dig(spec, "template.spec.version")
    machine = {"version": version and "v" + version.removeprefix("v")}
    defaults = {
        "replicas": spec["replicas"] if "replicas" in spec else _default_replicas(review),
        "selector": {"matchLabels": selected},
        "rollout": {"strategy": strategy},
        "template": {"metadata": {"labels": selected}, "spec": machine},
    }
    return {"metadata": {"labels": labels}, "spec": defaults}


def _keep_template(review: Review) -> None:
    if dig(review.old, "spec.template.spec") != dig(review.new, "spec.template.spec"):
        raise Denied(422, f"{review.new['kind']} spec.template.spec field is immutable")


def _validate_workers(review: Review) -> None:
    if faults := list(_worker_faults(review)):
        kind = review.new["kind"]
        listed = faults[0] if len(faults) == 1 else f"[{', '.join(faults)}]"
        raise Denied(422, f'{kind}.cluster.x-k8s.io "{name_of(review.new)}" is invalid: {listed}')


def _worker_faults(review: Review) -> Iterator[str]:
    cluster, machine = (
        dig(review.new, "spec.clusterName"),
        dig(review.new, "spec.template.spec", {}),
    )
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
    return {"spec": {"azureName": dig(review.new, "spec.azureName") or name_of(review.new)}}


def _validate_agent_pool(review: Review) -> None:
    if aso.RESOURCE_ID not in annotations_of(review.new):
        return
    for path in ("spec.azureName", "spec.owner.name", "spec.owner.armId"):
        if dig(review.old, path) != dig(review.new, path):
            kind = f"{review.new['apiVersion']}, Kind={review.new['kind']}"
            raise Denied(
                403, f"updating '{path}' is not allowed for '{kind} : {name_of(review.new)}"
            )


def _default_project(review: Review) -> Object:
    name = review.new["metadata"]["namespace"]
    namespace = review.client.get(resources.NAMESPACE.path(None, name))
    return {"metadata": {"annotations": {PROJECT: annotations_of(namespace).get(PROJECT, name)}}}


def _default_conflict_policy(review: Review) -> Object:
    policy = annotations_of(review.new).get(CONFLICT_POLICY, "none")
    if policy == "resource":
        raise Denied(
            400, f"the resource kind does not support usage of {CONFLICT_POLICY}='resource'"
        )
    if policy != "none":
        message = f"invalid management conflict policy '{policy}', can be one of {{none, resource}}"
        raise Denied(400, message)
    return {"metadata": {"annotations": {CONFLICT_POLICY: policy}}}


def _warn_of_merge(review: Review) -> None:
    review.warnings.append(f"'{STATE_INTO_SPEC}: merge' is unsupported; use 'absent'")


def _deny_immutable_changes(review: Review) -> None:
    before, after = annotations_of(review.old), annotations_of(review.new)
    if before.get(STATE_INTO_SPEC) != after.get(STATE_INTO_SPEC):
        raise Denied(403, f"annotation {STATE_INTO_SPEC} is immutable")
    if before.get(PROJECT) != after.get(PROJECT):
        raise Denied(
            400,
            "error validating container annotations: cannot make changes to container "
            f"annotation {PROJECT}",
        )
    changed = list(_changed(dig(review.old, "spec", {}), dig(review.new, "spec", {}), ""))
    if changed:
        code, fields = (403, ["spec.resourceID"]) if "resourceID" in changed else (400, changed)
        raise Denied(
            code,
            f"cannot make changes to immutable field(s): [{' '.join(fields)}]; please refer to our "
            "troubleshooting doc: https://cloud.google.com/config-connector/docs/troubleshooting",
        )


def _changed(old: Any, new: Any, path: str) -> Iterator[str]:
    """The changed paths, less the template, an output-only field and the items of lists."""
    if path in ("nodeTemplateRef", "nodeTypeFlexibility.localSsd"):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from _changed(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new and not (isinstance(old, list) and isinstance(new, list)):
        yield path


def _agent_pool_hooks() -> Iterator[Hook]:
    stored = resources.AGENT_POOL
    for version in resources.SERVED[stored]:
        served = [stored._replace(api_version=f"{stored.group}/{version}")]
        suffix = f"{version}.{stored.plural}.{stored.group}"
        yield Hook(
            f"default.{suffix}", _default_agent_pool, served, mutating=True, match_policy="Exact"
        )
        yield Hook(
            f"validate.{suffix}", _validate_agent_pool, served, ["UPDATE"], match_policy="Exact"
        )


_GCP = (resources.NODE_GROUP, resources.NODE_TEMPLATE)
_BY_A_USER = f"request.userInfo.username != '{settings.SIMULATOR}'"


def _annotation(name: str) -> str:
    return f"object.metadata.?annotations[?'{name}'].orValue('')"


HOOKS = (
    Hook(
        "default.machinepool.cluster.x-k8s.io",
        _default_machine_pool,
        [resources.MACHINE_POOL],
        mutating=True,
    ),
    Hook("validation.machinepool.cluster.x-k8s.io", _validate_workers, [resources.MACHINE_POOL]),
    Hook(
        "default.machinedeployment.cluster.x-k8s.io",
        _default_deployment,
        [resources.CAPI_DEPLOYMENT],
        mutating=True,
    ),
    Hook(
        "validation.machinedeployment.cluster.x-k8s.io",
        _validate_workers,
        [resources.CAPI_DEPLOYMENT],
    ),
    Hook(
        "validation.machinetemplate.infrastructure.cluster.x-k8s.io",
        _keep_template,
        [*resources.MACHINE_TEMPLATES, resources.METAL_MACHINE_TEMPLATE],
        ["UPDATE"],
    ),
    *_agent_pool_hooks(),
    Hook(
        "container-annotation-handler.cnrm.cloud.google.com",
        _default_project,
        _GCP,
        ["CREATE"],
        mutating=True,
        only_if=f"{_annotation(PROJECT)} == ''",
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
        only_if=_BY_A_USER,
    ),
    Hook(
        "state-into-spec-validation.cnrm.cloud.google.com",
        _warn_of_merge,
        _GCP,
        only_if=f"{_BY_A_USER} && {_annotation(STATE_INTO_SPEC)} == 'merge'",
    ),
)
