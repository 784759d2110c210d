"""The offline checks, the models, readiness, and what the guard and the roles cover."""

import pytest

from nodeplan.cluster import guard
from nodeplan.karpenter.kinds import KINDS, NodePoolKind
from nodeplan.kinds.protocol import Unit
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Objects
from nodeplan.testing import declare
from nodeplan_cli import rbac
from tests.karpenter.pools import REFERENCE, claims, conditions, head, needs, program, stamp
from tests.support.shared import shared
from tests.support.upstream import find_schema_gaps, read_crd_versions
from tests.testing import test_contract


def daily(schedule):
    return {"budgets": [{"nodes": "1"}, {"nodes": "0", "schedule": schedule, "duration": "1h"}]}


@pytest.mark.parametrize(
    ("args", "code"),
    [
        ({}, None),
        ({"aks": {}}, None),
        (daily("0 9 * jul 1-5"), None),
        (daily("7 17 27 7 *"), None),
        (daily("0 9 * * 7"), "invalid-value"),
        (daily("0 9 L * *"), "invalid-value"),
        (daily("0 0 9 * * *"), "invalid-value"),
        ({"budgets": [{"nodes": "1", "duration": "1h"}]}, "missing-field"),
        ({"budgets": [{"nodes": 1}]}, "wrong-type"),
        ({"requirements": [needs("a", "In")]}, "invalid-value"),
        ({"requirements": [needs("a", "Gt", "1", "2")]}, "invalid-value"),
        ({"size": 2, "weight": 3}, "invalid-value"),
        ({"size": 2, "limits": {"cpu": 8}}, "invalid-value"),
        ({"node_labels": {"a": "b c"}}, "invalid-label"),
        ({"ec2": {"instance_profile": "both"}}, "invalid-value"),
        ({"ec2": {"ami_selector_terms": [{"id": "ami-1"}]}}, "missing-field"),
        ({"ec2": {"ami_selector_terms": [{"alias": "al2023@latest"}]}}, "karpenter-floating-image"),
        (
            {"ec2": {"ami_selector_terms": [{"name": "eks-*"}], "ami_family": "AL2023"}},
            "karpenter-floating-image",
        ),
    ],
)
def test_a_declaration_is_checked(args, code):
    assert [each.code for each in declare(program(**args)).diagnostics] == ([code] if code else [])


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_the_models_have_every_field_of_the_crds(kind):
    (api,) = kind.apis
    schemas = read_crd_versions(shared(f"upstream/karpenter/{api.group}_{api.plural}.yaml"))
    assert schemas.keys() == api.versions.keys()
    for version, schema in schemas.items():
        # The server gives a budget its `nodes`.
        gaps = set(find_schema_gaps(api.versions[version], schema, version))
        assert gaps <= {"does not require spec.disruption.budgets[].nodes"}
        if kind.holds_machines:
            assert test_contract.TestNodePool().unclassified(kind.name, schema) == []


def cluster(running=(), *, pool=None, made=None, generation=1, **spec):
    ready = conditions("Ready")
    template = {"spec": {"nodeClassRef": REFERENCE, "requirements": []}}
    found = head("NodePool", "general", generation=generation, annotations=stamp("now"))
    found = Manifest(found | {"spec": {"template": template, **spec}, "status": pool or ready})
    used = head("EC2NodeClass", "standard", generation=1) | {"status": made or ready}
    live = Objects(
        [found, *map(Manifest, (used, *running))], listed=[("karpenter.sh", "NodeClaim")]
    )
    return Unit(NodePoolKind(), (found,)), live


@pytest.mark.parametrize(
    ("given", "state", "words"),
    [
        ({}, "ready", ""),
        ({"running": claims(drifted="AMIDrift")}, "ready", ""),
        ({"generation": 2}, "waiting", "has not reported"),
        ({"made": conditions(Ready="", SubnetsReady="no subnets")}, "waiting", "no subnets"),
        ({"pool": conditions(Ready="", ValidationSucceeded="bad key")}, "failed", "bad key"),
        ({"replicas": 2}, "waiting", "StaticCapacity"),
        (
            {"replicas": 2, "running": claims(3)},
            "waiting",
            "3 of 2 nodes available, 1 still to remove",
        ),
        ({"replicas": 2, "running": claims(3, drifted="AMIDrift")}, "ready", ""),
    ],
)
def test_done_is_the_pool_and_its_class_at_this_generation(given, state, words):
    seen = NodePoolKind().readiness(*cluster(**given), rotating=False)
    assert seen.state == state and words in seen.message


def test_a_later_step_waits_for_the_rollout_even_before_the_claims_are_marked():
    def state(running, **spec):
        unit, live = cluster(running, **spec)
        return "waiting" if unit.unfinished(live).rollout else "ready"

    assert state(claims(2)) == "ready"
    assert state(claims(2, drifted="AMIDrift")) == "waiting"
    assert state(claims(2, notes=stamp("earlier"))) == "waiting"
    assert state(claims(2, spec={"expireAfter": "1h"})) == "waiting"
    assert state(claims(2, drifted="AMIDrift"), disruption={"budgets": [{"nodes": "0"}]}) == "ready"


def test_the_guard_and_the_roles_know_the_kinds():
    guarded = guard.make_manifests()[0]["spec"]["matchConstraints"]["resourceRules"]
    assert (["karpenter.sh"], ["nodepools"]) in [(r["apiGroups"], r["resources"]) for r in guarded]

    def verbs(role):
        rules = (rule for rule in role["rules"] if rule["apiGroups"][0].startswith("karpenter."))
        return {name: rule["verbs"] for rule in rules for name in rule["resources"]}

    applying = verbs(rbac.make_apply_role())
    assert applying.pop("nodeclaims") == ["list"]
    assert {name for name in applying if "patch" in applying[name]} == {
        "nodepools",
        "ec2nodeclasses",
        "aksnodeclasses",
    }
    assert verbs(rbac.make_workloads_role()) == {"nodepools": ["list"]}
