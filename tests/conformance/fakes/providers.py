"""Infrastructure, bootstrap and control plane providers, to Cluster API's v1beta1 contract."""

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Resource
from nodeplan_cli.sandbox.simulated.cloud import CloudResource
from nodeplan_cli.sandbox.simulated.objects import dig, find_owner, is_deleting
from tests.conformance.fakes import kubeadm, nodes

MANAGER = "fake-provider"

MACHINE = Resource("cluster.x-k8s.io/v1beta2", "Machine", "machines")
VM = Resource("infrastructure.cluster.x-k8s.io/v1beta2", "AWSMachine", "awsmachines")
CONFIG = Resource("bootstrap.cluster.x-k8s.io/v1beta2", "KubeadmConfig", "kubeadmconfigs")
NETWORK = Resource(VM.api_version, "AWSCluster", "awsclusters")
KINDS = (
    *(VM, CONFIG, NETWORK),
    *(
        Resource(r.api_version, f"{r.kind}Template", f"{r.plural[:-1]}templates")
        for r in (VM, CONFIG, NETWORK)
    ),
)

_FINALIZER = "fake-provider.cluster.x-k8s.io/vm"


def reconcile_vm(work):
    """A machine is in service from its boot until its Machine is marked for deletion."""
    labels = work.obj["metadata"]["labels"]
    is_plane = "cluster.x-k8s.io/control-plane" in labels
    name = labels[f"cluster.x-k8s.io/{'cluster' if is_plane else 'deployment'}-name"]
    identity = f"/aws/{work.namespace}/{name}"
    vm = work.cloud.find_machine(identity, work.name)
    if work.deleting:
        if vm:
            node = work.get(nodes.NODE, work.name)
            work.cloud.lose(identity, vm, drained=bool(dig(node, "spec.unschedulable")))
        work.release(_FINALIZER)
        return
    machine = work.get(MACHINE, find_owner(work.obj, "Machine"))
    if is_deleting(machine) and vm:
        work.cloud.set_ready(identity, vm, False)
    if is_deleting(machine) or dig(machine, "spec.bootstrap.dataSecretName") is None:
        return

    work.hold(_FINALIZER)
    size = work.spec.get("instanceType", "")
    template = work.obj["metadata"]["annotations"]["cluster.x-k8s.io/cloned-from-name"]
    names = (name, size, template)
    if not vm:
        if failure := work.knobs.find_failure(*names):
            work.report({"failureReason": "CreateError", "failureMessage": failure})
            return
        work.cloud.save(CloudResource.of_pool(identity, "MachineDeployment", work.namespace, name))
        vm = work.cloud.launch(identity, size, template, ready=False, name=work.name)
    provider_id = f"fake://{identity}/{work.name}"
    work.edit({"spec": {"providerID": provider_id}})
    work.report({"ready": True})
    if not (vm.ready or work.knobs.selects("unready", *names)) and work.has_finished(
        "boot", *names
    ):
        work.cloud.set_ready(identity, vm, True)
        vm = vm._replace(ready=True)
    if vm.ready:
        node = nodes.register(work, work.name, provider_id)
        if is_plane:
            kubeadm.join(work, node)


def reconcile_network(work):
    work.report({"ready": True})


def reconcile_config(work):
    if not work.deleting:
        # Without it, KubeadmControlPlane would ask the Node for its certificate.
        expiry = {"machine.cluster.x-k8s.io/certificates-expiry": "2099-01-01T00:00:00Z"}
        work.edit({"metadata": {"annotations": expiry}})
        work.report({"ready": True, "dataSecretName": "boot"})


def reconcile_control_plane(work):
    up = dict.fromkeys(("ready", "initialized", "externalManagedControlPlane"), True)
    work.report(up | {"version": work.spec["version"]})


CONTROLLERS = {
    VM: reconcile_vm,
    CONFIG: reconcile_config,
    NETWORK: reconcile_network,
    resources.CONTROL_PLANE: reconcile_control_plane,
}
