"""Finds user data and credentials in a provider's settings, whose layout nobody fixes."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from nodeplan.model.manifest import Steps

_SECRET_NAME = re.compile(
    "(?:userdata|customdata|cloudinit|cloudconfig|startupscript|ignition|kubeconfig"
    "|password|passwd|passphrase|token|secret|credentials?|serviceaccountjson|connectionstring"
    "|(?:secret|access|private|api|account|encryption|raw)key(?:id)?"
    "|(?:activation|registration|licen[cs]e|auth)(?:key|code)s?)(?:base64|b64|data)?$"
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY")
_REFERENCE_FIELDS = {"name", "namespace", "key", "optional"}
_REFERENCES = {"secretKeyRef", "configMapKeyRef", "secretRef", "valueFrom"}


def secrets_in(value: Any, at: Steps) -> Iterator[Steps]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from secrets_in(item, (*at, index))
    elif isinstance(value, Mapping):
        for name, item in value.items():
            # GCP's instance metadata is a list of {key, value}.
            called = value.get("key") or value.get("name") if name == "value" else name
            find = _data_in if _is_secret_name(called) else secrets_in
            yield from find(item, (*at, name))
    elif isinstance(value, str) and _is_credential(value):
        yield at


def _is_secret_name(name: object) -> bool:
    return _SECRET_NAME.search(re.sub("[^a-z0-9]", "", str(name).lower())) is not None


def _data_in(value: Any, at: Steps) -> Iterator[Steps]:
    """All of a secret field, but for what only says where the secret is kept."""
    if isinstance(value, Mapping) and _REFERENCES & {*value}:
        for name, item in value.items():
            yield from _data_in(item, (*at, name)) if name in _REFERENCES else [(*at, name)]
    elif not isinstance(value, bool) and not _is_reference(value):
        yield at


def _is_reference(value: Any) -> bool:
    return isinstance(value, Mapping) and "name" in value and {*value} <= _REFERENCE_FIELDS


def _is_credential(text: str) -> bool:
    """Whether text is a key file, plain or in base64, whatever its field is called."""
    with suppress(ValueError):
        if _is_key_file(base64.urlsafe_b64decode(f"{text}==").decode()):
            return True
    return _is_key_file(text)


def _is_key_file(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        if text.lstrip().startswith("{") and list(secrets_in(json.loads(text), ())):
            return True
    return _PRIVATE_KEY.search(text) is not None
