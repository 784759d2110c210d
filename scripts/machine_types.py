"""Rewrites components/nodeplan/kinds/machine_types.csv: python scripts/machine_types.py

The figures are those that Spare Cores collects from the clouds' own APIs. SOURCE is the last
release of its package that holds the database; later ones download it, under another licence.
To use a newer database that you may redistribute, pass its path.
"""

from __future__ import annotations

import re
import sqlite3
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

SOURCE = "sparecores-data==0.3.4"
TABLE = Path(__file__).parents[1] / "components/nodeplan/kinds/machine_types.csv"
HEADER = """\
# Machine types as of {date}. Written by scripts/machine_types.py; do not edit.
# Adapted from the data of Spare Cores (https://sparecores.com), licensed under CC BY-SA 4.0
# (https://creativecommons.org/licenses/by-sa/4.0/), as this file is. An empty cell is unknown.
cloud,name,vcpus,memory_gib,gpus,local_disk_gib
"""
CLOUDS = "vendor_id in ('aws', 'azure', 'gcp')"

# The source counts TPUs as GPUs, and gives 0 for a few types of series that all have one.
TPU = re.compile(r"ct\d|tpu")
GPU_SERIES = re.compile(r"standard_n[cdgv]|(g|gr|p)\d[\w-]*\.")
# For these, the Kubernetes cluster autoscaler's table gives another number of GPUs.
DISPUTED = re.compile(r"standard_(nc32ads_a10_v4|nv(12|24)s_v2|nv24ads_v710_v5)")


def downloaded(folder: Path) -> Path:
    options = ["--quiet", "--no-deps", "--only-binary=:all:", "--dest", str(folder)]
    subprocess.run([sys.executable, "-m", "pip", "download", *options, SOURCE], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        return Path(wheel.extract("sc_data/data/sc-data-priceless.db", folder))


def rows(database: sqlite3.Connection) -> Iterator[str]:
    columns = "vendor_id, lower(api_reference), vcpus, memory_amount, gpu_count, storage_size"
    query = f"select {columns} from server where {CLOUDS} order by 1, 2"
    for cloud, name, vcpus, memory_mib, gpus, disk in database.execute(query):
        if TPU.match(name):
            gpus = 0
        elif DISPUTED.fullmatch(name) or (not gpus and GPU_SERIES.match(name)):
            gpus = ""
        if cloud == "azure" and (constrained := re.search(r"\d-(\d+)", name)):
            vcpus = constrained[1]
        # Azure reports MiB, which the source has divided by 1,000.
        local_disk = round(disk / 1.024) if cloud == "azure" else ""
        yield f"{cloud},{name},{vcpus},{round(memory_mib / 1024, 2):g},{gpus},{local_disk}\n"


def main() -> None:
    with TemporaryDirectory() as folder:
        path = sys.argv[1] if sys.argv[1:] else downloaded(Path(folder))
        with closing(sqlite3.connect(path)) as database:
            latest = f"select date(max(observed_at)) from server where {CLOUDS}"
            (date,) = database.execute(latest).fetchone()
            TABLE.write_text(HEADER.format(date=date) + "".join(rows(database)))


if __name__ == "__main__":
    main()
