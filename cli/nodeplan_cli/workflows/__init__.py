"""The CI files that `nodeplan init --ci` writes, from the templates beside this module."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from importlib import resources
from typing import Literal

from nodeplan.model.diagnostics import NodeplanError, error

__all__ = ["files"]

BAD_STACKS = error("workflow-stacks", "Workflows cannot be written for these stacks")

_TEMPLATES = {
    "github": {
        ".github/actions/nodeplan-setup/action.yml": "setup.yml",
        ".github/workflows/nodeplan-plan.yml": "plan.yml",
        ".github/workflows/nodeplan-apply.yml": "apply.yml",
        ".github/workflows/nodeplan-apply-stack.yml": "apply-stack.yml",
        ".github/workflows/nodeplan-drift.yml": "drift.yml",
    },
    "gitlab": {
        ".gitlab-ci.yml": "pipeline.yml",
        ".gitlab/nodeplan-setup.yml": "setup.yml",
        ".gitlab/nodeplan-apply-stack.yml": "apply-stack.yml",
    },
}
# What Pulumi allows. No shell splits or expands such a name.
_STACK_NAME = re.compile(r"[A-Za-z0-9_.-]{1,100}")
_GITLAB_APPLY_JOB = """\
apply {0}:
  extends: .apply
  resource_group: nodeplan-{0}
  variables:
    STACK: "{0}"
"""


def files(forge: Literal["github", "gitlab"], stacks: Sequence[str]) -> dict[str, str]:
    """The text of each file, by its path from the root of the repository."""
    names = _checked(stacks)
    values = {
        "STACK_WORDS": json.dumps(" ".join(names)),
        "STACK_LIST": json.dumps(names),
        "APPLY_JOBS": "\n".join(map(_GITLAB_APPLY_JOB.format, names)).rstrip(),
    }
    folder = resources.files(__name__) / forge
    return {
        path: re.sub(r"@(\w+)@", lambda found: values[found[1]], (folder / name).read_text("utf-8"))
        for path, name in _TEMPLATES[forge].items()
    }


def _checked(stacks: Sequence[str]) -> list[str]:
    if not stacks:
        raise NodeplanError(BAD_STACKS("There is no stack.", "Name one with --stack."))
    fix = "Use at most 100 letters, digits, hyphens, underscores and periods."
    if bad := [name for name in stacks if not _STACK_NAME.fullmatch(name)]:
        raise NodeplanError(*(BAD_STACKS(f"{name!r} is not a stack's name.", fix) for name in bad))
    return list(dict.fromkeys(stacks))
