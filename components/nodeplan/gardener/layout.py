"""Where things are in Gardener's objects."""

from nodeplan.gardener.models import MachineFields
from nodeplan.kinds.deployments.class_deployment import drop_empty_taint_values
from nodeplan.kinds.deployments.classes import ClassReference
from nodeplan.kinds.deployments.layout import (
    HASH_LABEL,
    MACHINE_SPEC,
    SELECTOR,
    TEMPLATE,
    Layout,
    drop_blanks,
)
from nodeplan.model.durations import normalize_duration
from nodeplan.model.manifest import Manifest, peek
from nodeplan.model.schema import read_shape

GROUP = "machine.sapcloud.io"
SECRET_REFS = ("secretRef", "credentialsSecretRef")
CLASS_REF = (*MACHINE_SPEC, "class")
NODE_TEMPLATE = (*MACHINE_SPEC, "nodeTemplate")
TAINTS = (*NODE_TEMPLATE, "spec", "taints")
BLANKABLE = ((*TEMPLATE, "metadata"), NODE_TEMPLATE)

_SETTINGS = [
    name for name in read_shape(MachineFields).index_fields(wire=True) if name != "providerID"
]
_DROPPED_WHEN_FALSY = (
    (*CLASS_REF, "apiGroup"),
    (*MACHINE_SPEC, "providerID"),
    (*NODE_TEMPLATE, "spec", "unschedulable"),
)


def _respell(manifest: Manifest) -> Manifest:
    manifest = drop_empty_taint_values(manifest, TAINTS)
    for path in ((*MACHINE_SPEC, name) for name in _SETTINGS if name.endswith("Timeout")):
        manifest = manifest.set(path, normalize_duration(peek(manifest.body, path)))
    for path in _DROPPED_WHEN_FALSY:
        manifest = manifest.set(path, peek(manifest.body, path) or None)
    return drop_blanks(manifest, (*BLANKABLE, SELECTOR))


REFERENCE = ClassReference(
    group=GROUP,
    path=("spec", "class"),
    crosses_namespaces=False,
    machine_fields=("provider", "providerSpec", *SECRET_REFS),
)
LAYOUT = Layout(
    revision="deployment.kubernetes.io/revision",
    rolling=(TEMPLATE, ("spec", "rollbackTo")),
    in_place=(HASH_LABEL, (*CLASS_REF, "kind"), *((*MACHINE_SPEC, name) for name in _SETTINGS)),
    respell=_respell,
    default_replicas=0,
    # Older controllers keep the name in the status.
    node_name=("metadata.labels.node", "status.node"),
    skip_drain=("metadata", "labels", "force-deletion"),
    skip_drain_values=("1", "t", "T", "true", "True", "TRUE"),
    drain_timeout=(*MACHINE_SPEC, "drainTimeout"),
    default_drain_timeout="2h",
)
