"""The tutorial and the how-to pages that are walks, from top to bottom.

Each line of a text block must be printed, in that order, by the commands above it. With
NODEPLAN_TEST_REWRITE=1, the test writes their whole output into the page instead.
"""

import os
import re
import secrets

import pytest
import yaml

from nodeplan_cli.sandbox import seed, startup
from nodeplan_cli.toolchain import servers
from tests.e2e.test_first_steps import WITH_NODEPLAN
from tests.support import clusters
from tests.support.docs import CHECKOUT, find_blocks
from tests.support.projects import clean_environment, run

PROGRESS = re.compile(r"^ *\d+:\d\d  .*\n", re.MULTILINE)
VARYING = re.compile(
    r"127[\d.:]+|(?:\d{4}-\d\d-\d\d[T ])?\d+:\d\d(?::\d\d)?Z?|\b\d+[smh]\b|(?<=web-)\w{5}"
)


@pytest.fixture
def namespace(sandbox):
    """As long as "fleet", so that the columns stand where they would."""
    return sandbox.new_namespace(f"f{secrets.token_hex(2)}")


def steady(output):
    """Its lines, less what depends on the clock or the port, and their padding."""
    lines = VARYING.sub("", PROGRESS.sub("", output)).splitlines()
    return [" ".join(line.split()) for line in lines]


@pytest.mark.parametrize("page", ["upgrade-a-fleet", "incident"])
@pytest.mark.thorough
def test_a_page_does_what_it_says(project, page):
    path = CHECKOUT / f"docs/how-to/{page}.md"
    staging = project.cluster.new_namespace(f"s{secrets.token_hex(3)}")
    for place in ((project.namespace, "prod-weu"), (staging, f"{staging}-weu")):
        for each in seed.make_cluster(*place):
            project.cluster.apply(each, manager=startup.MANAGER)
    said, printed = "", []
    for kind, written in find_blocks(path):
        text = re.sub(r"\bfleet\b", project.namespace, written.replace("staging", staging))
        if kind == "python":
            (project.root / "stacks/dev.py").write_text(text)
        elif kind == "yaml":
            project.configure(yaml.safe_load(text)["config"])
        elif kind == "sh":
            kubectl = {"PATH": f"{project.pulumi_env['PATH']}:{servers(print)}"}
            env = project.env | kubectl | {"LOGNAME": "ann", "USER": "ann"}
            said = run(["sh", "-ec", f"exec 2>&1\n{text}"], cwd=project.root, env=env).out
        else:
            printed.append(
                said.replace(project.namespace, "fleet").replace(staging, "staging").strip("\n")
                + "\n"
            )
    hold_to_output(path, printed)


@pytest.mark.thorough
def test_the_tutorial_from_top_to_bottom(tmp_path):
    path, script = CHECKOUT / "docs/tutorial.md", "exec 2>&1\n"
    for kind, text in find_blocks(path):
        script += {
            "sh": f"echo @commands\n{text}",
            "python": f"cat > stacks/dev.py <<'END'\n{text}END\n",
            "text": "echo @shown\n",
        }[kind]
    with clusters.stopped_afterwards(tmp_path / "fleet/.nodeplan/sandbox"):
        said = run(["sh", "-ec", script], cwd=tmp_path, env=clean_environment() | WITH_NODEPLAN).out
    parts = said.split("@shown\n")[:-1]
    hold_to_output(path, [part.rpartition("@commands\n")[2].strip("\n") + "\n" for part in parts])


def hold_to_output(path, printed):
    """`printed` has what the commands above each text block of the page gave."""
    shown = [text for kind, text in find_blocks(path) if kind == "text"]
    if os.environ.get("NODEPLAN_TEST_REWRITE"):
        fresh = iter(printed)
        block = re.compile(r"^```text\n.*?^```", re.MULTILINE | re.DOTALL)
        path.write_text(block.sub(lambda _: f"```text\n{next(fresh)}```", path.read_text()))
    else:
        for ours, real in zip(shown, printed, strict=True):
            rest = iter(steady(real))  # An older engine adds warnings of its own.
            assert [line for line in steady(ours) if line not in rest] == [], real
