"""`pulumi` and `go` are stand-in scripts here, so nothing is downloaded or compiled."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.error import URLError

import pytest
from pulumi import automation

from nodeplan.model.diagnostics import NodeplanError
from nodeplan_cli import toolchain
from nodeplan_cli.toolchain import cache, conda, pulumi_cli

NO_DOWNLOADS = "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION"
PLUGIN = "plugins/resource-kubernetes-v4.25.0/pulumi-resource-kubernetes"

DOWNLOADS = (
    f'/bin/mkdir -p "$PULUMI_HOME/{Path(PLUGIN).parent}"; echo downloaded > "$PULUMI_HOME/{PLUGIN}"'
)
BUILDS = """
    case "$1 $2" in
    "mod download")
        /bin/mkdir -p cached/go/kubernetes/yaml/v2
        : > cached/go/kubernetes/yaml/v2/kinds.go
        echo "{\\"Dir\\": \\"$PWD/cached\\"}";;
    "build -o") test -f go.mod -a -f go.sum && /bin/mkdir -p "${3%/*}" && echo built > "$3";;
    esac"""
FAILS = "echo 'no route to host' >&2; exit 1"


class Machine:
    """A PATH, a cache and a Pulumi home of its own."""

    def __init__(self, root):
        self.root = root
        self.installed = []
        self.unreachable = set()

    def program(self, name, version, action, directory=None):
        path = (directory or self.root / "bin") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            f'#!/bin/sh\necho "{name} $1" >> "{self.root}/calls"\n'
            f'if [ "$1" = version ]; then echo {version}; else {action}; fi\n'
        )
        path.chmod(0o755)
        return path

    def install(self, specs, prefix, dependencies, progress):
        if "conda-forge" in self.unreachable:
            raise NodeplanError(conda.INSTALL_FAILED("No such package.", "Look again."))
        self.installed.append(specs[0].split()[0])
        if specs[0].startswith("pulumi"):
            self.program("pulumi-language-python", "3.125.0", FAILS, prefix / "bin")
            self.program("pulumi", "3.125.0", FAILS, prefix / "bin")
        else:
            self.program("go", "go1.26.3", BUILDS, prefix / "bin")

    def download(self, root, version):
        self.installed.append(f"pulumi {version}")
        if "download" in self.unreachable:
            raise URLError("no route to host")
        self.program("pulumi", version, DOWNLOADS, Path(root, "bin"))

    @property
    def calls(self):
        return (self.root / "calls").read_text().splitlines()

    @property
    def plugin(self):
        return Path(os.environ["PULUMI_HOME"], PLUGIN)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path / "a user")
    for name, folder in (("PATH", "bin"), ("NODEPLAN_CACHE_DIR", "cache"), ("PULUMI_HOME", "home")):
        monkeypatch.setenv(name, str(machine.root / folder))
    for name in ("NODEPLAN_PLUGIN", "NODEPLAN_ENGINE", NO_DOWNLOADS):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(conda, "_install", machine.install)
    monkeypatch.setattr(automation.PulumiCommand, "install", machine.download)
    return machine


def test_a_user_who_can_download_keeps_their_pulumi_and_their_downloads(machine):
    pulumi = machine.program("pulumi", "v3.277.0", DOWNLOADS)
    engine = toolchain.engine(print)
    assert engine == toolchain.Engine(pulumi, {"PULUMI_SKIP_UPDATE_CHECK": "true"})
    assert machine.plugin.read_text() == "downloaded\n"
    assert machine.installed == []
    assert toolchain.installed_servers() is None


def test_a_failed_download_is_followed_by_one_build(machine, monkeypatch):
    machine.program("pulumi", "v3.277.0", FAILS)
    machine.program("go", "go version go1.25 linux/amd64", BUILDS)
    said = []
    assert toolchain.engine(said.append).env[NO_DOWNLOADS] == "true"
    assert "The download failed: no route to host" in said

    monkeypatch.setenv("PULUMI_HOME", str(machine.root / "another home"))
    toolchain.engine(print)
    assert machine.plugin.read_text() == "built\n"
    assert [machine.calls.count(call) for call in ("pulumi plugin", "go build")] == [1, 1]


def test_old_programs_on_path_give_way_to_conda_forges(machine, monkeypatch):
    monkeypatch.setenv("NODEPLAN_PLUGIN", "build")
    machine.program("pulumi", "v3.99.0", DOWNLOADS)
    machine.program("go", "go version go1.24.6 linux/amd64", FAILS)
    engine = toolchain.engine(print)
    assert machine.installed == ["pulumi-core", "go-nocgo"]
    assert engine.env["PATH"] == f"{engine.pulumi.parent}:{machine.root}/bin"
    assert engine.pulumi.is_relative_to(toolchain.cache_directory())
    assert "pulumi plugin" not in machine.calls


def test_without_a_pulumi_the_newest_is_downloaded_once_and_the_plugin_only_on_need(machine):
    for _ in range(2):
        assert "-download" in str(toolchain.bare_engine(print).pulumi)
    assert machine.installed == [f"pulumi {pulumi_cli.NEWEST_PULUMI}"]
    assert not machine.plugin.exists()


def test_a_failed_download_of_the_engine_is_tried_again_only_on_request(machine, monkeypatch):
    machine.unreachable = {"download"}
    older = toolchain.bare_engine(print)
    machine.unreachable = set()
    assert toolchain.bare_engine(print) == older
    assert machine.installed == [f"pulumi {pulumi_cli.NEWEST_PULUMI}", "pulumi-core"]

    monkeypatch.setenv("NODEPLAN_ENGINE", "download")
    newer = toolchain.bare_engine(print)
    monkeypatch.delenv("NODEPLAN_ENGINE")
    assert toolchain.bare_engine(print) == newer != older


def test_where_conda_forge_has_no_engine_it_is_downloaded_or_both_failures_are_told(
    machine, monkeypatch
):
    monkeypatch.setenv("NODEPLAN_PLUGIN", "build")
    machine.unreachable = {"download", "conda-forge"}
    with pytest.raises(
        NodeplanError, match=r"(?s)No such package.*engine-download-failed.*no route"
    ):
        toolchain.bare_engine(print)
    machine.unreachable = {"conda-forge"}
    assert "-download" in str(toolchain.bare_engine(print).pulumi)


def test_a_chosen_engine_comes_before_the_one_on_path(machine, monkeypatch):
    machine.program("pulumi", "v3.277.0", DOWNLOADS)
    monkeypatch.setenv("NODEPLAN_ENGINE", "build")
    pulumi = toolchain.bare_engine(print).pulumi
    assert pulumi.read_text() == "built\n"
    assert pulumi.with_name("pulumi-language-python").exists()


def test_the_engine_that_is_built_is_the_one_that_is_downloaded():
    module = Path(toolchain.__file__).with_name("pulumi_source") / "go.mod"
    assert f"github.com/pulumi/pulumi/pkg/v3 v{pulumi_cli.NEWEST_PULUMI}\n" in module.read_text()


def test_only_the_sandbox_needs_linux(machine, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert toolchain.engine(print).pulumi.exists()
    with pytest.raises(NodeplanError, match="sandbox-needs-linux"):
        toolchain.servers(print)


def test_an_upgraded_pulumi_is_noticed(machine):
    machine.program("pulumi", "v3.99.0", DOWNLOADS)
    assert "PATH" in toolchain.engine(print).env
    upgraded = machine.program("pulumi", "v3.200.0", DOWNLOADS)
    assert toolchain.engine(print).pulumi == upgraded


@pytest.mark.parametrize(
    ("source", "code"), [("download", "plugin-download-failed"), ("build", "plugin-build-failed")]
)
def test_a_chosen_source_that_fails_says_why_and_can_be_tried_again(
    machine, monkeypatch, source, code
):
    monkeypatch.setenv("NODEPLAN_PLUGIN", source)
    machine.program("pulumi", "v3.277.0", FAILS)
    machine.program("go", "go1.26.0", FAILS)
    with pytest.raises(NodeplanError, match=f"(?s){code}.*no route to host"):
        toolchain.engine(print)
    assert not machine.plugin.exists()
    machine.program("pulumi", "v3.277.0", DOWNLOADS)
    machine.program("go", "go1.26.0", BUILDS)
    toolchain.engine(print)
    assert machine.plugin.exists()


@pytest.mark.parametrize(
    ("variable", "code"),
    [("NODEPLAN_PLUGIN", "plugin-source-unknown"), ("NODEPLAN_ENGINE", "engine-source-unknown")],
)
def test_an_unknown_source_is_refused_before_any_install(machine, monkeypatch, variable, code):
    monkeypatch.setenv(variable, "compile")
    with pytest.raises(NodeplanError, match=f"(?s){code}.*'compile'"):
        toolchain.engine(print)
    assert machine.installed == []


@pytest.mark.parametrize(("unfinished", "content"), [(False, "theirs"), (True, "downloaded\n")])
def test_the_users_own_plugin_is_kept_if_it_is_whole(machine, unfinished, content):
    machine.program("pulumi", "v3.277.0", DOWNLOADS)
    machine.plugin.parent.mkdir(parents=True)
    machine.plugin.write_text("theirs")
    marker = Path(f"{machine.plugin.parent}.partial")
    if unfinished:
        marker.touch()
    toolchain.engine(print)
    assert (machine.plugin.read_text(), marker.exists()) == (content, False)


def test_an_installed_toolchain_starts_no_process_and_loads_no_installer(machine):
    machine.program("pulumi", "v3.277.0", DOWNLOADS)
    toolchain.engine(print)
    program = (
        "import sys, subprocess; subprocess.Popen = None; from nodeplan_cli import toolchain;"
        "toolchain.engine(print); print({'rattler', 'filelock'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_an_entry_is_filled_once_by_callers_that_race(tmp_path):
    fills = []

    def fill(entry):
        fills.append(entry)
        time.sleep(0.1)

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: cache.ensure(tmp_path / "entry", fill, print), range(3)))
    assert fills == [tmp_path / "entry"]


def test_what_a_killed_run_left_is_replaced(tmp_path):
    entry = tmp_path / "entry"
    program = (
        "import os, pathlib, sys; from nodeplan_cli.toolchain import cache;"
        "die = lambda entry: ((entry / 'half').touch(), os._exit(9));"
        "cache.ensure(pathlib.Path(sys.argv[1]), die, print)"
    )
    assert subprocess.run([sys.executable, "-c", program, entry]).returncode == 9
    cache.ensure(entry, lambda entry: (entry / "whole").touch(), print)
    assert [path.name for path in entry.glob("[a-z]*")] == ["whole"]


def test_a_cache_that_cannot_be_written_names_the_way_out(machine):
    machine.root.mkdir()
    (machine.root / "cache").write_text("a file")
    with pytest.raises(NodeplanError, match=r"(?s)toolchain-not-writable.*NODEPLAN_CACHE_DIR"):
        toolchain.servers(print)


def test_a_failed_build_of_the_engine_says_why(machine, monkeypatch):
    monkeypatch.setenv("NODEPLAN_ENGINE", "build")
    machine.program("go", "go1.26.6", FAILS)
    with pytest.raises(NodeplanError, match=r"(?s)engine-build-failed.*no route to host"):
        toolchain.bare_engine(print)


def test_a_channel_that_fails_is_named_with_its_reason(tmp_path, monkeypatch):
    async def solve(*arguments, **options):
        raise RuntimeError("no route to host")

    monkeypatch.setenv("NODEPLAN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("rattler.solve", solve)
    with pytest.raises(NodeplanError, match=r"(?s)toolchain-install-failed.*no route to host"):
        conda.tool("etcd", progress=print)
