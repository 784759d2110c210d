"""Finds the secrets in any object, with no schema.

What a machine runs or stores at boot is secret by its place, whatever it says: no pattern knows
every way to write a credential in a command or a file. Patterns judge only the other fields.
"""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import yaml

from nodeplan.model import marks
from nodeplan.model.manifest import Steps, peek

# Names are matched as lower-case words, so that userData, user-data and USER_DATA are one.
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_ENCODED = "(?: ?(?:base 64|b 64|data|json))?$"
_COMMANDS = re.compile(r"(?:commands|cmds|\b(?:run|boot) ?cmd)$")
_BOOT_DATA = re.compile(
    r"\b(?:scripts?|commands?|cmds?|runcmd|bootcmd)\b|^args$|\b(?:files|contents?|units)$"
    rf"|(?:(?:user|custom|vendor) ?data|cloud ?init|cloud ?config|ignition){_ENCODED}"
    r"|^guestinfo (?!.*encoding$)"
    r"|\b(?:secrets|passwords|(?<!http )tokens)$"
    r"|\bconversion data$|\blast applied configuration$"
)
_ENVIRONMENT = re.compile(r"\b(?:envs?|environment)(?: (?:vars|variables))?$")
_BOOT_TEXT = re.compile("^(?:data|config|additional config|inline)$")
_DESCRIBES_BOOT_DATA = re.compile(
    r"^(?:(?:file )?path|file ?name|name|owner|permissions|mode|encoding|compression|op|version"
    r"|storage type|secure secrets backend)$"
)
_CREDENTIAL = re.compile(
    r"(?:pass ?word|passwd|pass ?phrase|\bpass|\bpwd?|\bpsk|token|secret|credentials?|kube ?config"
    r"|authorization|connection ?string|\bprotected settings|service ?account ?json|docker ?config"
    r"|(?:secret|access|private|api|account|encryption|raw) ?key(?: ?id)?"
    rf"|(?:activation|registration|licen[cs]e|auth) ?(?:key|code)s?){_ENCODED}"
)
# These may also name a section, a switch or a public key, so they hide only text.
_LIKELY_CREDENTIAL = re.compile(r"secret|token|passw|credential|\bauth$|keys?(?: data)?$")
_NO_CREDENTIAL = re.compile(
    r"\b(?:name|ref|namespace|id|arn|file|path|type|backend|http tokens)s?$|\bcredential from$"
    r"|\bcredential provider\b|\bsecret (?:fields|versions)$"
    r"|(?:\b(?:ssh|public|authorized|topology|kms|label|tag) ?keys?|^key data)$"
)
_PUBLIC = re.compile(r"(?:labels?|selector|taints|tolerations|^sudo|^description)$")

_NAME_IN_TEXT = re.compile(r"(?<![\w.-])(?:--?([\w.-]++)\s|([\w.-]++)[\"']?\s*+[:=])")
_SECRET_TEXT = re.compile(
    r"PRIVATE KEY-----|://[^\s/@]*+@|://[^\s?]{0,2000}+\?\S|^#!|<powershell>"
    # A login or a signed query with no scheme before it, and an address that is itself the key.
    r"|(?:^|=)[\w.-]++:[^\s/@=]++@(?!sha\d+:)|\bsig=|://hooks\.|/webhooks?\w*+/"
    # Tokens that say what they are: of forges, Slack, Tailscale and Vault, JWTs and kubeadm's.
    r"|\b(?:gh[opsur]_|github_pat_|glpat-|xox[abp]-|tskey-|hvs\.)[\w-]{16}|\beyJ[\w-]++\.eyJ"
    r"|^[a-z0-9]{6}\.(?![a-z]+$)[a-z0-9]{16}$"
)
_REFERENCE_FIELDS = {"name", "namespace", "key", "optional"}
_REFERENCES = {"secretKeyRef", "configMapKeyRef", "secretRef", "valueFrom", "secret", "configMap"}
_LONGEST_NAME = 200

PATCH_DOCUMENTS = "strategicPatches"


def find_in_object(body: Mapping[str, Any]) -> Iterator[Steps]:
    """The secret fields of a Kubernetes object, declared or live."""
    metadata = body.get("metadata")
    notes = metadata.get("annotations") if isinstance(metadata, Mapping) else None
    if isinstance(notes, Mapping):
        # It has several lines, but only what the history shows. Secret, it would have every plan
        # decrypt the state.
        notes = {name: note for name, note in notes.items() if name != marks.LAST_APPLY}
    return find({**body, "status": None, "metadata": {"annotations": notes}})


def find(value: Any, at: Steps = ()) -> Iterator[Steps]:
    """The secret fields of a value. A list of commands or of patch documents is one field."""
    return _search(value, at, "", in_boot_data=False)


def is_boot_data(value: Any, at: Steps) -> bool:
    """Whether the field lies in a command, a script or a file that a machine is given."""
    for length, step in enumerate(at):
        holder = peek(value, at[:length])
        if isinstance(step, str) and "boot" in map(_classify, _list_names(holder, step)):
            return True
    return False


def names_credential(name: str) -> bool:
    """Whether a variable of this name is taken to hold a secret."""
    return bool(_CREDENTIAL.search(_split_words(name))) or _suggests_credential(_split_words(name))


