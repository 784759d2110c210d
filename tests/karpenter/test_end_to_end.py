"""Karpenter's kinds through the engine and the simulated controller."""

import json

from tests.support.clusters import eventually
from tests.support.projects import Project, codes, pool

PROGRAM = """
from nodeplan.karpenter import EC2NodeClass, NodePool
made = EC2NodeClass(
    NS, role="nodes", tags={{"team": {team!r}}}, ami_selector_terms=[{{"alias": "al2023@v1"}}],
    subnet_selector_terms=[{{"id": "subnet-a"}}], security_group_selector_terms=[{{"id": "sg-a"}}],
)
for name, size in {sizes!r}.items():
    NodePool(f"{{name}}-{{NS}}", node_class=made, requirements=[], taints=[], size=size)
"""


def test_a_rollout_outlasts_its_apply_unless_a_step_follows(sandbox, tmp_path):
    namespace = sandbox.new_namespace()
    project, cloud = Project(tmp_path / "fleet", sandbox, namespace), sandbox.cloud
    web, batch = names = [f"{name}-{namespace}" for name in ("web", "batch")]

    def write(team, **sizes):
        project.write(PROGRAM.format(team=team, sizes=sizes))

    def outdated():
        rows = json.loads(project.nodeplan("status", "--format=json", code=None).out)
        return {row["name"]: row["outdated"] for row in rows["components"] if row["name"] in names}

    write("a", web=None, batch=2)
    project.apply()
    eventually(lambda: cloud.ready(namespace) == {web: 3, batch: 2})

    # No replacement comes up, and the apply ends all the same.
    sandbox.simulate(namespace, unready="*")
    write("b", web=None, batch=2)
    said = project.apply().text
    assert "rolls 3 nodes, 1 at a time" in said and "goes on replacing" in said
    assert outdated() == {web: 3, batch: 2}
    following = project.plan()
    assert not following["changes"] and pool(following, web)["impact"] == "none"

    # The old pool's deletion is a later step, so it waits for both rollouts.
    project.configure({"nodeplan:maxPoolsAtOnce": 1})
    write("b", web=None)
    assert "needs-consent" in project.apply(code=1).text
    assert "a later step waits" in project.apply("--allow-destroy", "--timeout=2s", code=1).text
    assert cloud.ready(namespace)[batch] == 2
    sandbox.simulate(namespace, unready=None)
    project.apply("--allow-destroy")
    assert cloud.ready(namespace) == {web: 3} and outdated() == {web: 0}
    assert not codes(project.plan())

    project.nodeplan("forget", "--yes", web)
    imported = project.nodeplan("import").out
    assert "EC2NodeClass(" in imported and web in imported and "-hash" not in imported
    sandbox.delete("karpenter.sh/v1", "NodePool", web)
    sandbox.delete("karpenter.k8s.aws/v1", "EC2NodeClass", namespace)


STATIC = """
from nodeplan.karpenter import EC2NodeClass, NodePool
made = EC2NodeClass(
    NS, role="nodes", ami_selector_terms=[{{"alias": "al2023@v1"}}],
    subnet_selector_terms=[{{"id": "subnet-a"}}], security_group_selector_terms=[{{"id": "sg-a"}}],
)
only = {{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": [{type!r}]}}
NodePool(NS, node_class=made, requirements=[only], size={size}, budgets=[{{"nodes": "0"}}])
"""


def test_the_last_lines_count_the_nodes_that_a_shrink_left(sandbox, tmp_path):
    name = sandbox.new_namespace()
    project = Project(tmp_path / "fleet", sandbox, name)
    project.write(STATIC.format(type="c6i.4xlarge", size=2))
    assert "That takes the stack to 2 nodes (was 0)." in project.apply().text
    project.write(STATIC.format(type="c6i.xlarge", size=5))
    assert "keeps 2 of its machines" in project.apply().text

    project.write(STATIC.format(type="c6i.xlarge", size=2))
    assert pool(project.plan(), name)["nodes_outdated"] is None
    said = project.apply("--allow-destroy").text
    rows = json.loads(project.nodeplan("status", "--format=json", code=None).out)["components"]
    (left,) = (row["outdated"] for row in rows if row["kind"] == "NodePool")
    assert "That takes the stack to 2 nodes (was 5)." in said
    assert f"keeps {left} of its" in said if left else "as they were made" not in said
    assert "That takes the stack to 0 nodes (was 2)." in project.nodeplan("destroy", "--yes").text
