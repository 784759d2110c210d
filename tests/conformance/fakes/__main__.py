"""Usage: python -m tests.conformance.fakes SANDBOX DRIVER_PORT CLUSTER_API_VERSION"""

import sys
from pathlib import Path

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Client
from nodeplan_cli.sandbox.simulated import autoscaler, capz
from nodeplan_cli.sandbox.simulated.runner import Runner
from tests.conformance.fakes import aks, gardener, nodes, providers

directory, port, version = sys.argv[1:]


class AtServedVersion(Client):
    """The fakes touch only fields of Cluster API that both of its versions have."""

    def request(self, method, path, *rest, **options):
        return super().request(method, _served(path), *rest, **options)

    def watch(self, path, since):
        return super().watch(_served(path), since)


def _served(path):
    return path.replace("/cluster.x-k8s.io/v1beta2/", f"/cluster.x-k8s.io/{version}/")


modules = (aks, autoscaler, capz, gardener, providers)
also_read = (*resources.SERVED, nodes.NODE, providers.MACHINE)
runner = Runner(Path(directory), modules, also_read, AtServedVersion)
runner.start()
gardener.serve(runner, int(port))
