"""When the engine can be spared, because the state already shows what it would find.

Each test errs towards the engine. An apply's preflight never relies on them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from nodeplan.kinds.views import is_view
from nodeplan.model import marks
from nodeplan.model.address import Address
from nodeplan.model.manifest import peek
from nodeplan.model.values import replace
from nodeplan.plan.inputs import Options
from nodeplan.plan.readiness import readiness
from nodeplan.stack.planning import Evaluation, StackPlan
from nodeplan.stack.registrations import Registered, Registrations
from nodeplan.stack.state import PROVIDER_TYPE, has_hook, is_default_provider
from nodeplan_cli.operations.stored import Stored

_RELEASED = ("metadata", "annotations", marks.RELEASED)
_UNSETTLED = ("delete", "pendingReplacement", "initErrors", "taint")


def with_stored_providers(
    evaluation: Evaluation, registrations: Registrations, resources: Sequence[Mapping[str, Any]]
) -> Evaluation | None:
    """An explicit provider whose settings are as stored keeps its ID. None if one differs."""
    stored = {each["urn"]: each for each in resources if each["type"] == PROVIDER_TYPE}
    instances = {}
    for urn, provider in registrations.providers.items():
        if urn not in stored or Registered.of(stored[urn]) != provider:
            return None
        instances[urn.split("::", 3)[3]] = stored[urn]["id"]
    connections = [replace(c, instance=instances.get(c.provider)) for c in evaluation.connections]
    return replace(evaluation, connections=connections)


def is_settled(
    stored: Stored, options: Options, review: StackPlan, registrations: Registrations
) -> bool:
    """Whether an update would write nothing, wait for nothing and leave the state as it is."""
    if registrations.is_partial or options.rebind or review.plan.changes or not stored.exists:
        return False
    if stored.has_pending_operations or any(e.get(k) for e in stored.resources for k in _UNSETTLED):
        return False
    objects = {entry.urn for entry in stored.state.objects}
    rest = {
        each["urn"]: Registered.of(each)
        for each in stored.resources
        if each["urn"] not in objects
        if not is_default_provider(each["urn"]) and each["type"] != "pulumi:providers:pulumi"
    }
    return (
        rest == registrations.resources
        and _is_at_rest(review, objects, options)
        and _has_its_order(review, stored.resources)
        and _hides_its_secrets(review, stored.resources)
        and _has_its_config(stored)
        and _has_its_hooks(stored, objects)
        and not stored.backend.lock_holders()
    )


def _is_at_rest(review: StackPlan, objects: set[str], options: Options) -> bool:
    kept = set()
    for cluster_plan in review.cluster_plans:
        if (
            cluster_plan.target.cluster is None
            or cluster_plan.draft.unfinished
            or cluster_plan.draft.to_refresh
        ):
            return False
        if any(peek(each.body, _RELEASED) for each in cluster_plan.inputs.live):
            return False  # An update guards it again.
        for write_set in cluster_plan.draft.write_sets:
            if write_set.sends or write_set.rotating or write_set.retires or write_set.unit is None:
                return False
            if (
                options.wait
                and readiness(write_set.unit, cluster_plan.inputs.live).state != "ready"
            ):
                return False
            kept |= {write.recorded and write.recorded.urn for write in write_set.writes}
    return kept == objects


def _has_its_order(review: StackPlan, resources: Sequence[Mapping[str, Any]]) -> bool:
    """The stored dependencies decide in which order Pulumi deletes."""
    owners = {
        write.recorded.urn: cluster_plan.inputs.address(write_set.base)
        for cluster_plan in review.cluster_plans
        for write_set in cluster_plan.draft.write_sets
        for write in write_set.writes
        if write.recorded
    }
    stored: dict[Address, set[Address]] = defaultdict(set)
    for each in (each for each in resources if each["urn"] in owners):
        found = {owners[urn] for urn in each.get("dependencies") or () if urn in owners}
        stored[owners[each["urn"]]] |= found - {owners[each["urn"]]}
    # Pulumi stores no dependency on the record of a view, which is a component.
    ours = {address for address in owners.values() if not is_view(address.key)}
    return all(
        stored[address] == (awaited & ours) - {address}
        for cluster_plan in review.cluster_plans
        for address, awaited in cluster_plan.draft.waits_for.items()
    )


def _hides_its_secrets(review: StackPlan, resources: Sequence[Mapping[str, Any]]) -> bool:
    """An update encrypts the state's copy of a live object that has gained a secret."""
    hidden = {each["urn"]: each.get("additionalSecretOutputs") or () for each in resources}
    write_sets = (
        write_set
        for cluster_plan in review.cluster_plans
        for write_set in cluster_plan.draft.write_sets
    )
    return all(
        {*write.secret_blocks()} <= {*hidden[write.recorded.urn]}
        for write_set in write_sets
        for write in write_set.writes
        if write.recorded
    )


def _has_its_hooks(stored: Stored, objects: set[str]) -> bool:
    """A state that an older engine or release wrote gains them with its next update."""
    ours = (each for each in stored.resources if each["urn"] in objects and each.get("custom"))
    bare = any(not (has_hook(each) or each.get("retainOnDelete")) for each in ours)
    return not (bare and stored.backend.pulumi.has_hooks)


def _has_its_config(stored: Stored) -> bool:
    """An update stores the default provider's settings, and acts on the engine's own."""
    config, prefix = stored.config.values, "kubernetes:"
    wanted = {key.removeprefix(prefix): config[key] for key in config if key.startswith(prefix)}
    defaults = (each for each in stored.resources if is_default_provider(each["urn"]))
    is_same = all(Registered.of(each).values == wanted for each in defaults)
    return is_same and not any(key.startswith("pulumi:") for key in config)
