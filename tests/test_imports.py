"""The modules of a family import each other one way, inside functions and for types too."""

from graphlib import TopologicalSorter

import grimp
import pytest

FAMILIES = ("azure", "capi", "capi_legacy", "gardener", "gcp", "karpenter", "sidero")


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("nodeplan", cache_dir=None)


@pytest.mark.parametrize("package", [*FAMILIES, "kinds.deployments", "kinds.cluster_api"])
def test_there_is_no_circle(graph, package):
    modules = {f"nodeplan.{package}", *graph.find_descendants(f"nodeplan.{package}")}
    imports = {each: graph.find_modules_directly_imported_by(each) & modules for each in modules}
    assert set(TopologicalSorter(imports).static_order()) == modules
