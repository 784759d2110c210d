"""Where things are in the objects of Cluster API v1alpha1."""

from nodeplan.kinds.deployments.flavour import TEMPLATE, Flavour
from nodeplan.kinds.deployments.selectors import TEMPLATE_LABELS

GROUP = "cluster.k8s.io"
MACHINE_SPEC = (*TEMPLATE, "spec")
PROVIDER_SPEC = (*MACHINE_SPEC, "providerSpec")
INLINE = (*PROVIDER_SPEC, "value")
CLASS_REF = (*PROVIDER_SPEC, "valueFrom", "machineClass")
NODE_METADATA = (*MACHINE_SPEC, "metadata")
TAINTS = (*MACHINE_SPEC, "taints")
CLUSTER_LABEL = (*TEMPLATE_LABELS, "cluster.k8s.io/cluster-name")

CAPI = Flavour(
    group=GROUP,
    reference=("spec", "providerSpec", "valueFrom", "machineClass"),
    crosses_namespaces=True,
    own_copy=("spec", "providerSpec", "value"),
    machine_fields=("providerSpec",),
    revision="machinedeployment.clusters.k8s.io/revision",
)
