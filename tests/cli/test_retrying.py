import pytest

from nodeplan.model import marks
from nodeplan_cli.engine.failures import ENGINE_FAILED
from nodeplan_cli.engine.steps import EngineStep
from nodeplan_cli.engine.updates import Outcome
from nodeplan_cli.operations.retrying import may_pass

URN = "urn:pulumi:dev::fleet::kubernetes:example.com/v1:Thing::"
OURS = EngineStep("create", f"{URN}ours", None, {"metadata": {"annotations": {marks.CLUSTER: "1"}}})
THEIRS = EngineStep("create", f"{URN}theirs", None, {})


@pytest.mark.parametrize(
    ("failures", "expected"),
    [
        ({OURS.address: "etcdserver: leader changed"}, True),
        ({OURS.address: "Too many requests, please try again later."}, True),
        ({OURS.address: 'things "a" is forbidden: User "ada" cannot patch'}, False),
        ({OURS.address: 'admission webhook "w" denied the request'}, False),
        ({OURS.address: "timed out waiting for the condition"}, False),
        ({OURS.address: "EOF", THEIRS.address: "EOF"}, False),
        ({None: "EOF"}, False),
        ({}, False),
    ],
)
def test_only_a_write_of_ours_that_may_pass_is_tried_again(failures, expected):
    problems = [ENGINE_FAILED(said, "", at=at) for at, said in failures.items()]
    assert may_pass(Outcome(problems=problems, steps=[OURS, THEIRS])) is expected
    assert not may_pass(Outcome(problems=problems, steps=[OURS, THEIRS], interrupted=True))
