import os
from functools import partial
from pathlib import Path

import pytest
from click.testing import CliRunner

from nodeplan.model.diagnostics import NodeplanError
from nodeplan.model.plan import Plan
from nodeplan.plan.document import to_json
from nodeplan.report.plain import dump_json
from nodeplan_cli.commands.comment import comment
from nodeplan_cli.forges import api
from tests.forges import servers

NOW = 1_800_000_000


class Job:
    """A CI job in the current directory, whose forge is a loopback server."""

    def __init__(self, server, directory):
        self.server, self.directory, self.sleeps = server, directory, []
        checkout = dict.fromkeys(("GITHUB_WORKSPACE", "CI_PROJECT_DIR"), str(directory))
        self.env = {**server.environment(directory), **checkout}

    def run(self, *arguments, **env):
        """Plans among the arguments are saved, and passed as files."""
        words = [self._saved(each) if isinstance(each, Plan) else each for each in arguments]
        return CliRunner().invoke(comment, words, env=self.env | env)

    def comment(self, *arguments, **env):
        result = self.run(*arguments, **env)
        assert result.exit_code == 0, (result.exception, result.output)
        return result

    def failure(self, *arguments, **env):
        result = self.run(*arguments, **env)
        assert isinstance(result.exception, NodeplanError), (result.exception, result.output)
        return result.exception

    @property
    def body(self):
        (only,) = self.server.comments
        return only["body"]

    def _saved(self, plan):
        name = f"{plan.stack if plan.stack.isalnum() else 'plan'}.json"
        Path(name).write_text(dump_json(to_json(plan)))
        return name


@pytest.fixture
def start(tmp_path, monkeypatch):
    # These tests may themselves run in a job of a real forge, which they must never reach.
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("GITHUB_", "GH_", "GITLAB_", "CI_")):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    # Loading certificate authorities, which plain HTTP does not need, is most of a test's time.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))

    def job(server):
        started = Job(server, tmp_path)
        monkeypatch.setattr(api, "Clock", partial(api.Clock, started.sleeps.append, lambda: NOW))
        return started

    return job


@pytest.fixture
def github(start):
    with servers.serving(servers.GitHub()) as server:
        yield start(server)


@pytest.fixture
def gitlab(start):
    with servers.serving(servers.GitLab()) as server:
        yield start(server)


@pytest.fixture(params=["github", "gitlab"])
def job(request):
    return request.getfixturevalue(request.param)
