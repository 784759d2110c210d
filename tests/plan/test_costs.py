"""Monthly costs, their limit, and the price list as people save it."""

from pathlib import Path

import pytest

from nodeplan import Autoscale
from nodeplan.azure import AzureASOManagedMachinePool
from nodeplan.gardener import MachineClass, MachineDeployment
from nodeplan.gcp import ComputeNodeGroup, ComputeNodeTemplate
from nodeplan.model.capacity import MachineType
from nodeplan.model.diagnostics import NodeplanError
from nodeplan.model.plan import CostRange
from nodeplan.plan.inputs import Options, Recorded
from nodeplan.plan.prices import parse
from nodeplan.testing import plan_between
from nodeplan_cli.views.comment import render_comment
from tests.plan.worlds import World
from tests.views.readers import render_plan, shown

PRICES = """\
type,region,hourly,spot_hourly
small,,0.1,0.02
small,north,0.2,
large,,1,
Standard_D4s_v5,westeurope,0.2,
Standard_D8s_v5,westeurope,0.4,
n2-node-80-640,us-central1,5,
n1-node-96-624,us-central1,6,
"""


@pytest.fixture(autouse=True)
def price_list(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("prices.csv").write_text(PRICES)


def web(size=2, machine="small", **spec):
    def program():
        spec_of_class = {"machineType": machine, **spec}
        made = MachineClass(
            "c", provider="X", provider_spec=spec_of_class, secret_ref={"name": "s"}, rotate=True
        )
        MachineDeployment("web", machine_class=made, size=size)

    return program


def hosts(size=2, node_type="n2-node-80-640", **rest):
    def program():
        made = ComputeNodeTemplate("t", region="us-central1", node_type=node_type, rotate=True)
        ComputeNodeGroup("g", zone="us-central1-a", template=made, size=size, **rest)

    return program


def aks(vm_size):
    settings = {"cluster": "weu", "version": "v1.33.2", "size": 2, "rotate": True}
    return lambda: AzureASOManagedMachinePool("a", vm_size=vm_size, **settings)


def planned(before, after, limit=None):
    config = {"nodeplan:prices": "prices.csv", "nodeplan:maxMonthlyIncrease": limit}
    return plan_between(before, after, config=config)


def costs(holder):
    return [moment.monthly_cost for moment in (holder.before, holder.lowest, holder.after)]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (None, web(), [0, 0, 146]),
        (web(), None, [146, 0, 0]),
        (web(), web(3), [146, 146, 219]),
        (web(), web(machine="large"), [146, 146, 1460]),
        (web(), web(region="north"), [146, 146, 292]),
        (web(), web(isSpotInstance=True), [146, 29.2, 29.2]),
        (None, web(machine="large", isSpotInstance=True), [0, 0, 1460]),
        (aks("Standard_D4s_v5"), aks("Standard_D8s_v5"), [292, 292, 584]),
        (hosts(), hosts(3), [7300, 0, 10950]),
        (hosts(rotate=True), hosts(3, rotate=True), [7300, 7300, 18250]),
        (hosts(), hosts(node_type="n1-node-96-624"), [7300, 7300, 7300]),
    ],
    ids=[
        "create",
        "delete",
        "grow",
        "type",
        "region",
        "spot",
        "no-spot-price",
        "rotate",
        "recreate",
        "retiring",
        "new-only",
    ],
)
def test_a_pool_and_its_stack_cost_730_hours_of_each_machine(before, after, expected):
    result = planned(before, after)
    assert costs(result.pools[0]) == costs(result.capacity) == expected


def test_without_a_price_list_nothing_is_said_of_cost():
    result = plan_between(None, web())
    assert costs(result.capacity) == [None] * 3 and "cost" not in shown(result)


