"""Refuses the settings of a Kubernetes provider under which a write may not do what was planned.

Whatever is not listed here as harmless is refused, so a newer provider's settings are too.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from nodeplan.cluster.kubeconfig import Connection
from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.manifest import is_known

UNSAFE_PROVIDER = error("unsafe-provider-setting", "A provider's setting is not known to be safe")

_PREFIX = "PULUMI_K8S_"
_HARMLESS = {
    *("kubeconfig", "context", "cluster", "clusterIdentifier"),  # Judged by where they lead.
    *("enablePatchForce", "upsertExistingObjects", "namespace"),  # Our writes say these anyway.
    *("enableConfigMapMutable", "enableSecretMutable", "helmReleaseSettings"),  # For other kinds.
    *("suppressDeprecationWarnings", "suppressHelmHookWarnings", "kubeClientSettings"),
    *("strictMode", "alwaysRender", "version", "pluginDownloadURL", "__internal"),
}
_HARMLESS_VARIABLE = re.compile(
    r"(CLIENT|HELM|SUPPRESS)_\w+|KUSTOMIZE_HELM|UPSERT_EXISTING_OBJECTS"
    r"|ENABLE_(PATCH_FORCE|CONFIGMAP_MUTABLE|SECRET_MUTABLE)"
)
_UNKNOWN_EFFECT = "nodeplan does not know what it does to a write or a deletion"


class _Switch(NamedTuple):
    setting: str | None
    variable: str
    """It counts where the setting is not given."""
    is_safe_when_on: bool
    harm: str


_SWITCHES = (
    _Switch(
        "deleteUnreachable",
        "DELETE_UNREACHABLE",
        False,
        "in an outage Pulumi would drop pools from the state, while their machines run on",
    ),
    _Switch(
        "skipUpdateUnreachable",
        "SKIP_UPDATE_UNREACHABLE",
        False,
        "in an outage Pulumi would pass over a write, and report success",
    ),
    _Switch(
        "enableServerSideApply",
        "ENABLE_SERVER_SIDE_APPLY",
        True,
        "Pulumi would patch from its state, and a plan is of a server-side apply",
    ),
    _Switch(
        None,
        "AWAIT_ALL",
        False,
        "Pulumi would wait for an object that cannot be ready before its companion is written",
    ),
)


def check_settings(provider: Connection, variables: Mapping[str, str]) -> Iterator[Diagnostic]:
    """Refuses each setting of the provider, or variable of its plugin, that is not safe."""
    settings = {k: v for k, v in provider.settings.items() if v not in (None, "")}
    ambient = {k.removeprefix(_PREFIX): v for k, v in variables.items() if k.startswith(_PREFIX)}
    whose = f"the {provider.provider or 'default'} provider"
    apart = "If other resources need it, give them a provider of their own."

    for switch in _SWITCHES:
        from_variable = ambient.pop(switch.variable, None)
        if switch.setting in settings:
            value, where = settings.pop(switch.setting), f"{switch.setting} of {whose}"
        else:
            value, where = from_variable, f"{_PREFIX}{switch.variable}"
        # To the plugin, all but `true` is off.
        is_on = value in (True, "true")
        if value is not None and is_known(value) and is_on != switch.is_safe_when_on:
            detail = f"{where} is {'on' if is_on else 'off'}, so {switch.harm}."
            yield UNSAFE_PROVIDER(detail, f"Remove it. {apart}" if switch.setting else "Unset it.")

    if is_known(folder := settings.pop("renderYamlToDirectory", None)) and folder:
        detail = f"With renderYamlToDirectory, {whose} writes files, and nothing to the cluster."
        yield UNSAFE_PROVIDER(detail, "Remove it. `nodeplan render` prints the manifests.")
    for name in sorted(settings.keys() - _HARMLESS):
        detail = f"{name} is set on {whose}, and {_UNKNOWN_EFFECT}."
        yield UNSAFE_PROVIDER(detail, f"Remove it. {apart}")
    for name in sorted(each for each in ambient if not _HARMLESS_VARIABLE.fullmatch(each)):
        yield UNSAFE_PROVIDER(f"{_PREFIX}{name} is set, and {_UNKNOWN_EFFECT}.", "Unset it.")
