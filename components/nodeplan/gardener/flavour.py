"""Where things are in Gardener's objects."""

from nodeplan.kinds.deployments.flavour import TEMPLATE, Flavour

GROUP = "machine.sapcloud.io"
SECRET_REFS = ("secretRef", "credentialsSecretRef")
MACHINE_SPEC = (*TEMPLATE, "spec")
CLASS_REF = (*MACHINE_SPEC, "class")
NODE_TEMPLATE = (*MACHINE_SPEC, "nodeTemplate")
TAINTS = (*NODE_TEMPLATE, "spec", "taints")
PACE_BLOCKS = {"RollingUpdate": "rollingUpdate", "InPlaceUpdate": "inPlaceUpdate"}

GARDENER = Flavour(
    group=GROUP,
    reference=("spec", "class"),
    crosses_namespaces=False,
    machine_fields=("provider", "providerSpec", *SECRET_REFS),
    revision="deployment.kubernetes.io/revision",
)
