"""Two pools of the sandbox's Cluster fleet/prod-weu. Change `instanceType` to see a rollout."""

from nodeplan import Autoscale
from nodeplan.capi import MachineDeployment, Template
from nodeplan.sidero import MetalMachineTemplate, ServerClass

NAMESPACE, CLUSTER, VERSION = "fleet", "prod-weu", "v1.33.2"

talos = Template(
    "worker",
    namespace=NAMESPACE,
    kind="TalosConfigTemplate",
    api_version="bootstrap.cluster.x-k8s.io/v1alpha3",
    spec={"generateType": "worker"},
)

MachineDeployment(
    "web",
    namespace=NAMESPACE,
    cluster=CLUSTER,
    version=VERSION,
    size=Autoscale(min=2, max=10),
    node_drain_timeout="10m",
    bootstrap=talos,
    infrastructure=Template(
        "web",
        namespace=NAMESPACE,
        kind="AWSMachineTemplate",
        api_version="infrastructure.cluster.x-k8s.io/v1beta2",
        spec={"instanceType": "m5.large"},
    ),
)

compute = ServerClass("compute", match_labels={"role": "compute", "env": "dev"})
MachineDeployment(
    "compute",
    namespace=NAMESPACE,
    cluster=CLUSTER,
    version=VERSION,
    size=2,
    # The class has two servers and no spare, so a rollout frees one before it takes one.
    max_surge=0,
    max_unavailable=1,
    bootstrap=talos,
    infrastructure=MetalMachineTemplate("compute", namespace=NAMESPACE, server_class=compute),
)
