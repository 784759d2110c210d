"""Proves that the providers which the engine will really use reach the cluster that was planned.

A write goes through the provider as the program configures it. A deletion goes through the one in
the state, unless the run happens to register that provider again.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from nodeplan.cluster.kubeconfig import Connection, find_access
from nodeplan.cluster.survey import Cluster
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic, NodeplanError
from nodeplan.model.values import Struct, astuple, field
from nodeplan.plan.draft import DraftPlan
from nodeplan.plan.inputs import Recorded
from nodeplan.plan.ownership import WRONG_CLUSTER
from nodeplan.stack.state import State, name_provider


class Clusters:
    """One client for each way in. The kubeconfig is read each time, as its context may move."""

    def __init__(self) -> None:
        self._known: dict[str, Cluster] = {}

    def reach(self, connection: Connection) -> Cluster:
        access = find_access(connection)
        way = repr(access and astuple(access))
        if way not in self._known:
            self._known[way] = Cluster(connection)
        return self._known[way]


class Routes(Struct):
    """The provider settings under which the engine may write to, or delete in, one cluster."""

    clusters: Clusters
    uid: str
    connections: set[Connection] = field(default_factory=set)

    def add(self, connections: Iterable[Connection | None]) -> None:
        self.connections.update(each for each in connections if each and each.known)

    def _describe_miss(self, connection: Connection) -> str | None:
        try:
            cluster = self.clusters.reach(connection)
            return None if cluster.uid == self.uid else f"lead to {cluster.client.description}"
        except NodeplanError as failure:
            return f"do not work: {failure.diagnostics[0].detail}"

    def check(self) -> Iterator[Diagnostic]:
        for connection in self.connections:
            if where := self._describe_miss(connection):
                yield WRONG_CLUSTER(
                    f"Pulumi would use settings of the {connection.provider or 'default'} provider "
                    f"that miss the stack's cluster. They {where}",
                    "Point that provider and its kubeconfig at the stack's cluster. Remove a "
                    "provider only once its objects are gone.",
                )

    def add_deletions(
        self,
        draft: DraftPlan,
        present: Mapping[str, Connection],
        state: State,
        *,
        default_in_use: bool,
    ) -> None:
        """Adds the settings that deletions go through, and puts off those that would go astray.

        Keeping an object for one more pass updates the default provider.
        """
        verdicts: dict[Connection, str | None] = {}
        for write_set in list(draft.deletions):
            entry = write_set.writes[0].recorded
            assert entry is not None
            name = name_provider(entry)
            now, recorded = present.get(name), state.connections.get(name)
            self.add([now])
            if recorded is None or (now and _is_updated(entry, now, default_in_use)):
                continue
            if recorded not in verdicts:
                verdicts[recorded] = self._describe_miss(recorded)
            if name or not verdicts[recorded]:
                self.connections.add(recorded)
            else:
                draft.deletions.remove(write_set)
                draft.write_sets.append(write_set)
                draft.unfinished.append(write_set.key)


def _is_updated(entry: Recorded, now: Connection, default_in_use: bool) -> bool:
    if not now.provider:
        return default_in_use
    return not now.known or now.instance == entry.manifest.annotation(marks.PROVIDER)
