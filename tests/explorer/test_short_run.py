"""One seed through the real engine. `make faults` plays many."""

from tests.explorer.drawing import Drawer
from tests.explorer.playing import Tally, player
from tests.explorer.script import Converge, printed


def test_no_run_does_more_than_its_plan_showed(sandbox):
    tally = Tally()
    with player(sandbox, tally=tally) as playing:
        for step in Drawer(1005, playing).script(rounds=7):
            playing.play(step)
            if tally.counts["applies"] >= 3 and tally.counts["lost"] and tally.counts["faults"]:
                playing.play(Converge())
                break
    assert not playing.violations, printed(playing.played)
    assert tally.counts["lost"] and tally.counts["faults"]
