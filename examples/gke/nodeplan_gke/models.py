"""The fields that most pools use. Any other field of the CRD can be set through `extra`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Required, TypedDict

from nodeplan.extending import CommonArgs, Count, Input, PoolArgs, Range, RotatingArgs, Wire


class ResourceRef(TypedDict, total=False):
    """Another object by `name` and `namespace`, or a resource in GCP by `external`."""

    name: Input[str]
    namespace: Input[str]
    external: Input[str]


class Autoscaling(TypedDict):
    """The limits for each zone."""

    min_node_count: Count
    max_node_count: Count


class NodeConfig(TypedDict, total=False):
    machine_type: Input[str]
    disk_size_gb: Annotated[Input[int], Range(10)]
    spot: Input[bool]
    labels: Input[Mapping[str, Input[str]]]
    node_group_ref: ResourceRef


class Spec(TypedDict, total=False):
    cluster_ref: Required[ResourceRef]
    location: Required[Input[str]]
    node_locations: Input[Sequence[Input[str]]]
    node_count: Count
    """For each zone."""
    initial_node_count: Count
    autoscaling: Autoscaling
    version: Input[str]
    node_config: NodeConfig
    resource_id: Annotated[Input[str], Wire("resourceID")]


class Body(TypedDict):
    spec: Spec


class ContainerNodePoolArgs(Spec, CommonArgs, PoolArgs, RotatingArgs, total=False):
    namespace: str
