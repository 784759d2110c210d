"""What Cluster API's webhook refuses in a deployment, and what would keep it from working."""

from __future__ import annotations

import re
from collections.abc import Iterator

from nodeplan.capi.arguments import RANGE, ROLES, WRONG_TEMPLATE, bounds, count_of, place
from nodeplan.capi.models import NEW
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.deployments import selectors
from nodeplan.kinds.deployments.size import INVALID_RANGE
from nodeplan.kinds.deployments.surge import INVALID_PACE
from nodeplan.kinds.protocol import Rule, Unit
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Manifest, Steps, dig, path_text
from nodeplan.model.objects import Scope

REFUSED = error("capi-refused", "Cluster API refuses this")
TEMPLATE_MISSING = error("capi-template-missing", "Template does not exist")
TEMPLATE_UNDECLARED = warning("capi-template-undeclared", "Template is not declared here")
CLUSTER_MISSING = warning("capi-unknown-cluster", "The deployment's Cluster does not exist")
VERSION_SKEW = error("capi-version-skew", "The version does not suit the control plane")
VERSION_BEHIND = warning("capi-version-behind", "The pool cannot make machines at its version")

Found = Iterator[Diagnostic]

SKIP_CHECKS = f"machineset.{capi.GROUP}/skip-preflight-checks"
_CHECKS = (
    "All",
    "KubeadmVersionSkew",
    "KubernetesVersionSkew",
    "ControlPlaneIsStable",
    "ControlPlaneVersionSkew",
)
_RESERVED_TAINT = re.compile(
    r"node\.cluster\.x-k8s\.io/(uninitialized|outdated-revision)"
    r"|node\.kubernetes\.io/(?!out-of-service$).*|node\.cloudprovider\.kubernetes\.io/.*"
    r"|node-role\.kubernetes\.io/(master|control-plane)"
)


def _refused(unit: Unit, path: Steps, detail: str, fix: str) -> Diagnostic:
    return REFUSED(detail, fix, at=unit.key, field=path_text(path))


def name_fits_a_label(unit: Unit, scope: Scope) -> Found:
    if len(unit.key.name) > 63:
        detail = "The name becomes a label's value, which has at most 63 characters."
        yield _refused(unit, ("metadata", "name"), detail, "Shorten it.")


def one_cluster(unit: Unit, scope: Scope) -> Found:
    inner = (*capi.MACHINE_SPEC, "clusterName")
    outer, other = unit.primary.get("spec.clusterName", str), unit.primary.get(inner, str)
    if outer and other and outer != other:
        detail = f"The deployment is in {outer}, and its machines in {other}."
        yield _refused(unit, inner, detail, "Name the same Cluster in both.")


def has_boot_data(unit: Unit, scope: Scope) -> Found:
    block = unit.primary.get(path := capi.BOOTSTRAP_REF[:-1], dict)
    if block is not None and not block.get("configRef") and block.get("dataSecretName") is None:
        fix = "Set bootstrap, or bootstrap_secret (configRef or dataSecretName in YAML)."
        yield _refused(unit, path, "Nothing says how the machines boot.", fix)


def valid_pace(unit: Unit, scope: Scope) -> Found:
    manifest = unit.primary
    for argument in ("max_surge", "max_unavailable", "remediation_max_in_flight"):
        limit = manifest.get(path := place(manifest, argument))
        is_bad_text = isinstance(limit, str) and not re.fullmatch(r"[0-9]{1,9}%", limit)
        if is_bad_text or (isinstance(limit, int) and not 0 <= limit < 2**31):
            detail = f"{limit!r} is neither a number of machines nor a percentage."
            fix = 'Write a whole number without quotes, or a percentage such as "25%".'
            yield INVALID_PACE(detail, fix, at=unit.key, field=path_text(path))
    surge, strategy = place(manifest, "max_surge"), place(manifest, "strategy")
    unavailable = manifest.get(place(manifest, "max_unavailable"))
    if unavailable is None and not capi.is_on_delete(manifest):
        unavailable = 0
    if manifest.get(surge) == 0 and unavailable == 0:
        detail = "With no surge and no unavailability, no machine could be replaced."
        yield _refused(unit, surge, detail, "Set max_unavailable=1, or allow a surge.")
    block = manifest.get(strategy[:-1])
    if manifest.version == NEW and block is not None and manifest.get(strategy) is None:
        yield _refused(unit, strategy, "A strategy needs a type.", "Write RollingUpdate.")


