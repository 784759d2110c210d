"""The process that runs every simulated controller and webhook."""

from __future__ import annotations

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
from nodeplan_cli.sandbox.simulated.runner import Runner

_MODULES = (
    *(aso, capi, capz, control_planes, machine_deployments),
    *(autoscaler, capi_legacy, config_connector, gardener, karpenter, sidero),
)


def _stop_all_when_removed(directory: Path) -> None:
    """Ends the sandbox once its directory is gone, since `down` could no longer find it."""
    names = (commands.CONTROLLER_MANAGER, commands.API_SERVER, commands.ETCD)
    known: dict[str, Record] = {}
    while settings.locate_settings(directory).exists():
        known |= {name: record for name in names if (record := Daemon(directory, name).record)}
        time.sleep(1)
    for record in known.values():
        record.stop()


def main() -> None:
    directory = Path(sys.argv[1])
    Runner(directory, _MODULES, (*resources.SERVED, workloads.DEPLOYMENT)).start()
    _stop_all_when_removed(directory)


if __name__ == "__main__":
    main()
