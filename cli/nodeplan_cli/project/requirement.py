"""How a new project installs nodeplan: never by name, which an index may give to another."""

from __future__ import annotations

import io
import json
import zipfile
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from nodeplan import PLUGIN_VERSION

_SDK = f"""\
# The version of nodeplan's plugin, so that Pulumi needs no second one.
pulumi-kubernetes=={PLUGIN_VERSION}
"""
_BY_THE_INSTALLER = ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json")


def make_requirement_files() -> dict[str, str | bytes]:
    """Makes requirements.txt, with nodeplan from where this copy came, or else a copy of it."""
    installed = metadata.distribution("nodeplan")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    is_local = url.scheme == "file"
    if not url.scheme or (is_local and not Path(url2pathname(url.path)).exists()):
        wheel = f"vendor/nodeplan-{installed.version}-py3-none-any.whl"
        return {"requirements.txt": f"./{wheel}\n{_SDK}", wheel: _pack_wheel(installed)}
    source = url.geturl()
    if vcs := origin.get("vcs_info"):
        # pip 23.2 takes git+file:///path for a malformed URL, as it names no host.
        host = url.netloc or "localhost"
        source = f"{vcs['vcs']}+{url._replace(netloc=host).geturl()}@{vcs['commit_id']}"
    if folder := origin.get("subdirectory"):
        source += f"#subdirectory={folder}"
    advice = "# For colleagues and CI, point this at a copy they can reach.\n" if is_local else ""
    return {"requirements.txt": f"{advice}nodeplan @ {source}\n{_SDK}"}


def _pack_wheel(installed: metadata.Distribution) -> bytes:
    """Packs the installed files again."""
    files = [
        file
        for file in installed.files or ()
        if file.hash and file.parts[0] != ".." and file.name not in _BY_THE_INSTALLER
    ]
    record = f"nodeplan-{installed.version}.dist-info/RECORD"
    lines = [f"{f},{f.hash.mode}={f.hash.value},{f.size}\n" for f in files if f.hash]
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as wheel:
        for file in files:
            wheel.write(file.locate(), str(file))
        wheel.writestr(record, "".join([*lines, f"{record},,\n"]))
    return packed.getvalue()
