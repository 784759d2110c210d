"""Requests left on a Namespace: resize a pool as an autoscaler would, or confirm the knobs."""

from __future__ import annotations

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.simulated.cloud import CloudResource
from nodeplan_cli.sandbox.simulated.karpenter import DEMAND
from nodeplan_cli.sandbox.simulated.knobs import PREFIX, RESIZE_PREFIX
from nodeplan_cli.sandbox.simulated.objects import read_annotations
from nodeplan_cli.sandbox.simulated.work import Work

MANAGER = "cluster-autoscaler"

_LARGEST = 1000


def reconcile(work: Work) -> None:
    served = [key for key in read_annotations(work.obj) if key == f"{PREFIX}sync"]
    for key, count in read_annotations(work.obj).items():
        if key.startswith(RESIZE_PREFIX):
            served.append(key)
            pool = key.removeprefix(RESIZE_PREFIX)
            if not (count.isdecimal() and int(count) <= _LARGEST):
                work.complain(f"{key} must be a number from 0 to {_LARGEST}")
            elif not _resize(work, pool, int(count)):
                work.complain(f"{key} names no pool")
    if served:
        work.edit({"metadata": {"annotations": dict.fromkeys(served)}})


def _resize(work: Work, pool: str, count: int) -> bool:
    deployments = [
        each for api in resources.DEPLOYMENTS if (each := work.get(api, pool, work.name))
    ]
    for deployment in deployments:
        work.edit({"spec": {"replicas": count}}, deployment)
    if node_pool := work.get(resources.NODE_POOL, pool):
        work.edit({"metadata": {"annotations": {DEMAND: str(count)}}}, node_pool)
    in_clouds = [
        found
        for found in work.cloud.resources(work.name)
        if found.pool == pool and "count" in found.settings
    ]
    for found in in_clouds:
        _resize_in_cloud(work, found, count)
    return bool(deployments or node_pool or in_clouds)


def _resize_in_cloud(work: Work, found: CloudResource, count: int) -> None:
    """Adds or removes machines. The object's controller then finds the count already moved."""
    with work.cloud.exclusively():
        machines = work.cloud.list_machines(found.id)
        for machine in machines[count:]:
            work.cloud.lose(found.id, machine, drained=True)
        for _ in range(count - len(machines)):
            work.cloud.launch(found.id, found.settings["size"], found.settings["image"], ready=True)
        work.cloud.save(found._replace(settings=found.settings | {"count": count}))


CONTROLLERS = {resources.NAMESPACE: reconcile}
