"""The how-to pages that are walks, from top to bottom, in a namespace of their own."""

import re

import pytest
import yaml

from nodeplan_cli.toolchain import servers
from tests.support.docs import CHECKOUT, blocks
from tests.support.projects import run


@pytest.mark.parametrize("page", ["upgrade-a-fleet", "incident"])
def test_a_page_does_what_it_says(project, page):
    project.cluster.add_cluster(project.namespace, "prod-weu")
    said = ""
    for kind, text in blocks(CHECKOUT / f"docs/how-to/{page}.md"):
        text = re.sub(r"\bfleet\b", project.namespace, text)
        if kind == "python":
            (project.root / "stacks/dev.py").write_text(text)
        elif kind == "yaml":
            project.configure(yaml.safe_load(text)["config"])
        elif kind == "sh":
            kubectl = {"PATH": f"{project.pulumi_env['PATH']}:{servers(print)}"}
            said = run(["sh", "-ec", text], cwd=project.root, env=project.env | kubectl).text
        else:
            assert " ".join(text.split()) in " ".join(said.split()), said
