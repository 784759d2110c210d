"""Checks of a cluster.k8s.io MachineDeployment."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from nodeplan.capi_legacy.layout import (
    CLASS_REF,
    CLUSTER_LABEL,
    GROUP,
    INLINE,
    NODE_METADATA,
    PROVIDER_SPEC,
    REFERENCE,
    TAINTS,
)
from nodeplan.kinds.deployments.class_deployment import check_class_exists
from nodeplan.kinds.deployments.layout import SAFE_PACE
from nodeplan.kinds.deployments.rules import check_pace_block, check_taints, is_quoted_number
from nodeplan.kinds.deployments.selectors import check_template_metadata
from nodeplan.kinds.protocol import Rule, Unit
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Key, format_path, is_known, peek
from nodeplan.model.objects import Objects, Scope

NO_CLASS = error("capi-no-class", "Deployment has neither a class nor settings")
CONFLICT = error("capi-conflicting-arguments", "Arguments contradict each other")
NO_SETTINGS = warning("capi-no-settings", "Machines have no provider settings")
TWO_SOURCES = warning("capi-two-sources", "Deployment has both a class and settings")
CLASS_REFERENCE = warning("capi-class-reference", "Reference to the class may not resolve")
QUOTED_NUMBER = warning("capi-quoted-number", "Number in quotes is not a number of machines")
NO_CLUSTER = warning("capi-no-cluster", "Machines belong to no Cluster")
CLUSTER_MISSING = warning("capi-cluster-missing", "Cluster does not exist")

_PACE = "spec.strategy.rollingUpdate"


def check_arguments(key: Key, args: Mapping[str, Any]) -> Iterator[Diagnostic]:
    machine_class = args.get("machine_class")
    if machine_class is None and "provider_spec" not in args:
        detail = "Nothing says what its machines are."
        fix = "Pass machine_class, or provider_spec."
        yield NO_CLASS(detail, fix, at=key, field="machine_class")
    for name in ("machine_class_namespace", "machine_class_provider"):
        if machine_class is None and name in args:
            detail = f"{name} describes a class, and there is no machine_class."
            yield CONFLICT(detail, "Remove it.", at=key, field=name)
    label = peek(args, ("template_metadata", "labels", CLUSTER_LABEL[-1]))
    home = machine_class.namespace if isinstance(machine_class, Key) else None
    for name, what, implied in (
        ("cluster", "the template's label", label),
        ("machine_class_namespace", "the class", home),
    ):
        given = args.get(name)
        if given and implied and is_known([given, implied]) and given != implied:
            detail = f"{name} is {given}, but {what} says {implied}."
            yield CONFLICT(detail, f"Remove {name}, or make them agree.", at=key, field=name)


def check_source(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    inline, reference = unit.primary.get(INLINE), unit.primary.get(CLASS_REF)
    field = format_path(PROVIDER_SPEC)
    if inline is not None and reference is not None:
        detail = "Only one is meant to be set. The AWS provider then never reads the class."
        yield TWO_SOURCES(detail, "Remove value or valueFrom.", at=unit.key, field=field)
    elif inline is None and reference is None:
        detail = "The template has neither value nor valueFrom.machineClass."
        yield NO_SETTINGS(detail, "Name a class, or write the settings.", at=unit.key, field=field)
    elif inline is None:
        yield from check_class_exists(REFERENCE, unit, scope)


def is_for_aws(unit: Unit, objects: Objects) -> bool:
    machine_class = REFERENCE.find_class(unit.primary, objects)
    settings = unit.primary.get(INLINE) or (machine_class and machine_class.get("providerSpec"))
    provider = unit.primary.get((*CLASS_REF, "provider"))
    return provider == "aws" or str(peek(settings, "kind")).startswith("AWSMachineProvider")


def check_class_reference(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    reference = unit.primary.get(CLASS_REF, dict)
    if reference is None:
        return
    if missing := " and ".join(name for name in ("name", "namespace") if not reference.get(name)):
        yield CLASS_REFERENCE(
            f"It lacks {missing}. The AWS provider then uses empty settings, and says nothing.",
            "Give both name and namespace.",
            at=unit.key,
            field=format_path(CLASS_REF),
        )
    provider = unit.primary.get(path := (*CLASS_REF, "provider"), str)
    if provider not in (None, "", "aws") and is_for_aws(unit, scope.after):
        detail = f"The settings are for the AWS provider, which does not answer to {provider!r}."
        yield CLASS_REFERENCE(detail, "Write aws.", at=unit.key, field=format_path(path))


def check_cluster(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    name, field = unit.primary.get(CLUSTER_LABEL, str), format_path(CLUSTER_LABEL)
    if not name:
        if is_for_aws(unit, scope.after):
            detail = "The AWS provider makes machines only for a Cluster."
            fix = f"Pass cluster, or give the template the label {CLUSTER_LABEL[-1]}."
            yield NO_CLUSTER(detail, fix, at=unit.key, field=field)
        return
    cluster = Key(GROUP, "Cluster", unit.key.namespace, name)
    if (GROUP, "Cluster") in scope.after.listed and not scope.after.get(cluster):
        detail = f"The controller makes no machines until there is a {cluster}."
        yield CLUSTER_MISSING(detail, "Create it, or correct the name.", at=unit.key, field=field)


def check_strategy(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    yield from check_pace_block(unit.primary, _PACE)
    for limit in SAFE_PACE:
        if is_quoted_number(value := peek(unit.primary.body, field := f"{_PACE}.{limit}")):
            yield QUOTED_NUMBER(
                f'Text is read as a percentage, so "{value}" means {value}% of the pool.',
                f'Write {value} without quotes, or "{value}%".',
                at=unit.key,
                field=field,
            )


RULES: Sequence[Rule] = (
    check_source,
    check_class_reference,
    check_cluster,
    check_strategy,
    partial(check_template_metadata, NODE_METADATA),
    partial(check_taints, TAINTS),
)
