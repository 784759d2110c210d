"""Classes and deployments of either API group, declared and live."""

from dataclasses import dataclass
from importlib import import_module

import pytest

from nodeplan.declare.checks import check_offline
from nodeplan.declare.declaration import Declaration
from nodeplan.files import declarable
from nodeplan.kinds.protocol import Unit
from nodeplan.model.manifest import Manifest, assoc
from nodeplan.model.objects import Objects
from nodeplan.testing import plan_between


@dataclass(frozen=True)
class Family:
    name: str

    @property
    def kinds(self):
        return import_module(f"nodeplan.{self.name}.kinds").KINDS

    def machine_class(self, name="large", cpu=8, memory="32Gi", gpu=0, **args):
        capacity = {"cpu": cpu, "memory": memory, "gpu": gpu}
        defaults = {"namespace": "fleet", "provider_spec": {"image": "one"}}
        if self.name == "gardener":
            place = {"instance_type": "large", "region": "north", "zone": "north-1"}
            defaults |= {"provider": "Metal", "node_template": {"capacity": capacity, **place}}
        else:
            defaults |= {"capacity": capacity}
        return Declaration(kind=self.kinds[0], name=name, args=defaults | args)

    def deployment(self, name="web", **args):
        defaults = {"namespace": "fleet", "machine_class": "large", "size": 6}
        return Declaration(kind=self.kinds[1], name=name, args=defaults | args)

    def codes(self, **args):
        """What the checks say of a deployment of a sound class."""
        return codes(self.machine_class(), self.deployment(**args))

    def edited_codes(self, edits):
        """The same for a manifest, which gets none of Python's defaults."""
        manifest, notes = declarable(edited(built(self.deployment()), edits))
        declared = Declaration(kind=self.kinds[1], name="web", args={}, manifests=(manifest,))
        return [note.code for note in notes] + codes(self.machine_class(), declared)

    def update(self, before=None, after=None, live=()):
        """The plan that takes one deployment from some arguments to others."""
        old, new = self.deployment(**before or {}), self.deployment(**after or {})
        classes = [self.machine_class()]
        if "small" in (old.args["machine_class"], new.args["machine_class"]):
            classes.append(self.machine_class("small", cpu=2, memory="8Gi"))
        return plan([*classes, old], [*classes, new], live)

    def child(self, kind, name, machine_class="large", owner=None, replicas=1):
        """A live MachineSet or Machine; `owner` is a kind and a name."""
        parent = built(self.deployment(machine_class=machine_class))
        template = parent.get("spec.template")
        spec = (
            template["spec"] if kind == "Machine" else {"replicas": replicas, "template": template}
        )
        owners = [{"kind": owner[0], "name": owner[1], "controller": True}] if owner else None
        child = Manifest.new(parent.api_version, kind, "fleet", name, spec=spec)
        return child.set("metadata.ownerReferences", owners)


GARDENER, CAPI = Family("gardener"), Family("capi_legacy")
both = pytest.mark.parametrize("family", [GARDENER, CAPI], ids=lambda family: family.name)


def built(declaration):
    return declaration.build({}).unit.primary


def edited(manifest, edits):
    for path, value in edits.items():
        manifest = manifest.set(path, value)
    return manifest


def codes(*declarations):
    return [diagnostic.code for diagnostic in check_offline(declarations)[1]]


def running(declaration, total=6, updated=6, available=6, **status):
    """The deployment as its controller reports it, with zero counts left out."""
    counts = {"replicas": total, "updatedReplicas": updated, "availableReplicas": available}
    status = {"observedGeneration": 2, **{k: v for k, v in counts.items() if v}, **status}
    return edited(built(declaration), {"metadata.generation": 2, "status": status})


def readiness(family, deployment, *others):
    kind = family.kinds[1]
    return kind.readiness(Unit(kind, (deployment,)), Objects([deployment, *others]), rotating=False)


def plan(before, after, live=()):
    def program(declarations):
        def declare():
            for each in declarations:
                family = import_module(f"nodeplan.{each.kind.family}")
                getattr(family, each.kind.name)(each.name, **each.args)

        return declare

    return plan_between(program(before), program(after), live=[m.body for m in live])


def said(result):
    return [diagnostic.code for diagnostic in result.diagnostics]


def pool(result, name="web"):
    return next(each for each in result.pools if each.name == name)


def pace(surge, unavailable):
    return {"rolling_update": {"max_surge": surge, "max_unavailable": unavailable}}


def rebuilt(kind, manifest):
    """The manifest that the arguments found for a manifest give."""
    args = kind.to_args(Unit(kind, (manifest,)))
    result = Declaration(kind=kind, name=manifest.key.name, args=args).build({})
    assert result.problems == ()
    return result.unit.primary


def without_labels(manifest):
    return Manifest(assoc(manifest.body, "metadata.labels", None))
