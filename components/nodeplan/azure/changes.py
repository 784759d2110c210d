"""What AKS does when a field of an agent pool changes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from nodeplan.azure.apis import AGENT_POOL, INFRA
from nodeplan.azure.fields import FIELDS, IMMUTABLE, NEW_NODES_ONLY, PROBABLY_IMMUTABLE, REIMAGING
from nodeplan.azure.view import PAUSED, POLICY, VERSION, AksPool, group_kind, has_failed, resources
from nodeplan.kinds.fields import Effect
from nodeplan.kinds.machines import Pace, Rollout
from nodeplan.kinds.protocol import Change, Difference
from nodeplan.model.manifest import (
    UNKNOWN,
    Key,
    Steps,
    leaves,
    or_else,
    path_text,
    peek,
    steps_of,
)
from nodeplan.model.objects import Objects
from nodeplan.model.versions import is_older, version_numbers

_DEFAULTS: Mapping[Steps, Any] = {
    steps_of(path): value
    for path, value in {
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
    }.items()
}


def meaning(field: Steps, value: Any) -> Any:
    """A value of the spec, in the form in which two spellings of one setting are equal."""
    if value in (None, [], {}):
        return _DEFAULTS.get(field)
    if field == ("availabilityZones",) and isinstance(value, list):
        return sorted(value, key=str)
    ignores_case = field == ("vmSize",) or field[-1:] == ("armId",)
    return value.lower() if ignores_case and isinstance(value, str) else value


def _value(pool: AksPool | None, field: Steps) -> Any:
    return meaning(field, peek(pool.embedded, ("spec", *field)) if pool else None)


def _changes(field: Steps, old: AksPool | None, new: AksPool, live: Objects) -> bool:
    differs = _value(old, field) != _value(new, field)
    return differs and not (old and _is_in_effect(field, old, new, live))


def changed_fields(old: AksPool, new: AksPool, live: Objects) -> Iterator[Steps]:
    """The fields of the spec that mean something else afterwards. A list counts as one."""
    fields = (_field(steps) for pool in (new, old) for steps, _ in leaves(pool.get(())))
    return (f for f in dict.fromkeys(fields) if f and _changes(f, old, new, live))


def _field(steps: Steps) -> Steps:
    return steps[: next((i for i, step in enumerate(steps) if isinstance(step, int)), None)]


def _fixed_at_creation(field: Steps, old: AksPool | None, new: AksPool) -> bool:
    if field == ("osSKU",):
        # With no old pool this decides what a rotated name's hash covers, which may not change.
        migrating = ("Ubuntu", "AzureLinux", *["AzureContainerLinux"] * (old is not None))
        return not all(str(_value(pool, field)).startswith(migrating) for pool in (old, new))
    if field == ("enableFIPS",):
        return bool(_value(new, ("osType",)) == "Windows")
    return field[0] in IMMUTABLE


def immutable_changes(old: AksPool, new: AksPool, live: Objects) -> list[Steps]:
    """The changed fields that Azure refuses to change, other than the pool's name."""
    return [f for f in changed_fields(old, new, live) if _fixed_at_creation(f, old, new)]


def _identity(pool: AksPool) -> tuple[Any, Any]:
    name = peek(pool.embedded, "metadata.name")
    return name, peek(pool.embedded, "spec.azureName") or name


def survives(old: AksPool, new: AksPool, live: Objects) -> bool:
    return _identity(old) == _identity(new) and not immutable_changes(old, new, live)


def needs_new_pool(difference: Difference, change: Change, *, to_be_safe: bool = False) -> bool:
    """`to_be_safe` adds the fields that Azure is not known to change in place."""
    if change.after is None:
        return False
    if difference.key.kind != INFRA.kind:
        # A MachinePool that is missing, or is only now declared, is simply created.
        exists = change.before is None or change.before.find(difference.key.kind) is not None
        return (
            exists and difference.after is not None and difference.steps == ("spec", "clusterName")
        )
    old = AksPool(change.before.primary) if change.before else None
    new = AksPool(change.after.primary)

    def replaces() -> bool:
        is_embedded = difference.steps[:3] in (new.root, old and old.root)
        return is_embedded and _replaces(difference.steps[3:], old, new, change.live, to_be_safe)

    # A garbled agent pool is no reason to delete the pool. The edit is planned as "may roll".
    return or_else(False, replaces)


