"""The sandbox's CRDs: from the library's models for what it writes, free-form for the rest."""

from __future__ import annotations

from nodeplan.kinds import registry
from nodeplan.kinds.protocol import Kind
from nodeplan.model import schema
from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Object, Resource
from nodeplan_cli.sandbox.simulated.conversion import CONVERTED
from nodeplan_cli.sandbox.simulated.objects import merge

_KEEP = "x-kubernetes-preserve-unknown-fields"
_FREE_FORM: Object = {"type": "object", _KEEP: True}
_TEXT: Object = {"type": "string"}
_TEXTS: Object = {"type": "array", "items": _TEXT}
_ATOMIC: Object = {"x-kubernetes-map-type": "atomic"}
_OPTIONAL: Object = {"required": None}
_BY_GROUP: Object = {"required": ["apiGroup", "kind", "name"]}
_NAME_OR_EXTERNAL: Object = {
    "oneOf": [
        {"required": ["name"], "not": {"required": ["external"]}},
        {
            "required": ["external"],
            "not": {"anyOf": [{"required": ["name"]}, {"required": ["namespace"]}]},
        },
    ]
}


def _make_enum(*choices: str) -> Object:
    return _TEXT | {"enum": list(choices)}


# What the real CRDs say and a model cannot, as merge patches by path: fields that only
# controllers write, keys that only the controller demands, how an apply merges a map, and the few
# constraints on values.
_AMENDMENTS: dict[Resource, dict[str, Object]] = {
    resources.MACHINE_POOL: {"spec.providerIDList": _TEXTS},
    resources.INFRA_POOL: {
        "": _OPTIONAL,
        "spec.providerIDList": _TEXTS,
        "spec.resources.[]": _FREE_FORM | {"properties": None, "required": None},
    },
    resources.AGENT_POOL: {
        "spec": _FREE_FORM | {"required": ["owner"]},
        "spec.owner": _FREE_FORM,
        "spec.azureName": _TEXT | {"pattern": "^[a-z][a-z0-9]{0,11}$"},
        "spec.vmSize": _TEXT,
        "spec.mode": _make_enum("System", "User", "Gateway"),
        "spec.osType": _make_enum("Linux", "Windows"),
        "spec.scaleSetPriority": _make_enum("Regular", "Spot"),
        "spec.availabilityZones": _TEXTS,
        "spec.nodeTaints": _TEXTS,
        **{f"spec.{n}": {"type": "integer"} for n in ("count", "minCount", "maxCount", "maxPods")},
    },
    resources.NODE_GROUP: {
        "spec.nodeTemplateRef": _NAME_OR_EXTERNAL,
        "spec.shareSettings.projectMap.[].idRef": _NAME_OR_EXTERNAL,
        "spec.shareSettings.projectMap.[].projectIdRef": _NAME_OR_EXTERNAL,
    },
    resources.GARDENER_CLASS: {"secretRef": _ATOMIC, "credentialsSecretRef": _ATOMIC},
    resources.GARDENER_DEPLOYMENT: {"": _OPTIONAL, "spec.selector": _ATOMIC},
    resources.LEGACY_DEPLOYMENT: {"": _OPTIONAL, "spec.template.spec.taints.[]": _OPTIONAL},
    resources.CAPI_DEPLOYMENT: {"spec.selector": _ATOMIC},
    resources.METAL_MACHINE_TEMPLATE: {
        "": _OPTIONAL,
        "spec.template.spec.serverClassRef": _ATOMIC,
        "spec.template.spec.serverRef": _ATOMIC,
    },
    resources.EC2_NODE_CLASS: {"": _OPTIONAL},
    resources.SERVER_CLASS: {"spec.selector": _ATOMIC, "spec.environmentRef": _ATOMIC},
}
_V1BETA1_WORKERS = {
    "": _OPTIONAL,
    "spec.template": _OPTIONAL,
    "spec.template.spec.infrastructureRef": _ATOMIC | _OPTIONAL,
    "spec.template.spec.bootstrap.configRef": _ATOMIC | _OPTIONAL,
}
_VERSION_AMENDMENTS: dict[tuple[Resource, str], dict[str, Object]] = {
    (resources.MACHINE_POOL, "v1beta1"): _V1BETA1_WORKERS,
    (resources.CAPI_DEPLOYMENT, "v1beta1"): _V1BETA1_WORKERS,
    (resources.MACHINE_POOL, "v1beta2"): {
        "spec.template.metadata": {"minProperties": 1},
        "spec.template.spec.infrastructureRef": _BY_GROUP,
        "spec.template.spec.bootstrap.configRef": _BY_GROUP,
    },
}
# Their CRDs are of a format that pruned nothing.
_UNPRUNED = (resources.LEGACY_CLASS, resources.LEGACY_DEPLOYMENT, resources.ARGES_SERVER_CLASS)
_WITHOUT_STATUS = (resources.LEGACY_CLASS, resources.GARDENER_CLASS)


