"""Applies both sides with Flux's library or kubectl, and holds a review to what machines did."""

import contextlib
import subprocess
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest
import yaml

from nodeplan.files.loading import Loader
from nodeplan.review import Request, review
from nodeplan_cli import toolchain
from nodeplan_cli.operations import reviewing
from nodeplan_cli.sandbox import resources
from tests.conformance import builds, planes
from tests.conformance.playing import Record
from tests.review import fleet
from tests.review.fleet import CAPI, boot, changed, template
from tests.support.clusters import eventually

pytestmark = pytest.mark.skipif(not planes.WANTED, reason="only `make conformance` runs it")

FLUX = builds.Build("current", ("./flux",), "github.com/fluxcd/pkg/ssa", ())
KEPT = {"kustomize.toolkit.fluxcd.io/prune": "disabled"}
RANGE = fleet.AUTOSCALED | {f"{CAPI}/cluster-api-autoscaler-node-group-min-size": "1"}
GARDENER = "machine.sapcloud.io"

_PATIENCE_SECONDS = 400
_QUIET_SECONDS = 8
_PRUNED = (
    f"{CAPI}/v1beta2/MachineDeployment",
    f"infrastructure.{CAPI}/v1beta2/AWSMachineTemplate",
    f"bootstrap.{CAPI}/v1beta2/KubeadmConfigTemplate",
    f"{GARDENER}/v1alpha1/MachineDeployment",
    f"{GARDENER}/v1alpha1/MachineClass",
)


@dataclass(frozen=True)
class Commit:
    title: str
    files: list
    impacts: Mapping[str, str] = field(default_factory=dict)
    """What the review must say of each pool, unless that is `none`."""
    says: str | None = None
    """A code that it must give."""
    flags: tuple[str, ...] = ()
    autoscale: int | None = None
    """The count that an autoscaler writes first. The review must then read the cluster."""
    fails: bool = False
    """Both the review and the applier. The commit is then reverted."""
    sizes: set[str] | None = None
    """The types of the machines that run afterwards."""
    undrained: bool = False
    """kubectl prunes in the foreground, as Argo CD would."""
    only: str | None = None


def pool(name="web", replicas=2, **given):
    body = fleet.deployment(name, replicas, **given)
    return changed(
        changed(body, "spec.clusterName", "weu"), "spec.template.spec.clusterName", "weu"
    )


def gardener(name="web", replicas=2, made_from="one", size="m5.large"):
    secret = {"name": "boot", "namespace": "fleet"}
    settings = {"provider": "AWS", "providerSpec": {"machineType": size}, "secretRef": secret}
    # The controller's metrics panic over a class that has none.
    node = {"instanceType": size, "region": "eu", "zone": "a"}
    settings["nodeTemplate"] = node | {"capacity": {"cpu": "2", "gpu": "0", "memory": "8Gi"}}
    labels = {"name": name}
    machine = {
        "metadata": {"labels": labels},
        "spec": {"class": {"kind": "MachineClass", "name": made_from}},
    }
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    spec = {"selector": {"matchLabels": labels}, "template": machine, "strategy": strategy}
    spec |= {} if replicas is None else {"replicas": replicas}
    return [
        fleet.made(f"{GARDENER}/v1alpha1", "MachineClass", made_from, **settings),
        fleet.made(f"{GARDENER}/v1alpha1", "MachineDeployment", name, spec=spec),
    ]


