"""Pulumi's updates, read back as applies."""

from nodeplan.model.values import replace
from nodeplan_cli.operations.history import list_applies
from nodeplan_cli.operations.journal import Entry, PoolEvent

WEB = PoolEvent("Pool.x/a/web", "roll", "rolls 2: or so", None, {"version": "1"}, {"version": "2"})
BATCH = replace(WEB, address="Pool.x/a/batch")
ENTRY = Entry(command="nodeplan apply", by="ann, of ops", run="r1", pools=[WEB, BATCH])


def update(message, result="succeeded", kind="update", at="2026-01-01T00:00:00.000Z"):
    around = {"git.head": kind}
    return {
        "kind": kind,
        "message": str(message),
        "result": result,
        "startTime": at,
        "environment": around,
    }


def results(each):
    return each.result, *(pool.result for pool in each.pools)


def test_each_pool_of_a_failed_apply_has_its_own_result():
    ended = replace(ENTRY, ending="failed", pools=[replace(WEB, result="done")])
    passes = [update(ENTRY, "failed"), update(ENTRY), update(ENTRY, kind="refresh")]
    (found,) = list_applies([update(ended, kind="refresh"), *passes])
    assert results(found) == ("failed", "done", None)
    assert (found.by, found.commit, found.pools[1]) == ("ann, of ops", "update", BATCH)


def test_a_killed_apply_takes_its_place_by_time_and_not_the_commit_of_who_recorded_it():
    killed = replace(ENTRY, run="r2", at="2025-06-01T00:00:00Z", ending="killed")
    newer, older = list_applies([update(killed, kind="refresh"), update(ENTRY)])
    assert results(newer) == ("succeeded", "done", "done")
    assert (older.result, older.started, older.commit) == ("killed", killed.at, None)


def test_the_messages_of_release_0_2_and_of_plain_pulumi_are_read():
    old = (
        "nodeplan apply by ann, run 0a1b2c3d\nPool.x/a/web: roll: rolls 2\nPool.x/a/b: grow: adds 1"
    )
    plain, ours = list_applies([update("a commit's subject"), update(old)])
    assert (plain.command, plain.pools) == ("pulumi up", None)
    assert [(each.headline, each.result) for each in ours.pools] == [
        ("rolls 2", "done"),
        ("adds 1", "done"),
    ]


def test_a_message_fits_one_argument_and_each_signature_is_an_entry():
    assert len(str(replace(ENTRY, pools=[replace(WEB, headline="é" * 500)] * 500)).encode()) < 2**17
    assert Entry.parse(ENTRY.sign_pools()[WEB.address]) == replace(ENTRY, pools=[WEB])
