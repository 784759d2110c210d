"""Control planes for the tests. Each pytest-xdist worker starts its own, on first use."""

import os

import hypothesis
import pytest

from tests.support import every_code

hypothesis.settings.register_profile("nodeplan", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("nodeplan")

# The engine, its plugin and the API servers would spend a fifth of their time on garbage.
os.environ |= {"GOGC": "800", "GOMEMLIMIT": "1GiB"}

CLUSTERS = {"sandbox", "elsewhere", "bare", "bare_older"}
RUN_PROGRAMS = {"e2e", "conformance", "toolchain"}


def pytest_configure(config):
    every_code.start(config)


def pytest_itemcollected(item):
    if CLUSTERS & set(item.fixturenames) or item.path.parent.name in RUN_PROGRAMS:
        item.add_marker("toolchain")


def pytest_collection_modifyitems(items):
    """An idle API server takes CPU time too, so each starts as late as it can.

    Of the tests that need one, the longest come first, so that the workers finish together.
    """

    def find_turn(item):
        if item.path.name == "test_scenarios.py":
            return 1, []
        needed = CLUSTERS.intersection(item.fixturenames)
        if not needed:
            return 0, []
        return 2 if item.path.parent.name in RUN_PROGRAMS else 3, sorted(needed - {"sandbox"})

    items.sort(key=find_turn)


@pytest.fixture(scope="session")
def new_sandbox(tmp_path_factory):
    """The worker's one sandbox, with a snapshot of it as it was new."""
    from tests.support import clusters, snapshots

    with clusters.running(tmp_path_factory.mktemp("sandbox")) as cluster:
        yield cluster, snapshots.Snapshot(cluster.sandbox)


@pytest.fixture
def sandbox(new_sandbox):
    """The sandbox as users get it: generated CRDs, admission and simulated controllers."""
    cluster, snapshot = new_sandbox
    if not cluster.sandbox.status().running:
        cluster.sandbox.up(print)
    snapshot.restore()
    return cluster


@pytest.fixture(scope="session")
def elsewhere(tmp_path_factory):
    """A second cluster: the generated CRDs, with no admission, conversion or controllers."""
    from tests.support import clusters

    with clusters.running(tmp_path_factory.mktemp("elsewhere"), controllers=False) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def bare(tmp_path_factory):
    """The newest upstream CRDs, with no admission, conversion or controllers."""
    from tests.support import clusters

    with clusters.bare(tmp_path_factory.mktemp("bare")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def bare_older(tmp_path_factory):
    """Like `bare`, with the CRDs of Cluster API 1.10, CAPZ 1.17 and Sidero 0.5.8."""
    from tests.support import clusters

    with clusters.bare(tmp_path_factory.mktemp("bare-older"), older=True) as cluster:
        yield cluster


@pytest.fixture
def namespace(sandbox):
    """The name of a fresh namespace in `sandbox`."""
    return sandbox.new_namespace()


@pytest.fixture(scope="session", autouse=True)
def every_plan_fits_the_schema():
    from nodeplan.plan.document import to_json
    from nodeplan.testing import plans
    from tests.support.plans import check_schema

    def stack_plan(*arguments, unchecked=plans.join_drafts):
        plan = unchecked(*arguments)
        check_schema(to_json(plan))
        return plan

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plans, "join_drafts", stack_plan)
        yield
