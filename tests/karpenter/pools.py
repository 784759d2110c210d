"""Programs with one class and one pool, and the claims that Karpenter would have made for them."""

from nodeplan.karpenter import AKSNodeClass, EC2NodeClass, NodePool
from nodeplan.testing import plan_between

TYPE, ZONE = "node.kubernetes.io/instance-type", "topology.kubernetes.io/zone"
SORT, HASH = "karpenter.sh/capacity-type", "karpenter.sh/nodepool-hash"
EC2 = {
    "role": "nodes",
    "ami_selector_terms": [{"alias": "al2023@v20250807"}],
    "subnet_selector_terms": [{"tags": {"cluster": "prod"}}],
    "security_group_selector_terms": [{"tags": {"cluster": "prod"}}],
}
REFERENCE = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "standard"}


def needs(key, operator, *values):
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {})}


def program(ec2=None, *, aks=None, names=("general",), **pool):
    def declare():
        if aks is None:
            made = EC2NodeClass("standard", **EC2 | (ec2 or {}))
        else:
            made = AKSNodeClass("standard", **aks)
        for name in names:
            NodePool(name, **{"node_class": made, "requirements": []} | pool)

    return declare


def head(kind, name, **metadata):
    group = "karpenter.k8s.aws" if kind == "EC2NodeClass" else "karpenter.sh"
    return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": {"name": name, **metadata}}


def stamp(digest):
    return {HASH: digest, f"{HASH}-version": "v3"}


def conditions(*holding, **failing):
    found = [{"type": name, "status": "True", "observedGeneration": 1} for name in holding]
    found += ({"type": name, "status": "False", "message": why} for name, why in failing.items())
    return {"conditions": found}


def claim(name, pool="general", *, labels=None, notes=None, drifted=None, spec=None, **status):
    own = {"karpenter.sh/nodepool": pool, TYPE: "m5.xlarge", SORT: "on-demand", ZONE: "a"}
    made = head("NodeClaim", name, labels=own | (labels or {}))
    made["metadata"]["annotations"] = stamp("now") | (notes or {})
    status = conditions("Launched", "Initialized") | {"nodeName": f"node-{name}"} | status
    if drifted:
        status["conditions"].append({"type": "Drifted", "status": "True", "reason": drifted})
    spec = {"nodeClassRef": REFERENCE, "expireAfter": "720h"} | (spec or {})
    return made | {"spec": spec, "status": status}


def claims(count=10, pool="general", **options):
    return [claim(f"{pool}-{number}", pool, **options) for number in range(count)]


def planned(before, after, running=None, *, more=(), **options):
    """With ten claims, unless `running` gives others, or is False for files alone."""
    running = claims() if running is None else running
    names = {each["metadata"]["labels"]["karpenter.sh/nodepool"] for each in running or ()}
    stamped = [head("NodePool", name, annotations=stamp("now")) for name in names - {"theirs"}]
    other = [claim("other", "elsewhere", spec={"nodeClassRef": REFERENCE | {"name": "other"}})]
    live = [] if running is False else [*stamped, *running, *other]
    return plan_between(before, after, live=[*live, *more], **options)


def general(*args, **options):
    plan = planned(*args, **options)
    assert not plan.failed, plan.diagnostics
    return next(pool for pool in plan.pools if pool.name == "general")


def codes(plan):
    return {each.code for each in plan.diagnostics}


def detail(plan, code):
    return " ".join(each.detail for each in plan.diagnostics if each.code == code)
