"""KubeadmControlPlane: which fields replace its machines, and what its webhook refuses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nodeplan.capi.control_planes import (
    SURGE,
    VERSION,
    ControlPlaneKind,
    force_rollout,
    read_first,
    read_template,
)
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.deployments.layout import REPLICAS
from nodeplan.kinds.fields import Fields
from nodeplan.kinds.machines import Rollout
from nodeplan.kinds.outcomes import Outcome
from nodeplan.kinds.protocol import Change, Difference
from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.manifest import Manifest, format_path, within
from nodeplan.model.objects import Scope
from nodeplan.model.values import replace
from nodeplan.model.versions import add_v_prefix

INVALID_COUNT = error("control-plane-count", "A control plane cannot have this many machines")
FIXED_FIELD = error("control-plane-immutable", "This field of a control plane cannot change")

_BOOT = "spec.kubeadmConfigSpec"
_CLUSTER = f"{_BOOT}.clusterConfiguration"
_FORCED = ("spec.rollout.after", "spec.rolloutAfter")
_FIXED = [
    f"{_CLUSTER}.{name}"
    for name in ("controlPlaneEndpoint", "certificatesDir", "caCertificateValidityPeriodDays")
]
_TIMEOUTS = ("nodeDrainTimeout", "nodeVolumeDetachTimeout", "nodeDeletionTimeout")
IN_PLACE = ("metadata", "deletion", "readinessGates", "taints", *_TIMEOUTS)
"""What reaches running Machines, of a control plane or of a deployment."""
FIELDS = Fields(
    harmless=(
        *(f"spec.machineTemplate.{at}{name}.**" for at in ("", "spec.") for name in IN_PLACE),
        *(f"spec.{name}.**" for name in ("rollout.strategy", "rolloutStrategy")),
        *("spec.remediation.**", "spec.remediationStrategy.**"),
        *("spec.machineNaming.**", "spec.machineNamingStrategy.**"),
        *(f"{_CLUSTER}.dns.**", f"{_BOOT}.joinConfiguration.discovery.**"),
        f"{_BOOT}.*.timeouts.controlPlaneComponentHealthCheckSeconds",
    ),
    judged=(
        "spec.version",
        f"{_BOOT}.**",
        *_FORCED,
        *(f"{at}.**" for at in capi.CONTROL_PLANE_TEMPLATES),
    ),
)


def has_stacked_etcd(plane: Manifest) -> bool:
    return not plane.get(f"{_CLUSTER}.etcd.external")


def check_admission(
    old: Manifest | None, new: Manifest, differences: Sequence[Difference]
) -> Iterator[Diagnostic]:
    count = new.get(REPLICAS, int)
    count = 1 if count is None else count
    if count < 1 or (count % 2 == 0 and has_stacked_etcd(new)):
        detail = (
            f"The webhook refuses {count}: it must be above 0, and odd unless etcd is external."
        )
        yield INVALID_COUNT(detail, f"Use {max(count + 1, 1)}.", at=new, field="spec.replicas")
    elif count < 3 and str(read_first(new, *SURGE)) == "0":
        detail = "With a maxSurge of 0, the webhook asks for at least 3."
        yield INVALID_COUNT(detail, "Use 3, or a maxSurge of 1.", at=new, field="spec.replicas")
    if old is None:
        return
    fixed = [format_path(d.steps) for d in differences if any(within(d.steps, at) for at in _FIXED)]
    if has_stacked_etcd(old) != has_stacked_etcd(new):
        fixed.append(f"{_CLUSTER}.etcd")
    for field in fixed[:1]:
        detail = "The webhook refuses the change, and no machine is replaced."
        yield FIXED_FIELD(detail, "Leave it as it is, or make a new cluster.", at=new, field=field)


def _changes_boot(difference: Difference) -> bool:
    """Whether an edit changes how machines boot. Empty and absent are alike, but for taints."""
    steps, values = difference.steps, (difference.before, difference.after)
    is_blank = all(each in (None, [], {}) for each in values) and steps[-1] != "taints"
    return within(steps, _BOOT) and FIELDS.find_effect("", steps) == "judged" and not is_blank


class KubeadmKind(ControlPlaneKind):
    fields = FIELDS

    def rollout(self, change: Change, scope: Scope) -> Rollout | None:
        if not (change.before and change.after):
            return None
        old, new = change.before.primary, change.after.primary
        was, will = (add_v_prefix(each.get(VERSION, str) or "") for each in (old, new))
        running = self.machines(change.before, scope.before)
        fitting = [each.name for each in running if each.name and each.spec.version == will]
        boot = [each.steps for each in change.differences if _changes_boot(each)]
        is_new_template = read_template(old) != read_template(new)
        forced = force_rollout(read_first(old, *_FORCED), read_first(new, *_FORCED), scope.now)
        if was != will and not (fitting and (is_new_template or boot or forced)):
            return Rollout(spared=fitting)
        if forced and not forced.starts:
            return forced
        if was != will or is_new_template or any(s[2:3] != ("initConfiguration",) for s in boot):
            # A Machine tells only its version, so in any other setting an outdated one may fit.
            may_fit = any(m.name in fitting and (m.outdated or was != will) for m in running)
            # Between API versions, the same settings are spelt otherwise.
            is_respelt = old.version != new.version and not is_new_template
            return Rollout(verb="may roll" if may_fit or is_respelt else "rolls")
        return forced or (Rollout(verb="may replace", nodes_replaced=1) if boot else None)

    def outcome(self, change: Change, scope: Scope) -> Outcome:
        outcome, ends = super().outcome(change, scope), change.mode in ("delete", "replace")
        takes_etcd = ends and change.before and has_stacked_etcd(change.before.primary)
        return replace(outcome, data_lost=("etcd",)) if takes_etcd else outcome


KUBEADM_PLANE = KubeadmKind()
