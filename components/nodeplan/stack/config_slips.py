"""Finds the slips in a stack's config that Pulumi passes over, and that switch a setting off."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator, Mapping

from nodeplan.declare.sources import shorten_path
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.model.values import replace
from nodeplan.model.words import nearest, suggest
from nodeplan.stack.config_files import qualify_key, read_config, read_documents
from nodeplan.stack.config_keys import KEYS
from nodeplan.stack.documents import Document, Entry, read_document
from nodeplan.stack.project import ProjectFiles

INVALID_CONFIG = error("invalid-config", "The stack's config is not valid")

_STACK_SECTIONS = ("config", "environment", "encryptionsalt", "encryptedkey", "secretsprovider")
_PROJECT_SECTIONS = ("config", "stackConfigDir", "backend")
_CLUSTER_KEYS = ("kubernetes:context", "kubernetes:kubeconfig")
_PROVIDER_KEYS = (
    *_CLUSTER_KEYS,
    "kubernetes:cluster",
    "kubernetes:clusterIdentifier",
    "kubernetes:strictMode",
    "kubernetes:version",
    "kubernetes:pluginDownloadURL",
)
"""The usual ones, and those that the SDK's Provider has no argument for."""
_FOR_KUBERNETES = ("k8s", "kube", "kubectl")
_JOINED_KEY = (
    r"(?i)(nodeplan|kubernetes|(?:k8s|kubectl|kube)(?=.?(?:context|kubeconfig)))[._/ -]?(.*)"
)
_KEY_IN_TEXT = re.compile(rf"(?m)(?:^|(?<=\S) )({'|'.join((*KEYS, *_CLUSTER_KEYS))})[:=]")


def refuse_slips(project: ProjectFiles, stack: str) -> None:
    """Raises unless the files say what they seem to say. Runs before any cluster is chosen."""
    values = read_config(project, stack).values
    problems = [
        *check_files(project, stack),
        *(place(each, project, stack) for each in check_keys(values, project.name)),
    ]
    if problems:
        raise NodeplanError(*problems)


def place(problem: Diagnostic, project: ProjectFiles | None, stack: str) -> Diagnostic:
    """Gives a problem the file and line of the config key that is its `field`."""
    if project is None or problem.file:
        return problem
    for document in reversed(read_documents(project, stack)):
        for entry in filter(_is_setting, document.entries):
            if qualify_key(entry.path[1], project.name) == problem.field:
                file = shorten_path(str(document.file), project.root)
                return replace(problem, file=file, line=entry.line, field=None)
    return problem


def check_keys(config: Mapping[str, str], project: str) -> Iterator[Diagnostic]:
    """Reports each key in our namespace or the provider's that is unknown, or has no value."""
    for key, value in config.items():
        space = key.partition(":")[0]
        if space not in ("nodeplan", "kubernetes"):
            continue
        is_usual = key in KEYS or key in _PROVIDER_KEYS
        if is_usual or (space == "kubernetes" and key in _list_provider_keys()):
            if not value.strip():
                fix = "Give it a value, or remove it."
                yield INVALID_CONFIG(f"{key} is empty.", fix, field=key)
        elif space != project:
            known = [*KEYS] if space == "nodeplan" else _list_provider_keys()
            guess = guess_key(key, project) or _guess_name(key, known)
            fix = suggest(guess, f"Use one of: {', '.join(known)}.")
            yield INVALID_CONFIG(f"{key} is not a setting of {space}.", fix, field=key)


def guess_key(key: str, project: str) -> str | None:
    """Guesses the key of ours, or the choice of a cluster, that an unread key was meant as."""
    space, _, name = key.partition(":")
    if space == project and (split := re.fullmatch(_JOINED_KEY, name)):
        space, name = split[1].lower(), split[2]
        if not name:
            return f"{space}:NAME, each key on a line of its own"
        return _guess_name(name, [*KEYS, *_CLUSTER_KEYS], cutoff=0.8)
    is_alias = space.lower() in _FOR_KUBERNETES
    meant = "kubernetes" if is_alias else _find_close(space, "nodeplan", "kubernetes")
    if meant and space not in (meant, project):
        return f"{meant}:{name}"
    # Other providers have a project id, prices and contexts of their own.
    candidates = [each for each in KEYS if each not in ("nodeplan:projectId", "nodeplan:prices")]
    if space in (project, meant):
        candidates += ("nodeplan:prices", *_CLUSTER_KEYS)
    return _guess_name(name, candidates, cutoff=0.85)


def _find_close(word: str, *choices: str, cutoff: float = 0.8) -> str | None:
    return nearest(word.replace("-", ""), choices, cutoff)


