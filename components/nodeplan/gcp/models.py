"""The fields of node groups and node templates."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal, Required, TypedDict

from nodeplan.model.args import Autoscale, CommonArgs, PoolArgs, RolloutArgs, RotatingArgs
from nodeplan.model.manifest import Key
from nodeplan.model.schema import Input, Pattern, Range, Wire

Hosts = Annotated[Input[int], Range(0, 100)]
Amount = Annotated[Input[str], Pattern(r"\d+|any", 'digits or "any"')]


class ResourceRef(TypedDict, total=False):
    """Another resource: its object in the cluster, or its name in GCP."""

    name: Input[str]
    """The object's name."""
    namespace: Input[str]
    """The object's namespace, if it is not this one's."""
    external: Input[str]
    """In place of an object: a project's ID, or projects/P/regions/R/nodeTemplates/N."""


class TemplateComponent:
    """Stands for the component `ComputeNodeTemplate`, which itself needs these models."""


if TYPE_CHECKING:
    TemplateRef = TemplateComponent | Input[str] | ResourceRef
else:
    TemplateRef = Key | str | ResourceRef


class AutoscalingPolicy(TypedDict, total=False):
    """How GCP adds and removes hosts. `size=Autoscale(...)` fills this in."""

    mode: Input[Literal["OFF", "ON", "ONLY_SCALE_OUT"]]
    """ON also removes empty hosts; ONLY_SCALE_OUT never removes one."""
    min_nodes: Hosts
    """The fewest hosts; 0 by default."""
    max_nodes: Hosts
    """The most hosts; needed unless the mode is OFF."""


class MaintenanceWindow(TypedDict, total=False):
    """The four hours of the day in which maintenance may begin."""

    start_time: Required[Input[str]]
    """00:00, 04:00, 08:00, 12:00, 16:00 or 20:00, in UTC."""


class SharedProject(TypedDict, total=False):
    """A project that may run VMs on the group. Both fields name that one project."""

    id_ref: Required[Input[ResourceRef]]
    """The project, as the entry's key."""
    project_id_ref: Required[Input[ResourceRef]]
    """The project again, as the entry's value."""


class ShareSettings(TypedDict, total=False):
    """Who may run VMs on the group."""

    share_type: Required[Input[Literal["LOCAL", "ORGANIZATION", "SPECIFIC_PROJECTS"]]]
    """Its own project, the whole organization, or the projects listed."""
    project_map: Input[Sequence[SharedProject]]
    """For SPECIFIC_PROJECTS: up to 100 projects of the same organization."""


class NodeTypeFlexibility(TypedDict, total=False):
    """Lower bounds, from which GCP picks the smallest node type."""

    cpus: Amount
    """vCPUs, as text, or "any"."""
    memory: Amount
    """Memory in MB, as text, or "any"."""
    local_ssd: Input[str]
    """Has no effect: it is never sent to GCP."""


class ServerBinding(TypedDict, total=False):
    """Which physical server a host returns on after maintenance."""

    type: Required[Input[Literal["RESTART_NODE_ON_ANY_SERVER", "RESTART_NODE_ON_MINIMAL_SERVERS"]]]
    """Any server (the default), or the same one where possible, as per-core licences need."""


class ResourceFields(TypedDict, total=False):
    description: Input[str]
    """Free text. Like the other fields, it cannot be changed in place."""
    resource_id: Annotated[Input[str], Wire("resourceID")]
    """The name in GCP; by default, the object's name."""


class GroupFields(ResourceFields, total=False):
    zone: Required[Input[str]]
    """Where the hosts are, such as us-central1-a. It must be in the template's region."""
    initial_size: Hosts
    """Hosts to start with. Unlike a fixed `size`, the real count may move away from it."""
    autoscaling_policy: Input[AutoscalingPolicy]
    """The autoscaler's settings. Beside `size=Autoscale(...)`, give only the mode."""
    maintenance_policy: Input[Literal["DEFAULT", "RESTART_IN_PLACE", "MIGRATE_WITHIN_NODE_GROUP"]]
    """In maintenance, VMs move to any host, restart on theirs, or move within the group."""
    maintenance_window: Input[MaintenanceWindow]
    """When maintenance may begin; by default, at any time."""
    share_settings: Input[ShareSettings]
    """Who may run VMs on the hosts; by default, only their own project."""


class GroupSpec(GroupFields, total=False):
    node_template_ref: Required[ResourceRef]
    """The template that new hosts are made from."""
    size: Hosts
    """A fixed number of hosts."""


class TemplateSpec(ResourceFields, total=False):
    region: Required[Input[str]]
    """Where groups can use the template, such as us-central1."""
    node_type: Input[str]
    """The kind of host, such as n2-node-80-640 (80 vCPUs, 640 GB)."""
    node_type_flexibility: Input[NodeTypeFlexibility]
    """In place of `node_type`: let GCP choose one."""
    cpu_overcommit_type: Input[Literal["NONE", "ENABLED"]]
    """Whether VMs may share a host's spare CPU time; NONE by default."""
    server_binding: Input[ServerBinding]
    """Which physical server a host returns on after maintenance."""


class GroupObject(TypedDict):
    spec: GroupSpec


class TemplateObject(TypedDict):
    spec: TemplateSpec


class ConnectorArgs(CommonArgs, RotatingArgs, total=False):
    namespace: str
    """The object's namespace; "default" if not given."""
    project: Input[str]
    """The GCP project's ID; by default, the one that Config Connector gives the namespace."""
    keep_cloud_resource: bool
    """Leave the resource in GCP when the object is deleted. It counts once it is applied."""


class ComputeNodeGroupArgs(GroupFields, ConnectorArgs, PoolArgs, RolloutArgs, total=False):
    template: Required[TemplateRef]
    """What hosts are made from: a component, an object's name, or a path or link in GCP."""
    size: Hosts | Autoscale
    """A fixed number of hosts, or a range for GCP's autoscaler. Changing it makes a new group."""


class ComputeNodeTemplateArgs(TemplateSpec, ConnectorArgs, total=False):
    pass
