"""A rotated name says nothing of a secret, and no name that exists changes for that."""

import pulumi
import pytest

from nodeplan.plan import lineage
from nodeplan.plan.inputs import Options, Recorded
from nodeplan.testing.plans import _plan_draft
from nodeplan.testing.programs import evaluate
from tests.capi.workers import made, plan, pool, workers

KIND = "KubeadmConfigTemplate"


def by_place(pin):
    return workers(boot={"preKubeadmCommands": [f"enrol {pin}"]})


def by_mark(pin):
    return lambda: workers(boot={"format": pulumi.Output.secret(pin)})()


@pytest.mark.parametrize("program", [by_place, by_mark])
def test_the_name_is_the_same_for_any_secret_and_a_new_secret_still_rolls(program):
    assert made(program("1234"), KIND).key == made(program("5678"), KIND).key
    result = plan(program("1234"), program("5678"))
    names = {change.action: change.name for change in result.changes if change.kind == KIND}
    assert names["create"] != made(program("1234"), KIND).key.name
    assert pool(result).impact == "roll"
    assert plan(program("1234"), program("1234")).changes == ()


def test_a_template_of_which_a_plan_hides_nothing_has_the_name_that_earlier_releases_gave_it():
    assert made(workers(boot={"preKubeadmCommands": ["true"]}), KIND).key.name == "work-2914b"


def sent(program, applied=(), live=()):
    evaluation, settings = evaluate(program, None, "test", Options())
    recorded = {each.key: Recorded(str(each), each, None) for each in applied}
    draft = _plan_draft(evaluation, recorded, live, settings)
    return [write.manifest for write_set in draft.write_sets for write in write_set.writes]


def name_in(manifests):
    return next(each.key.name for each in manifests if each.key.kind == KIND)


def test_a_name_whose_hash_held_the_secret_is_kept_even_by_a_deleted_template(monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(lineage, "_find_secrets", lambda *_: set())
        old = sent(by_place("1234"))
    rest = [each for each in old if each.key.kind != KIND]
    assert name_in(old) != name_in(sent(by_place("1234")))
    assert name_in(sent(by_place("1234"), old, old)) == name_in(old)
    assert name_in(sent(by_place("1234"), old, rest)) == name_in(old)


def test_a_deleted_template_does_not_lend_its_name_to_another_secret():
    old = sent(by_place("1234"))
    rest = [each for each in old if each.key.kind != KIND]
    assert name_in(sent(by_place("5678"), old, rest)) != name_in(old)
