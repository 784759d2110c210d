"""Plays a script's steps in a namespace of its own, through `nodeplan` and plain `pulumi` alone."""

import contextlib
import json
import re
import signal
import subprocess
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil
import yaml

from nodeplan_cli import toolchain
from nodeplan_cli.sandbox.simulated.objects import read_annotations
from tests.explorer import oracle
from tests.explorer.catalogue import KINDS, POOLS, has_namespace
from tests.explorer.faults import Faults
from tests.explorer.oracle import Record, Violation
from tests.explorer.others import Others
from tests.explorer.program import Program
from tests.explorer.script import Act, Converge, Fault, Run, name_in
from tests.support.clusters import ApiError, make_kubeadm_cluster
from tests.support.projects import (
    NODEPLAN,
    clean_environment,
    has_hooks,
    read_engine_version,
    read_exports,
    run,
)
from tests.support.proxy import proxy_for
from tests.support.snapshots import Snapshot

_STRAY = ("replace", "pulumi destroy", "kubectl", "kubectl namespace")
DOORS = ("apply", "saved", "up", "destroy", "forget", *_STRAY)
"""`saved` applies a saved plan. `up` and `replace` are plain `pulumi up`. `kubectl` deletes."""

_PATIENCE = {False: "20s", True: "3s"}
"""How long a run waits for a pool, without and with an obstacle in the way."""
_IDLE_SECONDS = 120
"""Without a write, after which a run is killed: the engine would await a deletion for minutes."""
_CLOUD_SAYS_NO = re.compile(r"\[(timed-out|failed|deletion-held)\]")
_FORESEEN = re.compile(f"{_CLOUD_SAYS_NO.pattern}|There is no value yet")
"""A plan says that the apply may yet refuse what it has no value for."""


@dataclass
class Tally:
    """What some scripts came to."""

    counts: Counter = field(default_factory=Counter)
    machines: Counter = field(default_factory=Counter)
    """How many were made, by kind."""


