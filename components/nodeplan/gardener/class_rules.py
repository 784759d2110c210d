"""Checks of a Gardener MachineClass. The API server accepts all that they find."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from nodeplan.gardener.layout import GROUP, REFERENCE, SECRET_REFS
from nodeplan.kinds.deployments.classes import CLASS
from nodeplan.kinds.deployments.layout import DEPLOYMENT, MACHINE
from nodeplan.kinds.deployments.provider_spec import REGIONS, read_machine
from nodeplan.kinds.deployments.quantities import check_memory
from nodeplan.kinds.protocol import Change, ChangeRule, Rule, Unit
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Key, Manifest, Unreadable, is_known, peek, within
from nodeplan.model.objects import Objects, Scope

PROVIDER_SPELLING = error("gardener-provider-spelling", "Provider is misspelled")
NO_PROVIDER = warning("gardener-no-provider", "Class names no provider")
NODE_TEMPLATE = error("gardener-node-template", "Node template is incomplete")
TEMPLATE_MISMATCH = warning("gardener-node-template-mismatch", "Node template disagrees")
AWS_SETTINGS = warning("gardener-aws-settings", "AWS driver would reject the settings")
SECRET_REFERENCE = warning("gardener-secret-reference", "Reference to a Secret is incomplete")
SECRET_MISSING = warning("gardener-secret-missing", "Secret does not exist")
DANGEROUS_EDIT = warning("gardener-dangerous-edit", "Edit may leave VMs behind")
LOST_VMS = error("gardener-lost-vms", "Edit would make the controller lose track of its VMs")
FOREIGN_TAGS = error("gardener-foreign-tags", "Two controllers would delete each other's VMs")
ORPHAN_SWEEP = warning("gardener-orphan-sweep", "New class makes the controller delete stray VMs")

_DRIVERS = {name.lower(): name for name in ("AWS", "GCP", "Azure", "OpenStack")}
_OWNERSHIP_TAG = re.compile(r"kubernetes[.-]io[/-](cluster|role)[/-]")
# The drivers' spellings: OpenStack nests its settings under `spec`, and Azure has its own words.
_TAGS = ("providerSpec.tags", "providerSpec.spec.tags")
_LOCATORS = ("provider", *(f"providerSpec.{name}" for name in (*REGIONS, "zone", "resourceGroup")))


def check_provider(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    provider = unit.primary.get("provider", str)
    if not provider:
        detail = "The usual drivers refuse a class that does not carry their name."
        fix = f"Set provider, for example to {', '.join(_DRIVERS.values())}."
        yield NO_PROVIDER(detail, fix, at=unit.key, field="provider")
    elif (exact := _DRIVERS.get(provider.strip().lower(), provider)) != provider:
        detail = f"The driver answers to {exact} alone, and would refuse {provider!r}."
        yield PROVIDER_SPELLING(detail, f"Write {exact}.", at=unit.key, field="provider")


def check_node_template(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    effect = "The controller would then create, check and delete no machine of this class."
    for name in ("instanceType", "region", "zone"):
        if peek(unit.primary.body, field := f"nodeTemplate.{name}") == "":
            yield NODE_TEMPLATE(f"{name} is empty. {effect}", "Set it.", at=unit.key, field=field)
    capacity = unit.primary.get(field := "nodeTemplate.capacity", dict)
    if capacity is None:
        return
    if missing := [name for name in ("cpu", "gpu", "memory") if capacity.get(name) is None]:
        yield NODE_TEMPLATE(
            f"The capacity lacks {' and '.join(missing)}. {effect}",
            "Give cpu, gpu and memory; gpu is 0 for a machine without one.",
            at=unit.key,
            field=field,
        )
    yield from check_memory(capacity, unit.primary, f"{field}.memory")


def _read_region(machine_class: Manifest) -> str | None:
    values = (peek(machine_class.body.get("providerSpec"), path) for path in REGIONS)
    return next((value for value in values if isinstance(value, str)), None)


def check_node_template_agrees(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    made, region = read_machine(unit.primary.body.get("providerSpec")), _read_region(unit.primary)
    for name, real in (("instanceType", made.type and made.type.name), ("region", region)):
        stated = unit.primary.get(field := f"nodeTemplate.{name}", str)
        if stated and real and stated.lower() != real.lower():
            yield TEMPLATE_MISMATCH(
                f"It says {stated}, but providerSpec asks for {real}. The autoscaler goes by the "
                "node template, and nothing else compares the two.",
                "Describe in nodeTemplate, capacity included, the machine that is really made.",
                at=unit.key,
                field=field,
            )


def check_aws_settings(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    spec = unit.primary.get("providerSpec", dict)
    if unit.primary.get("provider") != "AWS" or spec is None:
        return
    needs = [name for name in ("ami", "region", "machineType") if not spec.get(name)]
    iam: Any = spec.get("iam")
    if is_known(iam) and bool(peek(iam, "name")) == bool(peek(iam, "arn")):
        needs.append("exactly one of iam.name and iam.arn")
    if isinstance(tags := spec.get("tags") or {}, dict):
        prefixes = ("kubernetes.io/cluster/", "kubernetes.io/role/")
        needs += (f"a tag {p}NAME" for p in prefixes if not any(p in str(tag) for tag in tags))
    if needs:
        yield AWS_SETTINGS(
            f"To create or delete a machine, the driver needs {', '.join(needs)}.",
            "Complete providerSpec.",
            at=unit.key,
            field="providerSpec",
        )


def check_secret_references(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    manifest = unit.primary
    if manifest.get("provider") in _DRIVERS.values() and manifest.get("secretRef") is None:
        detail = "The driver takes a machine's user data from the Secret that secretRef names."
        yield SECRET_REFERENCE(detail, "Set secretRef.", at=manifest, field="secretRef")
    for field in SECRET_REFS:
        reference = manifest.get(field, dict)
        for part in ("name", "namespace"):
            if reference is not None and not reference.get(part):
                yield SECRET_REFERENCE(
                    f"The controller has no default for the {part}. It would go on without the "
                    "Secret, and the driver would fail later.",
                    f"Set {field}.{part}.",
                    at=manifest,
                    field=field,
                )


def check_secrets_exist(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    if ("", "Secret") not in scope.after.listed:
        return
    for field in SECRET_REFS:
        name, namespace = (unit.primary.get((field, part), str) for part in ("name", "namespace"))
        # Secrets are listed only where the stack has objects.
        is_listed = name and namespace == unit.key.namespace
        if is_listed and not scope.after.get(Key("", "Secret", namespace, name or "")):
            yield SECRET_MISSING(
                f"There is no Secret {namespace}/{name}, so the driver can make no machine.",
                "Create it, or correct the name.",
                at=unit.key,
                field=f"{field}.name",
            )


def _read_tags(machine_class: Manifest) -> frozenset[str]:
    """The cluster and role tags, by which a driver finds its VMs."""
    found: set[str] = set()
    for path in _TAGS:
        tags = machine_class.get(path)
        if isinstance(tags, list) and not is_known(tags):
            raise Unreadable(path)
        if isinstance(tags, dict | list):
            found.update(tag for tag in map(str, tags) if _OWNERSHIP_TAG.search(tag))
    return frozenset(found)


def check_edit(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    if change.mode != "update" or not (change.before and change.after):
        return
    if not _has_vms(change.before.key, scope.before):
        return
    steps = [difference.steps for difference in change.differences]
    located, secrets, tagged = (
        [path for path in paths if any(within(changed, path) for changed in steps)]
        for paths in (_LOCATORS, SECRET_REFS, _TAGS)
    )
    if tagged and _read_tags(change.before.primary) != _read_tags(change.after.primary):
        located += tagged
    why = "Running machines are deleted with the class as it is by then."
    fix = "Give the class rotate=True, so that the old one stays until its machines are gone."
    if located:
        detail = f"{why} With another {', '.join(located)}, the driver would not find their VMs, "
        yield LOST_VMS(
            f"{detail}which would run on and be billed.", fix, at=change.after.key, field=located[0]
        )
    elif secrets:
        detail = f"{why} With another {', '.join(secrets)}, the driver may not be allowed to."
        yield DANGEROUS_EDIT(detail, fix, at=change.after.key, field=secrets[0])


def _has_vms(key: Key, objects: Objects) -> bool:
    """Whether a class has made a VM. One that has not can still be mended in place."""
    if machines := REFERENCE.list_naming(key, MACHINE, objects):
        return any(each.get("spec.providerID") for each in machines)
    deployments = REFERENCE.list_naming(key, DEPLOYMENT, objects)
    return any(each.get("spec.replicas") for each in deployments)


def _list_tag_sets(machine_class: Manifest) -> Iterable[Hashable]:
    return [_read_tags(machine_class)]


def check_orphan_sweep(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    """Reports VMs that the controller would delete: with a class's tags, and no Machine there."""
    if change.after is None or change.mode == "none" or not _read_tags(change.after.primary):
        return
    ours, key = change.after.primary, change.after.key
    tags = _read_tags(ours)
    sweep = f"regularly deletes each VM tagged {' and '.join(sorted(tags))} that has no Machine"
    for other in scope.after.index(GROUP, CLASS, _list_tag_sets).get(tags, ()):
        is_apart = len({_read_region(ours), _read_region(other)} - {None}) > 1
        is_used = any(REFERENCE.list_naming(k, DEPLOYMENT, scope.after) for k in (key, other.key))
        if other.key.namespace != key.namespace and is_used and not is_apart:
            yield FOREIGN_TAGS(
                f"{other} has the same tags. The controller of each namespace {sweep} in its own.",
                "Give the class the cluster tag of its own namespace's machines.",
                at=key,
                field="providerSpec",
            )
            return
    known = scope.before.index(GROUP, CLASS, _list_tag_sets).get(tags, ())
    if not any(each.key.namespace == key.namespace for each in known):
        yield ORPHAN_SWEEP(
            f"Even while the class is unused, the controller {sweep} in {key.namespace}.",
            "Make sure that no VM managed from elsewhere has these tags.",
            at=key,
            field="providerSpec",
        )


RULES: Sequence[Rule] = (
    check_provider,
    check_node_template,
    check_node_template_agrees,
    check_aws_settings,
    check_secret_references,
    check_secrets_exist,
)
CHANGE_RULES: Sequence[ChangeRule] = (check_edit, check_orphan_sweep)