def _guess_name(key: str, known: list[str], cutoff: float = 0.6) -> str | None:
    """Finds the nearest known key. Namespaces are left out, as they make any two look alike."""
    names = {each.partition(":")[2]: each for each in known}
    return names.get(_find_close(key.rpartition(":")[2], *names, cutoff=cutoff) or "")


def _list_provider_keys() -> list[str]:
    """Lists the provider's keys, from the installed SDK so that newer ones are known too."""
    from pulumi_kubernetes import ProviderArgs

    names = inspect.signature(ProviderArgs).parameters
    keys = (re.sub("_(.)", lambda found: found[1].upper(), f"kubernetes:{n}") for n in names)
    return list(dict.fromkeys((*_PROVIDER_KEYS, *keys)))


def check_files(
    project: ProjectFiles, stack: str, loaded: Mapping[str, str] | None = None
) -> Iterator[Diagnostic]:
    """Reports slips in a stack's files. `loaded` is the engine's config, from whichever file."""
    shared, own = read_documents(project, stack)
    for document in (shared, own):
        file = shorten_path(str(document.file), project.root)
        for line, detail, fix in _check_layout(document, project.name, is_stack=document is own):
            yield INVALID_CONFIG(detail, fix, file=file, line=line)
    for stray in project.find_stray_files(stack):
        if loaded is not None:
            written = read_document(stray).get("config") or {}
            if written and all(_is_loaded(k, v, project, loaded) for k, v in written.items()):
                continue
        proper = shorten_path(str(own.file), project.root)
        yield INVALID_CONFIG(
            f"Pulumi does not read this file. The config of {stack} is {proper}.",
            "Move what it says there, and delete it." if own.entries else "Move it there.",
            file=shorten_path(str(stray), project.root),
            line=1,
        )


def _is_loaded(key: str, value: object, project: ProjectFiles, loaded: Mapping[str, str]) -> bool:
    text = loaded.get(qualify_key(key, project.name))
    is_plain = type(value) in (str, int)
    return text is not None and (not is_plain or text == str(value))


def _is_setting(entry: Entry) -> bool:
    return len(entry.path) == 2 and entry.path[0] == "config"


def _check_layout(
    document: Document, project: str, *, is_stack: bool
) -> Iterator[tuple[int, str, str]]:
    first: dict[str, int] = {}
    for entry in document.entries:
        name, line, earlier = entry.path[-1], entry.line, entry.repeats
        if _is_setting(entry):
            key = qualify_key(name, project)
            earlier, first[key] = first.get(key), line
        is_ours = name in KEYS or name in _PROVIDER_KEYS
        if earlier:
            yield line, f"{name} is on line {earlier} too, and only one counts.", "Keep one."
        elif len(entry.path) == 1 and (fix := _fix_section(name, project, is_stack=is_stack)):
            yield line, f"Pulumi ignores {name} at the top level.", fix
        elif _is_setting(entry) and name == "nodeplan":
            fix = "Write each key whole, as in `nodeplan:maxCapacityLoss: 25`."
            yield line, "The keys in a nested `nodeplan:` map have no effect.", fix
        elif is_ours and entry.path[0] == "config" and len(entry.path) > 2:
            detail = f"{name} has no effect inside {entry.path[1]}."
            yield line, detail, "Indent it as far as the other keys of `config`."
        elif is_ours and not {"config", "pulumiConfig"} & {*entry.path}:
            yield line, f"{name} has no effect inside {entry.path[0]}.", "Put it under `config`."
        elif entry.path[0] != "description" and (swallowed := _KEY_IN_TEXT.search(entry.text)):
            detail = f"{swallowed[1]} has become part of the value of {name}."
            yield line, detail, "Indent it as far as the other keys, with a space after its colon."
        elif name.startswith(("nodeplan:", "kubernetes:")) and _is_setting(entry) and not is_stack:
            value = (document.data.get("config") or {}).get(name, "")
            if (value.get("value") if isinstance(value, dict) else value) is None:
                yield line, f"{name} has no value.", "Write `value: ...` under it, or remove it."


def _fix_section(name: str, project: str, *, is_stack: bool) -> str | None:
    """Says what to do about an unknown section. Pulumi.yaml gains new ones with each release."""
    known = _STACK_SECTIONS if is_stack else _PROJECT_SECTIONS
    if name in known:
        return None
    if guess := nearest(name, known) if is_stack and ":" not in name else _find_close(name, *known):
        return suggest(guess)
    is_setting = is_stack or ":" in name or guess_key(qualify_key(name, project), project)
    return "Indent it under `config:`, or remove it." if is_setting else None
