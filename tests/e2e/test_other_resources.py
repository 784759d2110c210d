"""The plan of a program that has resources besides ours."""

from nodeplan import PLUGIN_VERSION
from tests.e2e.fleets import machine_class
from tests.support.projects import codes


def test_a_secret_of_the_programs_own_is_expected_and_its_edit_is_told_as_it_happens(project):
    def write(text):
        project.write(
            "import pulumi_kubernetes as k8s",
            f"opts = pulumi.ResourceOptions(version={PLUGIN_VERSION!r})",
            f"same = {{'string_data': {{'userData': {text!r}}}, 'opts': opts}}",
            "k8s.core.v1.Secret('named', metadata={'namespace': NS, 'name': 'own'}, **same)",
            "k8s.core.v1.Secret('auto', metadata={'namespace': NS}, **same)",
            machine_class(secret_ref={"name": "own"}),
        )

    write("first-secret")
    assert codes(project.plan()) == []
    project.apply()

    write("second-secret")
    plan = project.nodeplan("plan", "--format=json")
    changes = {each["name"]: each for each in plan.json["changes"]}
    assert "-secret" not in plan.text
    for each in changes.values():
        assert [field["path"].partition(".")[0] for field in each["fields"]] in (
            ["data"],
            ["stringData"],
        ), plan.out
    assert changes["auto"]["reason"].startswith("a new one is created"), plan.out
    assert (changes["named"]["action"], changes["named"]["reason"]) == ("replace", ""), plan.out