BASE, LARGER = [template(), boot()], template(size="m5.xlarge")
EDITED = boot(command="echo two")
GROW, BOTH = {"web": "grow"}, {"m5.large", "m5.xlarge"}
HISTORIES = {
    "templates": [
        Commit("create", [*BASE, pool()], GROW),
        Commit(
            "edit the machine template", [LARGER, boot(), pool()], says="sync-refused", fails=True
        ),
        Commit(
            "force that", [LARGER, boot(), pool()], {"web": "new-only"}, "sync-forced", ("--force",)
        ),
        Commit("grow", [LARGER, boot(), pool(replicas=3)], GROW, sizes=BOTH),
        Commit(
            "edit the bootstrap template",
            [LARGER, EDITED, pool(replicas=3)],
            {"web": "new-only"},
            "edited-in-place",
        ),
        Commit(
            "rename the machine template",
            [template("web-2", "m5.2xlarge"), EDITED, pool(replicas=3, machine="web-2")],
            {"web": "roll"},
            "pruned-in-use",
            sizes={"m5.2xlarge"},
        ),
    ],
    "counts": [
        Commit("create", [*BASE, pool(replicas=3)], GROW),
        Commit("lose replicas", [*BASE, pool(replicas=None)], {"web": "shrink"}, "count-dropped"),
        Commit("autoscale, with replicas", [*BASE, pool(annotations=RANGE)], GROW, "count-reset"),
        Commit(
            "change something else",
            [template(), boot(), boot("other"), pool(annotations=RANGE)],
            {"web": "shrink"},
            "count-reset",
            autoscale=3,
        ),
        Commit("lose replicas, autoscaled", [*BASE, pool(replicas=None, annotations=RANGE)]),
    ],
    "removals": [
        Commit(
            "create",
            [*BASE, pool(), pool("spare", 1), pool("kept", 1, annotations=KEPT)],
            dict.fromkeys(("web", "spare", "kept"), "grow"),
        ),
        Commit(
            "rename a pool",
            [*BASE, pool("www"), pool("spare", 1), pool("kept", 1, annotations=KEPT)],
            {"web": "destroy", "www": "grow"},
            "destroyed-first",
        ),
        Commit(
            "lose one, unpruned",
            [*BASE, pool("www"), pool("kept", 1, annotations=KEPT)],
            says="not-pruned",
            flags=("--no-prune",),
            only="flux",
        ),
        Commit("lose one with a mark", [*BASE, pool("www")], says="not-pruned", only="flux"),
        Commit(
            "lose the rest, in the foreground",
            BASE,
            dict.fromkeys(("www", "spare", "kept"), "destroy"),
            "pruned-in-foreground",
            undrained=True,
            only="kubectl",
        ),
    ],
    "immutable": [
        Commit("create", [*BASE, pool()], GROW),
        Commit(
            "name another cluster",
            [*BASE, fleet.deployment(replicas=2)],
            says="sync-refused",
            fails=True,
        ),
        Commit(
            "force that",
            [*BASE, fleet.deployment(replicas=2)],
            {"web": "recreate"},
            "sync-forced",
            ("--force",),
        ),
    ],
    "gardener": [
        Commit("create", gardener(), GROW),
        Commit(
            "edit the class",
            gardener(size="m5.xlarge"),
            {"web": "new-only"},
            "deployment-mixed-pool",
        ),
        Commit("rename the class", gardener(made_from="two", size="m5.xlarge"), {"web": "roll"}),
        Commit(
            "rename the pool",
            gardener("www", made_from="two", size="m5.xlarge"),
            {"web": "destroy", "www": "grow"},
        ),
        Commit(
            "lose replicas",
            gardener("www", None, "two", "m5.xlarge"),
            {"www": "shrink"},
            "count-dropped",
        ),
    ],
}


CASES = [(history, applier) for history in HISTORIES for applier in ("flux", "kubectl")]


@pytest.fixture(scope="module")
def played(request, v1beta2, tmp_path_factory):
    """The chosen cases, side by side, since each mostly waits for its machines."""
    items = (item for item in request.session.items if item.module is request.module)
    chosen = [item.callspec.params["case"] for item in items]
    FLUX.ensure()
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(len(chosen)) as threads:
        patch.setenv("KUBECONFIG", str(v1beta2.kubeconfig))
        found = {}
        for history, applier in chosen:
            repository = _Repository(v1beta2, tmp_path_factory.mktemp(history), applier)
            found[history, applier] = repository.log, threads.submit(_play, repository, history)
        yield found


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_the_machines_do_what_the_review_said(played, case):
    log, playing = played[case]
    try:
        playing.result()
    finally:
        print("", *log, sep="\n")


def _play(repository, history):
    cluster, namespace = repository.cluster, repository.namespace
    with cluster.gardener(namespace) if history == "gardener" else contextlib.nullcontext():
        for commit in (
            each for each in HISTORIES[history] if each.only in (None, repository.applier)
        ):
            repository.log.append(commit.title)
            _take(repository, commit)


