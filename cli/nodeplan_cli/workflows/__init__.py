"""The CI files that `nodeplan init --ci` writes, from the Jinja templates beside this module.

A project in a sub-folder gets files, jobs, locks and environments that bear the folder's name,
so that a repository can hold several.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import jinja2

from nodeplan.model.diagnostics import NodeplanError, error

__all__ = ["GITLAB_INCLUDE", "Forge", "Installer", "files"]

Forge = Literal["github", "gitlab"]
Installer = Literal["pip", "uv", "poetry"]

BAD_STACKS = error("workflow-stacks", "Workflows cannot be written for these stacks")
BAD_FOLDER = error("workflow-folder", "Workflows cannot be written for this folder")

GITLAB_INCLUDE = ".gitlab/nodeplan/*.yml"

_TEMPLATES = {
    "github": {
        ".github/actions/{id}-setup/action.yml": "setup.yml",
        ".github/workflows/{id}-plan.yml": "plan.yml",
        ".github/workflows/{id}-apply.yml": "apply.yml",
        ".github/workflows/{id}-apply-stack.yml": "apply-stack.yml",
        ".github/workflows/{id}-drift.yml": "drift.yml",
    },
    "gitlab": {
        "{pipeline}": "pipeline.yml",
        ".gitlab/{id}-setup.yml": "setup.yml",
        ".gitlab/{id}-apply-stack.yml": "apply-stack.yml",
    },
}
_OUTDATED = (
    "The project has changed since this commit, and applying it would undo that. "
    "Start a new run on the default branch."
)
_INSTALL = {
    "pip": "pip install --requirement requirements.txt",
    "uv": 'pip install uv; uv sync --locked; PATH="$(dirname "$(uv run which nodeplan)"):$PATH"',
    "poetry": 'pip install poetry; poetry install; PATH="$(poetry env info --path)/bin:$PATH"',
}
# No shell splits or expands these, and no forge takes them for a pattern.
_STACK = re.compile(r"(?:[A-Za-z0-9_.-]{1,100}/){0,2}[A-Za-z0-9_.-]{1,100}")
_FOLDER = re.compile(r"[\w./ -]{1,150}")


def files(
    forge: Forge, stacks: Sequence[str], folder: str = ".", installer: Installer = "pip"
) -> dict[str, str]:
    """Renders each file, by its path from the root of the repository, as `folder` is given.

    The stacks are applied in their order.
    """
    references = _check(stacks, folder)
    is_nested = folder != "."
    slug = _make_slug(folder) if is_nested else ""
    passphrase = f"PULUMI_CONFIG_PASSPHRASE_{slug.replace('-', '_').upper()}"
    secrets = [passphrase] * is_nested + ["PULUMI_CONFIG_PASSPHRASE"]
    values = {
        "nested": is_nested,
        "id": f"nodeplan-{slug}" if is_nested else "nodeplan",
        "prefix": f"{slug}-" if is_nested else "",
        "title": f" ({slug})" if is_nested else "",
        "folder": json.dumps(f"./{folder}", ensure_ascii=False),
        "report": json.dumps(f"{folder}/" * is_nested + "gl-code-quality-report.json"),
        "paths": json.dumps([f"{folder}/**{'/*' * (forge == 'gitlab')}"], ensure_ascii=False),
        "passphrase": passphrase,
        "passphrase_secret": " || ".join(f"secrets.{name}" for name in secrets),
        "pipeline": GITLAB_INCLUDE.replace("*", slug) if is_nested else ".gitlab-ci.yml",
        "install": _INSTALL[installer],
        "outdated": _OUTDATED,
        "stacks": [{"reference": each, "name": each.rpartition("/")[2]} for each in references],
        "stack_words": json.dumps(" ".join(references)),
        "stack_list": json.dumps(references),
    }
    # Jinja's own braces around a variable are GitHub's too.
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, forge),
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
    )
    made = {
        path.format_map(values): templates.get_template(name).render(values)
        for path, name in _TEMPLATES[forge].items()
    }
    if forge == "gitlab" and is_nested:
        made[".gitlab-ci.yml"] = f"include:\n  - local: {GITLAB_INCLUDE}\n"
    return made


def _make_slug(folder: str) -> str:
    """Turns `infra/fleet` into `infra-fleet`, with a digest where two folders could give one."""
    plain = re.sub("[^a-z0-9]+", "-", folder.lower()).strip("-")
    if plain == folder.replace("/", "-") and "-" not in folder:
        return plain
    return f"{plain}-{hashlib.sha256(folder.encode()).hexdigest()[:4]}".lstrip("-")


def _check(stacks: Sequence[str], folder: str) -> list[str]:
    references = list(dict.fromkeys(stacks))
    rule = "Use at most 100 letters, digits, hyphens, underscores and periods."
    problems = [
        BAD_STACKS(f"{each!r} is not a stack's name.", rule)
        for each in references
        if not _STACK.fullmatch(each)
    ]
    problems += [
        BAD_STACKS(f"{count} of them are called {name}.", "Name each stack once.")
        for name, count in Counter(each.rpartition("/")[2] for each in references).items()
        if count > 1
    ]
    if not _FOLDER.fullmatch(folder):
        fix = "Use at most 150 letters, digits, spaces, hyphens, underscores and periods."
        problems.append(BAD_FOLDER(f"A forge would misread the path {folder!r}.", fix))
    if problems:
        raise NodeplanError(*problems)
    return references
