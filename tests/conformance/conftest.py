import pytest

from tests.conformance import planes

pytest.register_assert_rewrite("tests.conformance.playing")


@pytest.fixture
def simulated(sandbox):
    return sandbox


@pytest.fixture(scope="session")
def v1beta2(tmp_path_factory):
    """Gardener's machine-controller-manager, and the newest Cluster API."""
    with planes.running(tmp_path_factory.mktemp("v1beta2"), "v1beta2") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def v1beta1(tmp_path_factory):
    """The last Cluster API that stores v1beta1."""
    with planes.running(tmp_path_factory.mktemp("v1beta1"), "v1beta1") as cluster:
        yield cluster