def test_an_autoscaled_pool_has_a_range_in_every_view():
    result = planned(web(Autoscale(min=1, max=10)), web(Autoscale(min=1, max=20)))
    assert result.capacity.monthly_range == CostRange(73, 730, 73, 1460)
    assert "73 to 730 -> 73 to 1,460" in shown(result)
    for text in (render_plan(result), render_comment([result], limit=65_000)):
        assert "73 to 730 → 73 to 1,460" in text


def test_a_type_with_no_price_is_unknown_and_left_out_of_the_total():
    result = planned(hosts(), lambda: (hosts()(), web(machine="huge")()))
    assert [pool.after.monthly_cost for pool in result.pools if pool.name == "web"] == [None]
    assert (result.capacity.after.monthly_cost, result.capacity.unpriced_pools) == (7300, 1)
    assert "no price for huge" in shown(result) and "leaves out 1 pool" in shown(result)
    assert planned(None, web(machine="huge")).capacity.after.monthly_cost is None


@pytest.mark.parametrize(
    ("before", "after", "limit", "refused"),
    [
        (web(), web(3), "73", False),
        (web(), web(3), "72", True),
        (web(), web(3), "50%", False),
        (web(), web(3), "49%", True),
        (web(3), web(), "0", False),
        (web(), web(3), "0", True),
        (web(Autoscale(min=1, max=2)), web(Autoscale(min=1, max=9)), "500", True),
        (web(), web(machine="huge"), "9999", True),
        (web(machine="huge"), web(3, "huge"), "9999", True),
        (web(machine="huge"), web(1, "huge"), "0", False),
        (web(machine="huge"), web(machine="huge", image="new"), "0", False),
        (web(machine="huge"), None, "0", False),
    ],
)
def test_the_limit_refuses_what_adds_too_much_or_may(before, after, limit, refused):
    result = planned(before, after, limit)
    assert [d.code for d in result.diagnostics if d.severity == "error"] == [
        "cost-increase"
    ] * refused


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"nodeplan:prices": "gone.csv"}, "cannot be read"),
        ({"nodeplan:maxMonthlyIncrease": "5"}, "without prices"),
        ({"nodeplan:prices": "prices.csv", "nodeplan:maxMonthlyIncrease": "-1"}, "from 0 up"),
    ],
)
def test_config_that_cannot_work_fails_the_plan(config, said):
    result = plan_between(None, web(), config=config)
    assert result.failed and said in shown(result)


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfType,Hourly\r\nA,1.5\r\n,\r\n",
        "type\thourly\nA\t1.5\n".encode("utf-16"),
        b"sep=;\nOur rates\n\nnote;hourly;type\ncaf\xe9;1,5;A\n",
        'type,hourly\nA,"1,50 €"\nb,n/a\n'.encode(),
        b"type;hourly\nA;1,500\nb;0,192\n",
        b"type,hourly\rA, $1.500 \rA,1.5E+00\r",
    ],
)
def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_price(content):
    prices = parse(content, "p.csv")
    assert prices.monthly(MachineType("a")) == 1095


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("type;hourly\na;1.536", 2, "could be 1.536 or 1536"),
        ("type,hourly\na,0,192", 2, "more cells than the header"),
        ("type,hourly\na,1\nA,2", 3, "but 1 on line 2"),
        ("type,hourly\na,-1", 2, "not a price"),
        ("type,hourly\na,1\n,2", 3, "no type"),
        ("type,hourly\na,$1\nb,€1", 3, "mixes"),
        ("type,hourly,currency\na,1,USD\nb,1,EUR", 3, "USD on line 2"),
        ("type,hourly,currency\na,$1,EUR", 2, "mixes"),
        ("type,hourly,region\na,0,192", 2, "hourly is 0, or 0,192 cut in two"),
        ("type,hourly,spot_hourly\na,5,77", 2, "5,77 cut in two"),
        ("type,hourly,spot_hourly\na,5,2 €", 2, "cut in two"),
        ("type,hourly,note\nb,0.5\na,1,536.00", 3, "cut in two"),
        ('type,hourly\na,"1,536"', 2, "could be 1.536 or 1536"),
        ('type,hourly\nb,0.5\na,"1,536"', 3, "could be 1.536 or 1536"),
        ("type;hourly\nb;0,5\na;1.536", 3, "could be 1.536 or 1536"),
        ("type,hourly\na,0 192", 2, "not a price"),
        ("type,hourly,spot_hourly\na,0.1,0.4", 2, "above the full price"),
        ("type,hourly,unit\na,140,month", 2, "unit is month"),
        ("type,price,unit\na,1,vCPU-hour", 2, "neither hours nor months"),
        ("type,regoin,hourly\na,north,1", 1, "regoin would be ignored"),
        ("type,hourly,curency\na,1.0,EUR", 1, "curency would be ignored"),
        ("type,hourly,term\na,0.5,Reserved", None, "no price of a Linux machine on demand"),
        ('type,hourly,note\na,1.0,"x\nb,2.0,y', 3, "holds other rows"),
        ("type,region,hourly\na,,1\na,Iowa (us-central1),2", 3, "no region's code"),
        ("type,region,hourly\na,,1\na,us-east-1a,2", 3, "no region's code"),
        ("type,region,hourly\na,,1\na,2.5", 3, "no region's code"),
        ("type,price\na,1", 1, "for how long"),
        ("type,hourly,price type\na,1,3 years", 2, "no known term"),
        ('type,hourly,region\na,1,"x\nb,2,y', 3, "several lines"),
        ("name,price\na,1", None, "names the columns type and hourly"),
    ],
)
def test_a_file_that_is_wrong_or_ambiguous_is_refused_with_its_line(text, line, said):
    with pytest.raises(NodeplanError) as failure:
        parse(text.encode(), "p.csv")
    ((at, detail),) = [(each.line, each.detail) for each in failure.value.diagnostics]
    assert failure.value.diagnostics[0].code == "invalid-prices"
    assert at == line and said in detail


