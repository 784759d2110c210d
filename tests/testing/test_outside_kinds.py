"""Kinds from other packages: what the registry refuses, and what the planner does for them."""

import importlib
import runpy
from importlib.metadata import entry_points

import pytest

from nodeplan import from_yaml
from nodeplan.diagnostics import NodeplanError
from nodeplan.kinds import registry
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Objects
from nodeplan.stack.state import State
from nodeplan.testing import HolderContract, declare, plan_between
from nodeplan_cli import rbac
from nodeplan_cli.importing import generate
from nodeplan_cli.sandbox import crds
from tests.support.shared import REPOSITORY, shared

EXAMPLE = REPOSITORY / "examples/gke"
RACKS = '''
"""A holder that says how many machines it has, and nothing of consent or rotation."""
from typing import TypedDict
from nodeplan.extending import *

class Spec(TypedDict, total=False):
    site: Input[str]
    model: Input[str]

class Args(Spec, CommonArgs, RotatingArgs, total=False):
    namespace: str

def api(kind, group="example.com"):
    versions = {"v1": TypedDict("Body", {"spec": Spec})}
    return Api(group=group, kind=kind, plural="racks", versions=versions, controller="none")

class RackKind(Holder):
    name, family, args, apis, immutable = "Rack", "racks", Args, (api("Rack"),), ("spec.site",)

    def outcome(self, change, scope):
        before, after = (Capacity.of(4 * bool(u), None) for u in (change.before, change.after))
        return Outcome(impact="none", before=before, lowest=after, after=after)

    def readiness(self, unit, live, *, rotating):
        return READY if live.get(unit.key).get("status") else Readiness("waiting")

class Rack(Component):
    kind = RackKind()

    def __init__(self, name, *, opts=None, **args):
        super().__init__(name, args, opts)

KINDS = (RackKind(),)
'''


OLD_POOL = """
class OldKind(RackKind, Pool):
    declared_count = {} = lambda *_: None
KINDS = (OldKind(),)
"""


def failures(suite):
    failed = {}
    for name in (name for name in dir(suite) if name.startswith("test_")):
        try:
            getattr(suite(), name)()
        except AssertionError as failure:
            failed[name] = failure
    return failed


def racks(install, patch=""):
    install("racks = racks:KINDS", racks=RACKS + patch)

    class Suite(HolderContract):
        component = importlib.import_module("racks").Rack
        args, in_place, replacing = {"site": "a"}, {"model": "x"}, {"site": "b"}

    return Suite


def test_a_holder_cannot_opt_out_of_the_rules_by_saying_nothing(install):
    assert failures(racks(install)) == {}


@pytest.mark.parametrize(
    ("fault", "caught_by"),
    [
        ("RackKind.immutable = ()", "in_place"),
        ("RackKind.readiness = lambda *a, **k: READY", "not_ready"),
        ("RackKind.to_args = lambda *a: {}", "inverse"),
        ("RackKind.rules = (lambda u, s: u.primary.body['spec']['site'][:0],)", "unknown"),
    ],
)
def test_the_contract_finds_a_fault(install, fault, caught_by):
    assert any(caught_by in name for name in failures(racks(install, fault)))


@pytest.mark.parametrize(
    ("points", "patch", "code", "said"),
    [
        ("gcp = racks:KINDS", "RackKind.family = 'gcp'", "kind-clash", "family name gcp"),
        ("racks = racks:KINDS", "KINDS *= 2", "kind-clash", "racks.Rack is claimed"),
        (
            "racks = racks:KINDS",
            "RackKind.apis += (api('MachinePool', 'cluster.x-k8s.io'),)",
            "kind-clash",
            "nodeplan.azure.kinds.MachinePoolKind and racks.RackKind",
        ),
        ("racks = racks:KINDS", "import absent", "broken-family", "No module named 'absent'"),
        ("racks = racks:KINDS", "KINDS = (RackKind,)", "broken-family", "not an instance"),
        ("shelves = racks:KINDS", "", "broken-family", "its family is racks"),
        *(
            ("racks = racks:KINDS", patch, "broken-family", said)
            for patch, said in (
                ("RackKind.immutable = ('spec.site')", "must be a tuple"),
                ("RackKind.immutable = ('spec.site.**',)", "takes plain paths"),
                ("RackKind.immutable = ('Rack:spec.site',)", "takes plain paths"),
                (
                    "from nodeplan.model.values import replace\n"
                    "RackKind.apis = (replace(RackKind.apis[0], secret_fields=('spec.*',)),)",
                    "takes plain paths",
                ),
            )
        ),
        *(
            ("racks = racks:KINDS", OLD_POOL.format(old), "broken-family", f"`{old}`.*`{new}`")
            for old, new in (
                ("autoscale", "scaling"),
                ("live_count", "machines"),
                ("references", "links"),
                ("unmanageable", "adoption"),
                ("secret_fields", "apis"),
                ("explain", "Selecting"),
            )
        ),
    ],
)
def test_a_faulty_family_stops_everything(install, points, patch, code, said):
    install(points, racks=RACKS + patch)
    with pytest.raises(NodeplanError, match=said) as raised:
        registry.list_kinds()
    assert {each.code for each in raised.value.diagnostics} == {code}


