"""`nodeplan review` on files, folders and git history."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from nodeplan.model.diagnostics import NodeplanError
from nodeplan_cli import toolchain
from nodeplan_cli.commands.review import review
from tests.review.fleet import AUTOSCALED, KEEPSAKE, boot, capi, changed, deployment, made, template
from tests.support.docs import CHECKOUT, find_blocks
from tests.support.plans import check_schema


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "repo").mkdir()
    monkeypatch.chdir(tmp_path / "repo")


def write(path, bodies):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(bodies if isinstance(bodies, str) else yaml.safe_dump_all(bodies))


def git(*words):
    settings = ("-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false")
    subprocess.run(["git", *settings, *words], check=True, capture_output=True)


def commit():
    git("init", "-qb", "main")
    git("add", "-A")
    git("commit", "-qm", "change")


def run(*words, code=0, **given):
    result = CliRunner().invoke(
        review, words, standalone_mode=False, catch_exceptions=False, **given
    )
    assert result.return_value == code, result.output
    return result.stdout


def plans(*words, code=0):
    document = json.loads(run(*words, "--format=json", code=code))
    return [*map(check_schema, document.get("stacks", [document]))]


def between(old, new, *words, code=0):
    write("old.yaml", old)
    write("new.yaml", new)
    return plans("old.yaml", "new.yaml", *words, code=code)[0]


def impacts(plan):
    return {pool["name"]: pool["impact"] for pool in plan["pools"] if pool["impact"] != "none"}


def fresh(plan):
    return [each["code"] for each in plan["diagnostics"] if not each["preexisting"]]


def test_the_readme_shows_what_its_review_prints():
    shown = next(text for kind, text in find_blocks(CHECKOUT / "README.md") if kind == "console")
    old = CHECKOUT / "examples/gitops/workers.yaml"
    new = old.read_text().replace("  replicas: 12\n", "")
    said = run(str(old), "-", "--applier=flux", input=new)
    assert " ".join(shown.partition("\n")[2].split()).partition(":")[2] in " ".join(said.split())


def test_it_imports_neither_pulumi_nor_an_http_client():
    write("old.yaml", capi())
    write("new.yaml", capi(replicas=3))
    command = [sys.executable, "-X", "importtime", "-m", "nodeplan_cli", "review"]
    done = subprocess.run([*command, "old.yaml", "new.yaml"], capture_output=True, text=True)
    assert done.returncode == 0 and "removes 3 machines" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "yaml" in imported and not imported & {"pulumi", "httpx2", "grpc"}
    assert sorted(os.listdir()) == ["new.yaml", "old.yaml"]  # noqa: PTH208


def test_the_exit_status_tells_of_changes_only_when_asked():
    between(capi(), capi(), "--detailed-exitcode", code=0)
    between(capi(), capi(replicas=7), code=0)
    between(capi(), capi(replicas=7), "--detailed-exitcode", code=2)


@pytest.mark.parametrize(
    ("new", "limit", "code"),
    [
        (capi(replicas=5), "--fail-on=shrink", "fail-on"),
        (capi(replicas=5), "--fail-on=roll", None),
        (capi(version="v1.33.3"), "--fail-on=roll", "fail-on"),
        (capi(replicas=0), "--fail-on=destroy", "fail-on"),
        (capi(replicas=3), "--max-capacity-loss=49%", "capacity-loss"),
        (capi(replicas=3), "--max-capacity-loss=50", None),
    ],
)
def test_a_limit_makes_it_a_check(new, limit, code):
    assert fresh(between(capi(), new, limit, code=int(bool(code)))) == ([code] if code else [])


def test_an_autoscaled_pool_has_a_range_and_its_loss_is_unknown():
    scaled = capi(replicas=None, annotations=AUTOSCALED)
    rolled = capi(replicas=None, annotations=AUTOSCALED, version="v1.33.3")
    (pool,) = between(scaled, rolled, "--max-capacity-loss=0")["pools"]
    assert (pool["headline"], pool["nodes_replaced"]) == (
        "rolls 2 to 20 machines, 1 at a time",
        None,
    )
    big = deployment("big", 500)
    plan = between([*scaled, big], [*scaled[:2], big], "--max-capacity-loss=10", code=1)
    assert "capacity-loss" in fresh(plan)


@pytest.mark.parametrize(
    ("kind", "spec", "noticed"),
    [
        ("NodeGroup", {"a": 1}, True),
        ("HelmRelease", {"values": {"nodePools": [{"size": 1}]}}, True),
        ("HelmRelease", {"values": {"image": "b"}}, False),
    ],
)
def test_what_looks_like_machines_in_an_unknown_kind_is_not_passed(kind, spec, noticed):
    old, new = (made("example.com/v1", kind, "x", spec=each) for each in ({"b": 1}, spec))
    assert fresh(between([old], [new])) == ["not-judged"] * noticed
    between([old], [new], "--fail-on=destroy", code=int(noticed))


@pytest.mark.parametrize(
    "empty", ["", "# Source: chart\n---\n", "Error: no such chart\n", "a: [\n"]
)
def test_a_side_that_did_not_render_is_an_error(empty):
    for sides in ((capi(), empty), (empty, capi())):
        plan = between(*sides, code=1)
        assert plan["pools"] == plan["changes"] == []


def test_a_problem_that_the_change_did_not_bring_is_folded_unless_its_pool_changes():
    def faulty(**given):
        stalled = {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0}}}
        return [template(), boot(), changed(deployment(**given), "spec.rollout", stalled)]

    assert fresh(between(faulty(), faulty(replicas=7))) == []
    shown = run("old.yaml", "new.yaml")
    assert "no machine could be replaced" in shown and "did not bring" not in shown
    assert fresh(between(faulty(), [*faulty(), boot("other")])) == []
    assert "1 warning that this change did not bring" in run("old.yaml", "new.yaml")
    assert "capi-refused" in fresh(between(capi(), faulty(), code=1))


def test_a_file_that_cannot_be_read_is_passed_only_while_it_stays_the_same():
    for side in ("old", "new"):
        write(f"{side}/deep/pool.yaml", capi())
        write(f"{side}/values.yaml", "replicas: 1\n")
    assert fresh(plans("old", "new")[0]) == []
    write("new/values.yaml", "replicas: 2\n")
    plans("old", "new", code=1)


def test_variables_prices_and_a_namespace():
    def text(count):
        return yaml.safe_dump_all(capi(replicas=count)).replace("  namespace: fleet\n", "")

    write("prices.csv", "type,hourly\nm5.large,1.00\n")
    options = ("--var=N=8", "--prices=prices.csv", "--namespace=east")
    (pool,) = between(text(6), text("${N}"), *options)["pools"]
    assert (pool["namespace"], pool["after"]["nodes"], pool["after"]["monthly_cost"]) == (
        "east",
        8,
        8 * 730,
    )
    assert impacts(between(text(6), text("${N}"))) == {"web": "shrink"}


def test_the_old_side_is_the_merge_base():
    write("prod/pool.yaml", capi())
    commit()
    git("branch", "topic")
    write("prod/pool.yaml", capi(replicas=60))
    commit()
    git("switch", "-q", "topic")
    write("prod/pool.yaml", capi(version="v1.33.3"))
    (plan,) = plans("--base=main", "prod/")
    assert (impacts(plan), plan["pools"][0]["after"]["nodes"]) == ({"web": "roll"}, 6)
    (change,) = plan["changes"]
    assert "v1.33.3" in Path(change["file"]).read_text().splitlines()[change["line"] - 1]
    os.chdir("prod")
    assert impacts(plans("--base=main", ".")[0]) == {"web": "roll"}


def test_one_name_in_two_paths_is_two_objects():
    write("prod/pool.yaml", capi())
    write("dev/pool.yaml", capi(replicas=2))
    commit()
    write("dev/pool.yaml", [template(), boot()])
    write("test/pool.yaml", capi(name="other"))
    found = plans("--base=HEAD", "prod", "dev", "test")
    assert [*map(impacts, found)] == [{}, {"web": "destroy"}, {"other": "grow"}]
    assert "All paths" in run("--base=HEAD", "prod", "dev")
    assert "| Path |" in run("--base=HEAD", "prod", "dev", "--format=markdown")


def test_a_move_is_no_change():
    write("a/pool.yaml", capi())
    commit()
    git("mv", "a/pool.yaml", "a/renamed.yaml")
    assert plans("--base=HEAD", "a")[0]["changes"] == []
    git("mv", "a", "b")
    first, second = plans("--base=HEAD", "a", "b", "--detailed-exitcode")
    assert (first["diagnostics"], fresh(second)) == ([], ["not-judged"])
    (alone,) = plans("--base=HEAD", "a", code=1)
    assert fresh(alone) == ["empty-side"] and "fleet/web" in alone["diagnostics"][0]["detail"]


def test_a_wrong_base_or_path_is_named():
    write("a/pool.yaml", capi())
    with pytest.raises(NodeplanError, match="no-base"):
        run("--base=HEAD", "a")
    commit()
    assert fresh(plans("--base=origin/main", "a", code=1)[0]) == ["no-base"]
    assert fresh(plans("--base=HEAD", "typo", code=1)[0]) == ["unreadable-file"]


@pytest.mark.parametrize(
    "fields",
    [
        {"resources": ["../../private.yaml"]},
        {"resources": ["link.yaml"]},
        {"resources": ["../base"]},
        {"resources": ["https://example.invalid/base?ref=v1"]},
        {"Resources": ["git@example.invalid:a/b"]},
        {"configMapGenerator": [{"name": "a", "files": ["key=../../private.yaml"]}]},
        {"patches": [{"path": "../../private.yaml"}]},
    ],
)
def test_a_kustomization_reads_nothing_outside_the_repository(fields, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)  # A miss here must fetch nothing.
    write("../private.yaml", capi(name="canary"))
    write("prod/pool.yaml", [KEEPSAKE])
    commit()
    Path("prod/link.yaml").symlink_to("../../private.yaml")
    write("base/kustomization.yaml", [{"resources": ["../../private.yaml"]}])
    write("prod/kustomization.yaml", [fields])
    (plan,) = plans("--base=HEAD", "prod", code=1)
    assert fresh(plan) == ["outside-repository"] and "canary" not in str(plan)


@pytest.mark.toolchain
def test_an_overlay_is_built_on_both_sides(monkeypatch):
    monkeypatch.setenv("PATH", f"{toolchain.servers(print)}{os.pathsep}{os.environ['PATH']}")
    write("base/pool.yaml", capi())
    write("prod/kustomization.yaml", [{"namespace": "prod", "resources": ["../base/pool.yaml"]}])
    commit()
    write("base/pool.yaml", capi(replicas=5))
    (plan,) = plans("--base=HEAD", "prod")
    assert (impacts(plan), plan["pools"][0]["namespace"]) == ({"web": "shrink"}, "prod")