def test_an_unknown_region_has_a_price_only_if_all_regions_agree():
    prices = parse(b"type,region,hourly\na,x,1\na,y,2\nb,West Europe,1\n", "p.csv")
    asked = [("a", None), ("a", "z"), ("b", None), ("b", "westeurope")]
    assert [prices.monthly(MachineType(*each)) for each in asked] == [None, None, 730, 730]


def test_a_regions_empty_price_is_unknown_and_not_that_of_any_region():
    prices = parse(b'type,region,hourly,note\na,,1,"two\nlines, yes"\na,north,\n', "p.csv")
    assert [prices.monthly(MachineType("a", each)) for each in ("north", "south")] == [None, 730]


@pytest.mark.parametrize("heading", ["Location", "Region Code", "Azure region"])
def test_one_regions_price_never_serves_another(heading):
    prices = parse(f"type,{heading},hourly\na,north,1\n".encode(), "p.csv")
    assert [prices.monthly(MachineType("a", each)) for each in ("north", "south")] == [730, None]


@pytest.mark.parametrize(("price", "unit"), [(2, "Hrs"), (200, "100 Hours"), (1460, "USD/month")])
def test_a_price_is_for_its_unit(price, unit):
    prices = parse(f"type,price,unit\na,${price},{unit}\n".encode(), "p.csv")
    assert prices.monthly(MachineType("a")) == 1460


