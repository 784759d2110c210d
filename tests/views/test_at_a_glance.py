"""What a reviewer must see first, and what may be folded, in every format."""

import re

import pytest

from nodeplan.model.capacity import UNKNOWN_CAPACITY, Capacity
from nodeplan.model.plan import Cause, Finding, Hold, Retiring, Totals, Withheld, Workloads
from nodeplan.model.values import replace
from nodeplan.runtime import messages
from nodeplan_cli.views.comment import render_comment
from tests.views.readers import render_plan, shown
from tests.views.samples import (
    AKS,
    about,
    change,
    field,
    licensed,
    plan,
    pool,
    problem,
    steady,
    web,
)


def comment(result, **how):
    return render_comment([result], limit=65_000, **how)


@pytest.fixture(params=["text", "markdown", "comment", "pulumi"])
def view(request, monkeypatch):
    def logged(result):
        lines = []
        monkeypatch.setattr("pulumi.log.info", lines.append)
        monkeypatch.setattr("pulumi.log.warn", lines.append)
        messages.show(result, set())
        messages.conclude(result, ())
        return "\n".join(lines)

    views = {"text": shown, "markdown": render_plan, "comment": comment, "pulumi": logged}
    return lambda result: views[request.param](result).replace("`", "").replace("→", "->")


def upgrade(count, **rest):
    pools = [replace(web, name=f"web-{n}", **rest) for n in range(count)]
    bump = field("spec.version", "v1", "v2")
    return pools, [change("update", web.kind, each.name, bump, pool=each) for each in pools]


def test_each_pool_has_one_row_the_worst_first_and_the_stack_last():
    pools, changes = upgrade(11)
    table = shown(plan([*pools, licensed], changes), verbose=True).partition("lowest -> after\n")[2]
    rows = [row.split("   ")[0].strip() for row in table.splitlines()[:13]]
    assert rows == ["fleet/licensed", *(f"fleet/web-{n}" for n in range(11)), "Whole stack"]
    assert "nodes 2 -> 0 -> 3" in table.splitlines()[0]


def test_a_change_that_repeats_is_told_once_and_every_pool_is_named(view):
    pools, changes = upgrade(30)
    text = view(plan([*pools, licensed], changes))
    assert text.count("version  v1 -> v2") == 1 and "each: rolls 6 machines" in text
    assert all(re.search(rf"fleet/web-{n}\b", text) for n in range(30))
    assert text.index("DESTROYS 2 hosts") < text.index("rolls 6 machines")


def test_a_pool_that_differs_stays_out_of_the_fold():
    pools, changes = upgrade(4)
    changes[2] = replace(changes[2], fields=(field("spec.version", "v1", "v3"),))
    text = shown(plan(pools, changes))
    assert "3 MachineDeployments" in text
    assert "fleet/web-2   rolls 6 machines, 1 at a time\n      version  v1 -> v3\n" in text


def test_what_one_pool_of_a_fold_has_to_say_stays_with_it():
    pools, changes = upgrade(4)
    spot = problem("warning", "Spot", "Nothing is drained.", object=about(pools[3]))
    text = shown(plan(pools, changes, diagnostics=(spot,)))
    assert "      fleet/web-3\n        ! Nothing is drained.\n" in text


def test_losses_are_never_folded_and_verbose_folds_nothing():
    assert shown(plan(*upgrade(9, needs_consent=True))).count("version  v1 -> v2") == 9
    assert shown(plan(*upgrade(9)), verbose=True).count("version  v1 -> v2") == 9


def test_values_start_in_one_column_however_long_the_paths():
    fields = field("spec.a", 1, 2), field("spec.strategy.rollingUpdate.maxUnavailable", 1, 2)
    lines = shown(plan(changes=[change("update", "K", "n", *fields)])).splitlines()[-2:]
    assert len({line.index("1 -> 2") for line in lines}) == 1


def test_a_new_objects_image_shows_and_verbose_shows_the_rest():
    plain = [field(f"spec.f{n}", None, n) for n in range(9)]
    image = field("spec.disks[0].source.image", None, f"projects/{'x' * 70}/ubuntu")
    result = plan(changes=[change("create", "K", "n", *plain, image)])
    assert "/ubuntu" in shown(result) and "and 4 more fields" in shown(result)
    assert "f8" in shown(result, verbose=True) and "more field" not in shown(result, verbose=True)


def test_a_rotated_class_is_one_entry_and_no_loss():
    old = change("delete", "Class", "a-1", cause=Cause("replaced", "a-2"))
    new = change(
        "create", "Class", "a-2", field("spec.image", "x", "y"), cause=Cause("replaces", "a-1")
    )
    assert shown(plan(changes=[old, new])).startswith("Stack prod: 1 object rotated\n")
    assert "1 object deleted" in shown(plan(changes=[replace(old, namespace="other"), new]))


