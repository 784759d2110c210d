"""Admission policies that keep every route but nodeplan's own from deleting a pool."""

from __future__ import annotations

from typing import Any

from nodeplan.cluster.client import Refused
from nodeplan.cluster.survey import Cluster
from nodeplan.kinds.registry import index_apis, list_kinds
from nodeplan.model import marks

NAME = "nodeplan-guard"
GROUP = "admissionregistration.k8s.io"
PLURALS = ("validatingadmissionpolicies", "validatingadmissionpolicybindings")

_MOVED = "clusterctl.cluster.x-k8s.io/delete-for-move"
_NOTES = "oldObject.metadata.annotations"
_IS_RELEASED = (
    f"oldObject.metadata.?annotations[?'{marks.RELEASED}'].orValue('') == oldObject.metadata.uid"
)
_HOW_TO_RELEASE = f"annotate this object {marks.RELEASED}=' + oldObject.metadata.uid"
_NAMESPACE_CONTROLLER = "system:serviceaccount:kube-system:namespace-controller"


def make_manifests() -> list[dict[str, Any]]:
    """Makes the policies, each with its binding."""
    return [*_guard_pools(), *_guard_definitions(), *_guard_namespaces()]


def _guard_pools() -> list[dict[str, Any]]:
    apis = [api for kind, api in index_apis().values() if kind.holds_machines]
    return _make_policy(
        NAME,
        [_match_deletion(api.group, api.plural) for api in apis],
        concerns=f"has({_NOTES}) && '{marks.OWNER}' in {_NOTES}",
        passes=f"{_IS_RELEASED} || has(oldObject.metadata.deletionTimestamp)"
        f" || '{_MOVED}' in {_NOTES}",
        message=f"'It holds machines of the nodeplan stack ' + {_NOTES}['{marks.OWNER}'] + '. "
        "Remove it from that stack and apply with consent, or run nodeplan destroy. If the stack "
        f"is lost, {_HOW_TO_RELEASE}",
    )


def _guard_definitions() -> list[dict[str, Any]]:
    """Keeps CRDs, whose objects the server deletes without asking admission."""
    return _make_policy(
        f"{NAME}-definitions",
        [_match_deletion("apiextensions.k8s.io", "customresourcedefinitions")],
        concerns=f"oldObject.spec.group in {_list_machine_groups()}",
        passes=_IS_RELEASED,
        message="'Deleting it deletes every object of its kind, and may take the machines of a "
        f"nodeplan stack with them. If no stack needs it, {_HOW_TO_RELEASE}",
    )


def _guard_namespaces() -> list[dict[str, Any]]:
    """Keeps a guarded pool's Machines while its namespace is being emptied.

    What a controller owns is left to its owner instead, which deletes it by name once it may go.
    """
    is_sweep = (
        f"request.?name.orValue('') == '' || request.userInfo.username == '{_NAMESPACE_CONTROLLER}'"
    )
    is_owned = (
        "oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false)"
        f" && o.apiVersion.split('/')[0] in {_list_machine_groups()})"
    )
    return _make_policy(
        f"{NAME}-namespaces",
        [_match_deletion("*", "*") | {"scope": "Namespaced"}],
        concerns=f"({is_sweep}) && {is_owned}",
        passes="!has(namespaceObject.metadata.deletionTimestamp)",
        message="'It goes with its owner, which may be a guarded pool of a nodeplan stack.'",
    )


def _list_machine_groups() -> list[str]:
    """Lists the API groups of pools, and of what they are made from."""
    groups = {api.group for kind in list_kinds() for api in kind.apis}
    groups |= {read.group for kind in list_kinds() for read in kind.reads}
    return sorted(group for group in groups if "." in group)


def _match_deletion(group: str, plural: str) -> dict[str, Any]:
    rule = {"apiGroups": [group], "apiVersions": ["*"], "resources": [plural]}
    return rule | {"operations": ["DELETE"]}


def _make_policy(
    name: str, rules: list[dict[str, Any]], *, concerns: str, passes: str, message: str
) -> list[dict[str, Any]]:
    """Makes a policy and its binding. `concerns`, `passes` and `message` are CEL."""
    policy = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": rules},
        "matchConditions": [{"name": "guarded", "expression": concerns}],
        "validations": [
            {"expression": passes, "messageExpression": message, "reason": "Forbidden"}
        ],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    return [
        {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
        for kind, spec in (
            ("ValidatingAdmissionPolicy", policy),
            ("ValidatingAdmissionPolicyBinding", binding),
        )
    ]


def is_denial(refusal: Refused) -> bool:
    return f"ValidatingAdmissionPolicy '{NAME}'" in str(refusal)


def is_installed(cluster: Cluster) -> bool | None:
    """Whether the guard denies; None if the identity may not look."""
    try:
        _, binding = (
            cluster.client.request("GET", f"/apis/{GROUP}/v1/{p}/{NAME}") for p in PLURALS
        )
    except Refused as refusal:
        return False if refusal.status == 404 else None
    return "Deny" in binding["spec"]["validationActions"]
