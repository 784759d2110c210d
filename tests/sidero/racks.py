"""Servers, and classes over them, in each of Sidero's dialects."""

from nodeplan.declare.checks import check_offline
from nodeplan.declare.declaration import Declaration
from nodeplan.kinds.protocol import Unit
from nodeplan.model.manifest import Manifest, compact, or_unknown
from nodeplan.model.objects import Objects
from nodeplan.sidero import ServerClass
from nodeplan.sidero.kinds import KINDS
from nodeplan.testing import plan_between

KIND = KINDS[0]
CURRENT, LEGACY = "metal.sidero.dev/v1alpha2", "metal.sidero.dev/v1alpha1"
FIRST = "metal.arges.dev/v1alpha1"
SERVED = {
    CURRENT: {("metal.sidero.dev", "ServerClass"): ("v1alpha2", "v1alpha1")},
    LEGACY: {("metal.sidero.dev", "ServerClass"): ("v1alpha1",)},
    FIRST: {("metal.arges.dev", "ServerClass"): ("v1alpha1",)},
}
"""What a cluster of each dialect serves."""


def server(name, labels=None, version=CURRENT, in_use=False, clean=True, **spec):
    spec = spec if version == FIRST else {"accepted": True, **spec}
    status = compact({"inUse": in_use or None, "isClean": clean and not in_use})
    made = Manifest.new(version, "Server", None, name, spec=spec, status=status)
    return made.set("metadata.labels", labels)


def recorded(version, name, labels=None, cpu=None, system=None):
    """One machine, as a dialect records it."""
    if version != CURRENT:
        return server(name, labels, version, **compact({"cpu": cpu, "system": system}))
    processor = cpu and {"manufacturer": cpu["manufacturer"], "productName": cpu["version"]}
    hardware = compact({"system": system, "compute": cpu and {"processors": [processor]}})
    return server(name, labels, **compact({"hardware": hardware or None}))


def binding(name, through):
    spec = {"serverClassRef": {"name": through}} if through else {}
    version = "infrastructure.cluster.x-k8s.io/v1alpha3"
    return Manifest.new(version, "ServerBinding", None, name, spec=spec)


def manifest(version=CURRENT, name="storage", **spec):
    return Manifest.new(version, "ServerClass", None, name, spec=spec)


def declaration(name="storage", **args):
    return Declaration(kind=KIND, name=name, args=args)


def reasons(server_class, servers):
    return or_unknown(KIND.explain, Unit(KIND, (server_class,)), Objects(servers))


def members(server_class, servers):
    return [name for name, why in reasons(server_class, servers).items() if why is None]


def verdict(declared, served=None):
    """Each diagnostic's severity, code and field, for a declaration or a manifest."""
    if isinstance(declared, Manifest):
        declared = Declaration(kind=KIND, name=declared.key.name, args={}, manifests=(declared,))
    found = check_offline([declared], served=served)[1]
    return [f"{d.severity} {d.code} {d.field}" for d in found]


def plan(before, after, live=(), **options):
    """`before` and `after` give each class's arguments by its name."""

    def program(classes):
        return lambda: [ServerClass(name, **args) for name, args in classes.items()]

    return plan_between(program(before), program(after), live=[m.body for m in live], **options)


def said(result):
    return [diagnostic.code for diagnostic in result.diagnostics]
