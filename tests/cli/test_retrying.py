from types import SimpleNamespace

import pytest

from nodeplan.model import marks
from nodeplan_cli.engine.events import ResourceEvent
from nodeplan_cli.engine.failures import ENGINE_FAILED
from nodeplan_cli.engine.updates import Outcome
from nodeplan_cli.operations.retrying import may_pass, retry

URN = "urn:pulumi:dev::fleet::kubernetes:example.com/v1:Thing::"
OURS = ResourceEvent(
    "create", f"{URN}ours", None, {"metadata": {"annotations": {marks.CLUSTER: "1"}}}
)
THEIRS = ResourceEvent("create", f"{URN}theirs", None, {})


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
    assert may_pass(Outcome(problems=problems, events=[OURS, THEIRS])) is expected
    assert not may_pass(Outcome(problems=problems, events=[OURS, THEIRS], interrupted=True))


def failed(said):
    return Outcome(problems=[ENGINE_FAILED(said, "", at=OURS.address)], events=[OURS])


@pytest.mark.parametrize(
    ("outcomes", "given_up", "pauses"),
    [
        ([Outcome(succeeded=True)], False, []),
        ([failed("EOF"), failed("EOF"), Outcome(succeeded=True)], False, [1, 5]),
        ([failed("EOF"), failed("denied")], False, [1]),
        ([failed(f"EOF {number}") for number in range(4)], False, [1, 5, 15]),
        ([failed("EOF")], True, []),
    ],
)
def test_a_run_is_repeated_three_times_at_most(outcomes, given_up, pauses, monkeypatch):
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=(slept := []).append))
    first, *later = outcomes
    said = []
    last = retry(
        first,
        lambda: later.pop(0),
        has_given_up=lambda: given_up,
        announce=lambda problem, pause: said.append((problem, pause)),
    )
    assert last is outcomes[-1] and slept == pauses
    assert said == [
        (each.problems[0], pause) for each, pause in zip(outcomes, pauses, strict=False)
    ]
