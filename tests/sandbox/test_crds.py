import subprocess
import sys

from nodeplan.kinds import registry
from nodeplan.kinds.protocol import ANY
from nodeplan_cli.sandbox import crds, resources
from tests.support.clusters import read_upstream_crds


def schemas(definitions):
    return {
        (crd["metadata"]["name"], version["name"]): version["schema"]["openAPIV3Schema"]
        for crd in definitions
        for version in crd["spec"]["versions"]
    }


def stricter(ours, real, path):
    """Where our schema refuses what the real one accepts."""
    for key in set(ours.get("required", ())) - set(real.get("required", ())):
        yield f"{path}.{key} is required"
    if "enum" in ours and "enum" not in real:
        yield f"{path} has an enum"
    if "type" in ours and "type" in real and ours["type"] != real["type"]:
        yield f"{path} is of type {ours['type']}"
    for key, field in real.get("properties", {}).items():
        if key in ours.get("properties", {}):
            yield from stricter(ours["properties"][key], field, f"{path}.{key}")
        elif "." in path and not ours.get("x-kubernetes-preserve-unknown-fields"):
            yield f"{path}.{key} is pruned"
    if "items" in ours and "items" in real:
        yield from stricter(ours["items"], real["items"], f"{path}[]")


def test_no_schema_is_stricter_than_the_real_one():
    ours, real = schemas(crds.make_definitions(None)), schemas(read_upstream_crds())
    shared = sorted(ours.keys() & real.keys())
    assert len(shared) >= 20
    faults = [(*key, fault) for key in shared for fault in stricter(ours[key], real[key], "")]
    assert faults == []


def test_every_kind_that_the_library_uses_is_served():
    served = {(each.group, each.kind): versions for each, versions in resources.SERVED.items()}
    for kind in registry.list_kinds():
        for api in (api for api in kind.apis if ANY not in api.versions and not kind.is_view):
            assert set(served[api.group_kind]) == set(api.versions)
        for read in kind.reads:
            assert not read.group or read.kind == ANY or (read.group, read.kind) in served


def imported_by(module):
    program = f"import sys, {module}; print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", program], text=True).split()


def test_the_simulation_does_not_import_the_library():
    assert "nodeplan" not in imported_by("nodeplan_cli.sandbox.simulated.__main__")


def test_the_context_name_is_cheap_to_import():
    assert not {"httpx2", "psutil"} & set(imported_by("nodeplan_cli.sandbox"))
