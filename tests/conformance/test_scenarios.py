"""Every scenario on the simulated controllers and, for `make conformance`, on the real ones."""

import contextlib
import importlib
import pkgutil

import pytest

from tests.conformance import planes, scenarios
from tests.conformance.playing import play
from tests.support.projects import Project

FAMILIES = {
    module.name: importlib.import_module(f"{scenarios.__name__}.{module.name}")
    for module in pkgutil.iter_modules(scenarios.__path__)
}


def marks(plane, name):
    """All simulated scenarios together would take `make test` past its 20 minutes."""
    return [pytest.mark.thorough] if plane == "simulated" and name != "life" else []


CASES = [
    pytest.param(plane, family, steps, id=f"{plane}-{family}-{name}", marks=marks(plane, name))
    for plane in ("simulated", "v1beta2", "v1beta1")
    for family, table in FAMILIES.items()
    if plane == "simulated" or (planes.WANTED and plane in table.REAL)
    for name, steps in table.SCENARIOS.items()
]


@pytest.mark.parametrize(("plane", "family", "steps"), CASES)
def test_the_machines_do_what_the_plan_said(request, tmp_path, plane, family, steps):
    cluster = request.getfixturevalue(plane)
    namespace = cluster.new_namespace()
    cluster.add_cluster(namespace, "weu")
    secret = {"name": "boot", "namespace": namespace}
    data = {"stringData": {"userData": "#cloud-config"}}
    cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": secret} | data)
    real_gardener = family == "gardener" and plane != "simulated"
    with cluster.gardener(namespace) if real_gardener else contextlib.nullcontext():
        play(Project(tmp_path / "fleet", cluster, namespace), steps)
