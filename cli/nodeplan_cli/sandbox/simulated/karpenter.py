"""Karpenter, simulated: claims for each pool, their drift, and their replacement within budgets.

There are no pods, so a pool with no `replicas` wants three nodes until it is resized. Budgets with
a schedule never apply.
"""

from __future__ import annotations

import json
import math
from typing import Any

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Object
from nodeplan_cli.sandbox.simulated.cloud import CloudResource
from nodeplan_cli.sandbox.simulated.knobs import Knobs
from nodeplan_cli.sandbox.simulated.objects import (
    dig,
    digest,
    has_condition,
    is_deleting,
    make_condition,
    make_name,
    merge,
    read_annotations,
    read_labels,
    read_name,
    refer_to,
)
from nodeplan_cli.sandbox.simulated.rollout import resolve_amount
from nodeplan_cli.sandbox.simulated.vms import Vm
from nodeplan_cli.sandbox.simulated.work import Work

MANAGER = "karpenter"
DEMAND = "sandbox.nodeplan/nodes"

_POOL_LABEL, _TYPE = "karpenter.sh/nodepool", "node.kubernetes.io/instance-type"
_FINALIZER = "karpenter.sh/termination"
_CLASSES = {each.kind: each for each in (resources.EC2_NODE_CLASS, resources.AKS_NODE_CLASS)}
_TYPES = {"EC2NodeClass": "m5.large", "AKSNodeClass": "Standard_D2s_v5"}
_LABELS = {
    "kubernetes.io/arch": "amd64",
    "kubernetes.io/os": "linux",
    "karpenter.sh/capacity-type": "on-demand",
    "topology.kubernetes.io/zone": "zone-a",
}
_DEFAULTS: dict[str, Object] = {
    "EC2NodeClass": {
        "metadataOptions": {
            "httpEndpoint": "enabled",
            "httpProtocolIPv6": "disabled",
            "httpPutResponseHopLimit": 1,
            "httpTokens": "required",
        }
    },
    "AKSNodeClass": {"osDiskSizeGB": 128, "imageFamily": "Ubuntu"},
}
_AKS_BLOCKS: dict[str, Object] = {
    "gpu": {"mode": "Driver"},
    "kubelet": {
        "containerLogMaxFiles": 5,
        "containerLogMaxSize": "50Mi",
        "cpuCFSQuota": True,
        "cpuCFSQuotaPeriod": "100ms",
        "cpuManagerPolicy": "none",
        "topologyManagerPolicy": "none",
    },
}
_EC2_UNHASHED = ("ipPrefixCount", "subnetSelectorTerms", "capacityReservationSelectorTerms")
_SECONDS = {"s": 1, "m": 60, "h": 3600}


def reconcile_class(work: Work) -> None:
    kind = work.obj["kind"]
    named = {"group": _CLASSES[kind].group, "kind": kind, "name": work.name}
    if work.deleting:
        claims = work.list_all(resources.NODE_CLAIM)
        if not any(dig(each, "spec.nodeClassRef") == named for each in claims):
            work.release(_FINALIZER)
        return
    work.hold(_FINALIZER, also={"metadata": {"annotations": _make_stamp(work.obj)}})
    work.report({"conditions": [work.observe("Ready", True)]})


def reconcile_pool(work: Work) -> None:
    if work.deleting:
        return  # The garbage collector deletes its claims.
    namespace = _follow_knobs(work, work.name)
    work.edit({"metadata": {"annotations": _make_stamp(work.obj)}})
    reference = dig(work.spec, "template.spec.nodeClassRef", {})
    resource = _CLASSES.get(reference.get("kind"))
    made_from = work.get(resource, reference.get("name")) if resource else None
    claims = work.list_owned(resources.NODE_CLAIM)
    drifted = [read_name(each) for each in claims if _mark_drift(work, each, made_from)]
    holds = bool(made_from) and not is_deleting(made_from)
    if made_from and holds:
        _keep_count(work, made_from, drifted, namespace)
    said = "" if holds else "NodeClass not found on cluster"
    conditions = [work.observe(name, holds, message=said) for name in ("NodeClassReady", "Ready")]
    work.report({"conditions": conditions, "nodes": len(work.list_owned(resources.NODE_CLAIM))})


