"""The upstream example manifests, with their variables filled in as clusterctl would."""

import io
import re

from nodeplan.files import load
from tests.support.shared import SHARED, shared

ROOT = SHARED / "upstream/manifests"
FILES = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("*/*.yaml"))
INVALID = "sidero/serverclass-v1alpha2-sample-invalid.yaml"
VARIABLES = {
    "KUBERNETES_VERSION": "v1.33.2",
    "AZURE_NODE_MACHINE_TYPE": "Standard_D2s_v3",
    "projectId": "demo-project",
}


def path(name):
    return shared(f"upstream/manifests/{name}")


def loaded(name, *, substitute=True):
    text = path(name).read_text()
    if substitute:
        variable = r"\$\{(\w+)(?::=([^}]*))?\}"
        text = re.sub(variable, lambda found: found[2] or VARIABLES.get(found[1], "demo"), text)
    return load(["-"], stdin=io.BytesIO(text.encode()))
