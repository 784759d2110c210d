"""What nodeplan can tell of a provider's template without its schema."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from nodeplan.capi import models
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.cluster_api.patches import holds_secret, patch_secrets
from nodeplan.kinds.deployments.provider_spec import named_size
from nodeplan.kinds.deployments.secrets import secrets_in
from nodeplan.kinds.protocol import ANY, Api
from nodeplan.model.args import NodeSize
from nodeplan.model.manifest import Manifest, Steps, leaves, peek

_MACHINES = "AWS Azure Docker GCP HCloud HetznerBareMetal Kubevirt Metal3 OpenStack Proxmox VSphere"
_CONFIGS = "EKS Kubeadm RKE2 Talos"
_BOOT_DATA = ("content", "data", "additionalConfig", "config")


def api_for(group: str, kind: str) -> Api:
    return Api(
        group=group,
        kind=kind,
        plural=f"{kind.lower()}s",
        versions={ANY: models.TemplateBody},
        controller=f"the Cluster API provider that has {kind}",
    )


USUAL = (
    *(api_for(capi.INFRASTRUCTURE, f"{name}MachineTemplate") for name in _MACHINES.split()),
    *(api_for(capi.BOOTSTRAP, f"{name}ConfigTemplate") for name in _CONFIGS.split()),
)
"""Those that `nodeplan rbac` grants. Any other works as well."""


def whole_spec(spec: Any) -> Any:
    return (
        spec if not isinstance(spec, Mapping) or _is_whole(spec) else {"template": {"spec": spec}}
    )


def short_spec(spec: Any) -> Any:
    inner = peek(spec, "template.spec")
    return inner if isinstance(inner, dict) and whole_spec(inner) == spec else spec


def _is_whole(spec: Mapping[str, Any]) -> bool:
    # vSphere's machine settings have a `template` too, which is text.
    return [*spec] == ["template"] or isinstance(spec.get("template"), Mapping)


def secret_fields(template: Manifest) -> Iterator[Steps]:
    settings = peek(template.body, capi.MACHINE_SPEC)
    for steps in secrets_in(settings, capi.MACHINE_SPEC):
        # AWS has switches and versions under these names, and no boot data.
        is_options = steps[-1] in ("cloudInit", "ignition") and isinstance(
            template.get(steps), dict
        )
        yield from secrets_in(template.get(steps), steps) if is_options else [steps]
    yield from patch_secrets(settings, capi.MACHINE_SPEC)
    for steps, value in leaves(settings, capi.MACHINE_SPEC):
        # A file may be a key with nothing in it to say so; sudo's NOPASSWD only looks like one.
        is_text = isinstance(value, str) and steps[-1] != "sudo"
        if is_text and (steps[-1] in _BOOT_DATA or holds_secret(value)):
            yield steps
    if peek(template.body, copy := ("metadata", "annotations", capi.CONVERSION_DATA)):
        yield copy


def size_in(template: Manifest) -> NodeSize | None:
    if template.key.kind != "VSphereMachineTemplate":
        return named_size(template.get(capi.MACHINE_SPEC), template.key.kind)
    # Without them, the machine is as large as the image that it is cloned from.
    cpus, memory = (template.get((*capi.MACHINE_SPEC, n), int) for n in ("numCPUs", "memoryMiB"))
    return NodeSize(vcpus=cpus, memory_gib=memory / 1024) if cpus and memory else None
