"""One AKS pool as a whole, though its settings are spread over three objects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar, overload

from nodeplan.azure.apis import (
    AGENT_POOL,
    CLUSTER,
    CONTROL_PLANE,
    INFRA,
    MACHINE_POOL,
    MANAGED_CLUSTER,
)
from nodeplan.kinds import autoscalers
from nodeplan.kinds.protocol import Change, Unit
from nodeplan.model import marks
from nodeplan.model.diagnostics import Code, Diagnostic
from nodeplan.model.manifest import (
    FieldPath,
    Key,
    Manifest,
    Steps,
    Unreadable,
    dig,
    format_path,
    parse_path,
    peek,
)
from nodeplan.model.objects import GroupKind, Objects
from nodeplan.model.values import Struct

T = TypeVar("T")
Found = Iterator[Diagnostic]

PAUSED = "cluster.x-k8s.io/paused"
SCALER, AKS_SCALER = autoscalers.MANAGED_BY, autoscalers.AKS_SCALER
POLICY = "serviceoperator.azure.com/reconcile-policy"
DETACH = "detach-on-delete"
TOPOLOGY_OWNED = "topology.cluster.x-k8s.io/owned"
CREDENTIAL = "serviceoperator.azure.com/credential-from"
ROTATE_ON = ("metadata", "annotations", "nodeplan/rotate-on")

REPLICAS = "spec.replicas"
VERSION = "spec.template.spec.version"
INFRA_REF = "spec.template.spec.infrastructureRef"


def read_group_kind(resource: Any) -> GroupKind:
    """The group and kind of an embedded object."""
    group = (dig(resource, "apiVersion", str) or "").rpartition("/")[0]
    return group, dig(resource, "kind", str) or ""


def list_resources(holder: Manifest) -> list[Any]:
    return holder.get("spec.resources", list) or []


def read_embedded_key(resource: Any, infra: Manifest) -> Key:
    name = dig(resource, "metadata.name", str) or ""
    return Key(*read_group_kind(resource), infra.key.namespace, name)


def list_embedded_keys(infra: Manifest) -> Iterator[Key]:
    """The objects that the controller makes from `spec.resources`, in its order."""
    return (read_embedded_key(resource, infra) for resource in list_resources(infra))


def index_agent_pools(infra: Manifest) -> Iterator[int]:
    """Where agent pools stand in `spec.resources`. The controller manages the first."""
    kinds = map(read_group_kind, list_resources(infra))
    return (index for index, kind in enumerate(kinds) if kind == AGENT_POOL)


def list_infra_keys(machine_pool: Manifest) -> list[Key]:
    """The infra object that a MachinePool names; none if it is another provider's."""
    name = machine_pool.get(f"{INFRA_REF}.name", str)
    if not name or machine_pool.get(f"{INFRA_REF}.kind") != INFRA.kind:
        return []
    return [Key(*INFRA.group_kind, machine_pool.key.namespace, name)]


def identify_cluster(namespace: str | None, agent_pool: Any) -> tuple[Hashable, ...]:
    """A value that tells apart the AKS clusters of agent pools, embedded or live."""
    arm_id = dig(agent_pool, "spec.owner.armId", str)
    name = dig(agent_pool, "spec.owner.name", str)
    return (None, arm_id.lower()) if arm_id else (namespace, name)


def read_azure_name(agent_pool: Any) -> str:
    return dig(agent_pool, "spec.azureName", str) or dig(agent_pool, "metadata.name", str) or ""


def find_ready_condition(agent_pool: Manifest) -> Mapping[str, Any]:
    """The Ready condition; empty until the operator has seen the current generation."""
    generation = agent_pool.get("metadata.generation", int) or 0
    conditions = agent_pool.get("status.conditions", list) or ()
    found: Mapping[str, Any] = next((c for c in conditions if dig(c, "type") == "Ready"), {})
    return found if found.get("observedGeneration", 0) >= generation else {}


def has_failed(agent_pool: Manifest) -> bool:
    condition = find_ready_condition(agent_pool)
    return condition.get("status") != "True" and condition.get("severity") == "Error"


