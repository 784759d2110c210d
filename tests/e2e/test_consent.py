"""Losing machines needs consent, and some things are kept whatever is consented to."""

from tests.e2e import fleets
from tests.e2e.fleets import PROTECT, RETAIN, aks, group, lost, objects, ready, template, uids
from tests.support.projects import Project, actions, codes, pool


def test_a_replacement_applies_nothing_without_consent(project, apply):
    project.write(template(), group(), aks())
    apply()
    before = uids(project)

    project.write(template(), template("spare"), group(size=3), aks(vm_size="Standard_D8s_v5"))
    assert "DESTROYS 2 hosts, then creates 3" in project.pulumi("preview").text
    assert "[needs-consent]" in apply(refused=True).text
    assert uids(project) == before

    namespace = project.namespace
    project.configure({"nodeplan:allowDestroy": [f"{namespace}/hosts", f"{namespace}/batch"]})
    apply()
    assert ready(project) == {"hosts": 3, "batch": 2} and len(lost(project)) == 4
    kept = {name for name, uid in uids(project).items() if before.get(name) == uid}
    assert kept == {"ComputeNodeTemplate/n2"}
    plan = project.plan("--detailed-exitcode")
    assert codes(plan) == ["unused-consent"] * 2

    project.write(template(), group(size=4), aks(vm_size="Standard_D8s_v5"))
    assert f"{namespace}/hosts#2" in apply(refused=True).text and len(lost(project)) == 4


def test_the_limit_on_capacity_loss_holds_until_it_is_overridden(project):
    project.configure({"nodeplan:maxCapacityLoss": 25})
    project.write(aks(size=4))
    project.apply()
    project.write(aks(size=2))
    assert "[capacity-loss]" in project.up(code="failure").text
    assert "[capacity-loss]" in project.apply("--allow-destroy", code=1).out
    assert not lost(project)
    project.apply("--override-policy")
    assert ready(project) == {"batch": 2}


def test_emptying_the_program_needs_consent_and_protect_outranks_it(project):
    project.write(template(), group(opts=PROTECT), aks())
    project.apply()
    before = uids(project)

    project.write(template(), group(opts=PROTECT))
    assert project.plan()["missing_consent"] == [f"{project.namespace}/batch"]
    project.write("")
    assert "[protected]" in project.up(code="failure").text
    assert "[protected]" in project.apply("--allow-destroy", code=1).out
    assert "[protected]" in project.nodeplan("destroy", "--yes", code=1).out
    assert "[protected]" in project.nodeplan("forget", "hosts", "--yes", code=1).text
    assert uids(project) == before

    # A protected object that someone deleted is put back.
    project.cluster.delete(*fleets.GROUP, "hosts", project.namespace)
    project.write(template(), group(opts=PROTECT))
    project.apply("--allow-destroy")
    assert ready(project) == {"hosts": 2}


def test_objects_move_between_stacks_with_no_machine_lost(project, tmp_path):
    project.write(aks(opts=RETAIN))
    project.apply()
    before = uids(project)

    project.write("")
    plan = project.plan()
    assert set(actions(plan).values()) == {"forget"} and not pool(plan, "batch")["needs_consent"]
    project.apply()
    assert "kubernetes:infrastructure" not in project.state_file().read_text()

    heir = Project(tmp_path / "heir", project.cluster, project.namespace)
    heir.write(aks(adopt=True, opts=RETAIN))
    heir.apply()
    heir.nodeplan("destroy", "--yes")
    assert uids(project) == before and not lost(project)
    assert all(
        "nodeplan/owner" not in o["metadata"]["annotations"] for o in objects(project).values()
    )


def test_a_new_stack_leaves_its_renamed_namesake_its_objects(project):
    project.write(template(), group())
    project.apply()
    before = uids(project)
    config = project.root / "stacks/Pulumi.dev.yaml"
    settings = config.read_bytes()
    project.pulumi("stack", "rename", "prod")
    config.write_bytes(settings)
    assert set(codes(project.plan("--stack=dev", code=1), "error")) == {"owned-by-another-stack"}
    project.pulumi("stack", "init", "--no-select")
    assert "owned-by-another-stack" in project.up(code="failure").text

    project.write(template("other"))
    assert set(actions(project.plan("--stack=dev")).values()) == {"create"}
    project.apply("--stack=dev", "--allow-destroy")
    project.up()
    assert before.items() <= uids(project).items() and not lost(project)


def test_plain_pulumi_takes_back_what_its_own_lost_state_held(project):
    project.write(template())
    project.up()
    before = uids(project)
    project.state_file().unlink()
    project.pulumi("stack", "init", "--no-select")
    assert "state-incomplete" in project.up().text and uids(project) == before


def test_an_apply_deletes_what_its_own_lost_state_held(project):
    project.write(template(), template("spare"))
    project.apply()
    project.state_file().unlink()
    project.write(template())
    project.apply()
    assert list(uids(project)) == ["ComputeNodeTemplate/n2"]
