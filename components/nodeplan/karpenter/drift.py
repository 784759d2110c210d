"""Which nodes an edit to a pool or its class makes Karpenter replace, and for which field."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from nodeplan.karpenter import objects
from nodeplan.karpenter.aws_models import Ec2Spec
from nodeplan.karpenter.azure_models import AksSpec
from nodeplan.karpenter.objects import AKS, ARCH, CAPACITY_TYPE, EC2, OS, POOL, fits, name_hash
from nodeplan.kinds.deployments.quantities import respell_quantity
from nodeplan.kinds.nodes import INSTANCE_TYPE, ZONE
from nodeplan.model.durations import normalize_duration
from nodeplan.model.labels import Requirement
from nodeplan.model.manifest import (
    Manifest,
    Steps,
    assoc,
    dig,
    format_path,
    is_known,
    leaves,
    or_unknown,
    peek,
)
from nodeplan.model.objects import Objects
from nodeplan.model.schema import read_shape
from nodeplan.model.values import Struct, replace

_AMIS, _SUBNETS = "amiSelectorTerms", "subnetSelectorTerms"
_GROUPS, _RESERVATIONS = "securityGroupSelectorTerms", "capacityReservationSelectorTerms"
_OF_CLAIM = ("taints", "startupTaints", "expireAfter", "terminationGracePeriod", "nodeClassRef")
_OF_NODE = ("labels", "annotations")
_KNOWN = {
    kind[1]: read_shape(model).index_fields(wire=True)
    for kind, model in ((EC2, Ec2Spec), (AKS, AksSpec))
}
_UNHASHED = {EC2[1]: (_AMIS, _SUBNETS, _GROUPS, _RESERVATIONS, "ipPrefixCount"), AKS[1]: ("tags",)}
HASHED: dict[str, list[Steps]] = {
    POOL[1]: [
        *(("spec", "template", "metadata", name) for name in _OF_NODE),
        *(("spec", "template", "spec", name) for name in _OF_CLAIM),
    ],
    **{k: [("spec", n) for n in names if n not in _UNHASHED[k]] for k, names in _KNOWN.items()},
}
"""For each kind, the fields whose every edit drifts all nodes."""

_ALWAYS = {"expireAfter": "720h", "osDiskSizeGB": 128, "imageFamily": "Ubuntu"}
_ALWAYS["metadataOptions"] = {}
_WITHIN: dict[tuple[str, str], dict[str, Any]] = {
    (EC2[1], "metadataOptions"): {
        "httpEndpoint": "enabled",
        "httpProtocolIPv6": "disabled",
        "httpPutResponseHopLimit": 1,
        "httpTokens": "required",
    },
    (AKS[1], "gpu"): {"mode": "Driver"},
    (AKS[1], "kubelet"): {
        "containerLogMaxFiles": 5,
        "containerLogMaxSize": "50Mi",
        "cpuCFSQuota": True,
        "cpuCFSQuotaPeriod": "100ms",
        "cpuManagerPolicy": "none",
        "topologyManagerPolicy": "none",
    },
}
"""The CRDs' defaults: of whole fields, and of those within a block that is there."""
_DURATIONS = {"expireAfter", "terminationGracePeriod", "evictionSoftGracePeriod"}
_DURATIONS |= {"cpuCFSQuotaPeriod", "cacheDuration", "serveStaleDuration"}
_ON_EVERY_NODE = (ARCH, OS, ZONE, INSTANCE_TYPE, CAPACITY_TYPE)
_SYSTEM_KEY = re.compile(r"(kubernetes\.io|k8s\.io|k8s\.aws|azure\.com|karpenter\.sh|kwok\.sh)/")


class Cause(Struct, frozen=True):
    """An edited field that drifts nodes."""

    field: str
    certain: bool = True
    """False where only the cloud or the apply can tell."""
    hits: Callable[[Manifest], bool] = lambda claim: True
    some: str = ""
    """Which nodes, where the files show that it need not be all."""
    of_class: bool = False


