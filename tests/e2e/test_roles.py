"""The two roles of `nodeplan rbac`, on the real API server."""

import pytest
import yaml

from tests.e2e.fleets import aks, every_kind, objects
from tests.support.projects import codes


@pytest.mark.thorough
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
