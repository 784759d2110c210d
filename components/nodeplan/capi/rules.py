"""What Cluster API's webhook refuses in a deployment, and what would keep it from working."""

from __future__ import annotations

import re
from collections.abc import Iterator

from nodeplan.capi import servers, versions
from nodeplan.capi.arguments import ROLES, WRONG_TEMPLATE, locate
from nodeplan.capi.models import NEW
from nodeplan.capi.templates import CAPACITY_HINT, CLEANING, check_not_generated
from nodeplan.capi.versions import CHECKS, SKIP_CHECKS, list_skipped_checks
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.deployments import rules as shared
from nodeplan.kinds.deployments.layout import MACHINE_SPEC, SELECTOR
from nodeplan.kinds.deployments.updates import Update, differs
from nodeplan.kinds.pools import count_held
from nodeplan.kinds.protocol import ChangeRule, Rule, Unit
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Steps, dig, format_path
from nodeplan.model.objects import Scope

REFUSED = error("capi-refused", "Cluster API refuses this")
TEMPLATE_MISSING = error("capi-template-missing", "Template does not exist")
TEMPLATE_UNDECLARED = warning("capi-template-undeclared", "Template is not declared here")
CLUSTER_MISSING = warning("capi-unknown-cluster", "The deployment's Cluster does not exist")
UNUSABLE_SELECTOR = error("capi-unusable-selector", "The controller cannot use this selector")
SCALE_FROM_ZERO = warning("capi-scale-from-zero", "Pool may be unable to grow from zero")
IDENTITY_CHANGED = error("capi-identity-changed", "A deployment's cluster and selector are fixed")
DISKS_CLEANED = error("capi-disks-cleaned", "The rollout would clean the disks that it is to keep")

_REPORT_CAPACITY = ("AWSMachineTemplate", "HCloudMachineTemplate")
_RESERVED_TAINT = re.compile(
    r"node\.cluster\.x-k8s\.io/(uninitialized|outdated-revision)"
    r"|node\.kubernetes\.io/(?!out-of-service$).*|node\.cloudprovider\.kubernetes\.io/.*"
    r"|node-role\.kubernetes\.io/(master|control-plane)"
)


def _refuse(unit: Unit, path: Steps, detail: str, fix: str) -> Diagnostic:
    return REFUSED(detail, fix, at=unit.key, field=format_path(path))