def _replaces(
    steps: Steps, old: AksPool | None, new: AksPool, live: Objects, to_be_safe: bool
) -> bool:
    """Values come from the pools, since the agent pool may have moved within the list."""
    if steps == ("metadata", "name"):
        return old is None or _identity(old)[0] != _identity(new)[0]
    if steps == ("spec", "azureName"):
        return old is None or _identity(old)[1] != _identity(new)[1]
    field = _field(steps[1:])
    if steps[:1] != ("spec",) or not field or not _changes(field, old, new, live):
        return False
    return _fixed_at_creation(field, old, new) or (to_be_safe and field[0] in PROBABLY_IMMUTABLE)


def _is_in_effect(field: Steps, old: AksPool, new: AksPool, live: Objects) -> bool:
    """Whether Azure already has what the field now asks for, whatever the last spec said."""
    if str(field[0]).endswith("Reference") and (wanted := _arm_id(field, new, live)):
        return wanted == (reported_value(field, old, live) or _arm_id(field, old, live))
    agent_pool = live.get(old.agent_pool_key)
    if agent_pool is None or field[0] == "owner":
        return False
    refused = has_failed(agent_pool) and agent_pool.get("status.provisioningState") is not None
    was_set = peek(old.embedded, ("spec", *field)) is not None
    # The status lags behind a change that Azure may be making.
    if was_set and not refused and not _fixed_at_creation(field, old, new):
        return False
    reported = reported_value(field, old, live)
    if peek(new.embedded, ("spec", *field)) is not None:
        return _value(new, field) == (meaning(field, None) if reported is None else reported) and (
            refused or reported is not None
        )
    # Taking out a field that never took effect leaves the pool as it is.
    is_reference = str(field[0]).endswith("Reference")
    return refused and (reported is None or (not is_reference and reported != _value(old, field)))


def reported_value(field: Steps, pool: AksPool, live: Objects) -> Any:
    """What Azure says of a field of the spec, in the form of `meaning`; None if nothing."""
    agent_pool, name = live.get(pool.agent_pool_key), str(field[0])
    if agent_pool is None:
        return None
    if name.endswith("Reference"):
        arm_id = agent_pool.get(("status", name.replace("Reference", "ID")), str)
        return arm_id and arm_id.lower()
    reported = agent_pool.get(("status", *field))
    return None if reported is None else meaning(field, reported)


def _arm_id(field: Steps, pool: AksPool, live: Objects) -> str | None:
    """The resource that a reference stands for, whether it gives an ID or names an object."""
    key = _referred_object(pool, str(field[0]))
    named = live.get(key) if key else None
    arm_id = named.get("status.id", str) if named else pool.get((field[0], "armId"), str)
    return arm_id and arm_id.lower()


def _referred_object(pool: AksPool, field: str) -> Key | None:
    group, kind, name = (pool.get((field, part), str) for part in ("group", "kind", "name"))
    return Key(group, kind, pool.infra.key.namespace, name) if group and kind and name else None


def refused_settings(pool: AksPool, live: Objects) -> Iterator[tuple[Steps, Any]]:
    """The immutable fields for which Azure reports another value, with that value."""
    for field in dict.fromkeys(_field(steps) for steps, _ in leaves(pool.get(()))):
        if field and field[0] in IMMUTABLE and field[0] != "owner":
            is_reference = str(field[0]).endswith("Reference")
            wanted = _arm_id(field, pool, live) if is_reference else _value(pool, field)
            reported = reported_value(field, pool, live)
            # A disk size of 0 asks Azure to choose.
            if wanted and reported is not None and wanted != reported:
                yield (
                    field,
                    reported if is_reference else pool.reported(live, path_text(field), object),
                )


def upgrades(old: AksPool, new: AksPool, live: Objects) -> bool:
    """Whether the change asks for a version that the nodes are not known to run."""
    if (wanted := or_else(UNKNOWN, lambda: new.version)) is UNKNOWN:
        return True
    if wanted == old.version:
        # What was asked for while nothing reached Azure happens once that ends.
        return _is_held(old) and not _is_held(new) and awaits_upgrade(old, live)
    return wanted is not None and _differs(old.running_version(live) or old.version, wanted)


