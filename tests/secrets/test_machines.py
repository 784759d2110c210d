"""What a machine was made as stays secret while it runs, whatever the program says by then."""

from types import SimpleNamespace

import pulumi
import pytest

from nodeplan import gardener
from nodeplan.azure import AzureASOManagedMachinePool
from nodeplan.model import marks
from nodeplan.plan.health import judge_readiness
from nodeplan.plan.inputs import Options, Recorded
from nodeplan.plan.stack import join_drafts
from nodeplan.report.contents import report
from nodeplan_cli.operations.recording import make_entry
from nodeplan_cli.operations.status import list_own_rows
from nodeplan_cli.views.markdown import render
from nodeplan_cli.views.status import StackStatus, build_status_document
from tests.capi.workers import machine, machine_set, status, workers
from tests.plan.worlds import World

IMAGE, TYPE, VERSION = "ami-c4nary", "m5.4xlarge", "v1.32.77"


def pool(image="ami-plain", kind="m5.large", version="v1.33.2", secret=None, **changes):
    def program():
        given = {"image": image, "kind": kind, "version": version, "size": changes.get("size", 2)}
        given |= {secret: pulumi.Output.secret(given[secret])} if secret else {}
        spec = {"instanceType": given["kind"], "ami": {"id": given["image"]}}
        workers(spec, version=given["version"], size=given["size"], strategy="OnDelete")()

    return program


def find(world, kind):
    return next(each for key, each in world.live.items() if key.kind == kind)


def start(program, config=None):
    """A pool with two machines."""
    world = World(program, config)
    made = machine_set(find(world, "MachineDeployment"), 2), machine("a"), machine("b")
    world.live |= {each.key: each for each in made}
    world.edit("MachineDeployment", "work", "status", status(2))
    return world


def apply(world, program):
    """Sends the writes, and gives all that the apply shows and stores."""
    _, inputs, draft = world.draft(program)
    plan = join_drafts([draft], inputs.settings)
    review = SimpleNamespace(cluster_plans=[SimpleNamespace(inputs=inputs, draft=draft)])
    entry = make_entry(SimpleNamespace(plan=plan, review=review, options=Options()))
    for write in (w for each in draft.write_sets for w in each.writes if not w.frozen):
        key = write.manifest.key
        reported = world.live[key].get("status") if key in world.live else None
        world.live[key] = write.manifest.set("metadata.uid", str(key)).set("status", reported)
        world.recorded[key] = Recorded(str(key), write.manifest, str(key))
    return f"{plan!r} {entry}"


def read_status(world, each_machine=True):
    rows = tuple(row for row, _ in list_own_rows(world.draft(lambda: None)[1], each_machine))
    capacity = next(row.capacity for row in rows if row.capacity)
    return StackStatus(
        stack="test", components=rows, capacity=capacity, unknown_pools=0, diagnostics=()
    )


@pytest.mark.parametrize("has_note", [True, False], ids=["noted", "as 0.2 left it"])
@pytest.mark.parametrize(("fact", "value"), [("image", IMAGE), ("kind", TYPE)])
def test_a_secret_of_an_old_template_stays_one(fact, value, has_note):
    world = start(pool(**{fact: value}, secret=fact))
    said = apply(world, pool())
    if not has_note:
        world.edit(
            "MachineDeployment", "work", ("metadata", "annotations", marks.SECRET_FACTS), None
        )
    said += repr(read_status(world)) + apply(world, pool(size=3))
    assert value not in said and "[secret]" in said
    assert "ami-plain" in said and "m5.large" in said


def test_a_secret_that_only_the_machines_still_have_stays_one_until_they_go():
    world = start(pool(version=VERSION, secret="version"))
    said = apply(world, pool()) + apply(world, pool(size=3)) + repr(read_status(world))
    assert VERSION[1:] not in said and "v1.33.2" in said

    renewed = machine_set(find(world, "MachineDeployment"), 2)
    world.live[renewed.key] = renewed
    assert not any(each.sends for each in world.draft(pool(size=3))[2].write_sets)
    apply(world, pool(version="v1.33.3", size=3))
    assert "v1.33.2" in repr(read_status(world))


