"""With this package installed, run `pytest examples/gke`."""

# ruff: noqa: RUF012

from nodeplan_gke import ContainerNodePool

from nodeplan.testing import HolderContract


class TestNodePool(HolderContract):
    component = ContainerNodePool
    args = {
        "cluster_ref": {"name": "prod"},
        "location": "us-central1",
        "node_locations": ["us-central1-a", "us-central1-b"],
        "node_count": 2,
        "node_config": {"machine_type": "n2-standard-4"},
    }
    in_place = {"node_count": 3}
    replacing = {"node_config": {"machine_type": "n2-standard-8"}}