def _is_held(pool: AksPool) -> bool:
    return pool.infra.annotation(PAUSED) is not None or pool.annotation(POLICY) == "skip"


def _differs(running: str | None, wanted: str) -> bool:
    numbers = version_numbers(wanted)
    return version_numbers(running)[: len(numbers)] != numbers


def awaits_upgrade(pool: AksPool, live: Objects) -> bool:
    """Whether a live pool's nodes have yet to get its version. AKS never downgrades them."""
    return is_older(pool.running_version(live), pool.version)


def rotates_for_version(difference: Difference, change: Change) -> bool:
    """Whether this is a new version, on a pool that has opted in to rotating for one."""
    if change.after is None or difference.after is None:
        return False
    new = AksPool.of(change.after)
    if difference.key.kind == INFRA.kind:
        is_version = difference.steps[3:] == ("spec", "orchestratorVersion")
    else:
        is_version = difference.steps == steps_of(VERSION)
    if not is_version or not new.rotates_on_version:
        return False
    return change.before is None or upgrades(AksPool.of(change.before), new, change.live)


def reimages(old: AksPool, new: AksPool, live: Objects) -> bool:
    return any(_changes(field, old, new, live) for field in map(steps_of, REIMAGING))


def rollout(old: AksPool, new: AksPool, live: Objects) -> Rollout | None:
    if new.stopped:
        return None
    is_upgrade = upgrades(old, new, live)
    if is_upgrade or reimages(old, new, live):
        verb = "rolls" if is_upgrade else "reimages"
        return Rollout(verb=f"with no surge and no drain, {verb}" if new.spot else verb)
    for field, headline in NEW_NODES_ONLY.items():
        if _changes(steps_of(field), old, new, live):
            return Rollout(impact="new-only", headline=headline)
    return None


def pace(pool: AksPool, nodes: int) -> Pace | None:
    """The pace of an upgrade; None for Spot, which cannot surge and documents no pace."""
    if pool.spot:
        return None
    if unavailable := amount(pool.get("upgradeSettings.maxUnavailable", str), nodes):
        return Pace(0, unavailable)  # Any surge may fall back to this.
    return Pace(amount(pool.get("upgradeSettings.maxSurge", str), nodes) or 0, 0)


def effect_of(difference: Difference, change: Change) -> Effect:
    """What is known of a changed field. One of the agent pool is looked up by its own path."""
    steps = difference.steps
    if steps[:2] != ("spec", "resources") or not (change.before and change.after):
        return FIELDS.effect_of(difference.key.kind, steps)
    old, new = AksPool(change.before.primary), AksPool(change.after.primary)
    if _other_aks_objects_change(old, new):
        return "unconfirmed"
    if steps[:3] not in (old.root, new.root) or steps[3:4] != ("spec",):
        return "judged"
    # The difference may be only another spelling, or come from a move within the list.
    changed = changed_fields(old, new, change.live)
    if not any(steps[4 : 4 + len(field)] == field[: len(steps) - 4] for field in changed):
        return "harmless"
    return FIELDS.effect_of(AGENT_POOL[1], steps[3:])


def _other_aks_objects_change(old: AksPool, new: AksPool) -> bool:
    """Whether a second agent pool or the like is edited, whose nodes no plan counts."""
    was, will = (
        {
            (*group_kind(each), peek(each, "metadata.name")): peek(each, "spec")
            for index, each in enumerate(resources(pool.infra))
            if index != pool.root[-1] and group_kind(each)[0] == AGENT_POOL[0]
        }
        for pool in (old, new)
    )
    return any(was[name] != will[name] for name in was.keys() & will.keys())


def amount(text: str | None, nodes: int) -> int | None:
    """The nodes that "2" or "33%" stands for; None for any other text."""
    found = re.fullmatch(r"(\d{1,9})(%?)", text or "", re.ASCII)
    if found is None:
        return None
    return math.ceil(int(found[1]) * nodes / 100) if found[2] else int(found[1])
