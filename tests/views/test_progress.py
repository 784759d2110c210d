import io

from rich.console import Console

from nodeplan.model.values import replace
from nodeplan.report.contents import recap
from nodeplan.report.page import Page
from nodeplan.report.text import write_document
from nodeplan_cli.views.progress import ApplyProgress, StackCount
from tests.views.samples import AKS, MIXED, REVIEW, about, plan, problem, steady, web


def seen(nodes=16, retiring=(), outdated=()):
    return lambda: StackCount(nodes=nodes, retiring=dict(retiring), outdated=dict(outdated))


def progress_of(result):
    return ApplyProgress(Console(file=(file := io.StringIO())), result), file


def test_a_pool_that_is_being_emptied_is_drained_and_never_ready():
    progress, file = progress_of(MIXED)
    progress.done(f"{AKS}/fleet/batch-7c1e2", "ready")
    progress.busy(f"{AKS}/fleet/batch-0b9f4", "waiting", "it has 2 nodes")
    progress.done(f"{AKS}/fleet/batch-0b9f4", "ready")
    assert [line.split()[1] for line in file.getvalue().splitlines()] == [
        *("ready", "draining", "drained")
    ]


def test_progress_and_its_end_speak_of_machines():
    progress, file = progress_of(REVIEW)
    progress.busy(about(web), "waiting", "3 of 6 replaced")
    assert f"rolling   {about(web)}: 3 of 6 replaced (plan: rolls 6" in file.getvalue()
    done, stack = progress.closing((), " Ready.", seen())
    assert done.endswith(": 1 pool recreated, 1 pool rolled; 1 server class changed. Ready.")
    assert stack == "That takes the stack to 16 nodes (was 14), with 8 replaced."


def test_the_last_line_counts_the_machines_that_an_autoscaled_pool_had_at_its_turn():
    scaled = replace(web, address="web", autoscale={"min": 2, "max": 20})
    pools = tuple(scaled if each is web else each for each in REVIEW.pools)
    progress, _ = progress_of(replace(REVIEW, pools=pools))
    grown = replace(scaled, after=replace(web.after, nodes=9))
    progress.replanned(replace(grown, nodes_replaced=9))
    progress.replanned(replace(grown, nodes_replaced=0))
    _, stack = progress.closing((), "", seen(19))
    assert stack == "That takes the stack to 19 nodes (was 14), with 11 replaced."


def test_the_last_lines_count_what_retires_and_what_stays_outdated():
    count = seen(16, {"web-old": 2}, {"web": 3})
    pools = tuple(replace(each, address="web") if each is web else each for each in REVIEW.pools)
    _, stack, outdated = progress_of(replace(REVIEW, pools=pools))[0].closing((), "", count)
    assert stack == "That takes the stack to 18 nodes (2 in the retiring web-old), with 8 replaced."
    assert "keeps 3 of its machines as they were made, and outdated" in outdated


def test_the_last_lines_never_repeat_the_plans_guess():
    progress, _ = progress_of(plan([replace(web, nodes_outdated=1)]))
    said = " ".join(progress.closing((), "", seen(5)))
    assert "to 5 nodes" in said and "outdated" not in said
    _, unread = progress.closing((), "", lambda: None)
    assert "could not be counted" in unread


def test_replacements_that_were_not_awaited_are_not_counted():
    done, rest = progress_of(REVIEW)[0].closing((), "", seen(), awaited=False)
    assert done.endswith(": 1 pool being recreated, 1 pool set rolling; 1 server class changed.")
    assert "replaced" not in rest and "nodeplan status" in rest


def test_a_rollout_that_outlasts_the_apply_or_starts_later_is_not_called_rolled():
    for edit, said in (
        ({"outlasts_apply": True}, "1 pool set rolling"),
        ({"starts_later": True, "nodes_replaced": 0}, "1 pool set to roll later"),
    ):
        lines = list(progress_of(plan([replace(web, **edit)]))[0].closing((), "", seen()))
        assert lines[0].endswith(f": {said}.") and "replaced" not in "".join(lines)


def test_a_pool_that_was_left_is_not_said_to_be_done():
    left = replace(web, address="MachineDeployment.a.io/fleet/web")
    progress, _ = progress_of(plan([left, steady]))
    (done,) = progress.closing([problem("warning", "Held", "", address=left.address)], "", seen())
    assert done.endswith(": nothing changed.")


def test_a_saved_plan_is_recalled_by_its_losses_alone():
    write_document(page := Page(), recap(REVIEW))
    assert "DESTROYS 2 hosts" in str(page) and "must be moved" in str(page)
    assert "rolls" not in str(page) and "2 -> 3" not in str(page)
