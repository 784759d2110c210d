from nodeplan import Autoscale, capi, capi_legacy
from nodeplan.azure import AzureASOManagedMachinePool
from nodeplan.gardener import MachineClass, MachineDeployment
from nodeplan.gcp import ComputeNodeGroup, ComputeNodeTemplate
from nodeplan.karpenter import EC2NodeClass, NodePool
from nodeplan.sidero import MetalMachineTemplate, ServerClass

here = {"namespace": "release-0-3-0"}
rotating = {"rotate": True, **here}
spec = {"flavor": "large"}

AzureASOManagedMachinePool(
    "batch",
    cluster="weu",
    version="v1.33.2",
    vm_size="Standard_D8s_v5",
    size=Autoscale(min=2, max=20),
    **rotating,
)
n2 = ComputeNodeTemplate("n2", region="us-central1", node_type="n2-node-80-640", **rotating)
ComputeNodeGroup("licensed", zone="us-central1-a", template=n2, size=2, **rotating)
large = MachineClass(
    "large", provider="OpenStack", provider_spec=spec, secret_ref={"name": "boot"}, **rotating
)
MachineDeployment("web", machine_class=large, size=2, **here)
old = capi_legacy.MachineClass("old", provider_spec=spec, **rotating)
capi_legacy.MachineDeployment(
    "workers", machine_class=old, size=1, versions={"kubelet": "v1.14.4"}, **here
)
storage = ServerClass("release-0-3-0", match_labels={"role": "storage"})

AzureASOManagedMachinePool(
    "green",
    cluster="weu",
    version="v1.33.2",
    vm_size="Standard_D4s_v5",
    size=1,
    rotate_on_version=True,
    **rotating,
)
talos = capi.Template(
    "talos",
    kind="TalosConfigTemplate",
    api_version="bootstrap.cluster.x-k8s.io/v1alpha3",
    spec={"generateType": "worker"},
    **here,
)
aws = capi.Template(
    "aws",
    kind="AWSMachineTemplate",
    api_version="infrastructure.cluster.x-k8s.io/v1beta2",
    spec={"instanceType": "m5.large"},
    **here,
)
joining = {"cluster": "weu", "version": "v1.33.2", "bootstrap": talos, **here}
capi.MachineDeployment("cloud", infrastructure=aws, size=Autoscale(min=1, max=3), **joining)
metal = MetalMachineTemplate("metal", server_class=storage, **here)
capi.MachineDeployment("metal", infrastructure=metal, size=0, **joining)

capi.ClusterVersion("weu", version="v1.33.2", **here)
standard = EC2NodeClass(
    "release-0-3-0",
    role="nodes",
    ami_selector_terms=[{"alias": "al2023@v20250807"}],
    subnet_selector_terms=[{"tags": {"karpenter.sh/discovery": "weu"}}],
    security_group_selector_terms=[{"id": "sg-0a1b2c"}],
)
arm = {"key": "kubernetes.io/arch", "operator": "In", "values": ["arm64"]}
NodePool("release-0-3-0", node_class=standard, requirements=[arm])