def read_as_hashed(manifest: Manifest, at: Steps) -> Any:
    """A field as Karpenter's hash sees it: with defaults, in one spelling, and in no order."""
    name, value = str(at[-1]), peek(manifest.body, at)
    if name == "amiFamily":
        alias = peek(manifest.body, ("spec", _AMIS, 0, "alias"))
        value = value or (alias.partition("@")[0] if isinstance(alias, str) else alias or "Custom")
        return value.lower() if isinstance(value, str) else value
    value = _ALWAYS.get(name) if value is None else value
    if isinstance(value, dict):
        value = _WITHIN.get((manifest.key.kind, name), {}) | value
    # These maps hold the user's own keys, which may be called anything.
    for steps, leaf in () if name in (*_OF_NODE, "tags") else list(leaves(value)):
        if not _DURATIONS.isdisjoint((name, *steps)):
            value = assoc(value, steps, normalize_duration(leaf))
        elif steps[-1:] == ("volumeSize",):
            value = assoc(value, steps, respell_quantity(leaf))
        elif (steps[-1:], leaf) in ((("rootVolume",), False), (("value",), "")):
            value = assoc(value, steps, None)
    return _sort(value)


def _sort(value: Any) -> Any:
    if isinstance(value, list):
        return sorted(map(_sort, value), key=lambda v: json.dumps(v, default=str))
    if isinstance(value, dict):
        return {name: _sort(value[name]) for name in sorted(value) if value[name] is not None}
    return value


def _list_rehashed(old: Manifest, new: Manifest) -> Iterator[tuple[str, bool]]:
    """Each hashed field that differs, and whether that is certain."""
    for at in HASHED[old.key.kind]:
        if (value := read_as_hashed(new, at)) != read_as_hashed(old, at):
            yield format_path(at), is_known(value)


def compare_pools(old: Manifest, new: Manifest) -> Iterator[Cause]:
    for field, certain in _list_rehashed(old, new):
        yield Cause(field, certain, lambda claim: not _is_reverted(claim, old, new))
    was, will = objects.read_requirements(old), or_unknown(objects.read_requirements, new)
    if will is None:
        yield Cause(objects.REQUIREMENTS, certain=False)
    for key, tests in (will or {}).items():
        fixed = peek(old.body, ("spec", "template", "metadata", "labels", key))
        values = [fixed] if isinstance(fixed, str) else _sample(key, [*tests, *was.get(key, ())])
        staying = [fits(value, tests) for value in values if fits(value, was.get(key, ()))]
        if not all(staying):
            yield Cause(
                f"the requirement {' and '.join(map(str, tests))}",
                hits=_build_misfit_test(key, tests),
                some="that no longer fit" if any(staying) else "",
            )


def _build_misfit_test(key: str, tests: Sequence[Requirement]) -> Callable[[Manifest], bool]:
    return lambda claim: not fits(claim.labels.get(key), tests)


def _sample(key: str, tests: Sequence[Requirement]) -> set[str | None]:
    """One value of a label for each way in which these tests can come out."""
    named = {value for test in tests for value in test.values}
    numbers = [int(value) for value in named if re.fullmatch(r"\d{1,18}", value, re.ASCII)]
    near = {str(number + step) for number in numbers for step in (-1, 1) if number + step >= 0}
    return {*named, *near, "any other", *([] if key in _ON_EVERY_NODE else [None])}


def _has_other_hash(claim: Manifest, source: Manifest) -> bool:
    name = name_hash(source.key)
    ours, theirs = ([m.annotation(name + end) for end in ("-version", "")] for m in (claim, source))
    return None not in (*ours, *theirs) and ours[0] == theirs[0] and ours[1] != theirs[1]


def _derive_template(claim: Manifest) -> Manifest:
    metadata = {name: claim.get(("metadata", name), dict) or {} for name in _OF_NODE}
    template = {"metadata": metadata, "spec": claim.get("spec", dict)}
    return Manifest.new(f"{POOL[0]}/v1", POOL[1], None, "", spec={"template": template})


def lacks_template(claim: Manifest, pool: Manifest) -> bool:
    """Whether a claim's own fields show that the pool's template did not make it."""
    made = _derive_template(claim)
    for at in HASHED[POOL[1]]:
        has, wanted = read_as_hashed(made, at), read_as_hashed(pool, at) or None
        if at[-1] in _OF_NODE and isinstance(wanted or {}, dict):
            has = {key: has.get(key) for key in wanted or ()}
        # A managed Karpenter may give claims a grace period of its own.
        if (has or None) != wanted and (wanted or at[-1] != "terminationGracePeriod"):
            return True
    return False


def _is_reverted(claim: Manifest, old: Manifest, new: Manifest) -> bool:
    """Whether an edit goes back to the earlier template that a drifted claim was made from."""
    if not _has_other_hash(claim, old) or lacks_template(claim, new):
        return False
    labels, notes = (new.get(("spec", "template", "metadata", n), dict) or {} for n in _OF_NODE)
    # A claim's requirements repeat its template's labels, and not those that the cloud added.
    asked = {dig(test, "key", str) or "" for test in claim.get("spec.requirements", list) or ()}
    others = (asked or claim.labels.keys()) - labels.keys() - objects.read_requirements(new).keys()
    others |= (claim.get("metadata.annotations", dict) or {}).keys() - notes.keys()
    return all(map(_SYSTEM_KEY.search, others))


