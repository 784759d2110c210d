"""Mistakes give exit 1 and a clear message, and change nothing."""

import socket

import yaml

from tests.e2e.fleets import aks, group, objects, template
from tests.support import clusters
from tests.support.projects import Project, codes


def only_error(plan):
    (error,) = (each for each in plan["diagnostics"] if each["severity"] == "error")
    return error


def test_an_unreachable_cluster_is_never_a_green_plan(project, tmp_path):
    project.write(template())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        config = yaml.safe_load(project.cluster.kubeconfig.read_text())
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{closed.getsockname()[1]}"
        (tmp_path / "gone").write_text(yaml.safe_dump(config))
        project.env["KUBECONFIG"] = str(tmp_path / "gone")
        assert only_error(project.plan(code=1))["code"] == "cluster-unreachable"
        assert "does not answer" in project.pulumi("preview", code="failure").text
        project.nodeplan("drift", code=1)


def test_a_missing_crd_names_the_controller(tmp_path):
    with clusters.running(tmp_path / "empty", controllers=False, crds=[]) as cluster:
        project = Project(tmp_path / "fleet", cluster, "default")
        project.write(template())
        error = only_error(project.plan(code=1))
    assert error["code"] == "missing-crd" and "Config Connector" in error["fix"]


def test_every_problem_is_reported_at_once_and_nothing_is_written(project, apply):
    project.write(
        template(),
        group(zone="europe-west1-b"),
        aks(mode="System", scale_set_priority="Spot"),
        template("far").replace("namespace=NS", "namespace='nowhere'"),
    )
    said = apply(refused=True).text
    assert all(f"stacks/dev.py:{line}" in said for line in (9, 10, 11)), said
    assert "[missing-namespace]" in said and "has no namespace nowhere" in said
    assert "Spot" in said and "europe-west1" in said
    assert not objects(project)


def test_a_missing_context_and_an_unknown_stack(project):
    project.write(template())
    unknown = only_error(project.plan("--stack=dve", code=1))
    assert (unknown["code"], unknown["fix"]) == ("unknown-stack", "Did you mean dev?")
    project.configure({"kubernetes:context": "nodeplan-sandbx"})
    missing = only_error(project.plan(code=1))
    assert (missing["code"], missing["fix"]) == (
        "missing-context",
        "Did you mean nodeplan-sandbox?",
    )


def test_a_program_that_raises_or_exits_deletes_nothing(project):
    project.write(template(), template("spare"))
    project.apply()
    before = objects(project).keys()

    project.write(template(), "print('hello')", "sizes = {}['batch']", template("spare"))
    for env in ({}, {"NODEPLAN_PLAN": "engine"}):
        error = only_error(project.plan(code=1, env=env))
        assert (error["file"], error["line"]) == ("stacks/dev.py", 10)
        assert error["detail"] == "sizes = {}['batch']\nKeyError: 'batch'"
    assert "KeyError" in project.up(code="failure").text

    project.write(template(), "raise SystemExit(0)", template("spare"))
    assert codes(project.plan(code=1)) == ["program-failed"]
    project.up(code="failure")
    assert objects(project).keys() == before
