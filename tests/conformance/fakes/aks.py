"""The simulated Azure Service Operator, whose machines here also join as Nodes."""

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.simulated import aso, capi
from nodeplan_cli.sandbox.simulated.objects import dig
from tests.conformance.fakes import nodes

MANAGER = aso.MANAGER


def reconcile(work):
    aso.reconcile(work)
    pool = dig(work.obj, "status.id", "")
    for machine in work.cloud.list_machines(pool):
        if machine.ready:
            nodes.register(work, machine.name, f"{capi.PROVIDER_PREFIX}{pool}/{machine.name}")


CONTROLLERS = {resources.AGENT_POOL: reconcile}