def test_warnings_about_unchanged_pools_are_folded(view):
    pools = [replace(steady, name=name) for name in "ab"]
    found = [problem("warning", "Old", "A long story.", object=about(p)) for p in pools]
    found.append(problem("warning", "Not checked", "Secrets cannot be listed."))
    result = plan([*pools, web], diagnostics=tuple(found))
    assert "fleet/a, fleet/b" in view(result) and "A long story." not in view(result)
    assert "Secrets cannot be listed." in view(result)
    assert shown(result, verbose=True).count("A long story.") == 2


def test_twins_are_told_apart_and_keep_their_own_fields_and_warnings():
    twins = [replace(web, address=f"{web.kind}.a.io/fleet/web@{at}") for at in ("east", "west")]
    changes = [
        replace(change("update", web.kind, "web", field("spec.n", 0, n)), pool_address=each.address)
        for n, each in enumerate(twins, 1)
    ]
    note = problem("warning", "W", "Look.", object=about(web), address=twins[0].address)
    east, west = shown(plan(twins, changes, diagnostics=(note,))).split("~ ")[1:]
    assert "web@east" in east and "0 -> 1" in east and "Look." in east
    assert "web@west" in west and "0 -> 2" in west and "Look." not in west
    twins[1] = replace(web, address=f"{web.kind}.b.io/fleet/web@east")
    assert "fleet/web@east (b.io)" in shown(plan(twins))


def test_steps_are_listed_in_order(view):
    pools = [replace(web, name=name, step=n) for name, n in (("a", 2), ("b", 1), ("c", 2))]
    assert "1. fleet/b\n2. fleet/a, fleet/c" in view(plan(pools)).replace("\n  ", "\n")


def test_a_held_pool_says_who_since_when_and_why(view):
    held = replace(steady, held=Hold(by="ann", since="Monday", reason="incident"))
    assert "held by ann since Monday: incident" in view(plan([held]))
    assert "No changes. 1 pool held." in view(plan([held]))


def test_a_secret_count_is_masked_and_not_called_unknown():
    figures = dict.fromkeys(("before", "lowest", "after"), UNKNOWN_CAPACITY)
    secret = replace(web, secret_count=True, headline="rolls its machines", **figures)
    assert "nodes [secret] vCPUs [secret]" in " ".join(shown(plan([secret])).split())
    assert "| [secret] | [secret] |" in render_plan(plan([secret])).replace("`", "")


def test_a_secret_count_does_not_put_a_shrink_above_a_pool_that_is_destroyed(view):
    shrunk = pool(AKS, "hidden", "shrink", (None,) * 3, secret_count=True, needs_consent=True)
    text = view(plan([shrunk, licensed]))
    assert text.index("fleet/licensed") < text.index("fleet/hidden")


def test_harm_to_workloads_is_short_and_outside_every_fold(view):
    def finding(n, certain=True):
        where = {"namespace": "ml", "kind": "Job", "name": f"j{n}"}
        return Finding(**where, pods=3, reason="needs a GPU", certain=certain)

    found = Workloads(
        evicted=41, owners=7, stranded=tuple(map(finding, range(5))), blocked=(finding(9, False),)
    )
    pools, changes = upgrade(20)
    pools[13] = replace(pools[13], workloads=found)
    text = view(plan(pools, changes)).partition("<details>")[0]
    assert "evicts 41 pods of 7 workloads" in text
    assert "3 pods fit nowhere: Job ml/j2 needs a GPU" in text and "ml/j3" not in text
    assert "and 2 more workloads" in text and "the drain may block: Job ml/j9" in text


def test_an_autoscalers_limit_and_a_size_show_as_the_cause(view):
    calm = pool(AKS, "a", "none", (3, 3, 3))
    undone = field("spec.maxCount", 60, 20, drifted=True, managers=("kubectl-edit",))
    text = view(plan([calm], [change("update", AKS, "a", undone, pool=calm)]))
    assert re.search(r"maxCount +60 -> 20 +\(?drift: changed by kubectl-edit", text)


def unfolded(text):
    return re.sub(r"(?s)<details>.*?</details>", "", text)


