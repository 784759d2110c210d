"""Finds user data and credentials in a provider's settings, whose layout nobody fixes."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from nodeplan.model.manifest import Steps

_SECRET_NAME = re.compile(
    "(?:userdata|customdata|cloudinit|cloudconfig|startupscript|ignition|kubeconfig"
    "|password|passwd|passphrase|token|secret|credentials?|serviceaccountjson"
    "|(?:secret|access|private|api|account|encryption|raw)key(?:id)?)(?:base64|b64|data)?$"
)
_REFERENCE_FIELDS = {"name", "namespace", "key"}


def secrets_in(value: Any, at: Steps) -> Iterator[Steps]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from secrets_in(item, (*at, index))
    elif isinstance(value, Mapping):
        for name, item in value.items():
            # GCP's instance metadata is a list of {key, value}.
            called = value.get("key") or value.get("name") if name == "value" else name
            if _is_secret_name(called) and _holds_data(item):
                yield (*at, name)
            else:
                yield from secrets_in(item, (*at, name))


def _is_secret_name(name: object) -> bool:
    return _SECRET_NAME.search(re.sub("[^a-z0-9]", "", str(name).lower())) is not None


def _holds_data(value: Any) -> bool:
    is_reference = isinstance(value, Mapping) and "name" in value and {*value} <= _REFERENCE_FIELDS
    return not is_reference and not isinstance(value, bool)