def is_drifted(
    claim: Manifest, pool: Manifest, live: Objects, edited: Manifest | None = None
) -> bool:
    """Whether a claim is outdated by now and, given the pool as `edited`, would stay so.

    The condition lags behind an edit, so what it follows from is tested too.
    """
    if not objects.has_condition(claim, "Launched"):
        return False
    edited = edited or pool
    is_rehashed = any(_list_rehashed(pool, edited))
    if _has_other_hash(claim, pool) and not (is_rehashed and _is_reverted(claim, pool, edited)):
        return True
    tests = or_unknown(objects.read_requirements, edited) or {}
    if not all(fits(claim.labels.get(key), each) for key, each in tests.items()):
        return True
    if (source := live.get(objects.name_class(pool))) and _has_other_hash(claim, source):
        return True
    images, image = _read_ids(source and source.get("status.amis")), claim.get("status.imageID")
    if images and image and image not in images:
        return True
    reason = objects.find_condition(claim, "Drifted").get("reason")
    is_judged = edited is not pool and reason in ("NodePoolDrifted", "RequirementsDrifted")
    return objects.has_condition(claim, "Drifted") and not is_judged


def compare_classes(old: Manifest, new: Manifest) -> Iterator[Cause]:
    def blame(field: str, certain: bool) -> Cause:
        return Cause(f"{field} of {old.key.kind} {old.key.name}", certain, of_class=True)

    yield from (blame(field, certain) for field, certain in _list_rehashed(old, new))
    for name in sorted({*(old.get("spec", dict) or ()), *(new.get("spec", dict) or ())}):
        was, will = (_sort(peek(each.body, ("spec", name))) for each in (old, new))
        if was == will or (name in _SELECTORS and not (was or will)):
            continue
        possible = blame(f"spec.{name}", certain=False)
        if name not in _KNOWN[old.key.kind] or (name in _SELECTORS and not is_known(will)):
            yield possible
        elif name in _SELECTORS:
            yield from _SELECTORS[name](possible, was or [], will or [], old)


def _read_ids(terms: Any) -> set[str] | None:
    """What these terms select, or a status lists. None if only AWS can say."""
    ids = {dig(term, "id", str) or "" for term in terms or ()}
    return ids if ids and all(ids) else None


def _compare_images(possible: Cause, was: Any, will: Any, live: Manifest) -> Iterator[Cause]:
    before, after = _read_ids(was) or _read_ids(live.get("status.amis")), _read_ids(will)
    if after is None:
        yield possible
    elif not (before and before == after):
        some = "" if before and before.isdisjoint(after) else "with another image"
        yield replace(
            possible, certain=True, hits=lambda c: c.get("status.imageID") not in after, some=some
        )
        if len(after) > 1 and not (before and after <= before):
            yield possible  # An added image wins if it is the newer.


def _compare_subnets(possible: Cause, was: Any, will: Any, live: Manifest) -> Iterator[Cause]:
    before, after = _read_ids(was) or _read_ids(live.get("status.subnets")), _read_ids(will)
    if any(term not in will for term in was) and not (before and after and before <= after):
        # A claim does not record its subnet.
        yield replace(possible, certain=bool(before and after and before.isdisjoint(after)))


def _compare_groups(possible: Cause, was: Any, will: Any, live: Manifest) -> Iterator[Cause]:
    before, after = _read_ids(was) or _read_ids(live.get("status.securityGroups")), _read_ids(will)
    if not (before and before == after):
        yield replace(possible, certain=bool(before and after))


def _compare_reservations(possible: Cause, was: Any, will: Any, live: Manifest) -> Iterator[Cause]:
    kept, label = _read_ids(will) if will else set(), f"{EC2[0]}/capacity-reservation-id"
    if any(term not in will for term in was):

        def hits(claim: Manifest) -> bool:
            return label in claim.labels and claim.labels[label] not in (kept or ())

        some = "in a reservation that it drops"
        yield replace(possible, certain=kept is not None, hits=hits, some=some)


_SELECTORS = {
    _AMIS: _compare_images,
    _SUBNETS: _compare_subnets,
    _GROUPS: _compare_groups,
    _RESERVATIONS: _compare_reservations,
}