def _take(repository, commit):
    cluster, namespace = repository.cluster, repository.namespace
    if commit.autoscale:
        scale = {"spec": {"replicas": commit.autoscale}}
        cluster.patch(f"{CAPI}/v1beta2", "MachineDeployment", "web", scale, namespace)
        repository.settle({"web": commit.autoscale})
    repository.write(commit.files)
    # The live objects have no mark of Argo CD, and files do not show an autoscaler's count.
    ways = [False] if commit.undrained else [True] if commit.autoscale else [True, False]
    plans = [repository.review(commit, is_live=way) for way in ways]
    for plan in plans:
        assert {p.name: p.impact for p in plan.pools if p.impact != "none"} == commit.impacts
        assert commit.says in (None, *(each.code for each in plan.diagnostics))
        assert plan.failed == commit.fails, plan.diagnostics

    record, pools = Record(repository), plans[0].pools
    done = repository.sync(commit)
    assert bool(done.returncode) == commit.fails, done.stderr
    repository.settle(
        {each.name: each.after.nodes for each in pools},
        lambda: all(len(record.lost(each.name)) >= _going(each) for each in pools),
    )
    for said in (each for plan in plans for each in plan.pools):
        seen, lost = record.in_service(said.name), record.lost(said.name)
        drains = [each.drained for each in lost]
        repository.log.append(
            f"  {said.name}: {said.headline or 'no change'}; in service {seen}; drained {drains}"
        )
        assert (seen[0], seen[-1]) == (said.before.nodes, said.after.nodes)
        assert said.lowest.nodes <= min(seen) and len(lost) == _going(said)
        # In the foreground the collector races with the drain, so some may have had one.
        assert commit.undrained or all(drains)
    if commit.undrained:
        assert not all(each.drained for said in pools for each in record.lost(said.name))
    if commit.sizes:
        machines = cluster.list(f"infrastructure.{CAPI}/v1beta2", "AWSMachine", namespace)
        assert {each["spec"]["instanceType"] for each in machines} == commit.sizes


def _going(pool):
    return (pool.nodes_replaced or 0) + max(pool.before.nodes - pool.after.nodes, 0)


class _Repository:
    """The last two commits of one namespace's files."""

    def __init__(self, cluster, folder, applier):
        self.cluster, self.applier, self.log = cluster, applier, []
        self.namespace = namespace = cluster.new_namespace()
        for name in ("weu", "prod"):
            cluster.add_cluster(namespace, name)
        secret = resources.SECRET.new("boot", namespace)
        cluster.apply(secret | {"stringData": {"userData": "#cloud-config"}})
        cluster.simulate(namespace, delay=2)
        self._old, self._new = folder / "old.yaml", folder / "new.yaml"
        self.write([])
        self._old.write_text(self._new.read_text())

    def write(self, bodies):
        keepsake = changed(fleet.KEEPSAKE, "metadata.namespace", "fleet")
        labelled = (changed(b, "metadata.labels", {"synced": "yes"}) for b in (keepsake, *bodies))
        text = yaml.safe_dump_all(labelled)
        self._new.write_text(text.replace("namespace: fleet", f"namespace: {self.namespace}"))

    def review(self, commit, *, is_live):
        context = yaml.safe_load(self.cluster.kubeconfig.read_text())["current-context"]
        request = Request(
            applier="argocd" if commit.undrained else self.applier,
            prune="--no-prune" not in commit.flags,
            force="--force" in commit.flags,
            survey=reviewing.make_survey(context) if is_live else None,
        )
        (pair,) = reviewing.read_pair(str(self._old), str(self._new), Loader, request.applier)
        return review(pair, request)

    def sync(self, commit):
        forces, prunes = "--force" in commit.flags, "--no-prune" not in commit.flags
        if self.applier == "flux":
            program = FLUX.ensure() / "flux"
            options = (f"--force={forces}", f"--prune={prunes}", self._old, self._new)
        else:
            program = toolchain.servers(print) / "kubectl"
            pruning = ("--prune", "--selector=synced", *(f"--prune-allowlist={k}" for k in _PRUNED))
            options = (
                *("apply", f"--filename={self._new}", f"--namespace={self.namespace}"),
                # kubectl refuses --force with --prune, and by default outwaits no finalizer.
                *([f"--timeout={_PATIENCE_SECONDS}s"] if forces else pruning),
                *(f"--force={forces}", f"--cache-dir={self._new.parents[1]}"),
                f"--cascade={'foreground' if commit.undrained else 'background'}",
            )
        command = [program, f"--kubeconfig={self.cluster.kubeconfig}", *options]
        done = subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE_SECONDS)
        if not commit.fails:
            self._old.write_text(self._new.read_text())
        return done

    def settle(self, counts, is_done=lambda: True):
        """Waits until the pools have these counts, and no machine has come or gone for a while."""
        cloud = self.cluster.cloud

        def is_settled():
            before = len(cloud.ledger(self.namespace))
            time.sleep(_QUIET_SECONDS)
            ready, ledger = cloud.ready(self.namespace), cloud.ledger(self.namespace)
            made, lost = (sum(e.event == event for e in ledger) for event in ("created", "lost"))
            is_quiet = len(ledger) == before and made - lost == sum(ready.values())
            has_counts = all(ready.get(name, 0) == n for name, n in counts.items())
            return is_quiet and has_counts and is_done()

        eventually(is_settled, _PATIENCE_SECONDS, lambda: f"{cloud.ready(self.namespace)}")
