"""When an apply needs no update, because the state already shows what it would find.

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
from nodeplan.plan.health import judge_readiness
from nodeplan.plan.inputs import Options
from nodeplan.stack.configuration import read_default_connection
from nodeplan.stack.planning import StackPlan
from nodeplan.stack.registrations import Registered
from nodeplan.stack.state import has_hook, is_default_provider
from nodeplan_cli.operations.planning import PreparedPlan
from nodeplan_cli.operations.stored import StoredStack

_RELEASED = ("metadata", "annotations", marks.RELEASED)
_UNSETTLED = ("delete", "pendingReplacement", "initErrors", "taint")


def is_settled(planned: PreparedPlan) -> bool:
    """Whether an update would write nothing, wait for nothing and leave the state as it is."""
    stored, options, review = planned.stored, planned.options, planned.review
    registrations = planned.registrations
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
        and not stored.backend.list_lock_holders()
    )


def _is_at_rest(review: StackPlan, objects: set[str], options: Options) -> bool:
    kept = set()
    for cluster_plan in review.cluster_plans:
        draft, live = cluster_plan.draft, cluster_plan.inputs.live
        if cluster_plan.target.cluster is None or draft.unfinished or draft.to_refresh:
            return False
        if any(peek(each.body, _RELEASED) for each in live):
            return False  # An update guards it again.
        for write_set in draft.write_sets:
            if write_set.sends or write_set.rotating or write_set.retires or write_set.unit is None:
                return False
            if options.wait and judge_readiness(write_set.unit, live).state != "ready":
                return False
            kept |= {write.recorded and write.recorded.urn for write in write_set.writes}
    return kept == objects


def _has_its_order(review: StackPlan, resources: Sequence[Mapping[str, Any]]) -> bool:
    """Whether the stored dependencies, by which Pulumi orders its deletions, are up to date."""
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
    """Whether the state's copy of each live object is encrypted where it holds a secret."""
    hidden = {each["urn"]: each.get("additionalSecretOutputs") or () for each in resources}
    return all(
        {*write.secret_blocks()} <= {*hidden[write.recorded.urn]}
        for draft in review.drafts
        for write_set in draft.write_sets
        for write in write_set.writes
        if write.recorded
    )


def _has_its_hooks(stored: StoredStack, objects: set[str]) -> bool:
    """Whether the state has our hooks, which one from an older engine or release lacks."""
    ours = (each for each in stored.resources if each["urn"] in objects and each.get("custom"))
    bare = any(not (has_hook(each) or each.get("retainOnDelete")) for each in ours)
    return not (bare and stored.backend.pulumi.has_hooks)


def _has_its_config(stored: StoredStack) -> bool:
    """Whether the default provider's settings are as stored, and the engine has none to act on."""
    config = stored.config.values
    wanted = read_default_connection(config).settings
    defaults = (each for each in stored.resources if is_default_provider(each["urn"]))
    is_same = all(Registered.of(each).values == wanted for each in defaults)
    return is_same and not any(key.startswith("pulumi:") for key in config)
