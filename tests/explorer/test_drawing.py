"""Scripts cover the registry, print as Python, and shrink."""

import pytest

from nodeplan.testing import declare
from tests.explorer import script as steps
from tests.explorer.catalogue import HOLDERS, KINDS, CannotDraw, contract_of
from tests.explorer.drawing import Drawer
from tests.explorer.program import Program
from tests.explorer.script import Act, Declare, Fault, Ref, Run, Set
from tests.explorer.shrinking import shrunk
from tests.testing import test_contract


@pytest.mark.slow
def test_every_registered_kind_is_drawn():
    drawn = set()
    for seed in range(200):
        program = Drawer(seed).first_program()
        kinds = {each.kind for each in program.components.values()}
        assert HOLDERS[seed % len(HOLDERS)] in kinds
        script = list(Program().edits_to(program))
        assert Program().edited(*eval(steps.printed(script), dict(vars(steps)))) == program
        source = Program(program.components).source("default")
        assert not declare(lambda source=source: exec(source, {})).errors
        if (drawn := drawn | kinds) == KINDS.keys():
            return
    pytest.fail(f"Never drawn: {KINDS.keys() - drawn}")


def test_a_kind_that_cannot_be_drawn_is_an_error(monkeypatch):
    suite = contract_of("gcp.ComputeNodeGroup")
    monkeypatch.setattr(suite, "args", {"size": -1})
    with pytest.raises(CannotDraw, match="passes the checks"):
        Drawer(1).with_new(Program(), "gcp.ComputeNodeGroup")
    monkeypatch.delattr(test_contract, suite.__name__)
    with pytest.raises(CannotDraw, match="has no suite"):
        Drawer(1).with_new(Program(), "gcp.ComputeNodeGroup")


def test_a_script_shrinks_to_what_its_failure_needs():
    needed = [
        Declare("t01", "a.Class", {}),
        Declare("p01", "a.Pool", {"machine_class": Ref("t01")}),
        Fault("lose", "write", "t01"),
        Run("saved"),
    ]
    script = [
        Act("guard"),
        needed[0],
        Declare("p01", "a.Pool", {"machine_class": Ref("t01"), "adopt": True}),
        Declare("p02", "a.Pool", {}),
        Run("apply"),
        Set("p02", "size", 3),
        Fault(Act("scale", "p02", 5), "wait"),
        needed[2],
        Run("saved", ("--no-wait",)),
    ]
    asked = []

    def fails(candidate):
        asked.append(candidate)
        return Program().edited(*candidate).needs("p01") == ["t01", "p01"] and all(
            each in candidate for each in (needed[0], needed[2])
        )

    assert shrunk(script, "p01", fails, budget=100) == needed
    asked.clear()
    assert len(shrunk(script, "p01", fails, budget=2)) < len(script) and len(asked) == 2