# The headings are the clouds' own, and the prices are made up.
AWS = """\
"FormatVersion","v1.0"
"OfferCode","AmazonEC2"
SKU,TermType,Unit,PricePerUnit,Currency,Product Family,Location,Location Type,Instance Type,\
Tenancy,Operating System,CapacityStatus,Pre Installed S/W,MarketOption,Region Code
A,Reserved,Quantity,900,USD,Compute Instance,North (X),AWS Region,a,Shared,Linux,Used,NA,,north
B,OnDemand,Hrs,3,USD,Compute Instance,North (X),AWS Region,a,Shared,Windows,Used,NA,OnDemand,north
C,OnDemand,Hrs,0,USD,Compute Instance,North (X),AWS Region,a,Host,Linux,Used,NA,OnDemand,north
D,OnDemand,Hrs,0,USD,Compute Instance,North (X),AWS Region,a,Shared,Linux,Allocated,NA,,north
E,OnDemand,Hrs,4,USD,Compute Instance,North (X),AWS Region,a,Shared,Linux,Used,SQL Web,,north
F,OnDemand,Hrs,0,USD,Compute Instance,North (X),AWS Region,a,Shared,Linux,Used,NA,CapacityBlock,
G,OnDemand,Hrs,1.00,USD,Compute Instance,North (X),AWS Region,a,Shared,Linux,Used,NA,OnDemand,north
H,OnDemand,GB-Mo,0.1,USD,Storage,North (X),AWS Region,,,,,,,north
"""
AZURE = """\
currencyCode,retailPrice,unitPrice,armRegionName,location,meterName,productName,serviceName,\
unitOfMeasure,type,isPrimaryMeterRegion,armSkuName
USD,900,900,north,EU North,A,Virtual Machines A Series,Virtual Machines,1 Hour,Reservation,True,a
USD,3,3,north,EU North,A,Virtual Machines A Series Windows,Virtual Machines,1 Hour,Consumption,,a
USD,2,2,north,EU North,A,Virtual Machines A Series,Virtual Machines,1 Hour,DevTestConsumption,,a
USD,.2,.2,north,EU North,A Low Priority,A Series,Virtual Machines,1 Hour,Consumption,True,a
USD,.5,.5,north,EU North,A Spot,Virtual Machines A Series,Virtual Machines,1 Hour,Consumption,,a
USD,1,1,north,EU North,A,Virtual Machines A Series,Virtual Machines,1 Hour,Consumption,True,a
USD,7,7,north,EU North,P10 Disk,Managed Disks,Storage,1/Month,Consumption,True,
"""


@pytest.mark.parametrize(("export", "spot"), [(AWS, 730), (AZURE, 365)], ids=["aws", "azure"])
def test_a_clouds_export_gives_its_linux_prices_on_demand(export, spot):
    prices = parse(export.encode(), "p.csv")
    asked = [("a", "north", False), ("a", "north", True), ("a", "south", False)]
    assert [prices.monthly(MachineType(*each)) for each in asked] == [730, spot, None]


def test_a_type_that_the_list_lacks_is_named():
    (said,) = (e for e in planned(None, web(machine="huge")).diagnostics if e.code == "no-price")
    assert said.detail == "prices.csv has no price for huge."


def test_an_override_turns_the_refusal_of_a_cost_into_a_warning():
    world = World(web(2), {"nodeplan:prices": "prices.csv", "nodeplan:maxMonthlyIncrease": 10})
    assert world.plan(web(3)).failed
    plan = world.plan(web(3), Options(override_policy=True))
    assert not plan.failed and "cost-increase-overridden" in {e.code for e in plan.diagnostics}


def test_a_pool_that_is_left_out_still_pays_for_what_it_is_retiring():
    def program(size):
        return lambda: (hosts(size, rotate=True)(), web()())

    old, new = program(2), program(3)
    world = World(old, {"nodeplan:prices": "prices.csv"})
    for write in (write for each in world.draft(new)[2].write_sets for write in each.writes):
        key = write.manifest.key
        world.live[key] = write.manifest.set("metadata.uid", f"uid of {key}")
        world.recorded[key] = Recorded(str(key), write.manifest, f"uid of {key}")
    both = 730 * 5 * (2 + 3) + 146
    for options in (Options(), Options(targets=("default/web",))):
        assert costs(world.plan(new, options).capacity)[::2] == [both, both]
