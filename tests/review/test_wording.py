"""A review advises in the terms of files, by codes and names that the planner still uses."""

from pathlib import Path

import pytest

import nodeplan
from nodeplan.review import wording
from tests.review.fleet import AUTOSCALED, KEEPSAKE, capi, reviewed


def test_each_name_and_code_that_is_reworded_still_exists():
    files = Path(nodeplan.__file__).parent.rglob("*.py")
    source = "".join(file.read_text() for file in files if file.parent.name != "review")
    names = (*wording._FIXES, *wording._SETTINGS, *wording._DETAILS)
    assert [name for name in names if name not in source] == []


@pytest.mark.parametrize(
    ("old", "new", "fix"),
    [
        (capi(), capi(replicas=2), "Split the change"),
        (capi(replicas=None, annotations=AUTOSCALED), [KEEPSAKE], "Review it with --context."),
    ],
)
def test_a_broken_limit_is_given_a_fix_for_files(old, new, fix):
    found = reviewed(old, new, max_capacity_loss=5).diagnostics
    first = next(each for each in found if each.code == "capacity-loss")
    assert first.fix.startswith(fix) and "nodeplan:" not in first.detail
