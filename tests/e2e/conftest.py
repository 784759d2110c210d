import pytest
import yaml

from tests.support.projects import Project


@pytest.fixture
def project(tmp_path, sandbox, namespace):
    sandbox.furnish(namespace)
    return Project(tmp_path / "fleet", sandbox, namespace)


@pytest.fixture(params=["nodeplan", "pulumi"])
def apply(request, project):
    """Applies the project, through either front door. `refused=True` expects a failure."""

    def by_nodeplan(refused=False):
        return project.apply(code=int(refused))

    def by_pulumi(refused=False):
        return project.up(code="failure" if refused else 0)

    return by_nodeplan if request.param == "nodeplan" else by_pulumi


@pytest.fixture
def guarded(project):
    """What `nodeplan guard` prints, for the project's namespace alone."""
    printed = list(yaml.safe_load_all(project.nodeplan("guard").out))
    selector = {"matchLabels": {"kubernetes.io/metadata.name": project.namespace}}
    namespaced = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]}
    for binding in printed[1::2]:
        binding["spec"]["matchResources"] = {
            "namespaceSelector": selector,
            "resourceRules": [namespaced | {"scope": "Namespaced"}],
        }
    for each in printed:
        project.cluster.apply(each)
    yield
    for each in reversed(printed):
        project.cluster.delete(each["apiVersion"], each["kind"], each["metadata"]["name"])