def make_definitions(converter: Object | None) -> list[Object]:
    """Makes the CRDs. `converter` is the conversion webhook's client config, if one runs."""
    served = {
        (each.group, each.kind): (each, versions) for each, versions in resources.SERVED.items()
    }
    for api in (api for kind in registry.list_kinds() if _is_outside(kind) for api in kind.apis):
        resource = Resource(api.api_version({}), api.kind, api.plural, api.namespaced)
        served[api.group_kind] = resource, tuple(api.versions)
    return [
        _make_definition(resource, versions, converter) for resource, versions in served.values()
    ]


def _is_outside(kind: Kind) -> bool:
    """Whether it is another package's. Its models may be partial, so its CRD takes any field."""
    return not registry.find_package(kind).startswith("nodeplan.")


def _make_definition(
    resource: Resource, versions: tuple[str, ...], converter: Object | None
) -> Object:
    subresources: Object = {} if resource in _WITHOUT_STATUS else {"status": {}}
    if resource in (resources.MACHINE_POOL, *resources.DEPLOYMENTS):
        paths = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
        subresources["scale"] = paths
    spec: Object = {
        "group": resource.group,
        "scope": "Namespaced" if resource.namespaced else "Cluster",
        "names": {"kind": resource.kind, "plural": resource.plural},
        "versions": [
            {
                "name": version,
                "served": True,
                "storage": resource.api_version.endswith(f"/{version}"),
                "schema": {"openAPIV3Schema": _make_schema(resource, version)},
                "subresources": subresources,
            }
            for version in versions
        ],
    }
    if converter and resource in CONVERTED:
        webhook = {"clientConfig": converter, "conversionReviewVersions": ["v1"]}
        spec["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    # The API server demands this annotation of any group under k8s.io.
    approval = {"api-approved.kubernetes.io": "unapproved, simulated"}
    name = f"{resource.plural}.{resource.group}"
    return resources.CRD.new(name, annotations=approval) | {"spec": spec}


def _make_schema(resource: Resource, version: str) -> Object:
    written = registry.index_apis().get((resource.group, resource.kind))
    if written and version in written[1].versions and not _is_outside(written[0]):
        body = schema.to_openapi(written[1].versions[version], version)
    elif resource == resources.AGENT_POOL:
        body = {"type": "object"}
    else:
        return _FREE_FORM
    amendments = _AMENDMENTS.get(resource, {}) | _VERSION_AMENDMENTS.get((resource, version), {})
    if resource not in _WITHOUT_STATUS:
        amendments = amendments | {"status": _FREE_FORM}
    for path, patch in amendments.items():
        for step in filter(None, reversed(path.split("."))):
            patch = {"items": patch} if step == "[]" else {"properties": {step: patch}}
        body = merge(body, patch)
    return _keep_unknown_fields(body) if resource in _UNPRUNED else body


def _keep_unknown_fields(node: Object) -> Object:
    if "items" in node:
        return node | {"items": _keep_unknown_fields(node["items"])}
    if "properties" in node:
        properties = {name: _keep_unknown_fields(each) for name, each in node["properties"].items()}
        return node | {"properties": properties, _KEEP: True}
    return node
