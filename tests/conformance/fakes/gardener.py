"""The cloud behind the Go driver, and the agent on each of its machines."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.settings import HOST
from nodeplan_cli.sandbox.simulated.cloud import CloudResource
from nodeplan_cli.sandbox.simulated.objects import dig, find_condition, read_name
from nodeplan_cli.sandbox.simulated.store import Key
from nodeplan_cli.sandbox.simulated.vms import read_size
from tests.conformance.fakes import nodes

MANAGER = "gardener-node-agent"

_UPDATE_RESULT = "node.machine.sapcloud.io/update-result"
_STARTING = "node.gardener.cloud/critical-components-not-ready"


def _make_pool(machine):
    namespace, name = machine["metadata"]["namespace"], machine["metadata"]["labels"]["name"]
    return CloudResource.of_pool(f"/{namespace}/{name}", "MachineDeployment", namespace, name)


def _find_vm(cloud, machine):
    return cloud.find_machine(_make_pool(machine).id, read_name(machine))


def _answer(runner, operation, machine, machine_class):
    cloud, pool, name = runner.cloud, _make_pool(machine), read_name(machine)
    vm = _find_vm(cloud, machine)
    if operation == "create" and not vm:
        size, image = read_size(machine_class["providerSpec"]), read_name(machine_class)
        knobs = runner.store.read_knobs(Key(resources.GARDENER_MACHINE, pool.namespace, name))
        if failure := knobs.find_failure(pool.pool, size, image):
            return {"Code": "ResourceExhausted", "Message": failure}
        cloud.save(pool)
        vm = cloud.launch(pool.id, size, image, ready=False, name=name)
    if not vm:
        return {"Code": "NotFound", "Message": f"There is no VM {name}."}
    if operation == "delete":
        node = runner.store.read(Key(nodes.NODE, "", name))
        cloud.lose(pool.id, vm, drained=any(dig(each, "spec.unschedulable") for each in node))
    return {"Response": {"ProviderID": f"fake://{pool.id}/{name}", "NodeName": name}}


def serve(runner, port):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with runner.cloud.exclusively():
                answer = _answer(runner, self.path[1:], request["Machine"], request["MachineClass"])
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    ThreadingHTTPServer((HOST, port), Handler).serve_forever()


def reconcile(work):
    """A machine is in service from its boot until it is cordoned or marked for deletion."""
    pool, provider_id = _make_pool(work.obj), work.spec.get("providerID")
    if not (provider_id and (vm := _find_vm(work.cloud, work.obj))):
        return
    names = (pool.pool, vm.size, vm.image)
    node = work.get(nodes.NODE, work.name)
    if not (work.deleting or nodes.is_ready(node)):
        booted = not work.knobs.selects("unready", *names) and work.has_finished("boot", *names)
        node = nodes.register(work, work.name, provider_id, ready=booted)
    serving = nodes.is_ready(node) and not (work.deleting or dig(node, "spec.unschedulable"))
    with work.cloud.exclusively():
        if vm := _find_vm(work.cloud, work.obj):
            work.cloud.set_ready(pool.id, vm, serving)
    if node:
        _update_in_place(work, node, names)


def _update_in_place(work, node, names):
    drained = find_condition(node, "InPlaceUpdate").get("reason") == "ReadyForUpdate"
    if drained and dig(node, "spec.unschedulable") and work.has_finished("update", *names):
        node = work.edit({"metadata": {"labels": {_UPDATE_RESULT: "successful"}}}, node)
    taints = [taint for taint in dig(node, "spec.taints", []) if taint["key"] != _STARTING]
    work.edit({"spec": {"taints": taints or None}}, node)


CONTROLLERS = {resources.GARDENER_MACHINE: reconcile}
