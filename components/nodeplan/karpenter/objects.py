"""Where things are in Karpenter's objects, and what its controllers report in them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from nodeplan.kinds.deployments.quantities import parse_quantity, parse_size
from nodeplan.kinds.machine_types import Cloud, size_of_type
from nodeplan.kinds.machines import Machines, MachineSpec
from nodeplan.kinds.nodes import INSTANCE_TYPE, REGION, ZONE
from nodeplan.kinds.protocol import READY, Readiness
from nodeplan.model.capacity import MachineType
from nodeplan.model.durations import parse_time
from nodeplan.model.labels import Requirement
from nodeplan.model.manifest import Key, Manifest, Unreadable, dig, is_known, peek
from nodeplan.model.objects import Objects, Scope

GROUP = "karpenter.sh"
POOL, CLAIM = (GROUP, "NodePool"), (GROUP, "NodeClaim")
EC2, AKS = ("karpenter.k8s.aws", "EC2NodeClass"), ("karpenter.azure.com", "AKSNodeClass")

POOL_LABEL, CAPACITY_TYPE = f"{GROUP}/nodepool", f"{GROUP}/capacity-type"
CLASS_REF = "spec.template.spec.nodeClassRef"
REQUIREMENTS = "spec.template.spec.requirements"
BUDGETS = "spec.disruption.budgets"
GRACE = "spec.template.spec.terminationGracePeriod"
ARCH, OS = "kubernetes.io/arch", "kubernetes.io/os"

_CLOUDS: dict[str, Cloud] = {EC2[0]: "aws", AKS[0]: "azure"}
_OLDER_NAMES = {
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
    "beta.kubernetes.io/arch": ARCH,
    "beta.kubernetes.io/os": OS,
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
}


def name_class(holder: Manifest) -> Key:
    """The class that a pool or a claim names."""
    path = CLASS_REF if holder.key.kind == POOL[1] else "spec.nodeClassRef"
    group, kind, name = (holder.get(f"{path}.{part}", str) for part in ("group", "kind", "name"))
    if not (group and kind and name):
        raise Unreadable(path)
    return Key(group, kind, None, name)


def name_hash(key: Key) -> str:
    """The annotation by which Karpenter tells what a claim was made from."""
    return f"{key.group}/{key.kind.lower()}-hash"


def apply_edits(live: Manifest, scope: Scope) -> Manifest:
    """A live object once the plan's write has reached it, with the fields that others set."""
    declared = scope.after.get(live.key) or live
    for steps in scope.edited.get(live.key, ()):
        at = tuple(takewhile(lambda step: isinstance(step, str), steps))
        while len(at) > 2 and peek(declared.body, at[:-1]) is None:
            at = at[:-1]
        live = live.set(at, peek(declared.body, at))
    return live


def read_requirements(pool: Manifest) -> dict[str, list[Requirement]]:
    """The tests of each label."""
    found = defaultdict(list)
    for test in pool.get(REQUIREMENTS, list) or ():
        if not is_known(test):
            raise Unreadable(REQUIREMENTS)
        key, values = dig(test, "key", str) or "", dig(test, "values", list) or ()
        key = _OLDER_NAMES.get(key, key)
        found[key].append(Requirement(key, dig(test, "operator", str) or "", (*map(str, values),)))
    return dict(found)


def fits(value: str | None, tests: Sequence[Requirement]) -> bool:
    return all(test.passes(value) for test in tests)


def list_allowed(pool: Manifest, key: str) -> list[str]:
    """The values that a pool allows for a label, if it lists them."""
    tests = read_requirements(pool).get(key, ())
    values = (value for test in tests if test.operator == "In" for value in test.values)
    return [value for value in dict.fromkeys(values) if fits(value, tests)]


def describe_type(group: str, name: str, region: str | None, sort: str | None) -> MachineSpec:
    """A machine of this instance type, in the cloud whose classes are in `group`."""
    size = size_of_type(_CLOUDS[group], name) if group in _CLOUDS else None
    return MachineSpec(size=size, type=MachineType(name, region, sort == "spot"))


def measure_room(pool: Manifest, live: Manifest | None) -> dict[str, Any]:
    """Each of a pool's limits, less what the live pool has of it."""
    used = (live and live.get("status.resources", dict)) or {}
    used = {"nodes": live and live.get("status.nodes")} | used
    limits = {
        name: parse_quantity(most) for name, most in (pool.get("spec.limits", dict) or {}).items()
    }
    if None in limits.values():
        raise Unreadable("spec.limits")
    return {
        name: (most or 0) - (parse_quantity(used.get(name)) or 0) for name, most in limits.items()
    }


def list_claims(pool: Key, live: Objects) -> Sequence[Manifest] | None:
    """Lists a pool's NodeClaims; None where they were not read."""
    return live.index(*CLAIM, _list_pool_names).get(pool.name, ()) if CLAIM in live.listed else None


def _list_pool_names(claim: Manifest) -> Iterator[str | None]:
    yield claim.labels.get(POOL_LABEL)


def find_condition(manifest: Manifest, name: str) -> dict[str, Any]:
    conditions = manifest.get("status.conditions", list) or ()
    return next((each for each in conditions if dig(each, "type") == name), {})


def has_condition(manifest: Manifest, name: str) -> bool:
    return find_condition(manifest, name).get("status") == "True"


def is_deleting(manifest: Manifest) -> bool:
    return manifest.get("metadata.deletionTimestamp") is not None


def is_up(claim: Manifest) -> bool:
    return has_condition(claim, "Initialized") and not is_deleting(claim)


def describe_claim(claim: Manifest, *, outdated: bool, replacing: bool) -> Machines:
    labels, group = claim.labels, claim.get("spec.nodeClassRef.group", str) or ""
    name = labels.get(INSTANCE_TYPE)
    made = describe_type(group, name or "", labels.get(REGION), labels.get(CAPACITY_TYPE))
    reported = parse_size(claim.get("status.capacity", dict))
    stages = ("DisruptionReason", "Initialized", "Registered", "Launched")
    phase = next((stage for stage in stages if has_condition(claim, stage)), "Pending")
    phase = "Terminating" if is_deleting(claim) else phase.replace(stages[0], "Disrupted")
    return Machines(
        spec=MachineSpec(
            size=made.size or (reported and {"gpus": 0, **reported}),
            type=made.type if name else None,
            image=claim.get("status.imageID", str),
        ),
        name=claim.key.name,
        in_service=phase == "Initialized",
        outdated=outdated,
        replacing=replacing,
        created=parse_time(claim.get("metadata.creationTimestamp")),
        phase=phase,
        node=claim.get("status.nodeName", str),
    )


def judge_readiness(manifest: Manifest) -> Readiness:
    """Judges a pool or a class. Karpenter's first releases put no generation in a condition."""
    generation = manifest.get("metadata.generation")
    conditions = manifest.get("status.conditions", list) or ()
    current = [c for c in conditions if dig(c, "observedGeneration") in (None, generation)]
    if not (ready := find_condition(manifest, "Ready")) or ready not in current:
        return Readiness("waiting", f"Karpenter has not reported on this change to {manifest}")
    if ready.get("status") == "True":
        return READY
    failing = [each for each in current if each.get("status") == "False" and each is not ready]
    said = "; ".join(f"{c.get('type')}: {c.get('message')}" for c in failing or [ready])
    # A class is validated against the cloud, which may change its mind.
    is_final = (
        manifest.key.kind == POOL[1] and find_condition(manifest, "ValidationSucceeded") in failing
    )
    return Readiness("failed" if is_final else "waiting", f"{manifest} is not ready: {said}")
