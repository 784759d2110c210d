"""What AKS does when a field of an agent pool changes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from nodeplan.azure.apis import AGENT_POOL, INFRA
from nodeplan.azure.fields import FIELDS, IMMUTABLE, NEW_NODES_ONLY, PROBABLY_IMMUTABLE, REIMAGING
from nodeplan.azure.view import (
    PAUSED,
    POLICY,
    VERSION,
    AksPool,
    has_failed,
    list_sides,
    read_group_kind,
)
from nodeplan.kinds.fields import Effect
from nodeplan.kinds.machines import Pace, Rollout
from nodeplan.kinds.protocol import Change, Difference
from nodeplan.model.manifest import (
    UNKNOWN,
    Key,
    Steps,
    format_path,
    is_known,
    leaves,
    or_else,
    parse_path,
    peek,
    within,
)
from nodeplan.model.objects import Objects
from nodeplan.model.versions import is_older, parse_version

_DEFAULTS: Mapping[str, Any] = {
    "osType": "Linux",
    "osSKU": "Ubuntu",
    "type": "VirtualMachineScaleSets",
    "osDiskSizeGB": 0,
    "kubeletDiskType": "OS",
    "scaleSetPriority": "Regular",
    "scaleSetEvictionPolicy": "Delete",
    "spotMaxPrice": -1,
    "scaleDownMode": "Delete",
    "workloadRuntime": "OCIContainer",
    "podIPAllocationMode": "DynamicIndividual",
    "enableNodePublicIP": False,
    "enableEncryptionAtHost": False,
    "enableUltraSSD": False,
    "enableFIPS": False,
    "securityProfile.enableVTPM": False,
    "securityProfile.enableSecureBoot": False,
    "securityProfile.sshAccess": "LocalUser",
    "artifactStreamingProfile.enabled": False,
    "windowsProfile.disableOutboundNat": False,
}
_NAMES = (("metadata", "name"), ("spec", "azureName"))


def normalize_value(field: Steps, value: Any) -> Any:
    """A value of the spec, in the form in which two spellings of one setting are equal."""
    if value in (None, [], {}):
        return _DEFAULTS.get(format_path(field))
    if field == ("availabilityZones",) and isinstance(value, list):
        return sorted(value, key=str)
    ignores_case = field == ("vmSize",) or field[-1:] == ("armId",)
    return value.lower() if ignores_case and isinstance(value, str) else value


def _read_value(pool: AksPool | None, field: Steps) -> Any:
    return normalize_value(field, peek(pool.embedded, ("spec", *field)) if pool else None)


def _is_changed(field: Steps, old: AksPool | None, new: AksPool, live: Objects) -> bool:
    differs = _read_value(old, field) != _read_value(new, field)
    return differs and not (old and _is_in_effect(field, old, new, live))


def _list_fields(*pools: AksPool) -> list[Steps]:
    """The fields that any of the specs sets. A list counts as one."""
    fields = (_cut_at_list(steps) for pool in pools for steps, _ in leaves(pool.get(())))
    return [field for field in dict.fromkeys(fields) if field]


def find_changed_fields(old: AksPool, new: AksPool, live: Objects) -> Iterator[Steps]:
    """The fields of the spec that mean something else afterwards."""
    return (field for field in _list_fields(new, old) if _is_changed(field, old, new, live))


def _cut_at_list(steps: Steps) -> Steps:
    """The path as far as the first list in it."""
    return steps[: next((i for i, step in enumerate(steps) if isinstance(step, int)), None)]


def _is_fixed_at_creation(field: Steps, old: AksPool | None, new: AksPool) -> bool:
    if field == ("osSKU",):
        # With no old pool this decides what a rotated name's hash covers, which may not change.
        migrating = ("Ubuntu", "AzureLinux", *["AzureContainerLinux"] * (old is not None))
        return not all(str(_read_value(pool, field)).startswith(migrating) for pool in (old, new))
    if field == ("enableFIPS",):
        return bool(_read_value(new, ("osType",)) == "Windows")
    return field[0] in IMMUTABLE


def find_immutable_changes(old: AksPool, new: AksPool, live: Objects) -> list[Steps]:
    """The changed fields that Azure refuses to change, other than the pool's name."""
    return [f for f in find_changed_fields(old, new, live) if _is_fixed_at_creation(f, old, new)]


def _read_name(pool: AksPool, which: Steps) -> Any:
    return peek(pool.embedded, which) or peek(pool.embedded, "metadata.name")


