"""What AKS is known to do when a field changes. A field that is not here may replace nodes."""

from nodeplan.azure.apis import AGENT_POOL
from nodeplan.kinds.fields import CLUSTER_API_ORDERS, KNOWN_CLUSTER_API_ORDERS, Fields

# These two sets decide what a rotated name's hash covers: a change to them renames users' pools.
IMMUTABLE = frozenset(
    {
        "owner",
        "vmSize",
        "type",
        "osType",
        "osDiskSizeGB",
        "osDiskType",
        "kubeletDiskType",
        "availabilityZones",
        "maxPods",
        "scaleSetPriority",
        "scaleSetEvictionPolicy",
        "spotMaxPrice",
        "vnetSubnetReference",
        "podSubnetReference",
        "nodePublicIPPrefixReference",
        "proximityPlacementGroupReference",
        "hostGroupReference",
        "capacityReservationGroupReference",
        "enableNodePublicIP",
        "enableEncryptionAtHost",
        "enableUltraSSD",
        "windowsProfile",
        "kubeletConfig",
        "linuxOSConfig",
        "gpuInstanceProfile",
        "gpuProfile",
    }
)
PROBABLY_IMMUTABLE = frozenset(
    {"creationData", "workloadRuntime", "podIPAllocationMode", "gatewayProfile", "messageOfTheDay"}
)
REIMAGING = (
    "osSKU",
    "enableFIPS",
    "securityProfile.enableVTPM",
    "securityProfile.enableSecureBoot",
    "artifactStreamingProfile.enabled",
    "localDNSProfile",
)
NEW_NODES_ONLY = {
    "nodeInitializationTaints": "taints only the nodes made later",
    "securityProfile.sshAccess": "running nodes keep their SSH access until they are reimaged",
}

_IN_PLACE = (
    *("count", "enableAutoScaling", "minCount", "maxCount", "mode"),
    *("nodeLabels.**", "nodeTaints", "tags.**"),
    "upgradeSettings.maxSurge",
    "upgradeSettings.maxUnavailable",
    "upgradeSettings.drainTimeoutInMinutes",
    "upgradeSettings.nodeSoakDurationInMinutes",
    "upgradeSettings.undrainableNodeBehavior",
    "operatorSpec.**",  # Azure never sees it.
)
_JUDGED = (
    *("azureName", "orchestratorVersion", "powerState.code", "scaleDownMode"),
    *(f"{name}.**" for name in (*IMMUTABLE, *REIMAGING, *NEW_NODES_ONLY)),
    "virtualMachinesProfile.scale.manual.count",
    "virtualMachinesProfile.scale.manual.size",
)
MAY_BE_REFUSED = PROBABLY_IMMUTABLE | {"networkProfile"}
_UNCONFIRMED = (
    *(f"{name}.**" for name in MAY_BE_REFUSED),
    *("enableCustomCATrust", "virtualMachinesProfile.**", "virtualMachineNodesStatus.**"),
)

_REFERENCE = (
    *("apiGroup", "apiVersion", "kind", "name", "namespace"),
    *("uid", "resourceVersion", "fieldPath"),
)
# The Azure controller takes only the count and the version from a MachinePool.
_IGNORED_OF_A_MACHINE = (
    *("bootstrap.dataSecretName", "failureDomain", "providerID", "minReadySeconds"),
    *(f"bootstrap.configRef.{name}" for name in _REFERENCE),
    *("readinessGates.conditionType", "readinessGates.polarity"),
    *("nodeDrainTimeout", "nodeVolumeDetachTimeout", "nodeDeletionTimeout"),
    "deletion.nodeDrainTimeoutSeconds",
    "deletion.nodeVolumeDetachTimeoutSeconds",
    "deletion.nodeDeletionTimeoutSeconds",
)
_JUDGED_OF_A_MACHINE = (
    *("clusterName", "version"),
    *(f"infrastructureRef.{name}" for name in _REFERENCE),
    *(f"taints.{name}" for name in ("key", "value", "effect", "propagation")),
)

_EMBEDDED, _MACHINE = f"{AGENT_POOL[1]}:spec", "spec.template.spec"
FIELDS = Fields(
    orders=(*CLUSTER_API_ORDERS, "serviceoperator.azure.com/*"),
    known_orders=(
        *KNOWN_CLUSTER_API_ORDERS,
        *(f"serviceoperator.azure.com/{name}" for name in ("reconcile-policy", "credential-from")),
    ),
    harmless=(
        *(f"{_EMBEDDED}.{name}" for name in _IN_PLACE),
        *(f"{_MACHINE}.{name}" for name in _IGNORED_OF_A_MACHINE),
        *("spec.replicas", "spec.providerIDList", "spec.failureDomains", "spec.minReadySeconds"),
        "spec.template.metadata.**",
    ),
    judged=(
        *(f"{_EMBEDDED}.{name}" for name in _JUDGED),
        *(f"{_MACHINE}.{name}" for name in _JUDGED_OF_A_MACHINE),
        *("spec.resources.**", "spec.clusterName"),
    ),
    unconfirmed=[f"{_EMBEDDED}.{name}" for name in _UNCONFIRMED],
)