def test_a_secret_of_a_rotated_class_stays_one():
    def program(image):
        spec = {"machineType": "m5.large", "ami": image}
        made = gardener.MachineClass(
            "c", provider="AWS", provider_spec=spec, secret_ref={"name": "s"}, rotate=True
        )
        gardener.MachineDeployment("work", machine_class=made, size=2)

    world = World(lambda: program(pulumi.Output.secret(IMAGE)))
    old = machine_set(find(world, "MachineDeployment"), 2)
    world.live[old.key] = old
    said = apply(world, lambda: program("ami-plain")) + repr(read_status(world))
    assert IMAGE not in said and "image='[secret]'" in said


def test_a_controller_that_quotes_a_templates_secret_is_not_repeated():
    world = start(pool(image=IMAGE, secret="image"))
    unready = {"type": "MachinesReady", "status": "False", "message": f"no image {IMAGE}"}
    world.edit("MachineDeployment", "work", "status", status(2, 2, 1) | {"conditions": [unready]})
    _, inputs, draft = world.draft(pool(image=IMAGE, secret="image"))
    unit = next(each.unit for each in draft.write_sets if each.key.kind == "MachineDeployment")
    said = f"{judge_readiness(unit, inputs.live)} {draft.diagnostics} {read_status(world)}"
    assert IMAGE not in said and said.count("no image [secret]") == 3


def test_progress_tells_no_count_of_a_pool_whose_count_is_secret():
    world = start(pool(size=33, secret="size"))
    world.edit("MachineDeployment", "work", "status", status(33, 33, 31))
    _, inputs, draft = world.draft(pool(size=33, secret="size"))
    unit = next(each.unit for each in draft.write_sets if each.key.kind == "MachineDeployment")
    said = judge_readiness(unit, inputs.live).message
    assert "[secret]" in said and not any(map(str.isdigit, said))


@pytest.mark.parametrize("prices", [f"{TYPE},0.8", "other,1"])
def test_a_secret_type_shows_neither_size_nor_price_and_still_meets_the_limits(tmp_path, prices):
    (file := tmp_path / "prices.csv").write_text(f"type,hourly\n{prices}\n")
    config = {"nodeplan:prices": str(file), "nodeplan:maxMonthlyIncrease": 100}
    world = start(pool(kind=TYPE, secret="kind"), config)
    plan = world.plan(pool(kind=TYPE, secret="kind", size=3))
    (shown,) = plan.pools
    assert (shown.after.nodes, shown.after.vcpus, shown.after.monthly_cost) == (3, None, None)
    assert (plan.capacity.after.vcpus, plan.capacity.after.monthly_cost) == (None, None)
    assert "cost-increase" in [each.code for each in plan.diagnostics]
    assert TYPE not in repr(plan) and "584" not in repr(plan.diagnostics)
    assert "[secret]" in render(report(plan)).replace("\\", "")
    row = next(row for row in read_status(world).components if row.capacity)
    assert (row.capacity.nodes, row.capacity.vcpus, row.machine_type) == (2, None, "[secret]")


def test_status_masks_a_secret_count_and_shows_the_rest():
    found = read_status(start(pool(size=33, secret="size")), each_machine=False)
    (grid, _) = build_status_document(found).sections
    row = next(row for row in grid.rows if row.cells[0].startswith("MachineDeployment"))
    assert row.cells[2:] == ("[secret]",) * 3 and "v1.33.2, m5.large, ami-plain" in row.notes


@pytest.mark.parametrize("fact", ["version", "vm_size"])
def test_an_aks_pools_secret_stays_one_while_its_nodes_have_it(fact):
    old = {"version": VERSION, "vm_size": "Standard_D48s_v5"}

    def declare(value):
        AzureASOManagedMachinePool(
            "work", cluster="weu", size=2, rotate=True, **old | {fact: value}
        )

    world = World(lambda: declare(pulumi.Output.secret(old[fact])))
    plain = {"version": "v1.33.2", "vm_size": "Standard_D4s_v5"}[fact]
    said = repr(read_status(world)) + apply(world, lambda: declare(plain))
    said += repr(read_status(world))
    assert old[fact].lstrip("v") not in said and plain in said
