"""The stack that a command is about, and the forms of its name."""

from __future__ import annotations

import os
import re

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.values import Struct
from nodeplan.stack.config_slips import refuse_slips
from nodeplan.stack.configuration import NO_ORGANIZATION
from nodeplan_cli.project.environment import make_cluster_variables
from nodeplan_cli.project.layout import Project

OTHER_PROJECT = error("stack-of-another-project", "That stack belongs to another project")

NAME_RULE = (
    "NAME, ORGANIZATION/NAME or ORGANIZATION/PROJECT/NAME, each part made of at most 100 letters, "
    "digits, hyphens, underscores and dots"
)

_PART = "([A-Za-z0-9_][A-Za-z0-9_.-]{0,99})"
_REFERENCE = re.compile(f"(?:{_PART}/(?:{_PART}/)?)?{_PART}")


class StackName(Struct, frozen=True):
    """A name in any of the three forms that Pulumi takes."""

    organization: str | None
    project: str | None
    name: str

    @classmethod
    def parse(cls, reference: str) -> StackName | None:
        found = _REFERENCE.fullmatch(reference)
        return cls(found[1], found[2], found[3]) if found else None

    def __str__(self) -> str:
        return "/".join(filter(None, (self.organization, self.project, self.name)))


class Stack(Struct, frozen=True):
    project: Project
    reference: str
    """As the user gave it: `name`, `organization/name` or `organization/project/name`."""

    def __post_init__(self) -> None:
        parsed = StackName.parse(self.reference)
        if parsed is None:
            raise self.project.refuse_stack(self.reference)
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

    def require_defined(self) -> None:
        """Refuses a stack of which the project has neither a config file nor a program."""
        if not self.project.defines(self.name):
            raise self.project.refuse_stack(self.name)

    def is_called(self, reference: str) -> bool:
        other, ours = Stack(self.project, reference), self.organization or NO_ORGANIZATION
        return other.name == self.name and other.organization in (None, ours)

    @classmethod
    def enter(cls, reference: str | None) -> Stack:
        """Finds the stack, and gives this process the folder and cluster that its program gets."""
        project = Project.find()
        stack = cls(project, reference or project.find_only_stack())
        refuse_slips(project, stack.name)
        os.chdir(project.program if project.program.is_dir() else project.root)
        os.environ.update(make_cluster_variables(project, [stack.name]))
        return stack
