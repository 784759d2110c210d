"""What other people, autoscalers and the cloud do in a script's namespace."""

import contextlib
import time
from random import Random

from nodeplan.kinds import registry
from nodeplan_cli.sandbox import resources
from tests.explorer.catalogue import nudged
from tests.explorer.script import name_in
from tests.support.clusters import ApiError

OBSTACLES = ("unready", "fail", "fail_delete", "pause", "hold", "protect")
"""These last until `mend`."""
ACTS = ("scale", "edit", "delete", "disown", "mend", *OBSTACLES)

_MANAGER = "someone-else"
_NAMES_AND_SIZES = ("name", "ref", "id", "idlist", "apiversion", "selector", "metadata", "replicas")


class Others:
    def __init__(self, cluster, namespace):
        self.cluster, self.namespace = cluster, namespace
        self.obstacles = []
        self.ranges = {}
        """The limits of each pool's autoscaler, as the last plan showed them."""
        self._undo = []

    def do(self, act):
        """Carries out the act, and waits until all that follows from it has happened."""
        assert act.verb in ACTS, act
        if act.verb in OBSTACLES:
            self.obstacles.append(act)
        with contextlib.suppress(ApiError):  # They can be refused like anyone.
            getattr(self, f"_{act.verb}")(act)
        self.settle()

    def settle(self):
        """Returns once the controllers have had several turns, and written nothing in them."""
        quiet, last = 0, None
        for _ in range(400):
            self.cluster.simulate("default")
            listed = self.cluster.client.request("GET", "/api/v1/namespaces", limit="1")
            now = int(listed["metadata"]["resourceVersion"]), self.cluster.cloud.mark()
            # A turn is two writes: the request, and its answer.
            is_still = last and now[0] - last[0] <= 2 and now[1] == last[1]
            quiet, last = quiet + 1 if is_still else 0, now
            if quiet >= 3:
                return
            time.sleep(0.05)
        raise AssertionError("The simulated controllers do not come to rest.")

    def slow(self, is_slow):
        """Whether the cloud's operations hang, or take no time."""
        with contextlib.suppress(ApiError):
            self.cluster.simulate(self.namespace, delay=600 if is_slow else 0)

    def objects(self, name=None):
        """The live objects of a component or of all, in any kind that nodeplan writes."""
        plane, found = resources.KUBEADM_PLANE, []
        found += self.cluster.list(plane.api_version, plane.kind, self.namespace)
        for _, api in registry.index_apis().values():
            for version in api.versions:
                with contextlib.suppress(ApiError, KeyError):
                    place = self.namespace if api.namespaced else None
                    found += self.cluster.list(f"{api.group}/{version}", api.kind, place)
                    break
        return [each for each in found if self._is_of(each["metadata"], name)]

    def _is_of(self, metadata, name):
        declared = metadata.get("annotations", {}).get("nodeplan/pool", metadata["name"])
        is_here = "namespace" in metadata or self.namespace in metadata["name"]
        return is_here and name in (None, name_in(declared))

    def _patch(self, obj, patch):
        place = obj["metadata"]["name"], patch, obj["metadata"].get("namespace")
        self.cluster.patch(obj["apiVersion"], obj["kind"], *place, manager=_MANAGER)

    def _note(self, obj, key, value):
        self._patch(obj, {"metadata": {"annotations": {key: value}}})

    def _mark(self, name, key, value):
        for obj in self.objects(name):
            if key not in obj["metadata"].get("annotations", {}):
                self._note(obj, key, value)
                self._undo.append(lambda obj=obj: self._note(obj, key, None))

    def _scale(self, act):
        """An autoscaler stays within its range, and a person edits the count."""
        found = sorted(self.objects(act.name), key=lambda o: o["metadata"]["creationTimestamp"])
        if limits := self.ranges.get(act.name):
            count = min(max(act.number, limits["min"] or 0), limits["max"] or act.number)
            running = self.cluster.cloud.ready(self.namespace)
            names = [each["metadata"]["name"] for each in found]
            if name := next((each for each in names if each in running), names and names[0]):
                self.cluster.autoscale(self.namespace, name, count)
        elif counted := [each for each in found if "replicas" in each.get("spec", {})]:
            self._patch(counted[0], {"spec": {"replicas": act.number}})

    def _edit(self, act):
        """Changes one number in a spec: the first such change that the API server takes."""
        dice = Random(act.number)
        found = [each for each in self.objects(act.name) if "spec" in each]
        for obj in dice.sample(found * 4, len(found) * 4):
            with contextlib.suppress(ApiError):
                if changed := nudged(_select_editable(obj["spec"]), dice):
                    return self._patch(obj, {"spec": changed})
        return None

    def _delete(self, act):
        for obj in self.objects(act.name):
            place = obj["metadata"]["name"], obj["metadata"].get("namespace")
            self.cluster.delete(obj["apiVersion"], obj["kind"], *place, wait=False)

    def _disown(self, act):
        for obj in self.objects(act.name):
            self._note(obj, "nodeplan/owner", None)

    def _pause(self, act):
        self._mark(act.name, "cluster.x-k8s.io/paused", "true")
        for obj in self.objects(act.name):
            if "replicas" in obj.get("spec", {}) and not obj["spec"].get("paused"):
                self._patch(obj, {"spec": {"paused": True}})
                self._undo.append(lambda obj=obj: self._patch(obj, {"spec": {"paused": None}}))

    def _hold(self, act):
        self._mark(act.name, "nodeplan/held", "an incident")

    def _protect(self, act):
        self._mark(act.name, "nodeplan/protect", "true")

    def _knob(self, act):
        """An odd number stands for a fault that every pool shares, such as a bad image."""
        glob = "*" if act.number % 2 else f"{act.name}*"
        self.cluster.simulate(self.namespace, **{act.verb: glob})
        self._undo.append(lambda: self.cluster.simulate(self.namespace, **{act.verb: None}))

    _unready = _fail = _fail_delete = _knob

    def _mend(self, act):
        self.obstacles.clear()
        while self._undo:
            with contextlib.suppress(ApiError):
                self._undo.pop()()


def _select_editable(spec):
    """Without what names other objects. A merge patch replaces a list whole, so lists stay out."""
    kept = {k: v for k, v in spec.items() if not k.lower().endswith(_NAMES_AND_SIZES)}
    maps = {k: _select_editable(v) for k, v in kept.items() if isinstance(v, dict)}
    return {k: v for k, v in kept.items() if not isinstance(v, dict | list)} | maps
