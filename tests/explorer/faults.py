"""Brings a run's faults about, as its requests pass the proxy."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, field

from tests.explorer.script import Act, name_in

_POLLS = 3
"""A run that has read the same list this often with no write between is waiting."""


@dataclass
class _Unseen:
    """An act that the run may not have had the chance to see."""

    name: str
    reads: Counter = field(default_factory=Counter)


class Faults:
    """While someone else acts, every request of the run is held, and the cloud is let come to rest
    before and after. So the ledger's entries in between are theirs, and all the others the run's.
    """

    def __init__(self, faults, others, *, has_saved_plan):
        self.pending, self.others = list(faults), others
        self.signal = lambda name: None
        self.theirs = []
        """The stretches of the ledger that follow from the acts of others."""
        self.touched, self.raced, self.written = set(), set(), set()
        """Components that others acted on; did so between the run's last look and its write; and
        that the run wrote to."""
        self.fired = []
        self.last_write = time.monotonic()
        self.lock = threading.RLock()
        # Any other run makes its own plan, so an act before that would be among what it shows.
        self._is_reviewed = has_saved_plan
        self._seen, self._polls = Counter(), Counter()
        self._refused, self._unseen, self._just_written = set(), [], []
        self._is_slow = False

    def start(self):
        self._reach("start")
        self._pace()

    def stop(self):
        with self.lock:
            self.pending.clear()
            self._pace()

    def __call__(self, method, path, token):
        with self.lock:
            place = path.partition("?")[0]
            if method == "GET":
                answers = [self._reach("request"), *self._read(place, "watch=" in path)]
            elif "dryRun" in path or "reviews" in place or _is_preamble(method, path):
                answers = [self._reach("request")]
            else:
                answers = self._write(method, place)
            answer = next(filter(None, answers), None)
            if answer == "refuse" and method != "GET":
                self._refused.add(place)
            if answer == "refuse" or (method != "GET" and place in self._refused):
                return 403
            return int(answer) if answer and answer.isdecimal() else answer

    def _read(self, place, is_watch):
        for each in self._unseen:
            each.reads[_read_plural(place)] += not name_in(place)
        while self._just_written:
            yield self._reach("written", self._just_written.pop())
        self._polls[place] += bool(self.written) and not is_watch
        if self._polls[place] >= _POLLS:
            self._polls.clear()
            yield self._reach("wait")
            if self._is_slow:  # This wait ends, and the next begins with the next write.
                self._slow(False)

    def _write(self, method, place):
        name, self._is_reviewed = name_in(place), True
        answers = [self._reach("request"), self._reach("write", name)]
        # One read may have been under way, or have served a wait.
        unseen = (each for each in self._unseen if each.name == name)
        if any(each.reads[_read_plural(place)] < 2 for each in unseen):
            self.raced.add(name)
        self.written.add(name)
        self._just_written.append(name)
        self._polls.clear()
        # The engine awaits a deletion without asking again, so that wait could not be seen.
        self._slow(False) if method == "DELETE" else self._pace()
        self.last_write = time.monotonic()
        return answers

    def _reach(self, moment, name=""):
        self._seen.update({(moment, name), (moment, "")})
        answer = None
        for fault in [each for each in self.pending if each.moment == moment]:
            is_act = isinstance(fault.what, Act)
            if self._seen[moment, fault.name] < fault.nth or (is_act and not self._is_reviewed):
                continue
            if not is_act and answer:
                continue
            self.pending.remove(fault)
            self.fired.append(fault)
            if is_act:
                self._act(fault.what, is_sure=moment in ("start", "wait"))
            elif fault.what.startswith("SIG"):
                self.signal(fault.what)
            else:
                answer = fault.what
        return answer

    def _act(self, act, *, is_sure):
        cloud = self.others.cluster.cloud
        self._slow(False)
        self.others.settle()
        mark = cloud.mark()
        self.others.do(act)
        self.theirs.append(range(mark + 1, cloud.mark() + 1))
        if cloud.mark() > mark or act.verb not in ("scale", "edit") or self.others.obstacles:
            self.touched.add(act.name)
        if not is_sure:
            self._unseen.append(_Unseen(act.name))
        self.last_write = time.monotonic()

    def _pace(self):
        """A fault that is due in a wait needs the cloud to keep the run waiting."""
        self._slow(any(each.moment == "wait" for each in self.pending))

    def _slow(self, is_slow):
        if is_slow != self._is_slow:
            self._is_slow = is_slow
            self.others.slow(is_slow)


def _is_preamble(method, path):
    """Before each update, Pulumi's plugin sends a patch that only tidies the field managers."""
    return method == "PATCH" and "fieldManager=" not in path


def _read_plural(place):
    parts = place.split("/")
    return parts[-2] if name_in(parts[-1]) else parts[-1]