def is_command_list(at: Steps) -> bool:
    return bool(at) and _COMMANDS.search(_split_words(str(at[-1]))) is not None


def read_document(text: object) -> Mapping[str, Any] | None:
    """A patch that is one plain YAML map. Aliases are refused, since they may expand hugely."""
    if isinstance(text, str) and text.count("[") + text.count("{") + text.count("- ") < 200:
        with suppress(yaml.YAMLError, ValueError, RecursionError):
            if not any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text)):
                document = yaml.load(text, yaml.BaseLoader)
                return document if isinstance(document, dict) else None
    return None


def _search(value: Any, at: Steps, name: str, *, in_boot_data: bool) -> Iterator[Steps]:
    """Finds the secrets in a value that is called `name`, in words. A list's items share that."""
    if isinstance(value, str) and value:
        is_content = in_boot_data and not _DESCRIBES_BOOT_DATA.search(name)
        if is_content or _is_secret_text(value, name):
            yield at
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _search(item, (*at, index), name, in_boot_data=in_boot_data)
    elif isinstance(value, Mapping) and not _is_reference(value, name):
        for field in value:
            yield from _search_field(value, field, (*at, field), in_boot_data=in_boot_data)


def _search_field(
    holder: Mapping[str, Any], field: str, at: Steps, *, in_boot_data: bool
) -> Iterator[Steps]:
    value = holder[field]
    if not value and not isinstance(value, int):
        return
    names = _list_names(holder, field)
    places = set(map(_classify, names))
    if field in ("data", "stringData") and holder.get("kind") == "Secret":
        yield at
    elif "credential" in places:
        yield from _find_all_but_references(value, at)
    elif field == PATCH_DOCUMENTS and isinstance(value, list):
        if any(map(_document_holds_secret, value)):
            yield at
    elif isinstance(value, list) and is_command_list(at):
        yield at
    elif in_boot_data or "boot" in places or _is_environment(value, names):
        yield from _search(value, at, names[-1], in_boot_data=True)
    elif "public" not in places:
        yield from _search(value, at, names[-1], in_boot_data=False)


def _is_environment(value: Any, names: list[str]) -> bool:
    """Whether these are a process's variables, or one of them. A lone `env: prod` is a tag."""
    if any(map(_names_environment, names[:-1])):
        return True
    return _names_environment(names[-1]) and isinstance(value, Mapping | list)


@lru_cache(maxsize=4096)
def _names_environment(name: str) -> bool:
    return _ENVIRONMENT.search(name) is not None


def _list_names(holder: Mapping[str, Any], field: str) -> list[str]:
    """What a field stands for: `value` takes its name from a patch's path or from its pair."""
    if field == "value":
        if "op" in holder and isinstance(path := holder.get("path"), str):
            return [
                _split_words(step) for step in path.split("/") if step.strip("-0123456789")
            ] or [""]
        if "op" in holder:
            return ["secret"]
        return [_split_words(str(holder.get("key") or holder.get("name") or ""))]
    if field == "key" and holder.keys() & {"value", "values", "effect", "operator", "name"}:
        return ["name"]
    return [_split_words(str(field))]


@lru_cache(maxsize=4096)
def _split_words(name: str) -> str:
    return " ".join(_WORD.findall(name[-_LONGEST_NAME:])).lower()


@lru_cache(maxsize=4096)
def _classify(name: str) -> str | None:
    patterns = {"credential": _CREDENTIAL, "boot": _BOOT_DATA, "public": _PUBLIC}
    return next((place for place, pattern in patterns.items() if pattern.search(name)), None)


def _is_reference(value: Any, name: str = "secret") -> bool:
    """Whether the value only says where a secret is kept."""
    is_pointer = isinstance(value, Mapping) and "name" in value and {*value} <= _REFERENCE_FIELDS
    return is_pointer and name.endswith(("secret", "ref", "config map"))


def _find_all_but_references(value: Any, at: Steps) -> Iterator[Steps]:
    if isinstance(value, Mapping) and _REFERENCES & {*value}:
        for name, item in value.items():
            yield from _find_all_but_references(item, (*at, name))
    elif not isinstance(value, bool) and not _is_reference(value):
        yield at


def _document_holds_secret(text: object) -> bool:
    document = read_document(text)
    return document is None or "#" in str(text) or any(find(document))


@lru_cache(maxsize=4096)
def _is_secret_text(text: str, name: str) -> bool:
    if _BOOT_TEXT.search(name) or _suggests_credential(name) or _reads_as_secret(text):
        return True
    with suppress(ValueError):
        return _reads_as_secret(base64.urlsafe_b64decode(f"{text}==").decode())
    return False


def _suggests_credential(name: str) -> bool:
    return bool(_LIKELY_CREDENTIAL.search(name) and not _NO_CREDENTIAL.search(name))


def _reads_as_secret(text: str) -> bool:
    """Whether a text is secret whatever its field is called, as a script or a file is."""
    if (len(text.strip().splitlines()) > 1 and len(text) > 8) or _SECRET_TEXT.search(text):
        return True
    if text.startswith("{"):
        with suppress(ValueError, RecursionError):
            return any(find(json.loads(text)))
    names = (_split_words(flag or assigned) for flag, assigned in _NAME_IN_TEXT.findall(text))
    return any(_classify(name) == "credential" or _suggests_credential(name) for name in names)
