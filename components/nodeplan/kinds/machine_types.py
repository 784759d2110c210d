"""The size of a cloud's machine type, from machine_types.csv or else from its name."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Literal

from nodeplan.model.args import NodeSize

Cloud = Literal["aws", "azure", "gcp"]

_AZURE = re.compile(r"standard_([a-z]+)(\d{1,4})(?:-(\d{1,4}))?([a-z]*)(?:_(.+))?", re.ASCII)
_GIB_PER_VCPU = {"d": 4, "dc": 4, "e": 8, "ec": 8, "f": 4}
_GCP_CUSTOM = re.compile(r"(?:([a-z]\w+)-)?custom-(\d{1,4})-(\d{1,8})(?:-ext)?", re.ASCII)


def size_of_type(cloud: Cloud, name: str) -> NodeSize | None:
    """The size of a machine type. Names repeat: OpenStack's m1.large is not Amazon's.

    GPUs that are attached beside the type, as on GCP's N1, are the caller's to add.
    """
    name = name.lower().rpartition("/")[2]
    if size := _look_up(cloud, name):
        return size
    if cloud == "azure":
        return _infer_azure_size(name.removesuffix("_promo"))
    if cloud == "gcp" and (custom := _GCP_CUSTOM.fullmatch(name)):
        size = NodeSize(vcpus=int(custom[2]), memory_gib=_simplify(int(custom[3]) / 1024))
        return size if (custom[1] or "").startswith("g") else size | {"gpus": 0}
    return None


def find_local_disk_gib(vm_size: str) -> int | None:
    """An Azure size's temporary and NVMe disks together. With NVMe it is up to 5% too high."""
    row = _load_table().get(("azure", vm_size.lower()))
    return int(row[3]) if row else None


@cache
def _load_table() -> Mapping[tuple[str, str], list[str]]:
    lines = files(__package__).joinpath("machine_types.csv").read_text("utf-8").splitlines()
    rows = [line.split(",") for line in lines if not line.startswith("#")]
    return {(cloud, name): figures for cloud, name, *figures in rows[1:]}


def _look_up(cloud: Cloud, name: str) -> NodeSize | None:
    if (row := _load_table().get((cloud, name))) is None:
        return None
    size = NodeSize(vcpus=int(row[0]), memory_gib=_simplify(float(row[1])))
    return size | {"gpus": int(row[2])} if row[2] else size


def _infer_azure_size(name: str) -> NodeSize | None:
    """The size that an Azure name implies.

    A constrained size is its base size with fewer vCPUs; the largest break the ratios.
    """
    if (found := _AZURE.fullmatch(name)) is None:
        return None
    family, number, usable, features, series = found.groups()
    size = _look_up("azure", name.replace(f"-{usable}", "", 1))
    if size is None:
        # In the oldest series the number is a rank.
        if family in ("a", "d", "ds", "g", "gs") and series in (None, "v2"):
            return None
        size = NodeSize(vcpus=int(number))
        if (each := _GIB_PER_VCPU.get(family)) and series in ("v6", "v7") and int(number) <= 80:
            factor = 0.5 if "l" in features else 2 if "m" in features else 1
            size["memory_gib"] = int(int(number) * each * factor)
        if not family.startswith("n"):
            size["gpus"] = 0
    return size | {"vcpus": int(usable)} if usable else size


def _simplify(value: float) -> float:
    return int(value) if value.is_integer() else value
