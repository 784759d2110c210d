"""The outputs that the MachineDeployments of several families share."""

from __future__ import annotations

import pulumi

from nodeplan.runtime.component import Component


class Deployment(Component):
    @property
    def nodes(self) -> pulumi.Output[int | None]:
        """How many machines it has."""
        return self._output("nodes")

    @property
    def updated_replicas(self) -> pulumi.Output[int | None]:
        """How many of them come from the current template."""
        return self._output("updated_replicas")

    @property
    def available_replicas(self) -> pulumi.Output[int | None]:
        """How many of them are in service."""
        return self._output("available_replicas")


class ClassDeployment(Deployment):
    @property
    def machine_class(self) -> pulumi.Output[str | None]:
        """The name of its class, with the suffix that rotation gave it."""
        return self._output("machine_class")
