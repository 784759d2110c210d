"""The two roles of `nodeplan rbac`, on the real API server."""

import re

import pytest
import yaml

from nodeplan_cli import toolchain
from tests.e2e.fleets import aks, every_kind, objects, template
from tests.support.projects import codes, run
from tests.support.shared import REPOSITORY


def test_the_plan_role_only_reads_and_the_apply_role_is_enough(project, tmp_path):
    printed = list(yaml.safe_load_all(project.nodeplan("rbac").out))[:2]
    reader, writer = (
        str(
            project.cluster.restricted_kubeconfig(
                tmp_path / role["metadata"]["name"], role["rules"]
            )
        )
        for role in printed
    )
    project.write(*every_kind())
    project.env["KUBECONFIG"] = reader
    plan = project.plan()
    unchecked = [each["detail"] for each in plan["diagnostics"] if each["code"] == "unchecked"]
    assert len(plan["changes"]) == 12 and codes(plan, "error") == []
    assert sorted("Secret" in detail for detail in unchecked) == [False, True], unchecked
    assert "forbidden" in project.apply(code=1).err and not objects(project)

    project.env["KUBECONFIG"] = writer
    project.apply()
    project.write(aks(vm_size="Standard_D8s_v5", rotate=True))
    project.apply("--allow-destroy")
    assert len(objects(project)) == 2


@pytest.mark.thorough
def test_the_how_tos_commands_make_an_identity_for_one_namespace(project, tmp_path):
    page = (REPOSITORY / "docs/how-to/real-cluster.md").read_text()
    account, confined = re.findall(r"```bash\n(.*?)```", page, re.DOTALL)
    tools = toolchain.servers(print)
    env = project.env | {"PATH": f"{tools}:{project.env['PATH']}"}
    project.write(template())
    for role in yaml.safe_load_all(project.nodeplan("rbac").out):
        project.cluster.apply(role)
    here, *identify = confined.replace("fleet", project.namespace).splitlines()
    script = re.sub("kubectl create clusterrolebinding.*", here, account)
    run(["bash", "-ec", script], cwd=tmp_path, env=env)
    theirs = {"KUBECONFIG": str(tmp_path / "nodeplan-plan.yaml")}
    assert "nodeplan-identify" in project.plan(code=1, env=theirs)["diagnostics"][0]["fix"]
    run(["bash", "-ec", "\n".join(["role=nodeplan-plan", *identify])], cwd=tmp_path, env=env)
    assert len(project.plan(env=theirs)["changes"]) == 1