def test_two_kinds_may_not_claim_one_object(install):
    patch = """
RackKind.open_set = OpenSet(lambda group, kind: api(kind, group), lambda args: api("Rack"))
class ShelfKind(RackKind):
    name, apis = "Shelf", (api("Shelf"),)
KINDS += (ShelfKind(),)
"""
    install("racks = racks:KINDS", racks=RACKS + patch)
    assert registry.find_api("example.com", "Shelf")[0].name == "Shelf"
    with pytest.raises(NodeplanError, match=r"Crate\.example\.com is claimed by"):
        registry.find_api("example.com", "Crate")


def test_a_kind_names_its_secret_fields(install):
    patch = """
from nodeplan.model.values import replace
RackKind.apis = (replace(api("Rack"), secret_fields=["spec.model"]),)
"""
    rack = racks(install, patch).component
    plan = plan_between(*(lambda m=m: rack("a", model=m) for m in ("first-word", "second-word")))
    assert [each.sensitive for each in plan.changes[0].fields if each.path == "spec.model"] == [
        True
    ]
    assert "-word" not in repr(plan)


def test_our_own_families_must_be_in_the_metadata():
    points = [each for each in entry_points(group=registry.ENTRY_POINTS) if each.name != "gcp"]
    with pytest.raises(NodeplanError, match=r"no entry point for gcp\."):
        registry.load(points)


def test_a_component_of_an_unregistered_kind_is_refused(install):
    install("", racks=RACKS)
    with pytest.raises(NodeplanError, match="unregistered-kind"):
        declare(lambda: importlib.import_module("racks").Rack("a"))


def test_a_state_that_holds_an_uninstalled_kind_is_refused():
    def state(parent):
        token = "kubernetes:example.com/v1:Rack"
        urn = f"urn:pulumi:dev::fleet::{parent}${token}::a"
        return State.of([{"urn": urn, "type": token, "custom": True}])

    assert len(state("acme:index:Site").others) == 1
    with pytest.raises(NodeplanError, match="the family racks"):
        state("nodeplan:racks:Rack")


def test_roles_sandbox_and_import_follow_the_registry(install):
    rack = racks(install).component
    assert ["racks"] in [rule["resources"] for rule in rbac.make_apply_role()["rules"]]
    assert "racks.example.com" in [crd["metadata"]["name"] for crd in crds.make_definitions(None)]
    live = Manifest(declare(lambda: rack("a", site="x")).find("Rack"))
    assert 'from racks import Rack\n\nRack("a", site="x"' in generate(Objects([live])).code


@pytest.fixture
def gke(install, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    install("gke = nodeplan_gke.kinds:KINDS")
    return runpy.run_path(str(EXAMPLE / "test_contract.py"))["TestNodePool"]


def test_the_example_keeps_the_contract_and_counts_every_zone(gke):
    def change(**args):
        plan = plan_between(*(lambda a=a: gke.component("a", **gke.args | a) for a in ({}, args)))
        return plan.pools[0].impact, plan.pools[0].after.vcpus

    assert failures(gke) == {}
    assert change(node_count=3) == ("grow", 24)
    assert change(version="1.33.2") == ("roll", 16)
    assert change(extra={"spec.maxPodsPerNode": 32}) == ("recreate", 16)


def test_the_example_reads_the_upstream_sample(gke):
    sample = shared("upstream/manifests/gcp/gke-containernodepool.yaml")
    declared = declare(lambda: from_yaml(sample))
    assert declared.errors == [] and declared.find("ContainerNodePool")