def _keep_count(work: Work, made_from: Object, drifted: list[str], namespace: str) -> None:
    """Launches each replacement first. A drifted claim goes when there is one node too many."""
    every = work.list_owned(resources.NODE_CLAIM)
    claims = [each for each in every if not is_deleting(each)]
    most = int(dig(work.spec, "limits.nodes", 1000))
    demand = min(int(read_annotations(work.obj).get(DEMAND, 3)), most)
    wanted = work.spec.get("replicas", demand)
    up = [each for each in claims if _is_up(each)]
    old = [each for each in claims if read_name(each) in drifted]
    at_once = min(_count_allowed(work.spec, min(len(up), wanted)), len(old), max(most - wanted, 0))
    if len(claims) > wanted + at_once or len(up) > wanted:
        # Those that never came up go first, unless they are the replacements that are awaited.
        ranked = claims if len(claims) > wanted + at_once else up
        work.delete(min(ranked, key=lambda each: (_is_up(each), each not in old)))
    elif len(every) < wanted + at_once and (labels := _choose_labels(work, made_from)):
        name = make_name(work.name)
        template = work.spec["template"]
        stamps = _make_stamp(work.obj) | _make_stamp(made_from)
        notes = dig(template, "metadata.annotations", {}) | stamps
        owners = [refer_to(work.obj, controller=False) | {"blockOwnerDeletion": True}]
        claim = resources.NODE_CLAIM.new(
            name, labels=labels, annotations=notes, ownerReferences=owners, finalizers=[_FINALIZER]
        )
        work.cloud.save(
            CloudResource.of_pool(_identify(work.name), "NodePool", namespace, work.name)
        )
        tests = [{"key": key, "operator": "In", "values": [v]} for key, v in labels.items()]
        work.create(claim | {"spec": template["spec"] | {"requirements": tests}})


def reconcile_claim(work: Work) -> None:
    labels = read_labels(work.obj)
    name, size = labels.get(_POOL_LABEL, ""), labels.get(_TYPE, "")
    _follow_knobs(work, name)
    pool = work.cloud.find_resource(_identify(name))
    vm = pool and Vm(work, pool, work.name)
    if work.deleting:
        if not vm or vm.remove(drained=True)[0]:
            work.release(_FINALIZER)
    elif vm and not _is_up(work.obj) and not vm.find_failure(size, ""):
        stages = {"Launched": True, "Initialized": vm.boot(vm.found or vm.launch(size, ""))}
        others = [c for c in dig(work.obj, "status.conditions", []) if c["type"] not in stages]
        conditions = [make_condition(work.obj, stage, holds) for stage, holds in stages.items()]
        work.report({"conditions": [*conditions, *others], "nodeName": work.name})


def _mark_drift(work: Work, claim: Object, made_from: Object | None) -> bool:
    """Gives a claim its Drifted condition, or takes it away. True if it is to be replaced."""

    def differs(source: Object | None) -> bool:
        return bool(source and not _make_stamp(source).items() <= read_annotations(claim).items())

    labels, tests = claim["metadata"]["labels"], dig(work.spec, "template.spec.requirements", [])
    reasons = {
        "NodePoolDrifted": differs(work.obj),
        "RequirementsDrifted": not all(_passes(labels.get(t["key"]), t) for t in tests),
        "NodeClassDrift": differs(made_from),
    }
    reason = next((name for name, holds in reasons.items() if holds), None)
    conditions = [c for c in dig(claim, "status.conditions", []) if c["type"] != "Drifted"]
    if conditions and not is_deleting(claim):
        conditions += [make_condition(claim, "Drifted", True, reason=reason)] if reason else []
        work.amend({"conditions": conditions}, claim)
    return bool(reason) and read_annotations(claim).get("karpenter.sh/do-not-disrupt") != "true"