def survives(old: AksPool, new: AksPool, live: Objects) -> bool:
    """Whether Azure can make the old pool into the new one."""
    is_namesake = all(_read_name(old, which) == _read_name(new, which) for which in _NAMES)
    return is_namesake and not find_immutable_changes(old, new, live)


def needs_new_pool(difference: Difference, change: Change, *, to_be_safe: bool = False) -> bool:
    """Whether Azure cannot make this change in place; with `to_be_safe`, is not known to."""
    if change.after is None:
        return False
    if difference.key.kind != INFRA.kind:
        # A MachinePool that is missing, or is only now declared, is simply created.
        exists = change.before is None or change.before.find(difference.key.kind) is not None
        is_cluster = difference.steps == ("spec", "clusterName")
        return exists and is_cluster and difference.after is not None
    # A value that is not known yet may turn out to need one. A garbled agent pool is no reason to
    # delete the pool: mending it is planned as "may roll".
    if_unreadable = within(difference.steps, "spec.resources") and not is_known(difference.after)
    return or_else(if_unreadable, _replaces_pool, difference.steps, change, to_be_safe)


def _replaces_pool(path: Steps, change: Change, to_be_safe: bool) -> bool:
    """Judges a field by the pools' values, since the agent pool may have moved within the list."""
    old, new, steps = list_sides(change)[0], AksPool.of(change.unit), path[3:]
    if path[:3] not in (new.root, old and old.root):
        return False
    if steps in _NAMES:
        return old is None or _read_name(old, steps) != _read_name(new, steps)
    field = _cut_at_list(steps[1:])
    if steps[:1] != ("spec",) or not field or not _is_changed(field, old, new, change.live):
        return False
    return _is_fixed_at_creation(field, old, new) or (to_be_safe and field[0] in PROBABLY_IMMUTABLE)


def _is_in_effect(field: Steps, old: AksPool, new: AksPool, live: Objects) -> bool:
    """Whether Azure already has what the field now asks for, whatever the last spec said."""
    if _is_reference(field) and (wanted := _resolve_arm_id(field, new, live)):
        return wanted == (_read_reported(field, old, live) or _resolve_arm_id(field, old, live))
    agent_pool = live.get(old.agent_pool_key)
    if agent_pool is None or field[0] == "owner":
        return False
    refused = has_failed(agent_pool) and agent_pool.get("status.provisioningState") is not None
    was_set = peek(old.embedded, ("spec", *field)) is not None
    # The status lags behind a change that Azure may be making.
    if was_set and not refused and not _is_fixed_at_creation(field, old, new):
        return False
    reported = _read_reported(field, old, live)
    if peek(new.embedded, ("spec", *field)) is not None:
        if reported is None:
            return refused and _read_value(new, field) == normalize_value(field, None)
        return bool(_read_value(new, field) == reported)
    # Taking out a field that never took effect leaves the pool as it is.
    is_other = not _is_reference(field) and reported != _read_value(old, field)
    return refused and (reported is None or is_other)


def _is_reference(field: Steps) -> bool:
    return str(field[0]).endswith("Reference")


def _read_reported(field: Steps, pool: AksPool, live: Objects) -> Any:
    """What Azure says of a field of the spec, in the form of `normalize_value`; None if nothing."""
    if _is_reference(field):
        arm_id = pool.read_status(live, str(field[0]).replace("Reference", "ID"), str)
        return arm_id and arm_id.lower()
    reported = pool.read_status(live, field, object)
    return None if reported is None else normalize_value(field, reported)


def _resolve_arm_id(field: Steps, pool: AksPool, live: Objects) -> str | None:
    """The resource that a reference stands for, whether it gives an ID or names an object."""
    group, kind, name = (pool.get((field[0], part), str) for part in ("group", "kind", "name"))
    named = live.get(Key(group or "", kind or "", pool.infra.key.namespace, name or ""))
    arm_id = named.get("status.id", str) if named else pool.get((field[0], "armId"), str)
    return arm_id and arm_id.lower()


def find_refused_settings(pool: AksPool, live: Objects) -> Iterator[tuple[Steps, Any]]:
    """The immutable fields for which Azure reports another value, with that value."""
    for field in _list_fields(pool):
        if field[0] not in IMMUTABLE or field[0] == "owner":
            continue
        if _is_reference(field):
            wanted = _resolve_arm_id(field, pool, live)
            found = shown = _read_reported(field, pool, live)
        else:
            wanted, found = _read_value(pool, field), _read_reported(field, pool, live)
            shown = pool.read_status(live, field, object)
        # A disk size of 0 asks Azure to choose.
        if wanted and found is not None and wanted != found:
            yield field, shown