def random_names(unit: Unit, scope: Scope) -> Found:
    text = unit.primary.get(path := place(unit.primary, "machine_naming_template"), str)
    if text and "{{ .random }}" not in text:
        detail = "The names of the Machines would not differ."
        yield _refused(unit, path, detail, "Put {{ .random }} in it, with those spaces.")


def allowed_taints(unit: Unit, scope: Scope) -> Found:
    path = place(unit.primary, "taints")
    for index, taint in enumerate(unit.primary.get(path, list) or ()):
        key = dig(taint, "key", str) or ""
        if _RESERVED_TAINT.fullmatch(key):
            detail = f"{key} is reserved for Kubernetes, Cluster API or control planes."
            yield _refused(unit, (*path, index, "key"), detail, "Use a key of your own.")


def no_repeats(unit: Unit, scope: Scope) -> Found:
    for argument, names in (("taints", ("key", "effect")), ("readiness_gates", ("conditionType",))):
        items = unit.primary.get(path := place(unit.primary, argument), list) or ()
        seen = [tuple(dig(item, name, str) for name in names) for item in items]
        for index in (index for index, each in enumerate(seen) if each in seen[:index]):
            detail = f"An earlier entry has the same {' and '.join(names)}."
            yield _refused(unit, (*path, index), detail, "Remove one of them.")


def known_preflight_checks(unit: Unit, scope: Scope) -> Found:
    if unknown := sorted(_skipped(unit.primary) - {*_CHECKS}):
        detail = f"There is no preflight check {unknown[0]}."
        path = ("metadata", "annotations", SKIP_CHECKS)
        yield _refused(unit, path, detail, f"Choose among {', '.join(_CHECKS)}.")


def _skipped(manifest: Manifest | None) -> set[str]:
    text = manifest.annotation(SKIP_CHECKS) if manifest else None
    return {name.strip() for name in text.split(",")} if text else set()


def valid_range(unit: Unit, scope: Scope) -> Found:
    if all(unit.primary.get(path) is None for path in RANGE):
        return
    limits = bounds(unit.primary)
    if limits is None:
        detail = "The autoscaler needs both its annotations, each a whole number."
        fix = "Use size=Autoscale(min=..., max=...), or correct the annotations."
    elif (low := limits[0]) > (high := limits[1]):
        detail = f"The minimum, {low}, is above the maximum, {high}."
        fix = "Lower the minimum or raise the maximum."
    else:
        return
    yield INVALID_RANGE(detail, fix, at=unit.key, field=path_text(RANGE[0]))


def valid_metadata(unit: Unit, scope: Scope) -> Found:
    yield from selectors.metadata_problems(unit.primary, ("spec", "template", "metadata"))


