"""Finds the objects that Pulumi would delete and create again only because of their provider."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from nodeplan.cluster.kubeconfig import Connection, find_access
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.model.values import replace
from nodeplan.plan.inputs import Recorded
from nodeplan.plan.writes import WriteSet
from nodeplan.stack.state import State, name_provider

PROVIDER_REPLACED = error("provider-replaced", "Pulumi would replace objects for their provider")

_MOVE = "To change provider, remove them under retain_on_delete=True, then declare with adopt=True."


def check_replacements(
    write_sets: Iterable[WriteSet],
    cluster_provider: str,
    connections: Iterable[Connection],
    state: State,
) -> list[Diagnostic]:
    """Reports each cause for which the engine would replace recorded objects."""
    present = {each.provider: each for each in connections}
    new, old = present.get(""), state.connections.get("")
    keeps_default = not (old and new and _replaces_default(old, new))
    found: defaultdict[tuple[str, str], list[Recorded]] = defaultdict(list)
    for write_set in write_sets:
        for entry in filter(None, (write.recorded for write in write_set.writes)):
            if write_set.item:
                name = write_set.item.declaration.provider
            elif entry.retained:
                continue
            else:
                name = name_provider(entry) if name_provider(entry) in present else cluster_provider
            if name in present and (reason := _explain(entry, present[name], state, keeps_default)):
                found[reason].append(entry)
    return [
        PROVIDER_REPLACED(
            f"{cause} Pulumi would delete {_count(entries)} and create it again.",
            fix,
            at=entries[0].manifest.key,
        )
        for (cause, fix), entries in found.items()
    ]


def _count(entries: list[Recorded]) -> str:
    return "the object" if len(entries) == 1 else f"each of {len(entries)} objects"


def _explain(
    entry: Recorded, new: Connection, state: State, keeps_default: bool
) -> tuple[str, str] | None:
    """Gives the cause and the fix. Engine 3.125 replaces on any move to or from an explicit one."""
    if not new.known:
        return None
    if not entry.cluster:
        # A program cannot read which provider a resource of its state has.
        if state.providers <= {new.provider}:
            return None
        cause = "It was made without nodeplan, perhaps by another provider. If so,"
        return cause, f"Run `pulumi state delete` on {entry.urn}, and adopt it then."
    old = name_provider(entry)
    if new.provider:
        # An alias keeps a provider's ID, and a replacement does not.
        same = bool(new.instance) and new.instance == entry.manifest.annotation(marks.PROVIDER)
    else:
        same = not old and keeps_default
    if same:
        return None
    if old != new.provider:
        before, after = (name or "the default" for name in (old, new.provider))
        cause = f"The provider changed from {before} to {after}."
        return cause, f"Go back to the old one; a renamed provider needs an alias. {_MOVE}"
    return (
        f"The {old or 'default'} provider's settings changed, as if for another cluster.",
        "Restore them; once a constant clusterIdentifier is applied, the kubeconfig may change. "
        'If they are as they were, see "Change a provider" in the package how-to.',
    )


def _replaces_default(old: Connection, new: Connection) -> bool:
    """Whether the new settings make the engine replace the default provider.

    Mirrors the plugin's DiffConfig, as a default provider has no ID until it is first used.
    """
    if old.identifier and new.identifier:
        return old.identifier != new.identifier
    if old.renders_to != new.renders_to:
        return True
    if not (old.kubeconfig and new.kubeconfig) or replace(old, identifier=new.identifier) == new:
        return False
    with suppress(NodeplanError):
        before, after = find_access(old), find_access(new)
        return before is not None and after is not None and before.cluster != after.cluster
    return False
