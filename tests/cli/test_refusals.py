"""What a command refuses before it changes anything, with stand-ins for the engine's part."""

import os
from types import SimpleNamespace
from unittest import mock

import pulumi
import pytest

from nodeplan.cluster.kubeconfig import Connection
from nodeplan.model.diagnostics import NodeplanError
from nodeplan.model.objects import Objects
from nodeplan.model.values import replace
from nodeplan.plan.inputs import Options, Snapshot
from nodeplan.runtime.registrar import Registrar
from nodeplan.testing import declare, plan_between
from nodeplan_cli import workflows
from nodeplan_cli.commands import console, observe
from nodeplan_cli.engine import environments
from nodeplan_cli.engine.updates import Outcome
from nodeplan_cli.operations import applying, planning, selection
from nodeplan_cli.project.environment import make_engine_variables
from nodeplan_cli.project.layout import Project
from nodeplan_cli.project.scaffold import scaffold
from nodeplan_cli.project.stack import Stack
from tests.plan.test_policy import pools
from tests.sidero.racks import declaration, server
from tests.support import projects


@pytest.fixture
def project(tmp_path):
    scaffold(tmp_path / "fleet", ["dev"], None, None)
    return Project.find(tmp_path / "fleet")


@pytest.mark.parametrize("answer", ["", "n", "yess"])
def test_only_a_yes_lets_an_apply_begin(answer, monkeypatch):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    with mock.patch("click.prompt", side_effect=[" Yes ", answer]):
        console.confirm("Apply?", "Nothing was applied.")
        with pytest.raises(NodeplanError, match="declined"):
            console.confirm("Apply?", "Nothing was applied.")


def test_a_rebind_carries_no_edit_with_it():
    def check(after):
        review = SimpleNamespace(plan=plan_between(pools(a=2), after))
        planning.check_rebind(SimpleNamespace(review=review), recreate=True)

    check(pools(a=2))
    with pytest.raises(NodeplanError, match=r"(?s)rebind-with-changes.*would update it"):
        check(pools(a=3))


def test_an_output_that_the_stack_lacks_is_refused_with_the_nearest(monkeypatch):
    monkeypatch.setattr(observe.StoredStack, "enter", lambda stack, progress: None)
    monkeypatch.setattr(observe.observing, "read_outputs", lambda stored: {"nodes": 3})
    with pytest.raises(NodeplanError, match=r"(?s)unknown-output.*Did you mean nodes\?"):
        observe.output.main(["node"], standalone_mode=False)


def test_a_stack_of_another_project_is_refused(project):
    assert Stack(project, "acme/fleet/dev").name == "dev"
    with pytest.raises(NodeplanError, match=r"(?s)stack-of-another-project.*acme/fleet/dev"):
        Stack(project, "acme/network/dev")


def test_an_empty_passphrase_is_not_used(project):
    (project.root / ".nodeplan/passphrase").write_text("\n")
    with (
        mock.patch.dict(os.environ, projects.clean_environment(), clear=True),
        pytest.raises(NodeplanError, match="empty-passphrase"),
    ):
        make_engine_variables(project)


def test_a_project_file_that_is_not_yaml_is_named_with_its_line(project):
    project.file.write_text("name: fleet\nruntime: python: 3\n")
    with pytest.raises(NodeplanError) as refusal:
        Stack(Project.find(project.root), "acme/fleet/dev")
    (problem,) = refusal.value.diagnostics
    assert (problem.code, problem.line) == ("invalid-project-file", 2)


def test_variables_in_an_inline_environment_are_not_passed_over():
    inline = {"values": {"environmentVariables": {"KUBECONFIG": "other"}}}
    with pytest.raises(NodeplanError, match="inline-environment"):
        environments.enter(inline, mock.Mock())


def test_a_workflow_is_not_written_for_what_is_no_stacks_name():
    with pytest.raises(NodeplanError, match=r"(?s)workflow-stacks.*'my stack'"):
        workflows.files("github", ["dev", "my stack"])