def _make_stamp(source: Object) -> dict[str, str]:
    """Makes the annotations that say what a pool or a class makes now."""
    kind, spec = source["kind"], source.get("spec") or {}
    if kind == "NodePool":
        made = {"expireAfter": "720h"} | spec["template"]["spec"] | {"requirements": None}
        made |= dig(spec, "template.metadata", {})
    elif kind == "AKSNodeClass":
        blocks = {name: block for name, block in _AKS_BLOCKS.items() if name in spec}
        made = merge(_DEFAULTS[kind] | blocks, spec | {"tags": None})
    else:
        alias = next((each.get("alias", "") for each in spec.get("amiSelectorTerms", ())), "")
        family = spec.get("amiFamily", alias.partition("@")[0]).lower()
        made = merge(_DEFAULTS[kind], spec | dict.fromkeys(_EC2_UNHASHED) | {"amiFamily": family})
    name = f"{source['apiVersion'].partition('/')[0]}/{kind.lower()}-hash"
    return {name: digest(_normalize(made))[:16], f"{name}-version": "v3"}


def _normalize(value: Any, name: str = "") -> Any:
    """Sorts the value's items, and turns a duration of one unit into seconds."""
    if isinstance(value, dict):
        return sorted((key, _normalize(item, key)) for key, item in value.items())
    if isinstance(value, list):
        return sorted(json.dumps(_normalize(item)) for item in value)
    if name in ("expireAfter", "terminationGracePeriod") and value[:-1].isdecimal():
        return int(value[:-1]) * _SECONDS.get(value[-1], 1)
    return value


def _choose_labels(work: Work, made_from: Object) -> dict[str, str] | None:
    """Chooses the labels of a new claim. None if no node could fit the requirements."""
    template = work.spec["template"]
    labels = _LABELS | {_TYPE: _TYPES[made_from["kind"]]}
    tests = template["spec"].get("requirements") or []
    for key in {test["key"] for test in tests}:
        own = [test for test in tests if test["key"] == key]
        values = [value for test in own for value in test.get("values") or ()]
        near = [str(int(v) + step) for v in values if v.isdecimal() for step in (1, -1)]
        choices = (labels.pop(key, None), *values, *near, "other")
        if chosen := next((v for v in choices if v and all(_passes(v, t) for t in own)), None):
            labels[key] = chosen
    labels |= dig(template, "metadata.labels", {}) | {_POOL_LABEL: work.name}
    fits = _TYPE in labels and all(_passes(labels.get(test["key"]), test) for test in tests)
    return labels if fits else None


def _passes(value: str | None, test: Object) -> bool:
    values, operator = test.get("values") or [], str(test["operator"])
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    if not (value and value.isdecimal()):
        return False
    over = int(value) - int(values[0])
    return {"Gt": over > 0, "Gte": over >= 0, "Lt": over < 0, "Lte": over <= 0}[operator]


def _count_allowed(spec: Object, nodes: int) -> int:
    amounts = (
        budget.get("nodes", "10%")
        for budget in dig(spec, "disruption.budgets", [{}])
        if "Drifted" in budget.get("reasons", ["Drifted"]) and "schedule" not in budget
    )
    return min((math.ceil(resolve_amount(each, nodes)) for each in amounts), default=nodes)


def _follow_knobs(work: Work, pool: str) -> str:
    """Takes the knobs of the namespace that the pool's name ends in, or else of `default`."""
    tails = (pool[at + 1 :] for at, letter in enumerate(pool) if letter == "-")
    found = next(filter(None, (work.get(resources.NAMESPACE, tail) for tail in tails)), None)
    if found:
        work.knobs = Knobs(read_annotations(found))
    return read_name(found) if found else "default"


def _identify(pool: str) -> str:
    return f"karpenter/{pool}"


def _is_up(claim: Object) -> bool:
    return has_condition(claim, "Initialized")


CONTROLLERS = {
    resources.NODE_POOL: reconcile_pool,
    resources.NODE_CLAIM: reconcile_claim,
    **dict.fromkeys(_CLASSES.values(), reconcile_class),
}
