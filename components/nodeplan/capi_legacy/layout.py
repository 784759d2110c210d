"""Where things are in the objects of Cluster API v1alpha1."""

from nodeplan.kinds.deployments.class_deployment import drop_empty_taint_values
from nodeplan.kinds.deployments.classes import ClassReference
from nodeplan.kinds.deployments.layout import (
    MACHINE_SPEC,
    SELECTOR,
    TEMPLATE,
    TEMPLATE_LABELS,
    Layout,
    drop_blanks,
)
from nodeplan.model.manifest import Manifest, peek

GROUP = "cluster.k8s.io"
PROVIDER_SPEC = (*MACHINE_SPEC, "providerSpec")
INLINE = (*PROVIDER_SPEC, "value")
CLASS_REF = (*PROVIDER_SPEC, "valueFrom", "machineClass")
NODE_METADATA = (*MACHINE_SPEC, "metadata")
TAINTS = (*MACHINE_SPEC, "taints")
KUBELET = (*MACHINE_SPEC, "versions", "kubelet")
CLUSTER_LABEL = (*TEMPLATE_LABELS, "cluster.k8s.io/cluster-name")
BLANKABLE = ((*TEMPLATE, "metadata"), NODE_METADATA)


def _respell(manifest: Manifest) -> Manifest:
    manifest = drop_empty_taint_values(manifest, TAINTS)
    manifest = manifest.set(KUBELET, peek(manifest.body, KUBELET) or None)
    return drop_blanks(manifest, (*BLANKABLE, SELECTOR, TAINTS, KUBELET[:-1]))


REFERENCE = ClassReference(
    group=GROUP,
    path=("spec", "providerSpec", "valueFrom", "machineClass"),
    crosses_namespaces=True,
    own_copy=("spec", "providerSpec", "value"),
    machine_fields=("providerSpec",),
)
LAYOUT = Layout(
    revision="machinedeployment.clusters.k8s.io/revision", respell=_respell, drains=None
)