class Player:
    def __init__(self, cluster, proxy, folder, nodeplan, tally, log):
        self.cluster, self.proxy, self.nodeplan = cluster, proxy, nodeplan
        self.tally, self.log = tally, log
        self.namespace = cluster.new_namespace()
        self.others = Others(cluster, self.namespace)
        self.root = folder / "fleet"
        self.env = clean_environment() | {"KUBECONFIG": proxy.kubeconfig(folder / "kubeconfig")}
        self.program, self.played, self.violations = Program(), [], []
        self.has_failed, self.blamed = False, ""
        """The component on which the last run failed, if nothing was in its way."""
        self._faults, self._has_guard, self._planned = [], False, (None, None)
        self._was_killed = False
        self._kinds, self._spent, self._sound = {}, set(), Counter()
        self._furnish()
        self._call("init", str(self.root), cwd=folder)
        self._main = (self.root / "__main__.py").read_text()
        self._pulumi_env = read_exports(nodeplan, self.root, self.env)
        self._pulumi_env["NODEPLAN_NO_PLUGINS"] = "true"
        self.engine = read_engine_version(self.root, self._pulumi_env)

    def _furnish(self):
        """What the contracts' samples name."""
        self.cluster.simulate(self.namespace, delay=0, lag=0)
        self.cluster.add_cluster(self.namespace, "weu", "v1.34.9")
        for name in ("a", "boot"):
            metadata = {"name": name, "namespace": self.namespace}
            data = {"stringData": {"userData": "#cloud-config", "value": "#cloud-config"}}
            self.cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata} | data)

    def _add_cluster(self, name):
        """A ClusterVersion makes none, so each is given one with a kubeadm control plane."""
        with contextlib.suppress(ApiError):  # The namespace may be going.
            for obj in make_kubeadm_cluster(self.namespace, name):
                self.cluster.apply(obj)
        self.others.settle()

    def count_machines(self):
        for entry in self.cluster.cloud.ledger(self.namespace, event="created"):
            self.tally.machines[self._kinds.get(name_in(entry.pool))] += 1

    @property
    def is_obstructed(self):
        return bool(self.others.obstacles)

    @property
    def is_over(self):
        """Whether the namespace or the Cluster has gone, as a plan may well have shown."""
        kinds = (
            ("v1", "Namespace", self.namespace),
            ("cluster.x-k8s.io/v1beta2", "Cluster", "weu"),
        )
        found = [self.cluster.get(*each, self.namespace) for each in kinds]
        return not all(each and "deletionTimestamp" not in each["metadata"] for each in found)

    @property
    def is_guarded(self):
        is_disowned = any(isinstance(each, Act) and each.verb == "disown" for each in self.played)
        return self._has_guard and not is_disowned

    @property
    def stops_stray_deletions(self):
        """Whether anything is promised of a Pulumi command that runs none of nodeplan's code."""
        return self.is_guarded or has_hooks(self.engine)

    def play(self, step):
        self.played.append(step)
        self.log(f"{step!r}")
        match step:
            case Act("guard"):
                self._install_guard()
            case Act():
                self._planned = None, None
                self.others.do(step)
            case Fault():
                self._faults.append(step)
            case Run():
                self._run(step)
            case Converge():
                self._converge()
            case _:
                self.program = self.program.edited(step)

    def _install_guard(self):
        self._has_guard = True
        for each in yaml.safe_load_all(self._call("guard").out):
            self.cluster.apply(each)

    def _call(self, *arguments, cwd=None, code=0):
        return run([self.nodeplan, *arguments], cwd=cwd or self.root, env=self.env, code=code)

    # Plans

    def _address(self, name):
        kind = KINDS.get(self._kinds.get(name))
        is_namespaced = kind is None or has_namespace(kind)
        return f"{self.namespace}/{name}" if is_namespaced else f"{name}-{self.namespace}"

    def _write(self, program):
        for name, each in program.components.items():
            if KINDS[each.kind].is_view and name not in self._kinds:
                self._add_cluster(name)
        self._kinds |= {name: each.kind for name, each in program.components.items()}
        source = program.source(self.namespace, _PATIENCE[self.is_obstructed])
        (self.root / "stacks/dev.py").write_text(source)
        (self.root / "__main__.py").write_text(source if "entry" in program.parts else self._main)
        file = self.root / "stacks/Pulumi.dev.yaml"
        config = dict(program.config)
        if names := config.get("nodeplan:allowDestroy"):
            config["nodeplan:allowDestroy"] = [self._address(n[:3]) + n[3:] for n in names]
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"config": config}))

    def _options(self, step):
        """The flags that `nodeplan plan` shares with the run."""
        flags = [each for each in step.flags if each.startswith("--")]
        named = (re.sub(r"(?<==)p\d\d$", lambda found: self._address(found[0]), f) for f in flags)
        ours = {"apply": named, "saved": named, "destroy": ["--allow-destroy", "--override-policy"]}
        return list(ours.get(step.door, ()))

    def plan(self, program, step):
        """What an operator reviews before the run. It is also saved."""
        if step.door == "destroy":
            program = Program(config=program.config)
        self._write(program)
        key = (program, self._options(step), self.is_obstructed and step.door == "saved")
        if self._planned[0] != key:
            (self.root / "plan").unlink(missing_ok=True)
            done = self._call("plan", "--format=json", "--out=plan", *key[1], code=None)
            self._planned = key, json.loads(done.out or "null") or _make_failed_plan(done.err)
            for each in self._planned[1]["diagnostics"]:
                if each["severity"] == "error":
                    self.log(f"    refused: {each['code']} {each['object']} {each['detail']}")
        return self._planned[1]

    # Runs

    def _command(self, step):
        pulumi = ["pulumi", "--non-interactive", "--stack=dev"]
        up = [*pulumi, "up", "--yes", "--skip-preview"]
        flags = [re.sub(r"(?<==)p\d\d$", r"**\g<0>**", each) for each in step.flags]
        timeout = f"--timeout={_PATIENCE[self.is_obstructed]}"
        name = step.flags[0] if step.flags else "p01"
        kubectl = [
            str(toolchain.servers(print) / "kubectl"),
            "delete",
            "--wait=false",
            f"--namespace={self.namespace}",
        ]
        if step.door == "kubectl":
            # The guard covers what a stack owns, which a control plane is not.
            found = (
                o for o in self.others.objects(name) if "nodeplan/owner" in read_annotations(o)
            )
            return [*kubectl, *(f"{_name_resource(o)}/{o['metadata']['name']}" for o in found)]
        return {
            "kubectl namespace": [*kubectl, "namespace", self.namespace],
            "apply": [self.nodeplan, "apply", "--yes", timeout, *self._options(step)],
            "saved": [self.nodeplan, "apply", timeout, "plan"],
            "destroy": [self.nodeplan, "destroy", "--yes", timeout],
            "forget": [self.nodeplan, "forget", "--yes", self._address(name)],
            "up": [*up, *flags],
            "replace": [*up, f"--replace=**kubernetes:**{name}**"],
            "pulumi destroy": [*pulumi, "destroy", "--yes", "--skip-preview"],
        }[step.door]

    def _run(self, step):
        faults, self._faults = self._faults, []
        plan = self.plan(self.program, step)
        is_plain = step.door in ("up", *_STRAY)
        is_stray = step.door in _STRAY or (
            is_plain
            and self.program.parts.get("entry") == "nothing"
            and not self.program.components
        )
        is_stopped = self.is_guarded if "kubectl" in step.door else self.stops_stray_deletions
        if self.is_over or (is_stray and not is_stopped):
            return None
        if step.door == "saved" and not (self.root / "plan").exists():
            step = replace(step, door="apply")
        if step.door == "destroy" and Record(plan=plan).is_refused:
            return None  # It has no JSON, so it is reviewed only where an empty program is.
        pools = Record(plan=plan).pools
        # An autoscaler knows the range that was applied, which may not be the plan's.
        self.others.ranges = {n: p["autoscale"] for n, p in pools.items()} | self.others.ranges
        if self._was_killed and is_plain:  # Only `nodeplan` clears its own dead run's lock.
            self._call("unlock", "--yes", code=None)
        cloud = self.cluster.cloud
        mark, start = cloud.mark(), self._in_service()
        if not self.is_obstructed:
            self._sound = start
        faults = Faults(faults, self.others, has_saved_plan=step.door == "saved")
        env = self._pulumi_env if is_plain else self.env
        env = env | dict(each.split("=") for each in step.flags if each[0].isupper())
        code, said = self._among(faults, self._command(step), env)
        ended = cloud.mark()
        faults.stop()
        self._come_to_rest()
        self._was_killed = code < 0
        if code < 0 and is_plain:
            self._call("unlock", "--yes", code=None)
        self._planned, self.has_failed = (None, None), bool(code)
        if not code:
            self.others.ranges = {name: pool["autoscale"] for name, pool in pools.items()}

        history = cloud.history(self.namespace)
        served = {each.machine for each in history if each.ready_change > 0}
        own = [
            each
            for each in history
            if each.sequence > mark and each.machine in served
            if not any(each.sequence in stretch for stretch in faults.theirs)
        ]
        record = Record(
            plan=plan,
            code=code,
            said=said,
            own=own,
            late=[each for each in own if each.sequence > ended],
            start=start,
            end=self._in_service(),
            sound=self._sound,
            simulated=frozenset(name for name, kind in self._kinds.items() if kind in POOLS),
            touched=frozenset(faults.touched),
            consented=self._consented(step, pools),
        )
        self._judge(record, faults, is_apply="kubectl" not in step.door and step.door != "forget")
        self.blamed = ""
        if not (is_stray or faults.fired or self.is_obstructed or step.door == "forget"):
            self.blamed = name_in(_find_error(said)) if code and not record.is_refused else ""
            self._judge_failure(record, step)
        return record

    def _among(self, faults, command, env):
        """Runs a command with the faults in its way. Gives its exit status and its output."""
        with tempfile.TemporaryFile("w+") as output:
            faults.start()
            self.proxy.fault = faults
            process = psutil.Popen(
                command,
                cwd=self.root,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
            children = []

            def send(name):
                with contextlib.suppress(psutil.NoSuchProcess):
                    children.extend(process.children(recursive=True))
                    process.send_signal(signal.Signals[name])

            faults.signal = send
            try:
                while process.poll() is None:
                    idle = _IDLE_SECONDS / (6 if self.is_obstructed and faults.written else 1)
                    with faults.lock:
                        if time.monotonic() - faults.last_write > idle:
                            send("SIGKILL")
                    time.sleep(0.05)
            finally:
                send("SIGKILL")
                # `nodeplan` ends what it started, even once it is killed. Plain `pulumi` does not.
                for each in _find_survivors(children, 0 if command[0] == "pulumi" else 10):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        each.kill()
                self.proxy.fault = lambda *_: None
                self.proxy.requests.clear()
            output.seek(0)
            return process.wait(), output.read()

    def _come_to_rest(self):
        namespace = self.cluster.get("v1", "Namespace", self.namespace)
        if namespace and "deletionTimestamp" in namespace["metadata"]:
            with contextlib.suppress(AssertionError):  # The guard makes it hang.
                self.cluster.wait_gone("v1", "Namespace", self.namespace, timeout=12)
        self.others.settle()

    def _in_service(self):
        ready = self.cluster.cloud.ready(self.namespace)
        return Counter(map(name_in, ready.elements()))

    def _consented(self, step, pools):
        if step.door == "destroy" or "--allow-destroy" in step.flags:
            return frozenset(pools)
        entries = {*self.program.config.get("nodeplan:allowDestroy", ())}
        self._spent &= entries
        declared = self.program.components
        limited = {name for name in declared if "max_capacity_loss" in declared[name].args}
        unasked = {name for name, pool in pools.items() if not pool["needs_consent"]}
        return frozenset({*map(name_in, entries - self._spent)} | limited & unasked)

    def _judge(self, record, faults, *, is_apply):
        lost, counts = record.count("lost"), self.tally.counts
        if not record.code:
            entries = self.program.config.get("nodeplan:allowDestroy", ())
            asked = {n for n, pool in record.pools.items() if pool["needs_consent"] and lost[n]}
            self._spent |= {each for each in entries if name_in(each) in asked}
        counts.update(applies=is_apply, failed=is_apply and bool(record.code), lost=lost.total())
        counts.update(faults=len(faults.fired))
        shown = [f"{n} {p['headline']}" for n, p in record.pools.items() if p["impact"] != "none"]
        self.log(f"    plan: {shown}\n    fired: {faults.fired}")
        self.log(f"    exit {record.code}, lost {dict(lost)}\n{_indent(record.said)}")
        found = oracle.judge(record)
        if "Traceback" in record.said or "[internal-error]" in record.said:
            found += [Violation("crash", "", "met an internal error")] * (not faults.fired)
        for each in found:
            # Nothing that is read before a write can show what happens between the two.
            if each.name in faults.raced or (not each.name and faults.raced):
                counts["races"] += 1
                self.log(f"    race: {each}")
            else:
                self._violated(each)

    def _judge_failure(self, record, step):
        """With nothing in its way, a run does what its plan showed, unless the cloud refuses."""
        is_partial = step.door == "up" and any("--target" in each for each in step.flags)
        is_foreseen = record.is_refused or is_partial or _FORESEEN.search(record.said)
        if record.code and not is_foreseen:
            what = _find_error(record.said)
            self._violated(Violation("failed", name_in(what), f"failed unprovoked: {what}"))

    def _violated(self, violation):
        self.log(f"    VIOLATION {violation}")
        self.violations.append((len(self.played), violation))
        self.tally.counts["violations"] += 1

    def _converge(self):
        self._faults, self._planned = [], (None, None)
        self.others.do(Act("mend"))
        step = Run("apply", ("--allow-destroy", "--override-policy"))
        for attempt in range(4):
            plan = self.plan(self.program, step)
            if self.is_over or Record(plan=plan).is_refused:
                self.tally.counts["unconverged, as refused"] += 1
                return
            if not plan["changes"] and not self.has_failed:
                self.tally.counts["converged"] += 1
                return
            if attempt < 3 and (record := self._run(step)).code:
                if _CLOUD_SAYS_NO.search(record.said):
                    self.tally.counts["unconverged, as refused"] += 1
                    return
                if attempt:
                    what = _find_error(record.said)
                    self._violated(Violation("stuck", name_in(what), f"fails every apply: {what}"))
                    return
        left = [f"{each['action']} {each['name']}" for each in plan["changes"]]
        self._violated(Violation("stuck", name_in(str(left)), f"still plans {left}"))


def _find_error(said):
    error = re.search(r"Error: .*\n.*\n.*", said)
    return " ".join((error[0] if error else said[-300:]).split())


def _name_resource(obj):
    return f"{obj['kind']}.{obj['apiVersion'].partition('/')[0]}"


def _make_failed_plan(message):
    error = {"severity": "error", "code": "no-plan", "object": None, "detail": message}
    return {"changes": [], "pools": [], "diagnostics": [error], "missing_consent": []}


def _find_survivors(processes, seconds):
    def runs(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + seconds
    while (alive := [*filter(runs, processes)]) and time.monotonic() < deadline:
        time.sleep(0.05)
    return alive


def _indent(said):
    return "\n".join(f"      | {line}" for line in said.splitlines() if line.strip())


@contextlib.contextmanager
def player(cluster, *, nodeplan=NODEPLAN, tally=None, log=print):
    """`nodeplan` is the command under test, which may be another release's."""
    with contextlib.ExitStack() as stack:
        stack.callback(Snapshot(cluster.sandbox).restore)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        proxy = stack.enter_context(proxy_for(cluster))
        made = Player(cluster, proxy, folder, nodeplan, tally or Tally(), log)
        stack.callback(made.count_machines)
        yield made


def play(cluster, script, **options):
    """The violations that a script meets."""
    with player(cluster, **options) as playing:
        for step in script:
            playing.play(step)
        return [violation for _, violation in playing.violations]