@pytest.mark.slow
def test_import_keeps_a_program_and_outside_a_project_says_how_to_store_a_secret(tmp_path):
    def run(*flags, code):
        command = [projects.NODEPLAN, "import", "-", "--out", "fleet.py", *flags]
        return projects.run(
            command, cwd=tmp_path, env=projects.clean_environment(), text=template, code=code
        ).text

    template = """
        apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
        kind: KubeadmConfigTemplate
        metadata: {name: work, namespace: fleet}
        spec: {template: {spec: {preKubeadmCommands: [join --key hunter2]}}}
        ---
        apiVersion: machine.sapcloud.io/v1alpha1
        kind: MachineClass
        metadata: {name: large, namespace: fleet}
        provider: OpenStack
        secretRef: {name: boot, namespace: fleet}
        providerSpec: {rootPass: hunter2}
    """.replace("\n        ", "\n")
    program = tmp_path / "fleet.py"
    program.write_text("mine = 1\n")
    assert "would-overwrite" in run(code=1) and program.read_text() == "mine = 1\n"
    said = run("--force", code=0)
    assert "import-secret" in said and "pulumi config set --secret" in said
    assert "hunter2" not in said + program.read_text()


def test_an_apply_whose_work_keeps_coming_back_ends(monkeypatch):
    planned = mock.MagicMock(options=Options(), plan=plan_between(None, pools(a=1)))
    run = mock.Mock(return_value=Outcome(unfinished=["Pool/fleet/a"]))
    monkeypatch.setattr(applying, "_run", run)
    monkeypatch.setattr(applying, "_bound_options", lambda planned: planned.options)
    monkeypatch.setattr(applying, "list_engine_targets", lambda *arguments: ())
    with pytest.raises(NodeplanError, match=r"(?s)not-settling.*fleet/a still needs work after 6"):
        applying.apply(planned, mock.Mock())
    assert run.call_count == 6


def test_objects_are_not_kept_through_a_provider_that_has_left_the_program():
    job = mock.MagicMock(component=None)
    job.write_set.key, job.write_set.writes[0].recorded = "Pool/fleet/a", None
    job.cluster_plan.target.provider = "management"
    with pytest.raises(NodeplanError, match=r"(?s)provider-gone.*needs the provider management"):
        Registrar({}, None, None, None).find_provider(job)


@pytest.mark.parametrize(
    ("servers", "name", "said"),
    [
        ([server("a", {"role": "storage"})], "storgae", "unknown-class.*Did you mean storage"),
        (None, "storage", "class-unreadable"),
    ],
)
def test_servers_are_not_listed_for_a_wrong_name_or_by_a_guess(monkeypatch, servers, name, said):
    objects = Objects(servers or (), listed=[("metal.sidero.dev", "Server")] if servers else ())
    cluster = mock.Mock(served={}, list_everything=lambda *arguments: [])
    cluster.take_snapshot.return_value = Snapshot(uid="test", description="test", objects=objects)
    monkeypatch.setattr(selection, "Cluster", lambda connection: cluster)
    declared = [declaration(match_labels={"role": "storage"})]
    with pytest.raises(NodeplanError, match=f"(?s){said}"):
        selection.explain_classes(
            SimpleNamespace(connections=(), declarations=declared), Connection(), name
        )


@pytest.mark.slow
def test_servers_asks_the_stacks_cluster_even_if_the_program_stops_at_a_secret(project):
    (project.root / "stacks/dev.py").write_text("import pulumi\nint(pulumi.Config().get('n'))\n")
    config = "config:\n  kubernetes:context: racks\n  n: {secure: 'v1:a:b'}\n"
    project.config_file("dev").write_text(config)
    (empty := project.root / "kubeconfig").write_text("apiVersion: v1\n")
    env = projects.clean_environment() | {"KUBECONFIG": str(empty)}
    said = projects.run([projects.NODEPLAN, "servers"], cwd=project.root, env=env, code=1).text
    assert "missing-context" in said and "racks" in said


def test_servers_does_not_take_the_shells_cluster_for_one_that_is_unknown(monkeypatch):
    monkeypatch.setattr(selection, "Cluster", mock.Mock(side_effect=AssertionError))
    evaluation = SimpleNamespace(
        connections=[Connection(provider="metal", known=False)],
        declarations=[replace(declaration(match_labels={"role": "a"}), provider="metal")],
    )
    with pytest.raises(NodeplanError, match="Only the engine can tell which cluster"):
        selection.explain_classes(evaluation, Connection(), None)


def test_a_config_key_that_the_program_never_reads_is_reported_with_the_one_that_it_does():
    declared = declare(lambda: (pulumi.Config().get("size"), pools(a=1)()), config={"sizes": 3})
    (said,) = declared.diagnostics
    assert (said.code, said.fix) == ("unread-config", "Did you mean project:size?")
