"""The life of a machine in the simulated cloud, for the controllers that make them one by one."""

from __future__ import annotations

from typing import NamedTuple

from nodeplan_cli.sandbox.simulated.cloud import CloudResource, Machine
from nodeplan_cli.sandbox.simulated.objects import dig
from nodeplan_cli.sandbox.simulated.work import Work

_SIZE_FIELDS = (
    *("machineType", "instanceType", "vmSize", "type"),
    *("properties.hardwareProfile.vmSize", "spec.flavorName"),
)


def read_size(provider_spec: object) -> str:
    return str(next(filter(None, (dig(provider_spec, path) for path in _SIZE_FIELDS)), ""))


class Vm(NamedTuple):
    """The cloud's side of the machine `name` of a pool, which need not exist yet."""

    work: Work
    pool: CloudResource
    name: str

    @property
    def provider_id(self) -> str:
        return f"simulated://{self.pool.id}/{self.name}"

    @property
    def found(self) -> Machine | None:
        return self.work.cloud.find_machine(self.pool.id, self.name)

    def find_failure(self, size: str, image: str) -> str | None:
        """Gives what the cloud says, if it is to refuse such a machine."""
        return self.work.knobs.find_failure(self.pool.pool, size, image)

    def launch(self, size: str, image: str) -> Machine:
        self.work.cloud.save(self.pool)
        return self.work.cloud.launch(self.pool.id, size, image, ready=False, name=self.name)

    def boot(self, machine: Machine) -> bool:
        """Lets it come up, and says whether its Node is Ready by now."""
        work, names = self.work, (self.pool.pool, machine.size, machine.image)
        if machine.ready or work.knobs.selects("unready", *names):
            return machine.ready
        if booted := work.has_finished(("boot", self.name), *names):
            work.cloud.set_ready(self.pool.id, machine, True)
        return booted

    def cordon(self, machine: Machine) -> None:
        self.work.cloud.set_ready(self.pool.id, machine, False)

    def remove(self, *, drained: bool) -> tuple[bool, str | None]:
        """Deletes it. Gives whether it is gone, and the error if that fails."""
        if (machine := self.found) is None:
            return True, None
        work, names = self.work, (self.pool.pool, machine.size, machine.image)
        self.cordon(machine)
        if failure := work.knobs.find_failure(*names, knob="fail-delete"):
            return False, failure
        if gone := work.has_finished("drain", *names):
            work.cloud.lose(self.pool.id, machine._replace(ready=False), drained=drained)
        return gone, None