def upgrades(old: AksPool, new: AksPool, live: Objects) -> bool:
    """Whether the change asks for a version that the nodes are not known to run."""
    if (wanted := or_else(UNKNOWN, lambda: new.version)) is UNKNOWN:
        return True
    if wanted == old.version:
        # What was asked for while nothing reached Azure happens once that ends.
        return _is_held(old) and not _is_held(new) and awaits_upgrade(old, live)
    if wanted is None:
        return False
    numbers = parse_version(wanted)
    return parse_version(old.read_version(live) or old.version)[: len(numbers)] != numbers


def _is_held(pool: AksPool) -> bool:
    return pool.infra.annotation(PAUSED) is not None or pool.annotation(POLICY) == "skip"


def awaits_upgrade(pool: AksPool, live: Objects) -> bool:
    """Whether a live pool's nodes have yet to get its version. AKS never downgrades them."""
    return is_older(pool.read_version(live), pool.version)


def rotates_for_version(difference: Difference, change: Change) -> bool:
    """Whether this is a new version, on a pool that has opted in to rotating for one."""
    if change.after is None or difference.after is None:
        return False
    new = AksPool.of(change.after)
    if difference.key.kind == INFRA.kind:
        is_version = difference.steps[3:] == ("spec", "orchestratorVersion")
    else:
        is_version = difference.steps == parse_path(VERSION)
    if not is_version or not new.rotates_on_version:
        return False
    return change.before is None or upgrades(AksPool.of(change.before), new, change.live)


def reimages(old: AksPool, new: AksPool, live: Objects) -> bool:
    return any(_is_changed(field, old, new, live) for field in map(parse_path, REIMAGING))


def describe_rollout(old: AksPool, new: AksPool, live: Objects) -> Rollout | None:
    if new.is_stopped:
        return None
    is_upgrade = upgrades(old, new, live)
    if is_upgrade or reimages(old, new, live):
        verb = "rolls" if is_upgrade else "reimages"
        return Rollout(verb=f"with no surge and no drain, {verb}" if new.is_spot else verb)
    for field, headline in NEW_NODES_ONLY.items():
        if _is_changed(parse_path(field), old, new, live):
            return Rollout(impact="new-only", headline=headline)
    return None


def read_pace(pool: AksPool, nodes: int) -> Pace | None:
    """The pace of an upgrade; None for Spot, which cannot surge and documents no pace."""
    if pool.is_spot:
        return None
    if unavailable := parse_amount(pool.get("upgradeSettings.maxUnavailable", str), nodes):
        return Pace(0, unavailable)  # Any surge may fall back to this.
    return Pace(parse_amount(pool.get("upgradeSettings.maxSurge", str), nodes) or 0, 0)


def judge_effect(difference: Difference, change: Change) -> Effect:
    """What is known of a changed field. One of the agent pool is looked up by its own path."""
    steps = difference.steps
    if steps[:2] != ("spec", "resources") or not (change.before and change.after):
        return FIELDS.find_effect(difference.key.kind, steps)
    old, new = AksPool(change.before.primary), AksPool(change.after.primary)
    if _edits_other_aks_objects(old, new):
        return "unconfirmed"
    if steps[:3] not in (old.root, new.root) or steps[3:4] != ("spec",):
        return "judged"
    # The difference may be only another spelling, or come from a move within the list.
    changed = find_changed_fields(old, new, change.live)
    if not any(steps[4 : 4 + len(field)] == field[: len(steps) - 4] for field in changed):
        return "harmless"
    return FIELDS.find_effect(AGENT_POOL[1], steps[3:])


def _edits_other_aks_objects(old: AksPool, new: AksPool) -> bool:
    """Whether a second agent pool or the like is edited, whose nodes no plan counts."""
    was, will = (
        {
            (*read_group_kind(each), peek(each, "metadata.name")): peek(each, "spec")
            for each in pool.others
            if read_group_kind(each)[0] == AGENT_POOL[0]
        }
        for pool in (old, new)
    )
    return any(was[name] != will[name] for name in was.keys() & will.keys())


def parse_amount(text: str | None, nodes: int) -> int | None:
    """The nodes that "2" or "33%" stands for; None for any other text."""
    found = re.fullmatch(r"(\d{1,9})(%?)", text or "", re.ASCII)
    if found is None:
        return None
    return math.ceil(int(found[1]) * nodes / 100) if found[2] else int(found[1])
