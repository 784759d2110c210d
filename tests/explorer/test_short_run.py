"""One seed through the real engine. `make faults` plays many."""

from tests.explorer.drawing import Drawer
from tests.explorer.playing import Tally, player
from tests.explorer.script import printed


def test_no_run_does_more_than_its_plan_showed(sandbox):
    tally = Tally()
    with player(sandbox, tally=tally) as playing:
        for step in Drawer(2, playing).script(rounds=3):
            playing.play(step)
    assert not playing.violations, printed(playing.played)
    assert tally.counts["lost"] and tally.counts["faults"]
