"""The CI files that `nodeplan init --ci` writes, from the templates beside this module.

A project in a sub-folder gets files, jobs, locks and environments that bear the folder's name,
so that a repository can hold several.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from importlib import resources
from typing import Literal

from nodeplan.model.diagnostics import NodeplanError, error

__all__ = ["GITLAB_INCLUDE", "Forge", "Installer", "files"]

Forge = Literal["github", "gitlab"]
Installer = Literal["pip", "uv", "poetry"]

BAD_STACKS = error("workflow-stacks", "Workflows cannot be written for these stacks")
BAD_FOLDER = error("workflow-folder", "Workflows cannot be written for this folder")

GITLAB_INCLUDE = ".gitlab/nodeplan/*.yml"

_TEMPLATES = {
    "github": {
        ".github/actions/@ID@-setup/action.yml": "setup.yml",
        ".github/workflows/@ID@-plan.yml": "plan.yml",
        ".github/workflows/@ID@-apply.yml": "apply.yml",
        ".github/workflows/@ID@-apply-stack.yml": "apply-stack.yml",
        ".github/workflows/@ID@-drift.yml": "drift.yml",
    },
    "gitlab": {
        "@PIPELINE@": "pipeline.yml",
        ".gitlab/@ID@-setup.yml": "setup.yml",
        ".gitlab/@ID@-apply-stack.yml": "apply-stack.yml",
    },
}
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
    """The text of each file, by its path from the root of the repository, as `folder` is given.

    The stacks are applied in their order.
    """
    references = _checked(stacks, folder)
    is_nested = folder != "."
    slug = _slug(folder) if is_nested else ""
    identity = f"nodeplan-{slug}" if is_nested else "nodeplan"
    values = {
        "ID": identity,
        "PREFIX": f"{slug}-" if is_nested else "",
        "TITLE": f" ({slug})" if is_nested else "",
        "FOLDER": json.dumps(f"./{folder}" if is_nested else ".", ensure_ascii=False),
        "REPORT": json.dumps(f"{folder}/" * is_nested + "gl-code-quality-report.json"),
        "PATHS": json.dumps([f"{folder}/**{'/*' * (forge == 'gitlab')}"], ensure_ascii=False),
        "PASSPHRASE": f"PULUMI_CONFIG_PASSPHRASE_{slug.replace('-', '_').upper()}",
        "PIPELINE": GITLAB_INCLUDE.replace("*", slug) if is_nested else ".gitlab-ci.yml",
        "INSTALL": _INSTALL[installer],
        "STACK_WORDS": json.dumps(" ".join(references)),
        "STACK_LIST": json.dumps(references),
    }
    values["PASSPHRASE_SECRET"] = (
        f"secrets.{values['PASSPHRASE']} || " * is_nested + "secrets.PULUMI_CONFIG_PASSPHRASE"
    )

    def rendered(template: str, *, after: bool = False, **more: str) -> str:
        text = (resources.files(__name__) / forge / template).read_text("utf-8")
        return _filled(text, values | more, {"NESTED": is_nested, "AFTER": after})

    names = [reference.rpartition("/")[2] for reference in references]
    values["APPLY_JOBS"] = "\n".join(
        rendered(
            "apply-job.yml",
            after=index > 0,
            STACK=reference,
            NAME=names[index],
            NUMBER=str(index + 1),
            EARLIER_NAME=names[index - 1],
            EARLIER_NUMBER=str(index),
        )
        for index, reference in enumerate(references)
    ).rstrip()
    made = {_filled(path, values, {}): rendered(name) for path, name in _TEMPLATES[forge].items()}
    if forge == "gitlab" and is_nested:
        made[".gitlab-ci.yml"] = f"include:\n  - local: {GITLAB_INCLUDE}\n"
    return made


def _filled(template: str, values: dict[str, str], conditions: dict[str, bool]) -> str:
    """A line that ends in `@IF NAME@` is kept only on that condition."""
    line = re.compile(r"^(.*) @IF (\w+)@\n", re.MULTILINE)
    kept = line.sub(lambda found: f"{found[1]}\n" if conditions[found[2]] else "", template)
    return re.sub(r"@([A-Z_]+)@", lambda found: values[found[1]], kept)


def _slug(folder: str) -> str:
    """`infra/fleet` gives `infra-fleet`. Where two folders could give one, a digest parts them."""
    plain = re.sub("[^a-z0-9]+", "-", folder.lower()).strip("-")
    if plain == folder.replace("/", "-") and "-" not in folder:
        return plain
    return f"{plain}-{hashlib.sha256(folder.encode()).hexdigest()[:4]}".lstrip("-")


def _checked(stacks: Sequence[str], folder: str) -> list[str]:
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
    if not references:
        problems.append(BAD_STACKS("There is no stack.", "Name one with --stack."))
    if not _FOLDER.fullmatch(folder):
        fix = "Use at most 150 letters, digits, spaces, hyphens, underscores and periods."
        problems.append(BAD_FOLDER(f"A forge would misread the path {folder!r}.", fix))
    if problems:
        raise NodeplanError(*problems)
    return references
