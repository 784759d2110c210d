"""The labels and taints with which a Cluster API deployment's Nodes join."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.deployments.layout import MACHINE_SPEC, TEMPLATE_LABELS
from nodeplan.kinds.nodes import NewNode, Taint, fingerprint, read_labels, read_taints
from nodeplan.model.manifest import Manifest, Unreadable, dig, is_known
from nodeplan.model.objects import Objects

# Of a Machine's labels, the controller copies only these to its Node.
_COPIED = re.compile(
    r"(node-role\.kubernetes\.io|([^/]+\.)?(node-restriction\.kubernetes|node\.cluster\.x-k8s)\.io)"
    r"(/.*)?"
)
_REGISTRATION = "joinConfiguration.nodeRegistration"
# Those of kubeadm, EKS, nodeadm, RKE2, k3s and k0s.
_KUBELET_ARGUMENTS = (
    *(f"{_REGISTRATION}.kubeletExtraArgs", "kubeletExtraArgs", "kubelet.flags"),
    *("agentConfig.kubelet.extraArgs", "agentConfig.kubeletArgs", "args"),
)


def describe_node(deployment: Manifest, objects: Objects) -> NewNode:
    machine, boot = (capi.read_settings(deployment, path, objects) for path in capi.REFS)
    labels = deployment.get(TEMPLATE_LABELS, dict) or {}
    copied = read_labels({key: labels[key] for key in labels if _COPIED.fullmatch(key)})
    flagged = _list_items(boot, "nodeLabels", "node-labels", "labels")
    pairs = (each.partition("=") for each in flagged)
    taints = deployment.get((*MACHINE_SPEC, "taints"), list) or ()
    once = [each for each in taints if dig(each, "propagation") == "OnInitialization"]
    return NewNode(
        labels={key.strip(): value.strip() for key, _, value in pairs} | copied,
        taints=read_taints(each for each in taints if each not in once),
        join_taints=(
            *read_taints(dig(boot, f"{_REGISTRATION}.taints", list)),
            *map(Taint.parse, _list_items(boot, "nodeTaints", "register-with-taints", "taints")),
            *read_taints(once),
        ),
        machine=machine and fingerprint([machine, boot]),
        relabels=True,
    )


def _list_items(boot: Any, agent_field: str, *flags: str) -> Iterator[str]:
    """The items of RKE2's or k3s's own list, and of the kubelet flags with these names."""
    texts = [*(dig(boot, ("agentConfig", agent_field), list) or ())]
    texts += (
        value
        for path in _KUBELET_ARGUMENTS
        for name, value in _parse_flags(dig(boot, path))
        if name in flags
    )
    if not is_known(texts):
        raise Unreadable(agent_field)
    return (item for text in texts for item in str(text).strip("\"'").split(",") if item.strip())


def _parse_flags(arguments: Any) -> Iterator[tuple[Any, Any]]:
    """Arguments come as a map, as a list of names and values, or as a list of `name=value`."""
    if isinstance(arguments, dict):
        yield from arguments.items()
    for each in arguments if isinstance(arguments, list) else ():
        if isinstance(each, str):
            name, _, value = each.lstrip("-").partition("=")
            yield name, value
        else:
            yield dig(each, "name", str), dig(each, "value") or ""