def check_name(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    if len(unit.key.name) > 63:
        detail = "The name becomes a label's value, which has at most 63 characters."
        yield _refuse(unit, ("metadata", "name"), detail, "Shorten it.")


def check_cluster_names(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    inner = (*MACHINE_SPEC, "clusterName")
    outer, other = unit.primary.get("spec.clusterName", str), unit.primary.get(inner, str)
    if outer and other and outer != other:
        detail = f"The deployment is in {outer}, and its machines in {other}."
        yield _refuse(unit, inner, detail, "Name the same Cluster in both.")


def check_boot_data(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    block = unit.primary.get(path := capi.BOOTSTRAP_REF[:-1], dict)
    if block is not None and not block.get("configRef") and block.get("dataSecretName") is None:
        fix = "Set bootstrap, or bootstrap_secret (configRef or dataSecretName in YAML)."
        yield _refuse(unit, path, "Nothing says how the machines boot.", fix)


def check_pace(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    manifest = unit.primary
    for argument in ("max_surge", "max_unavailable", "remediation_max_in_flight"):
        field = format_path(locate(manifest, argument))
        yield from shared.check_limit(manifest, field, may_be_quoted=False)
    surge, strategy = locate(manifest, "max_surge"), locate(manifest, "strategy")
    unavailable = manifest.get(locate(manifest, "max_unavailable"))
    if unavailable is None and capi.read(manifest).strategy != "OnDelete":
        unavailable = 0
    if manifest.get(surge) == 0 and unavailable == 0:
        detail = "With no surge and no unavailability, no machine could be replaced."
        yield _refuse(unit, surge, detail, "Set max_unavailable=1, or allow a surge.")
    block = manifest.get(strategy[:-1])
    if manifest.version == NEW and block is not None and manifest.get(strategy) is None:
        yield _refuse(unit, strategy, "A strategy needs a type.", "Write RollingUpdate.")


def check_naming(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    text = unit.primary.get(path := locate(unit.primary, "machine_naming_template"), str)
    if text and "{{ .random }}" not in text:
        detail = "The names of the Machines would not differ."
        yield _refuse(unit, path, detail, "Put {{ .random }} in it, with those spaces.")


def check_taints(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    path = locate(unit.primary, "taints")
    for index, taint in enumerate(unit.primary.get(path, list) or ()):
        key = dig(taint, "key", str) or ""
        if _RESERVED_TAINT.fullmatch(key):
            detail = f"{key} is reserved for Kubernetes, Cluster API or control planes."
            yield _refuse(unit, (*path, index, "key"), detail, "Use a key of your own.")


def check_repeats(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    for argument, names in (("taints", ("key", "effect")), ("readiness_gates", ("conditionType",))):
        items = unit.primary.get(path := locate(unit.primary, argument), list) or ()
        seen = [tuple(dig(item, name, str) for name in names) for item in items]
        for index in (index for index, each in enumerate(seen) if each in seen[:index]):
            detail = f"An earlier entry has the same {' and '.join(names)}."
            yield _refuse(unit, (*path, index), detail, "Remove one of them.")


def check_skipped_preflights(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    if unknown := sorted(list_skipped_checks(unit.primary) - {*CHECKS}):
        detail = f"There is no preflight check {unknown[0]}."
        path = ("metadata", "annotations", SKIP_CHECKS)
        yield _refuse(unit, path, detail, f"Choose among {', '.join(CHECKS)}.")


def check_selector(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    """Refuses a selector that the webhook admits, and the controller cannot turn into labels."""
    path = ("spec", "selector", "matchExpressions")
    for index, test in enumerate(unit.primary.get(path, list) or ()):
        if dig(test, "operator", str) != "In" or len(dig(test, "values", list) or ()) > 1:
            yield UNUSABLE_SELECTOR(
                "It takes only In with a single value. With any other test it neither acts on "
                "the deployment nor lets it be deleted.",
                "Select by matchLabels.",
                at=unit.key,
                field=format_path((*path, index)),
            )


def check_growth_from_zero(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    limits = capi.read(unit.primary).range
    key = capi.read_reference(unit.primary, capi.INFRASTRUCTURE_REF)
    if not (limits and limits["min"] == 0 and key) or key.kind in _REPORT_CAPACITY:
        return
    hints = [f"{CAPACITY_HINT}/{name}" for name in ("cpu", "memory")]
    is_reported = any(each.get("status.capacity") for each in scope.before.of(key.group, key.kind))
    if not (is_reported or all(map(unit.primary.annotation, hints))):
        yield SCALE_FROM_ZERO(
            "With no node to look at, the autoscaler needs the size of a machine, or skips the "
            f"pool for good. No {key.kind} is seen to report it in status.capacity.",
            f"Set the annotations {' and '.join(hints)}, or raise the minimum to 1.",
            at=unit.key,
        )


def check_templates(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    for (role, path), other in zip(ROLES.items(), reversed(ROLES), strict=True):
        if (key := capi.read_reference(unit.primary, path)) is None:
            continue
        field = format_path((*path, "name"))
        namespace = unit.primary.get((*path, "namespace"), str)
        if key.group.startswith(f"{other}."):
            detail = f"{key} is for {other}, not for {role}."
            yield WRONG_TEMPLATE(detail, "Swap the two templates.", at=unit.key, field=field)
        elif namespace and namespace != key.namespace:
            detail = f"It is said to be in {namespace}; Cluster API needs it in {key.namespace}."
            fix = "Leave the namespace out of the reference, or put both in one."
            yield WRONG_TEMPLATE(detail, fix, at=unit.key, field=format_path((*path, "namespace")))
        else:
            yield from shared.check_exists(
                key, unit, field, scope, TEMPLATE_MISSING, TEMPLATE_UNDECLARED
            )


def check_cluster_exists(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    key = capi.read_cluster_key(unit.primary)
    if (key.group, key.kind) in scope.after.listed and not scope.after.get(key):
        detail = f"The controller does nothing for it until there is a {key}."
        fix = "Correct the name or the namespace, or create the Cluster."
        yield CLUSTER_MISSING(detail, fix, at=unit.key, field="spec.clusterName")


@shared.on_update
def check_identity(update: Update) -> Iterator[Diagnostic]:
    if update.change.mode == "replace":
        return
    old, new = update.before.primary, update.after.primary
    other = "or declare a deployment of another name and then remove this one."
    if (cluster := old.get("spec.clusterName")) != new.get("spec.clusterName"):
        detail = f"Its machines are in {cluster}, and the webhook refuses another Cluster."
        yield IDENTITY_CHANGED(detail, f"Keep it, {other}", at=new, field="spec.clusterName")
    elif differs(update.change, SELECTOR):
        detail = "The controller finds its machines by it, and may lose or duplicate them."
        yield IDENTITY_CHANGED(detail, f"Keep the live selector, {other}", at=new, field=SELECTOR)


@shared.on_update
def check_disk_cleaning(update: Update) -> Iterator[Diagnostic]:
    """Refuses to switch cleaning off in a roll: Metal3 gives the mode only to later machines."""
    if not differs(update.change, capi.INFRASTRUCTURE_REF):
        return
    old = capi.find_template(update.before.primary, capi.INFRASTRUCTURE_REF, update.scope.before)
    new = capi.find_template(update.after.primary, capi.INFRASTRUCTURE_REF, update.scope.after)
    if not (old and new and old.key != new.key and new.get(CLEANING) == "disabled"):
        return
    if old.get(CLEANING) != "disabled" and count_held(update.before, update.scope.before) != 0:
        yield DISKS_CLEANED(
            f"The new template switches cleaning off, but the running machines keep the mode of "
            f"{old.key.name}. Each host's disks would be cleaned as its machine is replaced.",
            "First apply automatedCleaningMode: disabled alone, which replaces no machine.",
            at=update.new.key,
        )


RULES: tuple[Rule, ...] = (
    check_name,
    check_cluster_names,
    check_boot_data,
    check_pace,
    check_naming,
    check_taints,
    check_repeats,
    check_skipped_preflights,
    *shared.RULES,
    check_selector,
    check_templates,
    check_cluster_exists,
    check_growth_from_zero,
    versions.check_new_pool,
)
CHANGE_RULES: tuple[ChangeRule, ...] = (
    check_identity,
    check_not_generated,
    *shared.CHANGE_RULES,
    check_disk_cleaning,
    versions.check_live_pool,
    servers.check_new_pool,
    servers.check_live_pool,
    servers.check_rivals,
)
