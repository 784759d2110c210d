"""The plans that the README and other pages show, as a terminal of 80 columns prints them."""

from __future__ import annotations

import io
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.terminal_theme import MONOKAI

from nodeplan import Autoscale
from nodeplan.azure import AzureASOManagedMachinePool
from nodeplan.model.plan import Plan
from nodeplan.report.contents import report
from nodeplan.testing import plan_between
from nodeplan_cli.views.text import show

_ROOT = Path(__file__).resolve().parents[1]
# No remote font: a forge shows the picture without loading any.
_FONT_FACES = re.compile(r" *@font-face \{.*?\}\n", re.DOTALL)


def pages() -> Iterator[tuple[str, str]]:
    """Yields each page's path, and its text with a fresh plan in its first block that has one."""
    readme = _readme_plan()
    for name, plan in (
        ("README.md", readme),
        ("docs/how-to/read-a-plan.md", _upgrade_plan()),
        ("docs/how-to/costs.md", _readme_plan(prices=_block("docs/how-to/costs.md", "csv"))),
        ("docs/workloads.md", _workloads_plan()),
    ):
        page = (_ROOT / name).read_text("utf-8")
        start = page.index("```text\nStack ") + len("```text\n")
        yield name, page[:start] + _printed(plan).export_text() + page[page.index("```", start) :]
    picture = _printed(readme).export_svg(title="nodeplan plan", theme=MONOKAI, unique_id="plan")
    yield "docs/plan.svg", _FONT_FACES.sub("", re.sub(r" *<!--.*?-->\n", "", picture))


def _printed(plan: Plan) -> Console:
    console = Console(file=io.StringIO(), force_terminal=True, width=80, height=25, record=True)
    show([report(plan)], console)
    return console


def _block(page: str, language: str) -> str:
    return (_ROOT / page).read_text("utf-8").partition(f"```{language}\n")[2].partition("```")[0]


def _readme_plan(prices: str = "") -> Plan:
    """Plans the README's program, from what its comments say that it was."""
    after = _block("README.md", "python")
    before = after.replace("Standard_D8s", "Standard_D4s").replace("size=3)", "size=2)")
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "prices.csv")).write_text(prices)
        config = {"nodeplan:prices": str(file)} if prices else {}
        programs = (lambda: exec(before, {})), (lambda: exec(after, {}))
        return plan_between(*programs, config=config, stack="prod")


def _upgrade_plan() -> Plan:
    def declare(version: str, **sizes: int | Autoscale) -> None:
        for name, size in sizes.items():
            AzureASOManagedMachinePool(
                name,
                namespace="fleet",
                cluster="prod-weu",
                version=version,
                vm_size="Standard_D4s_v5",
                size=size,
                mode="System" if name == "system" else "User",
            )

    scaled = Autoscale(min=2, max=20)
    return plan_between(
        lambda: declare("v1.33.2", system=3, web=6, api=6, jobs=6, batch=scaled, old=2),
        lambda: declare("v1.34.0", system=3, web=6, api=6, jobs=6, batch=scaled),
        config={"nodeplan:maxPoolsAtOnce": 3},
        stack="prod",
    )


def _workloads_plan() -> Plan:
    """Plans a rotation that drops a label which one workload selects, on a cluster of two nodes."""

    def declare(**settings: Any) -> None:
        AzureASOManagedMachinePool(
            "batch", namespace="fleet", cluster="prod-weu", version="v1.33.2", size=2, **settings
        )

    def pod(workload: str, node: str, **spec: object) -> dict[str, Any]:
        owner = {"kind": "StatefulSet", "name": workload, "controller": True}
        metadata = {"name": f"{workload}-{node}", "namespace": "ml", "ownerReferences": [owner]}
        return {"kind": "Pod", "metadata": metadata, "spec": {"nodeName": node, **spec}}

    labels, cluster = {"agentpool": "batch", "team": "ml"}, []
    for node in ("a", "b"):
        cluster += [
            pod("trainer", node, nodeSelector={"team": "ml"}),
            pod("cache", node, volumes=[{"name": "data", "emptyDir": {}}]),
            {"kind": "Node", "metadata": {"name": node, "labels": labels}},
        ]
    return plan_between(
        lambda: declare(vm_size="Standard_D4s_v5", node_labels={"team": "ml"}),
        lambda: declare(vm_size="Standard_D8s_v5", rotate=True),
        workloads=cluster,
        stack="prod",
    )