def test_what_harms_machines_comes_first_and_an_unused_template_last(view):
    shrunk = pool(AKS, "shrunk", "shrink", (8, 3, 3), headline="removes 5 nodes")
    at_once = pool(AKS, "at-once", "roll", (9, 0, 9), headline="rolls 9 nodes")
    unsure = pool("K", "unsure", "shrink", (4, None, None), headline="may remove any")
    grown = pool(AKS, "grown", "grow", (1, 1, 2), headline="adds 1 node")
    others = [change("delete", "Template", "unused"), change("delete", "db", "x", api_version=None)]
    text = view(plan([grown, web, shrunk, at_once, unsure, licensed], others))
    names = ("licensed", "unsure", "at-once", "shrunk", "web", "x", "grown", "unused")
    places = [text.index(f"fleet/{name}") for name in names]
    assert places == sorted(places)


def test_a_loss_of_machines_is_bold_and_the_deletion_of_a_template_is_not():
    shrunk = pool(AKS, "a", "shrink", (8, 3, 3), headline="removes 5 nodes")
    text = render_plan(plan([shrunk], [change("delete", "Template", "unused")]))
    assert "| **removes 5 nodes** |" in text and "| is deleted |" in text


def test_a_manual_drain_and_a_warning_about_a_changing_pool_are_outside_every_fold(view):
    pools, changes = upgrade(20)
    pools[3] = replace(pools[3], retiring=(Retiring(name="x", nodes=2, steps=("Drain it.",)),))
    objects = {
        "Itself.": about(pools[7]),
        "Its companion.": "MachinePool/fleet/web-8",
        "Its rotated name.": f"{web.kind}/fleet/web-9-0ece7",
    }
    found = (problem("warning", "W", said, object=at, file="a.py") for said, at in objects.items())
    text = view(plan(pools, changes, diagnostics=tuple(found)))
    assert all(said in unfolded(text) for said in ("Drain it.", *objects))
    assert "what does not change" not in text


def test_a_held_pool_says_what_is_withheld(view):
    edit = change("update", AKS, "system", field("spec.version", "v1", "v2"))
    waiting = Withheld(impact="roll", headline="rolls 3 nodes", changes=(edit,))
    held = replace(steady, held=Hold(by="ann", since="Monday", reason="x"), withheld=waiting)
    text = " ".join(unfolded(view(plan([held]))).split())
    assert "has a change withheld: rolls 3 nodes" in text and "version v1 -> v2" in text
    assert "No changes. 1 pool held." in text


def test_the_summary_names_what_each_count_counts():
    calm = pool(AKS, "a", "none", (3, 3, 3))
    changes = [change("update", AKS, "a", pool=calm), change("update", "K", "k")]
    said = "Stack prod: 1 pool rolled, 1 pool changed; 1 object changed\n"
    assert shown(plan([web, calm], changes)).startswith(said)


def test_equal_rows_of_the_capacity_table_are_one(view):
    text = view(plan(*upgrade(200)))
    assert text.count("6 -> 5 -> 6") == 1 and "200 pools, each" in text


def test_pods_are_said_to_be_unchecked_only_where_machines_go(view):
    read = replace(web, name="read", workloads=Workloads(evicted=0))
    grown = pool(AKS, "a", "grow", (1, 1, 2))
    assert "Pods were not checked. " in view(plan([web, grown]))
    assert "Pods were not checked in 1 pool. " in view(plan([web, read]))
    assert "Pods were not" not in view(plan([read, grown, steady]))


def test_the_roll_of_an_autoscaled_pool_covers_it_up_to_its_maximum(view):
    scaled = replace(web, autoscale={"min": 2, "max": 20})
    assert "the roll covers what it has by then, up to 20" in unfolded(view(plan([scaled])))
    assert "covers" not in view(plan([replace(scaled, impact="new-only")]))


def test_only_the_command_line_is_advised_of_its_flags(view, request):
    found = problem("warning", "W", "Too much.", fix="Add less.", flag="--override-policy")
    text = view(plan([licensed], diagnostics=(found,), missing_consent=("fleet/licensed",)))
    if request.node.callspec.params["view"] == "pulumi":
        assert "nodeplan:allowDestroy lists: fleet/licensed" in text and "Add less." in text
        assert "--" not in text
    else:
        assert "Needs --allow-destroy" in text and "Add less, or pass --override-policy." in text


def test_machines_that_stay_outdated_are_counted_even_if_nothing_changes(view):
    text = view(plan([replace(steady, nodes_outdated=2), replace(steady, name="new")]))
    assert "Outdated machines stay in: fleet/system (2)" in text and "fleet/new" not in text


def test_with_a_pool_of_unknown_size_the_lowest_point_is_that_of_the_worst_measure():
    now, lowest = Capacity(28, 620, None), Capacity(24, 380, None)
    totals = Totals(before=now, lowest=lowest, after=now, unknown_pools=1)
    assert "has 61% of its known vCPUs" in shown(replace(plan([web]), capacity=totals))
