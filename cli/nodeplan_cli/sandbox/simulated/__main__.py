"""The process that runs every simulated controller and webhook."""

from __future__ import annotations

import logging
import sys
import time
from pathlib import Path

from nodeplan_cli.sandbox import commands, resources, settings
from nodeplan_cli.sandbox.processes import Daemon, Record
from nodeplan_cli.sandbox.simulated import (
    aso,
    autoscaler,
    capi,
    capi_legacy,
    capz,
    config_connector,
    control_planes,
    gardener,
    karpenter,
    machine_deployments,
    sidero,
    workloads,
)
from nodeplan_cli.sandbox.simulated.runner import Controllers, Runner

CONTROLLERS: Controllers = {
    resource: (module.MANAGER, reconcile)
    for module in (
        aso,
        autoscaler,
        capi,
        capi_legacy,
        capz,
        config_connector,
        control_planes,
        gardener,
        karpenter,
        machine_deployments,
        sidero,
    )
    for resource, reconcile in module.CONTROLLERS.items()
}


def _stop_all_when_removed(directory: Path) -> None:
    """Ends the sandbox once its directory is gone, since `down` could no longer find it."""
    names = (commands.CONTROLLER_MANAGER, commands.API_SERVER, commands.ETCD)
    known: dict[str, Record] = {}
    while settings.settings_file(directory).exists():
        known |= {name: record for name in names if (record := Daemon(directory, name).record)}
        time.sleep(1)
    for record in known.values():
        record.stop()


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    directory = Path(sys.argv[1])
    Runner(directory, CONTROLLERS, (*resources.SERVED, workloads.DEPLOYMENT)).start()
    _stop_all_when_removed(directory)


if __name__ == "__main__":
    main()
