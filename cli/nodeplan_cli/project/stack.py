"""The stack that a command is about."""

from __future__ import annotations

import os
from dataclasses import dataclass

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.stack.config_slips import refuse_slips
from nodeplan.stack.configuration import NO_ORGANIZATION
from nodeplan_cli.project.environment import cluster_variables
from nodeplan_cli.project.layout import Project
from nodeplan_cli.project.names import StackName

OTHER_PROJECT = error("stack-of-another-project", "That stack belongs to another project")


@dataclass(frozen=True)
class Stack:
    project: Project
    reference: str
    """As the user gave it: `name`, `organization/name` or `organization/project/name`."""

    def __post_init__(self) -> None:
        parsed = StackName.parse(self.reference)
        if parsed is None:
            raise self.project.unknown_stack(self.reference)
        if parsed.project not in (None, self.project.name):
            detail = f"{self.project.file} is the project {self.project.name}."
            ours = f"{parsed.organization}/{self.project.name}/{parsed.name}"
            fix = f"Go to the folder of {parsed.project}, or name {ours}."
            raise NodeplanError(OTHER_PROJECT(detail, fix))

    @property
    def name(self) -> str:
        return self.reference.rpartition("/")[2]

    @property
    def organization(self) -> str | None:
        """The organization in its name; None where the backend chooses it."""
        return self.reference.partition("/")[0] if "/" in self.reference else None

    def is_called(self, reference: str) -> bool:
        other, ours = Stack(self.project, reference), self.organization or NO_ORGANIZATION
        return other.name == self.name and other.organization in (None, ours)

    @classmethod
    def enter(cls, reference: str | None) -> Stack:
        """Finds the stack, and gives this process the folder and cluster that its program gets."""
        project = Project.find()
        stack = cls(project, reference or project.only_stack())
        refuse_slips(project, stack.name)
        os.chdir(project.program if project.program.is_dir() else project.root)
        os.environ.update(cluster_variables(project, [stack.name]))
        return stack
