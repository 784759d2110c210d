"""Every kind through create, empty plan, update and destroy."""

import json

import pytest

from nodeplan.stack.state import count_unread_secrets
from tests.e2e import fleets
from tests.e2e.fleets import Code, every_kind, objects, ready, uids
from tests.support.projects import Project, actions, codes, pool


def test_by_nodeplan(project):
    project.write(*every_kind(), "pulumi.export('link', n2.self_link)")
    plan = project.plan("--detailed-exitcode", code=2)
    assert set(actions(plan).values()) == {"create"} and len(plan["changes"]) == 12
    assert not project.state_file().exists() and not objects(project)

    applied = project.apply()
    stored = project.state_file().read_text()
    unread = count_unread_secrets(json.loads(stored)["checkpoint"]["latest"]["resources"])
    assert stored.count('"ciphertext"') == unread > 0, "Every plan would decrypt it."
    assert f"ready     AzureASOManagedMachinePool/{project.namespace}/batch" in applied.err
    assert "\x1b" not in applied.text
    assert ready(project) == {"batch": 2, "alpha": 1, "hosts": 2, "web": 2, "workers": 2}
    plan = project.plan("--detailed-exitcode")
    assert plan["changes"] == [] and "state-incomplete" not in codes(plan)
    notes = project.cluster.get(*fleets.DEPLOYMENT, "web", project.namespace)["metadata"]
    assert notes["annotations"]["pulumi.com/deletionPropagationPolicy"] == "background"
    project.pulumi("preview", "--expect-no-changes")
    assert project.nodeplan("output", "link").out.strip().endswith("/nodeTemplates/n2")
    status = project.nodeplan("status", "--format=json").json
    assert len(status["components"]) == 10 and all(c["ready"] for c in status["components"])

    before = uids(project)
    project.write(*every_kind(1))
    plan = project.plan()
    assert set(actions(plan).values()) == {"update"} and pool(plan, "batch")["impact"] == "grow"
    assert project.plan(env={"NODEPLAN_PLAN": "engine"}) == plan
    project.apply()
    assert ready(project) == {"batch": 3, "alpha": 2, "hosts": 2, "web": 3, "workers": 3}
    assert uids(project) == before

    assert "--yes" in project.nodeplan("destroy", code=1).err
    assert uids(project) == before
    project.nodeplan("destroy", "--yes")
    assert not objects(project) and not ready(project)


def test_by_plain_pulumi(project):
    project.write(*every_kind())
    project.pulumi("up", "--yes")
    assert ready(project) == {"batch": 2, "alpha": 1, "hosts": 2, "web": 2, "workers": 2}
    project.pulumi("preview", "--expect-no-changes")

    before = uids(project)
    project.write(*every_kind(1))
    said = " ".join(project.pulumi("up", "--yes").text.split())
    assert "/batch adds 1 node replicas 2 -> 3" in said and "Whole stack nodes" in said
    assert ready(project) == {"batch": 3, "alpha": 2, "hosts": 2, "web": 3, "workers": 3}
    assert uids(project) == before
    assert project.plan("--detailed-exitcode")["changes"] == []

    if project.has_hooks:
        project.pulumi("destroy", "--yes", "--skip-preview", code="failure")
        assert uids(project) == before
        project.nodeplan("destroy", "--yes")
    else:
        project.pulumi("destroy", "--yes", "--skip-preview")
    assert not objects(project) and not ready(project)


@pytest.mark.parametrize(
    ("release", "pool_version", "class_version"),
    [
        ("bare", "v1beta2", "v1alpha2"),
        pytest.param("bare_older", "v1beta1", "v1alpha1", marks=pytest.mark.thorough),
    ],
)
@pytest.mark.thorough
def test_on_the_upstream_crds_with_no_controllers(
    request, tmp_path, release, pool_version, class_version
):
    cluster = request.getfixturevalue(release)
    project = Project(tmp_path / "fleet", cluster, cluster.new_namespace())
    alpha = fleets.aks("alpha", api_version="v1alpha1", size=Code("Autoscale(min=1, max=3)"))
    project.write(*(alpha if "'alpha'" in part else part for part in every_kind()))
    project.apply("--no-wait")
    plan = project.plan("--detailed-exitcode")
    assert codes(plan, "error") == []

    kinds = [
        (f"cluster.x-k8s.io/{pool_version}", "MachinePool"),
        (f"metal.sidero.dev/{class_version}", "ServerClass"),
        (fleets.INFRA[0].replace("v1beta1", "v1alpha1"), fleets.INFRA[1]),
        *fleets.NAMESPACED[2:],
        fleets.ARGES_CLASS,
    ]
    assert len(objects(project, kinds)) == 12
    project.nodeplan("destroy", "--yes")
    assert not objects(project, kinds)
