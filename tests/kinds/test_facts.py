"""The values in which kinds state facts, and the one place where Unreadable is caught."""

import re

import pytest

from nodeplan.kinds.facts import Adoption, Links, Unfinished, Verdict
from nodeplan.kinds.machines import Machines, describe_availability
from nodeplan.kinds.protocol import READY, Api, Change, Difference, Kind, OpenSet, Unit
from nodeplan.model.manifest import UNKNOWN, Manifest, note_unreadable
from nodeplan.model.objects import Objects
from tests.support.shared import REPOSITORY

OBJECT = Manifest.new("example.com/v1", "Rack", "a", "b", spec={"site": UNKNOWN, "cluster": "c"})


def unreadable(*_):
    return OBJECT.get("spec.site")


def test_a_fact_is_worked_out_only_when_it_is_read_and_fails_alone():
    with note_unreadable() as unread:
        links = Links(cluster=lambda: OBJECT.get("spec.cluster"), goes_first=unreadable)
        assert (links.cluster, unread) == ("c", [])
        assert (links.goes_first, links.cluster) == (False, "c")
    assert unread == ["spec.site"] and links.references == ()


def test_a_misspelt_fact_is_refused():
    with pytest.raises(TypeError, match="Adoption has no field refused"):
        Adoption(refused="a controller makes it")


def test_an_open_set_keeps_its_secret_fields():
    def find_api(group, kind):
        fixed = {"plural": "racks", "versions": {}, "controller": "one"}
        return Api(group=group, kind=kind, secret_fields=("spec.cluster",), **fixed)

    class Racks(Kind):
        open_set = OpenSet(find_api, unreadable)
        readiness = unreadable

    assert Racks().find_secrets(OBJECT) == [("spec", "cluster")]


def test_a_generator_keeps_what_it_could_yield():
    def references():
        yield "first"
        yield unreadable()

    assert Links(references=references).references == ["first"]


@pytest.mark.parametrize("whole_hook", [True, False])
def test_what_cannot_be_read_does_not_pass_as_safe(whole_hook):
    def hook(value, *names):
        return unreadable if whole_hook else lambda *_: value(**dict.fromkeys(names, unreadable))

    class Blind(Kind):
        adoption = hook(Adoption, "refusal", "reviewed")
        judge = hook(Verdict, "rotates", "effect")
        unfinished = hook(Unfinished, "rollout", "before_companions")
        forces_replacement = unreadable

        def readiness(self, unit, live, *, rotating):
            return READY

    unit, edit = Unit(Blind(), (OBJECT,)), Difference(OBJECT.key, ("spec", "site"), "a", UNKNOWN)
    change = Change(mode="update", before=unit, after=unit, differences=[edit])
    assert unit.adoption(Objects()).refusal and unit.adoption(Objects()).reviewed
    assert unit.unfinished(Objects()).rollout and unit.unfinished(Objects()).before_companions
    assert change.forces_replacement(edit) and change.rotates_on(edit)
    assert change.verdict(edit).effect == "unknown"


def test_only_one_module_catches_unreadable():
    catches = re.compile(r"(except|suppress)\b[^:\n]*\bUnreadable\b")
    sources = (REPOSITORY / "components/nodeplan").rglob("*.py")
    found = {f"{p.parent.name}/{p.name}" for p in sources if catches.search(p.read_text())}
    # The inventory also catches every other fault of an object from a workload cluster.
    assert found - {"workloads/inventory.py"} == {"model/manifest.py"}


@pytest.mark.parametrize(
    ("machines", "said"),
    [
        ([Machines(count=2), Machines(in_service=False)], "2 of 3 hosts available"),
        ([Machines(count=5)], "5 of 3 hosts available, 2 still to remove"),
        (
            [Machines(count=2, outdated=True, replacing=True), Machines(in_service=False)],
            "0 of 3 replaced, 2 available",
        ),
        (
            [Machines(count=2, outdated=True, replacing=True), Machines(in_service=True)],
            "1 of 3 replaced, 3 available",
        ),
        ([Machines(count=3, outdated=True)], "3 of 3 hosts available"),
        ([Machines(count=None)], "its hosts cannot be counted"),
    ],
)
def test_progress_follows_from_the_machines(machines, said):
    assert describe_availability(machines, 3, "host") == said
