"""An admission policy that keeps every route but nodeplan's own from deleting a pool."""

from __future__ import annotations

from typing import Any

from nodeplan.cluster.client import Refused
from nodeplan.cluster.survey import Cluster
from nodeplan.kinds.registry import all_kinds
from nodeplan.model import marks

NAME = "nodeplan-guard"
GROUP = "admissionregistration.k8s.io"
PLURALS = ("validatingadmissionpolicies", "validatingadmissionpolicybindings")

_MOVED = "clusterctl.cluster.x-k8s.io/delete-for-move"
_NOTES = "oldObject.metadata.annotations"
_ADVICE = (
    f"'It holds machines of the nodeplan stack ' + {_NOTES}['{marks.OWNER}'] + '. Remove it from "
    "that stack and apply with consent, or run nodeplan destroy. If the stack is lost, annotate "
    f"this object {marks.RELEASED}=' + oldObject.metadata.uid"
)


def manifests() -> list[dict[str, Any]]:
    """The policy and its binding."""
    rules = [
        {
            "apiGroups": [api.group],
            "apiVersions": ["*"],
            "operations": ["DELETE"],
            "resources": [api.plural],
        }
        for kind in all_kinds()
        if kind.holds_machines
        for api in kind.apis
    ]
    passes = (
        f"{_NOTES}[?'{marks.RELEASED}'].orValue('') == oldObject.metadata.uid",
        "has(oldObject.metadata.deletionTimestamp)",
        f"'{_MOVED}' in {_NOTES}",
    )
    policy = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": rules},
        "matchConditions": [
            {"name": "owned", "expression": f"has({_NOTES}) && '{marks.OWNER}' in {_NOTES}"}
        ],
        "validations": [
            {"expression": " || ".join(passes), "messageExpression": _ADVICE, "reason": "Forbidden"}
        ],
    }
    binding = {"policyName": NAME, "validationActions": ["Deny"]}
    return [
        {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": {"name": NAME}, "spec": spec}
        for kind, spec in (
            ("ValidatingAdmissionPolicy", policy),
            ("ValidatingAdmissionPolicyBinding", binding),
        )
    ]


def is_denial(refusal: Refused) -> bool:
    return f"ValidatingAdmissionPolicy '{NAME}'" in str(refusal)


def is_installed(cluster: Cluster) -> bool | None:
    """None if the identity may not look."""
    try:
        _, binding = (
            cluster.client.request("GET", f"/apis/{GROUP}/v1/{p}/{NAME}") for p in PLURALS
        )
    except Refused as refusal:
        return False if refusal.status == 404 else None
    return "Deny" in binding["spec"]["validationActions"]
