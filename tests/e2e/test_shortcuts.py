"""The engine is spared only where the state shows what it would find."""

import pytest

from nodeplan import PLUGIN_VERSION
from tests.e2e.fleets import Code, group, template

OPTS = Code("pulumi.ResourceOptions(provider=east)")


def provider(settings=""):
    pinned = f"pulumi.ResourceOptions(version={PLUGIN_VERSION!r})"
    return f"import pulumi_kubernetes as k8s\neast = k8s.Provider('east', {settings}opts={pinned})"


@pytest.mark.thorough
def test_a_stored_provider_and_a_settled_stack_need_no_engine_and_all_else_does(project):
    def write(*more, settings="", **changes):
        runs = "open('runs', 'a').write('x')"
        pools = (
            template(opts=OPTS),
            "g = " + group(opts=OPTS),
            group("b", **{"opts": OPTS} | changes),
        )
        project.write(provider(settings), runs, *pools, *more)

    def engine_runs(*command):
        (counter := project.root / "runs").unlink(missing_ok=True)
        result = project.nodeplan(*command)
        return len(counter.read_text()) - 1, result

    write("pulumi.export('a', 1)")
    project.apply()
    assert engine_runs("plan", "--detailed-exitcode")[0] == 0
    runs, applied = engine_runs("apply", "--yes")
    assert runs == 0 and "nothing changed. Ready." in applied.out

    write("pulumi.export('a', 2)")
    assert engine_runs("apply", "--yes")[0] == 1
    assert project.nodeplan("output", "a").out == "2\n"

    write("pulumi.export('a', 2)", opts=Code("pulumi.ResourceOptions(provider=east, depends_on=g)"))
    assert engine_runs("apply", "--yes")[0] == 1

    write(settings="suppress_deprecation_warnings=True, ")
    assert engine_runs("plan")[0] == 1
