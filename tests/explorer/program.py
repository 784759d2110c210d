"""A program and its stack's config, as a script's edits leave them."""

from dataclasses import dataclass, field, replace

from nodeplan.kinds import registry
from tests.e2e.fleets import Code
from tests.explorer.catalogue import KINDS, has_namespace
from tests.explorer.script import Declare, Ref, Remove, Set

_HEAD = """
from pulumi import ResourceOptions as Options

def halved(args):
    def half(value):
        if isinstance(value, dict):
            return {name: half(each) for name, each in value.items()}
        return value // 2 if type(value) in (int, float) else value
    if isinstance(args.props, dict) and "spec" in args.props:
        spec = pulumi.Output.from_input(args.props["spec"]).apply(half)
        return pulumi.ResourceTransformationResult(args.props | {"spec": spec}, args.opts)
"""
_OTHERS = """
import os
import pulumi_kubernetes as k8s
from nodeplan import PLUGIN_VERSION
pinned = Options(version=PLUGIN_VERSION)

def resource(called, version, kind, **metadata):
    group = version if "/" in version else f"core/{version}"
    body = {"apiVersion": version, "kind": kind, "metadata": metadata}
    return pulumi.CustomResource(f"kubernetes:{group}:{kind}", called, body, pinned)

def unknown(name, value):
    return resource(name, "v1", "ConfigMap", namespace="default").id.apply(lambda _: value)
"""
_PARTS = {
    "namespace": 'resource({!r}, "v1", "Namespace", name=NS)',
    "cluster": 'resource({!r}, "cluster.x-k8s.io/v1beta2", "Cluster", name="weu", namespace=NS)',
    "parent": 'pulumi.ComponentResource("acme:fleet:Group", {!r})',
    "provider": "k8s.Provider({!r}, kubeconfig=kubeconfig, opts=pinned)",
}


@dataclass(frozen=True)
class Program:
    components: dict = field(default_factory=dict)
    """Each one's `Declare`, by name."""
    config: dict = field(default_factory=dict)
    parts: dict = field(default_factory=dict)

    def edited(self, *edits):
        program = self
        for edit in edits:
            program = program._edited(edit)
        return program

    def _edited(self, edit):
        match edit:
            case Set("config", key, value):
                return replace(self, config=_with(self.config, key, value))
            case Set("program", part, value):
                return replace(self, parts=_with(self.parts, part, value))
            case Set(name, argument, value) if old := self.components.get(name):
                return self._edited(replace(old, args=_with(old.args, argument, value)))
            case Declare(name):
                return replace(self, components=_with(self.components, name, edit))
            case Remove(name):
                return replace(self, components=_with(self.components, name, None))
        return self

    def edits_to(self, other):
        """The steps that make this program into the other."""
        for name, mine, theirs in (
            ("config", self.config, other.config),
            ("program", self.parts, other.parts),
        ):
            yield from _sets(name, mine, theirs)
        for name in self.components | other.components:
            mine, theirs = self.components.get(name), other.components.get(name)
            if mine and theirs:
                yield from _sets(name, mine.args, theirs.args)
            else:
                yield theirs or Remove(name)

    def needs(self, name):
        """The components that this one refers to, at any remove, and last itself."""
        args = self.components[name].args if name in self.components else {}
        refs = (each.name for each in args.values() if isinstance(each, Ref))
        return [*(needed for ref in refs for needed in self.needs(ref)), name]

    def only(self, name):
        """One component with what it needs, and no resource options."""
        kept = (self.components[each] for each in self.needs(name) if each in self.components)
        return Program({each.name: replace(each, args=_split(each.args)[0]) for each in kept})

    def source(self, namespace, timeout="1h"):
        """The Python. `parts` gives the Pulumi names of the program's own namespace, cluster,
        parent and provider. `kubeconfig` makes that of the provider unknown in a preview."""
        lines = ["import pulumi", f"NS = {namespace!r}", _HEAD]
        late = any("opts.unknown" in each.args for each in self.components.values())
        if late or self.parts.keys() & {"namespace", "cluster", "provider"}:
            lines.append(_OTHERS)
        if "provider" in self.parts:
            source = self.parts.get("kubeconfig")
            given = f"unknown({source!r}, os.environ['KUBECONFIG'])" if source else None
            lines.append(f"kubeconfig = {given}")
        for part, code in _PARTS.items():
            if part in self.parts:
                lines.append(f"{part} = {code.format(self.parts[part])}")
        whole = (each for each in self.components if {*self.needs(each)} <= {*self.components})
        names = dict.fromkeys(needed for name in whole for needed in self.needs(name))
        kinds = [KINDS[self.components[name].kind] for name in names]
        # An import stays behind when its last use goes.
        if kinds or self.parts.get("entry") != "nothing":
            packages = {registry.find_package(each) for each in kinds or [KINDS[min(KINDS)]]}
            lines += [f"import {package}" for package in sorted(packages)]
        lines += [self._call(self.components[name], timeout) for name in names]
        return "\n".join(lines) + "\n"

    def _call(self, component, timeout):
        kind, name = KINDS[component.kind], component.name
        args, options = _split(component.args)
        args = {key: _code(value) for key, value in args.items()} | {"timeout": timeout}
        if (late := options.pop("unknown", None)) and late[0] in args:
            args[late[0]] = Code(f"unknown('{name}-{late[1]}', {args[late[0]]!r})")
        options = {key: _code(value) for key, value in options.items()}
        if options.pop("transformations", None):
            options["transformations"] = Code("[halved]")
        first = [Code(part) for part in ("namespace", "cluster") if part in self.parts]
        if first := [*first, *filter(None, [options.pop("depends_on", None)])]:
            options["depends_on"] = first
        options |= {part: Code(part) for part in ("parent", "provider") if part in self.parts}
        if options:
            args["opts"] = Code(f"Options({_listed(options)})")
        own = f"{name!r}, namespace=NS" if has_namespace(kind) else f"'{name}-' + NS"
        return f"{name} = {registry.find_package(kind)}.{kind.name}({own}, {_listed(args)})"


def _with(values, key, value):
    return {k: v for k, v in (values | {key: value}).items() if v is not None}


def _sets(name, mine, theirs):
    keys = (key for key in mine | theirs if mine.get(key) != theirs.get(key))
    return [Set(name, key, theirs.get(key)) for key in keys]


def _split(args):
    options = {k.removeprefix("opts."): v for k, v in args.items() if k.startswith("opts.")}
    return {k: v for k, v in args.items() if not k.startswith("opts.")}, options


def _code(value):
    return Code(value.name) if isinstance(value, Ref) else value


def _listed(args):
    return ", ".join(f"{key}={value!r}" for key, value in args.items())