def usable_templates(unit: Unit, scope: Scope) -> Found:
    for (role, path), other in zip(ROLES.items(), reversed(ROLES), strict=True):
        if (key := capi.named_at(unit.primary, path)) is None:
            continue
        field = path_text((*path, "name"))
        namespace = unit.primary.get((*path, "namespace"), str)
        if key.group.startswith(f"{other}."):
            detail = f"{key} is for {other}, not for {role}."
            yield WRONG_TEMPLATE(detail, "Swap the two templates.", at=unit.key, field=field)
        elif namespace and namespace != key.namespace:
            detail = f"It is said to be in {namespace}; Cluster API needs it in {key.namespace}."
            fix = "Leave the namespace out of the reference, or put both in one."
            yield WRONG_TEMPLATE(detail, fix, at=unit.key, field=path_text((*path, "namespace")))
        elif scope.after.get(key):
            continue
        elif (key.group, key.kind) in scope.after.listed:
            detail = f"After this apply there is no {key}, so no machine could be made."
            fix = "Declare it, or correct the name."
            yield TEMPLATE_MISSING(detail, fix, at=unit.key, field=field)
        else:
            detail = f"No machine can be made unless {key} is in the cluster."
            fix = "Declare it too, or check the name."
            yield TEMPLATE_UNDECLARED(detail, fix, at=unit.key, field=field)


def cluster_exists(unit: Unit, scope: Scope) -> Found:
    key = capi.cluster_key(unit.primary)
    if (key.group, key.kind) in scope.after.listed and not scope.after.get(key):
        detail = f"The controller does nothing for it until there is a {key}."
        fix = "Correct the name or the namespace, or create the Cluster."
        yield CLUSTER_MISSING(detail, fix, at=unit.key, field="spec.clusterName")


def suits_control_plane(unit: Unit, scope: Scope) -> Found:
    """The webhook accepts these. The MachineSet's preflight checks then make no machine."""
    manifest = unit.primary
    cluster = scope.after.get(capi.cluster_key(manifest))
    if (plane := capi.control_plane_of(cluster, scope.after)) is None or cluster is None:
        return
    ours = manifest.get(path := place(manifest, "version"), str)
    theirs = plane.get("spec.version", str)
    if not (ours and theirs and (skew := _skew(ours, theirs, manifest, cluster, scope))):
        return
    live = scope.before.get(unit.key)
    is_made = live is None or capi.Recipe.of(live) != capi.Recipe.of(manifest)
    grows = live is not None and count_of(manifest) > count_of(live)
    yield (VERSION_SKEW if is_made or grows else VERSION_BEHIND)(
        f"{plane} is at {theirs}, and {skew}. Cluster API makes no machine at {ours}.",
        f"Use {theirs}, or upgrade the control plane first.",
        at=unit.key,
        field=path_text(path),
    )


def _skew(ours: str, theirs: str, deployment: Manifest, cluster: Manifest, scope: Scope) -> str:
    found = [re.match(r"v?\d+\.(\d{1,9})", version) for version in (ours, theirs)]
    if not (found[0] and found[1]):
        return ""
    behind = int(found[1][1]) - int(found[0][1])
    bootstrap = capi.named_at(deployment, capi.BOOTSTRAP_REF)
    skipped = _skipped(deployment) or _skipped(scope.after.get(bootstrap) if bootstrap else None)
    is_kubeadm = bootstrap and bootstrap.kind == "KubeadmConfigTemplate"
    is_same = ours.removeprefix("v") == theirs.removeprefix("v")
    failures = (
        ("KubernetesVersionSkew", behind < 0, "a node may not be of a later minor version"),
        ("KubernetesVersionSkew", behind > 3, "a node may be at most 3 minor versions older"),
        ("KubeadmVersionSkew", is_kubeadm and behind, "kubeadm joins only that minor version"),
        (
            "ControlPlaneVersionSkew",
            cluster.get("spec.topology") and not is_same,
            "a Cluster with a topology admits only that version",
        ),
    )
    return next((why for name, fails, why in failures if fails and not {name, "All"} & skipped), "")


RULES: tuple[Rule, ...] = (
    name_fits_a_label,
    one_cluster,
    has_boot_data,
    valid_pace,
    random_names,
    allowed_taints,
    no_repeats,
    known_preflight_checks,
    valid_range,
    valid_metadata,
    selectors.selector_syntax,
    selectors.selects_own_machines,
    selectors.selects_no_others,
    usable_templates,
    cluster_exists,
    suits_control_plane,
)
