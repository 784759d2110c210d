"""Turns what Pulumi and Python say when they fail into diagnostics."""

from __future__ import annotations

import re
from pathlib import Path

import nodeplan
from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan_cli.engine import locks
from nodeplan_cli.project.stack import Stack

PROGRAM_FAILED = error("program-failed", "The program failed")
ENGINE_FAILED = error("engine-failed", "Pulumi failed")
BAD_PASSPHRASE = error("bad-passphrase", "The stack's passphrase is missing or wrong")
STATE_CORRUPT = error("state-corrupt", "The stack's state is corrupt")
NO_BACKEND = error("no-backend", "The state backend cannot be reached")
NO_KEY = error("secrets-unavailable", "The stack's secrets provider cannot be used")
NO_ORGANIZATIONS = error("no-organizations", "This backend has no organizations")
DISK_FULL = error("disk-full", "The disk is full")
NO_PLUGIN = error("plugin-missing", "Pulumi lacks a plugin that the program needs")
TOO_OLD_FOR_UV = error("engine-lacks-uv", "This Pulumi cannot run a project under uv")

_FRAME = re.compile(r'^\s*File "(.+)", line (\d+).*\n(?: {4,}(\S.*)\n)?', re.MULTILINE)
_EXCEPTION = re.compile(r"^\s*((?:\w+\.)*[A-Z]\w*(?:: (?s:.*)|$))", re.MULTILINE)
_NO_KEY = re.compile(r"secrets manager|secrets \(code=|stack decrypter|decrypting secret")
# Pulumi begins with the same words when it could not fetch the state, or open its secrets. The
# advice for a corrupt one is to discard it, so only a complaint about its content counts.
_CORRUPT = re.compile(
    "snapshot integrity failure|(failed to load checkpoint|could not deserialize deployment): "
    r"(place \d+: )?(unexpected end of JSON|invalid character|json: |gzip: )"
)
# A backend on disk keeps an .attrs file beside the state, and either may be the one cut off.
_CUT_OFF = re.compile(r"failed to load checkpoint: (blob \(key .*\): )?(unexpected )?EOF")
_NO_PLUGIN = re.compile(
    r"(?:no resource plugin|install resource plugin) 'pulumi-resource-([\w-]+)'"
    r"(?:.* at version v?([\w.+-]*\w))?"
)
_NO_BACKEND = re.compile(
    "PULUMI_ACCESS_TOKEN must be set|unable to open bucket|unable to check if bucket"
    r'|read "\.pulumi/meta\.yaml"|problem logging in|failed to load checkpoint|blob \(key '
    r"|performing HTTP request|(?m:^(error: )?\[[45]\d\d\] )"
)


def explain_traceback(traceback: str, root: Path) -> Diagnostic | None:
    """Reads the exception that ends a traceback, placed at the last line of the user's own."""
    frames = list(_FRAME.finditer(traceback))
    if not frames:
        return None
    said = _EXCEPTION.search(traceback, frames[-1].end())
    detail, fix = said[1].strip() if said else "It raised an exception.", "Correct the program."
    theirs = [frame for frame in frames if _is_theirs(Path(frame[1]).resolve(), root)]
    if not theirs:
        return PROGRAM_FAILED(detail, fix)
    path, line, source = theirs[-1].groups()
    file = str(Path(path).resolve().relative_to(root))
    return PROGRAM_FAILED(
        f"{source}\n{detail}" if source else detail, fix, file=file, line=int(line)
    )


def _is_theirs(path: Path, root: Path) -> bool:
    ours = Path(nodeplan.__file__).parent, Path(__file__).parents[1]
    is_library = "site-packages" in path.parts or any(map(path.is_relative_to, ours))
    return path.suffix == ".py" and path.is_relative_to(root) and not is_library


