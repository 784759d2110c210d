"""Lets an explicit provider work when KUBECONFIG lists several files.

Pulumi's SDK copies the variable into the provider's `kubeconfig`, which the plugin takes for the
name of one file. With that left unset, the plugin merges the files as kubectl does.
"""

from __future__ import annotations

import os

import psutil
import pulumi

from nodeplan.stack.state import PROVIDER_TYPE


def leave_to_the_plugin() -> None:
    """Unsets such a `kubeconfig` in each provider that the program constructs from now on."""
    if pulumi.runtime.get_root_resource() is None:
        return
    # The plugin shares the environment that the program began with, and not its edits.
    listed = psutil.Process().environ().get("KUBECONFIG", "")
    if os.pathsep not in listed or "\n" in listed or listed.startswith("{"):
        return

    def unset(
        made: pulumi.ResourceTransformationArgs,
    ) -> pulumi.ResourceTransformationResult | None:
        if made.type_ != PROVIDER_TYPE or made.props.get("kubeconfig") != listed:
            return None
        return pulumi.ResourceTransformationResult({**made.props, "kubeconfig": None}, made.opts)

    pulumi.runtime.register_stack_transformation(unset)
