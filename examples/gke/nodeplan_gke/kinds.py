"""What nodeplan must know about a ContainerNodePool. It derives the rest."""

from collections.abc import Hashable, Iterator

from nodeplan import extending as ext
from nodeplan.diagnostics import Diagnostic, error
from nodeplan_gke.models import Body, ContainerNodePoolArgs

TWO_COUNTS = error("gke-two-counts", "The pool's size is given twice")

_PROJECT = "cnrm.cloud.google.com/project-id"
# Listing what can change, and not what cannot, keeps a field that is set through `extra` safe.
_MUTABLE = ("nodeCount", "autoscaling", "management", "upgradeSettings")
_HARMLESS = (
    *("nodeCount", "management.autoRepair", "management.autoUpgrade"),
    *("autoscaling.minNodeCount", "autoscaling.maxNodeCount"),
    *("upgradeSettings.maxSurge", "upgradeSettings.maxUnavailable"),
)
_DISRUPTIVE = (
    *("version", "nodeLocations", "networkConfig.enablePrivateNodes"),
    *(f"nodeConfig.{name}" for name in ("labels", "taint", "tags", "resourceLabels", "imageType")),
    *(f"nodeConfig.{name}Config" for name in ("kubelet", "linuxNode", "workloadMetadata")),
    *("nodeConfig.loggingVariant", "nodeConfig.fastSocket"),
)


def _is_among(difference: ext.Difference, fields: tuple[str, ...]) -> bool:
    return any(ext.within(difference.steps, f"spec.{field}") for field in fields)


def one_count(unit: ext.Unit, scope: ext.Scope) -> Iterator[Diagnostic]:
    if unit.primary.get("spec.nodeCount") and unit.primary.get("spec.initialNodeCount"):
        detail = "Config Connector creates no pool that has both nodeCount and initialNodeCount."
        yield TWO_COUNTS(detail, "Remove one.", at=unit.key, field="spec.initialNodeCount")


class NodePoolKind(ext.Pool):
    name = "ContainerNodePool"
    family = "gke"
    noun = "node"
    args = ContainerNodePoolArgs
    apis = (
        ext.Api(
            group="container.cnrm.cloud.google.com",
            kind=name,
            plural="containernodepools",
            versions={"v1beta1": Body},
            controller="Config Connector",
        ),
    )
    rules = (one_count,)
    # `forces_replacement` has the rest, but for what GKE may add to the blocks that are mutable.
    fields = ext.Fields(
        harmless=[f"spec.{field}" for field in _HARMLESS],
        judged=[f"spec.{field}.**" for field in _DISRUPTIVE],
    )

    def declared_count(self, unit: ext.Unit) -> int | None:
        pool = unit.primary
        if pool.get("spec.autoscaling.maxNodeCount") or pool.get(
            "spec.autoscaling.totalMaxNodeCount"
        ):
            return None  # The status has no count, so what the autoscaler did is unknown.
        if not (each := pool.get("spec.nodeCount", int)):
            return each
        if not (zones := pool.get("spec.nodeLocations", list)):
            raise ext.Unreadable("spec.nodeLocations")  # The cluster's zones apply.
        return each * len(zones)

    def new_machine(self, unit: ext.Unit, objects: ext.Objects) -> ext.MachineSpec:
        pool = unit.primary
        name = pool.get("spec.nodeConfig.machineType", str)
        spot = bool(pool.get("spec.nodeConfig.spot") or pool.get("spec.nodeConfig.preemptible"))
        return ext.MachineSpec(
            size=ext.size_of_type("gcp", name or ""),
            type=ext.MachineType(name, spot=spot) if name else None,
            version=ext.or_unknown(pool.get, "spec.version", str),
        )

    def forces_replacement(self, difference: ext.Difference, change: ext.Change) -> bool:
        if difference.steps[0] == "spec":
            return not _is_among(difference, _MUTABLE + _DISRUPTIVE)
        return difference.steps == ("metadata", "annotations", _PROJECT)

    def rollout(self, change: ext.Change, scope: ext.Scope) -> ext.Rollout | None:
        if any(_is_among(difference, _DISRUPTIVE) for difference in change.differences):
            return ext.Rollout(verb="may recreate")
        return None

    def cloud_name(self, unit: ext.Unit, objects: ext.Objects) -> tuple[Hashable, ...]:
        pool = unit.primary
        project = pool.annotation(_PROJECT) or unit.key.namespace
        cluster = pool.get("spec.clusterRef.name", str) or pool.get("spec.clusterRef.external", str)
        name = pool.get("spec.resourceID", str) or unit.key.name
        return project, pool.get("spec.location", str), cluster, name

    def renamed(self, unit: ext.Unit, suffix: str) -> ext.Unit:
        pool = unit.primary
        for path in ("metadata.name", "spec.resourceID"):
            if name := pool.get(path, str):
                pool = pool.set(path, ext.suffixed(name, suffix, limit=39))
        return unit.with_object(pool)

    def retirement_steps(self, unit: ext.Unit) -> list[str]:
        return [f"Cordon and drain the nodes of {unit.key.name}."]

    def readiness(self, unit: ext.Unit, live: ext.Objects, *, rotating: bool) -> ext.Readiness:
        pool = live.get(unit.key) or unit.primary
        conditions = pool.get("status.conditions", list) or ()
        ready = next((each for each in conditions if each.get("type") == "Ready"), None)
        if not ready or pool.get("status.observedGeneration") != pool.get("metadata.generation"):
            return ext.Readiness("waiting", "Config Connector has not reported on this change")
        if ready.get("status") == "True":
            return ext.READY
        return ext.Readiness("waiting", f"{ready.get('reason')}: {ready.get('message')}")


KINDS = (NodePoolKind(),)