def explain_complaint(complaint: str, stack: Stack, at: str | None = None) -> Diagnostic:
    """Turns a complaint of Pulumi's, about the object `at` if any, into its cause and fix."""
    text = complaint.strip().removeprefix("error: ")
    if holders := locks.parse_holders(text):
        return locks.report_lock(holders)
    if "another update is currently in progress" in text.lower():
        fix = f"Wait for that run. If it is dead, run `pulumi cancel --stack {stack.reference}`."
        return locks.LOCKED("Pulumi Cloud says that another update is in progress.", fix)
    if found := explain_traceback(text + "\n", stack.project.root):
        return found
    if re.search("incorrect passphrase|passphrase must be set", text):
        return BAD_PASSPHRASE(
            f"Pulumi says: {text}",
            "Set PULUMI_CONFIG_PASSPHRASE, or put it in .nodeplan/passphrase. Whoever ran "
            '`nodeplan init` has it there. If it is lost or empty, see "The passphrase" in the '
            "how-to on recovery.",
        )
    if at is None and _NO_KEY.search(text):
        return NO_KEY(
            f"Pulumi says: {text}",
            "Check that the key service is reachable and that you may use the key, then run "
            "again. Leave the state as it is.",
        )
    if at is None and re.search("no space left on device|disk quota exceeded", text):
        fix = "Make room, and run `nodeplan apply`: it finds what this run had made."
        return DISK_FULL(f"Pulumi says: {text}", fix)
    if plugin := _NO_PLUGIN.search(text):
        return _advise_on_plugin(*plugin.groups())
    if _CORRUPT.search(text) or (stack.project.state_folder and _CUT_OFF.search(text)):
        folder = stack.project.state_folder or stack.project.backend or "the backend"
        return STATE_CORRUPT(
            f"Nothing can be planned from it. Pulumi says: {text.splitlines()[0]}",
            f"Move .pulumi/stacks/{stack.project.name}/{stack.name}.json* out of {folder}, and run "
            "`nodeplan apply`: it takes the stack's objects back from the cluster as they are. "
            "If a full disk cut the file off, make room first.",
        )
    if at is None and _NO_BACKEND.search(text):
        fix = "Check the network, PULUMI_BACKEND_URL or `backend` in Pulumi.yaml, and credentials."
        if stack.project.state_folder:
            fix = f"Check that {stack.project.state_folder} exists, and that you may use it."
        elif re.search("MissingRegion|[Ii]nvalid region|region must be set", text):
            fix = "Add the bucket's region to the backend's URL, as ?region=..., or set AWS_REGION."
        return NO_BACKEND(f"Pulumi says: {text}", fix)
    if "organization name must be" in text:
        detail = f"{stack.reference} names one, and only Pulumi Cloud has them."
        return NO_ORGANIZATIONS(detail, f"Pass --stack {stack.name}, or set PULUMI_BACKEND_URL.")
    if "unsupported toolchain option: uv" in text:
        return TOO_OLD_FOR_UV(
            "`toolchain: uv` in Pulumi.yaml needs Pulumi 3.139 or later.",
            "Set NODEPLAN_ENGINE=download. Or write `toolchain: pip` and `virtualenv: .venv`, "
            "which uses uv's environment as it is.",
        )
    fix = "Mend the cause and run again; what is done so far is kept."
    if at and "upsertExistingObjects" in text:
        fix = "To adopt a pool, first apply it alone, with --target. " + fix
    return ENGINE_FAILED(text or "It ended without a word.", fix, at=at)


def _advise_on_plugin(name: str, version: str | None) -> Diagnostic:
    plugin = f"{name} {version}" if version else name
    fix = f"Run `pulumi plugin install resource {plugin}`."
    if name == "kubernetes":
        fix = (
            f"Install pulumi-kubernetes=={nodeplan.PLUGIN_VERSION}, which uses the plugin that "
            f"nodeplan has. Or keep yours, and run `pulumi plugin install resource {plugin}`."
        )
    return NO_PLUGIN(f"One of the program's own resources needs the plugin {plugin}.", fix)
