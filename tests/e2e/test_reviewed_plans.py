"""What is applied is what was reviewed, from a file or at the prompt."""

import json
import os
import pty

from tests.e2e import fleets
from tests.e2e.fleets import Code, deployment, generations, machine_class, ready
from tests.support.clusters import eventually
from tests.support.plans import check_schema

RANGE = Code("Autoscale(min=1, max=5)")


def fleet(size):
    return machine_class(), deployment(size=size), deployment("scaled", size=RANGE)


def test_a_saved_plan_is_refused_once_anything_under_it_has_changed(project, elsewhere):
    cluster, namespace = project.cluster, project.namespace
    project.write(*fleet(2))
    project.apply()
    project.write(*fleet(3))
    project.nodeplan("plan", "--out=plan.json")
    check_schema(json.loads((project.root / "plan.json").read_text()))

    def refusal(**options):
        before = generations(project)
        said = project.nodeplan("apply", "plan.json", code=1, **options).err
        assert generations(project) == before
        return said

    web = f"MachineDeployment.machine.sapcloud.io/{namespace}/web"
    project.write(*fleet(4))
    assert f"The declarations have changed: {web}" in refusal()
    project.write(*fleet(3))

    cluster.patch(*fleets.DEPLOYMENT, "web", {"spec": {"replicas": 1}}, namespace)
    assert f"Live objects have changed: {web}" in refusal()
    cluster.patch(*fleets.DEPLOYMENT, "web", {"spec": {"replicas": 2}}, namespace)

    elsewhere.new_namespace(namespace)
    assert "not the stack's cluster" in refusal(env={"KUBECONFIG": str(elsewhere.kubeconfig)})

    cluster.autoscale(namespace, "scaled", 4)
    eventually(lambda: ready(project) == {"web": 2, "scaled": 4})
    project.nodeplan("apply", "plan.json")
    assert ready(project) == {"web": 3, "scaled": 4}
    assert "The state has changed" in refusal()


def answering(project, answer, meanwhile=lambda: None):
    ours, theirs = pty.openpty()
    with project.start("apply", stdin=theirs) as process:
        said = ""
        while "[y/N]" not in said:
            said += (more := process.stdout.read(1))
            assert more, said
        meanwhile()
        os.write(ours, answer)
        said += process.stdout.read()
    os.close(ours)
    os.close(theirs)
    return process.returncode, said


def test_a_change_between_question_and_answer_is_refused(project):
    project.write(machine_class(), deployment())
    code, said = answering(project, b"\n")
    assert code == 1 and "not approved" in said and not generations(project)

    code, said = answering(
        project, b"yes\n", lambda: project.write(machine_class(), deployment(size=9))
    )
    assert code == 1 and "The declarations have changed" in said and not generations(project)

    code, said = answering(project, b"yes\n")
    assert code == 0 and ready(project) == {"web": 9}, said
