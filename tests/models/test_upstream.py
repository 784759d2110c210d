"""Each upstream example gets the verdict that the notes on its source imply."""

import pytest

from nodeplan.declare.checks import check_offline
from nodeplan.files import load
from tests.models import upstream

NOTHING = (0, {"no-known-objects"})
VERDICTS = {
    # The number of components, and the codes of the diagnostics.
    "azure/aso-v1api20250801-agentpool.yaml": NOTHING,
    "azure/capz-v1.17.0-aks-aso.yaml": (2, {"aks-weak-system-pool"}),
    "azure/capz-v1.26.0-aks-aso-clusterclass.yaml": NOTHING,
    "azure/capz-v1.26.0-aks-aso.yaml": (2, {"aks-weak-system-pool"}),
    "azure/capz-v1.26.0-windows-pool.yaml": (1, set()),
    "azure/turtles-clusterclass-aks.yaml": NOTHING,
    "gcp/basic-nodegroup.yaml": (1, {"gcp-undeclared-template"}),
    "gcp/basic-nodetemplate.yaml": (1, set()),
    "gcp/flexible-nodetemplate.yaml": (1, set()),
    "gcp/gke-containernodepool.yaml": NOTHING,
    "gcp/gke-nodegroup.yaml": (1, {"gcp-undeclared-template"}),
    "gcp/gke-nodetemplate.yaml": (1, set()),
    "gcp/live-nodegroup.golden.yaml": (1, {"gcp-undeclared-template"}),
    "machine-class/capi-machineclass-and-machine.yaml": (1, set()),
    "machine-class/capi-machinedeployment-inline.yaml": (1, set()),
    "machine-class/gardener-machineclass-aws.yaml": (1, set()),
    "machine-class/gardener-machineclass-gcp.yaml": (1, set()),
    "machine-class/gardener-machineclass-nodetemplate.yaml": (1, {"gardener-aws-settings"}),
    "machine-class/gardener-machineclass-openstack.yaml": (1, set()),
    "machine-class/gardener-machinedeployment-aws.yaml": (
        1,
        {"gardener-class-namespace", "deployment-class-undeclared"},
    ),
    "machine-class/gardener-machinedeployment-legacy-kind.yaml": (1, {"gardener-class-kind"}),
    "sidero/server-v1alpha1-sample.yaml": NOTHING,
    "sidero/server-v1alpha2-sample.yaml": NOTHING,
    "sidero/serverclass-arges-v1alpha1.yaml": (1, set()),
    "sidero/serverclass-v1alpha1-pi-masters.yaml": (1, {"needless-namespace"}),
    "sidero/serverclass-v1alpha1-sample.yaml": (
        1,
        {"sidero-and-becomes-or", "sidero-system-version"},
    ),
    "sidero/serverclass-v1alpha1-storage-workers.yaml": (1, {"needless-namespace"}),
    "sidero/serverclass-v1alpha2-docs.yaml": (1, set()),
    upstream.INVALID: (1, {"wrong-type"}),
}


def diagnostics(loaded):
    return loaded.diagnostics + check_offline(loaded.declarations, loaded.others)[1]


@pytest.mark.parametrize("name", upstream.FILES)
def test_only_the_invalid_example_is_refused(name):
    loaded, (count, codes) = upstream.loaded(name), VERDICTS[name]
    found = diagnostics(loaded)
    errors = [problem.field for problem in found if problem.severity == "error"]
    assert errors == (["spec.qualifiers"] if name == upstream.INVALID else [])
    assert len(loaded.declarations) == count
    assert codes == {problem.code for problem in found}


@pytest.mark.parametrize(
    "name", ["azure/capz-v1.26.0-aks-aso.yaml", "gcp/live-nodegroup.golden.yaml"]
)
def test_variables_left_in_are_reported_on_their_lines(name):
    lines = upstream.path(name).read_text().splitlines()
    errors = [
        d for d in diagnostics(upstream.loaded(name, substitute=False)) if d.severity == "error"
    ]
    assert {problem.code for problem in errors} == {"unsubstituted-variable"}
    assert all("${" in lines[problem.line - 1] for problem in errors)


@pytest.mark.parametrize("prefix", ["basic", "gke"])
def test_a_group_finds_its_template_in_another_file(prefix):
    files = [upstream.path(f"gcp/{prefix}-{part}.yaml") for part in ("nodegroup", "nodetemplate")]
    assert diagnostics(load(files)) == []
