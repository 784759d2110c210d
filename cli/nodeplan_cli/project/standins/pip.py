"""Answers the `pip list` with which Pulumi learns, before each run, which plugins to install.

It needs no pip. It leaves out pulumi-kubernetes, as nodeplan brings its own plugin: Pulumi
installs that of the SDK's version if one of the program's other resources asks for it.
"""

import json
import re
import sys
from importlib import metadata

if __name__ == "__main__":
    if sys.argv[1:2] != ["list"]:
        sys.exit(f"{sys.executable} has no pip.")
    packages: dict[str, dict[str, str]] = {}
    for each in metadata.distributions():
        if name := each.metadata["Name"]:
            found = {"name": name, "version": each.version, "location": str(each.locate_file(""))}
            packages.setdefault(re.sub(r"[-_.]+", "-", name).lower(), found)
    packages.pop("pulumi-kubernetes", None)
    print(json.dumps(list(packages.values())))