class AksPool(Struct, frozen=True, dict=True):
    """An infra object and its MachinePool. With no agent pool in it, reads raise Unreadable."""

    infra: Manifest
    machine_pool: Manifest | None = None

    @classmethod
    def of(cls, unit: Unit, objects: Objects | None = None) -> AksPool:
        """A unit's pool. Given `objects`, a MachinePool that it lacks is looked for there."""
        found = unit.find(MACHINE_POOL.kind)
        if found is None and objects is not None:
            found = next(iter(find_machine_pools(unit.key, objects)), None)
        return cls(unit.primary, found)

    def find_live(self, live: Objects) -> AksPool | None:
        """The pool of the same name in the cluster."""
        infra = live.get(self.infra.key)
        return AksPool(infra, *find_machine_pools(infra.key, live)[:1]) if infra else None

    @cached_property
    def root(self) -> Steps:
        """The path to the embedded agent pool."""
        index = next(index_agent_pools(self.infra), None)
        if index is None:
            raise Unreadable("spec.resources")
        return ("spec", "resources", index)

    @property
    def embedded(self) -> Any:
        return self.infra.get(self.root)

    @property
    def agent_pool_version(self) -> str:
        return str(self.embedded["apiVersion"]).rpartition("/")[2]

    @property
    def agent_pool_key(self) -> Key:
        return read_embedded_key(self.embedded, self.infra)

    @property
    def others(self) -> list[Any]:
        """The embedded objects other than the agent pool."""
        resources, index = list_resources(self.infra), self.root[-1]
        return [resource for at, resource in enumerate(resources) if at != index]

    def locate(self, field: FieldPath) -> Steps:
        """The path, in the infra object, of a field of the agent pool's spec."""
        return (*self.root, "spec", *parse_path(field))

    @overload
    def get(self, field: FieldPath) -> Any: ...
    @overload
    def get(self, field: FieldPath, expected: type[T]) -> T | None: ...
    def get(self, field: FieldPath, expected: type = object) -> Any:
        """A field of the agent pool's spec."""
        return self.infra.get(self.locate(field), expected)

    def report(self, code: Code, field: FieldPath, detail: str, fix: str) -> Diagnostic:
        """A diagnostic about a field of the agent pool's spec."""
        return code(detail, fix, at=self.infra, field=format_path(self.locate(field)))

    def locate_annotation(self, name: str) -> Steps:
        return (*self.root, "metadata", "annotations", name)

    def annotation(self, name: str) -> str | None:
        return self.infra.get(self.locate_annotation(name), str)

    @property
    def azure_name(self) -> str:
        return read_azure_name(self.embedded)

    @property
    def aks_cluster(self) -> tuple[Hashable, ...]:
        return identify_cluster(self.infra.key.namespace, self.embedded)

    @property
    def cloud_name(self) -> tuple[Hashable, ...]:
        return (*self.aks_cluster, self.azure_name)

    @property
    def states_size(self) -> bool:
        return self.infra.annotation(marks.NODE_SIZE) is not None

    @property
    def rotates_on_version(self) -> bool:
        return bool(peek(self.infra.body, ROTATE_ON) == "version")

    @property
    def is_system(self) -> bool:
        return self.get("mode", str) == "System"

    @property
    def is_windows(self) -> bool:
        return self.get("osType", str) == "Windows"

    @property
    def is_spot(self) -> bool:
        return self.get("scaleSetPriority", str) == "Spot"

    @property
    def is_stopped(self) -> bool:
        return self.get("powerState.code", str) == "Stopped"

    @property
    def is_autoscaled(self) -> bool:
        return bool(self.get("enableAutoScaling", bool))

    @property
    def limits(self) -> tuple[int, int] | None:
        """The autoscaler's minimum and maximum."""
        if not self.is_autoscaled:
            return None
        low, high = self.get("minCount", int), self.get("maxCount", int)
        if low is None or high is None:
            raise Unreadable("minCount")
        return low, high

    @property
    def scaler(self) -> str | None:
        """What the MachinePool says manages its count."""
        return self.machine_pool.annotation(SCALER) if self.machine_pool else None

    @property
    def outside_scaler(self) -> str | None:
        """What scales the pool, if that is neither its author nor AKS."""
        return None if self.scaler == AKS_SCALER else self.scaler

    @property
    def is_scaled_outside(self) -> bool:
        return self.machine_pool is not None and autoscalers.is_scaled(self.machine_pool)

    @property
    def any_limits(self) -> tuple[int, int] | None:
        """The range of the AKS autoscaler, or else of Cluster API's."""
        companion = self.machine_pool
        return self.limits or (autoscalers.read_annotated_range(companion) if companion else None)

    @property
    def is_fixed(self) -> bool:
        return not self.is_autoscaled and not self.is_scaled_outside

    @property
    def stated_replicas(self) -> int | None:
        return self.machine_pool.get(REPLICAS, int) if self.machine_pool else None

    @property
    def replicas(self) -> int | None:
        """What the MachinePool asks for, or else what a new pool starts at."""
        if self.machine_pool is None or self.stated_replicas is not None:
            return self.stated_replicas
        return self.any_limits[0] if self.any_limits else 1

    @property
    def has_profile(self) -> bool:
        """Whether a scale profile gives its sizes and counts, as for the type VirtualMachines."""
        return self.get("virtualMachinesProfile.scale", dict) is not None

    @property
    def profile(self) -> Counter[str] | None:
        """The count that it asks for of each VM size; None unless its profile fixes all."""
        scale = self.get("virtualMachinesProfile.scale", dict)
        if scale is None or dig(scale, "autoscale"):
            return None
        return self.count_by_size(dig(scale, "manual", list) or ())

    @staticmethod
    def count_by_size(groups: Iterable[Any]) -> Counter[str]:
        """Adds up groups of VMs. Where Azure may pick from several sizes, the size is ""."""
        sizes: Counter[str] = Counter()
        for group in groups:
            choices = dig(group, "sizes", list) or [dig(group, "size")]
            size = dig(choices, (0,), str) if len(choices) == 1 else None
            sizes[size or ""] += dig(group, "count", int) or 0
        return sizes

    @property
    def count(self) -> int | None:
        """How many nodes it asks to run."""
        if self.is_stopped:
            return 0
        if self.has_profile:
            return None if self.profile is None else self.profile.total()
        return self.replicas

    @property
    def pinned_version(self) -> str | None:
        """The MachinePool's version, as Azure spells it."""
        version = self.machine_pool.get(VERSION, str) if self.machine_pool else None
        return version and version.removeprefix("v")

    @property
    def version(self) -> str | None:
        return self.pinned_version or self.get("orchestratorVersion", str)

    def report_version(self, code: Code, detail: str, fix: str) -> Diagnostic:
        if self.pinned_version:
            return code(detail, fix, at=self.machine_pool, field=VERSION)
        return self.report(code, "orchestratorVersion", detail, fix)

    def read_status(self, live: Objects, field: FieldPath, expected: type[T]) -> T | None:
        """A field of the live agent pool's status, which holds what Azure last said."""
        agent_pool = live.get(self.agent_pool_key)
        return agent_pool.get(("status", *parse_path(field)), expected) if agent_pool else None

    def read_version(self, live: Objects) -> str | None:
        """The version that Azure says the nodes run."""
        current = self.read_status(live, "currentOrchestratorVersion", str)
        return current or self.read_status(live, "orchestratorVersion", str)

    @property
    def cluster_key(self) -> Key | None:
        name = self.machine_pool.get("spec.clusterName", str) if self.machine_pool else None
        return Key(*CLUSTER, self.infra.key.namespace, name) if name else None

    def find_cluster(self, objects: Objects) -> Manifest | None:
        return objects.get(key) if (key := self.cluster_key) else None

    def find_vm_size(self, objects: Objects) -> str | None:
        """The size that runs, for a live pool; the one that is asked for, for a declared one."""
        asked, reported = self.get("vmSize", str), self.read_status(objects, "vmSize", str)
        return (reported or asked) if self.infra.get("status") is not None else (asked or reported)

    def find_control_plane(self, objects: Objects) -> Manifest | None:
        """The control plane that the Cluster names or, with none at hand, the one named like it."""
        if (key := self.cluster_key) is None:
            return None
        cluster = objects.get(key)
        name = cluster.get("spec.controlPlaneRef.name", str) if cluster else None
        return objects.get(Key(*CONTROL_PLANE, key.namespace, name or key.name))

    def find_managed_cluster(self, objects: Objects) -> Any:
        """The ManagedCluster that its control plane embeds, if that is at hand."""
        plane = self.find_control_plane(objects)
        embedded = list_resources(plane) if plane else ()
        return next((each for each in embedded if read_group_kind(each) == MANAGED_CLUSTER), None)


def list_sides(change: Change) -> list[AksPool | None]:
    """The pool before a change and after it."""
    return [AksPool.of(unit) if unit else None for unit in (change.before, change.after)]


def find_paused(pool: AksPool, objects: Objects) -> Manifest | None:
    """The object that stops the Azure controller from acting on this pool."""
    cluster = pool.find_cluster(objects)
    if cluster and cluster.get("spec.paused", bool):
        return cluster
    return pool.infra if pool.infra.annotation(PAUSED) is not None else None


def find_embedders(embedded: Key, objects: Objects) -> Sequence[Manifest]:
    """The infra objects that have this object in `spec.resources`."""
    return objects.index(*INFRA.group_kind, list_embedded_keys).get(embedded, ())


def find_machine_pools(infra: Key, objects: Objects) -> Sequence[Manifest]:
    return objects.index(*MACHINE_POOL.group_kind, list_infra_keys).get(infra, ())
