"""Every scenario on the simulated controllers and, for `make conformance`, on the real ones."""

import contextlib
import importlib
import pkgutil

import pytest

from tests.conformance import planes, scenarios
from tests.conformance.playing import Scenario, play
from tests.support.projects import Project

FAMILIES = {
    module.name: importlib.import_module(f"{scenarios.__name__}.{module.name}")
    for module in pkgutil.iter_modules(scenarios.__path__)
}

SCENARIOS = {
    f"{family}-{name}": stages
    for family, table in FAMILIES.items()
    for name, stages in table.SCENARIOS.items()
}
FAILING = [name for name, stages in SCENARIOS.items() if any(each.fails for each in stages)]

SIDE_BY_SIDE = [
    pytest.param("simulated", [name for name in SCENARIOS if name not in FAILING], id="smooth"),
    pytest.param("simulated", FAILING, id="failing"),
]
ALONE = [
    pytest.param(plane, [f"{family}-{name}"], id=f"{plane}-{family}-{name}")
    for plane in ("simulated", "v1beta2", "v1beta1")
    for family, table in FAMILIES.items()
    if plane == "simulated" or plane in table.REAL
    for name in table.SCENARIOS
]


@pytest.mark.parametrize(("plane", "names"), ALONE if planes.WANTED else SIDE_BY_SIDE)
def test_the_machines_do_what_the_plan_said(request, tmp_path, plane, names):
    cluster = request.getfixturevalue(plane)
    project, scenarios = Project(tmp_path / "fleet", cluster), []
    with contextlib.ExitStack() as controllers:
        for name in names:
            namespace = cluster.new_namespace()
            cluster.furnish(namespace)
            if plane != "simulated" and name.startswith("gardener-"):
                controllers.enter_context(cluster.gardener(namespace))
            scenarios.append(Scenario(name, SCENARIOS[name], project, namespace))
        play(project, scenarios)
