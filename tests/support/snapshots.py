"""Takes a test's sandbox back to what it held when it was new.

Each plan lists what all earlier tests left. A new sandbox takes ten seconds, and a deletion through
the API server waits for finalizers, so this writes to etcd. Watchers see ordinary events.
"""

import base64
import contextlib
import json
import sqlite3
import subprocess

from nodeplan_cli import toolchain
from nodeplan_cli.sandbox.commands import ETCD_SOCKETS

# The servers' own, and what names the port of the webhooks, which a restart may change.
_LEFT_ALONE = (
    b"/registry/leases/",
    b"/registry/apiextensions.k8s.io/",
    b"/registry/apiregistration.k8s.io/",
    b"/registry/mutatingwebhookconfigurations/nodeplan-simulated",
    b"/registry/validatingwebhookconfigurations/nodeplan-simulated",
)
_MOST_OPERATIONS = 128


class Snapshot:
    def __init__(self, sandbox):
        self._directory = sandbox.directory
        self._etcdctl = [
            toolchain.servers(print) / "etcdctl",
            f"--endpoints=unix://{ETCD_SOCKETS[0]}",
        ]
        self._objects = self._read()

    def restore(self):
        now = self._read()
        changed = [key for key, value in self._objects.items() if now.get(key) != value]
        self._write([f"put {_quote(key)} {_quote(self._objects[key])}" for key in changed])
        # More than once, since a controller may be making a child as its object goes.
        for _ in range(5):
            if not (added := now.keys() - self._objects.keys()):
                break
            self._write([f"del {_quote(key)}" for key in sorted(added, key=_namespaces_first)])
            now = self._read()
        with contextlib.closing(sqlite3.connect(self._directory / "cloud/cloud.db")) as cloud:
            cloud.executescript("DELETE FROM machines; DELETE FROM resources; DELETE FROM ledger;")

    def _read(self):
        answer = json.loads(self._run("get", "--prefix", "/registry/", "--write-out=json"))
        pairs = ((base64.b64decode(each["key"]), each["value"]) for each in answer["kvs"])
        return {k: base64.b64decode(value) for k, value in pairs if not k.startswith(_LEFT_ALONE)}

    def _write(self, operations):
        for first in range(0, len(operations), _MOST_OPERATIONS):
            some = "\n".join(operations[first : first + _MOST_OPERATIONS])
            self._run("txn", text=f"\n{some}\n\n\n")

    def _run(self, *arguments, text=""):
        command = [*self._etcdctl, "--dial-timeout=60s", "--command-timeout=60s", *arguments]
        return subprocess.check_output(command, cwd=self._directory, input=text, text=True)


def _namespaces_first(key):
    """Nothing can be created in a namespace that has gone."""
    return not key.startswith(b"/registry/namespaces/")


def _quote(data):
    return '"' + "".join(f"\\x{byte:02x}" for byte in data) + '"'
