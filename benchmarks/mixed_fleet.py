"""A stack's program with pools of four families."""

from nodeplan import Autoscale, azure, gardener, gcp, sidero

OBJECTS_IN_A_SET = 10


def program(sets: int) -> None:
    for n in range(sets):
        sizes: list[int | Autoscale] = [2, Autoscale(min=1, max=9)]
        for name, size in zip("ab", sizes, strict=True):
            azure.AzureASOManagedMachinePool(
                f"{name}{n}",
                namespace="default",
                cluster="weu",
                version="v1.33.2",
                vm_size="Standard_D4s_v5",
                size=size,
                rotate=True,
            )
        hosts = gcp.ComputeNodeTemplate(
            f"t{n}", namespace="default", region="us-central1", node_type="n2-node-80-640"
        )
        gcp.ComputeNodeGroup(
            f"g{n}", namespace="default", zone="us-central1-a", template=hosts, size=2
        )
        machine = gardener.MachineClass(
            f"c{n}",
            namespace="default",
            provider="Example",
            provider_spec={"machineType": "m5.large"},
            secret_ref={"name": "cloud-credentials"},
        )
        for name in "de":
            gardener.MachineDeployment(
                f"{name}{n}", namespace="default", machine_class=machine, size=3
            )
        sidero.ServerClass(f"s{n}", match_labels={"rack": f"r{n}"})
