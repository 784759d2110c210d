"""Follows secret config that a program reads with a plain getter, which drops Pulumi's mark.

Such a secret is known by its text. Where that text stands in a place that cannot be masked, or is
too short to be told from chance, the program is refused before anything is shown or stored.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pulumi

from nodeplan.declare.declaration import Declaration
from nodeplan.declare.redaction import may_hold_secret
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.manifest import leaves, within
from nodeplan.runtime import config_reads, sdk
from nodeplan.stack.config_files import list_secret_texts
from nodeplan.stack.project import ProjectFiles

SECRET_EXPOSED = error("secret-exposed", "Secret config would be shown")

_SHORTEST_MASKED = 4


class PlainSecrets:
    """The running program's secret config, as the texts that give it away."""

    def __init__(self) -> None:
        config = sdk.read_all_config()
        secret = {key: config[key] for key in filter(pulumi.runtime.is_config_secret, config)}
        self._by_key = list_secret_texts(secret, ProjectFiles.containing(), pulumi.get_stack())
        every = frozenset().union(*self._by_key.values())
        self.texts = [text for text in every if len(text) >= _SHORTEST_MASKED]
        """What is masked in arguments. How it was read plays no part, since that is seen only
        from nodeplan's import on, and each run of a program must mask the same."""

    def find_key_in(self, value: object) -> str | None:
        """Finds a plainly read key whose secret may be in this text or number."""
        read = filter(config_reads.was_read_plainly, self._by_key)
        return next((key for key in read if may_hold_secret(value, self._by_key[key])), None)

    def refuse_exposed(self, declaration: Declaration) -> None:
        """Raises if a declaration has such a secret where it would not be masked."""
        for value, place, fix in _list_unmasked(declaration) if self._any_read() else ():
            if key := self.find_key_in(value):
                detail = f"{key} is read with a plain getter, and its text is in {place}."
                problem = SECRET_EXPOSED(detail, f"{fix} If it is no secret, set it unencrypted.")
                raise NodeplanError(declaration.sources[0].locate(problem))

    def mark(self, exported: Any) -> Any:
        """Makes a stack output secret if it repeats such a secret."""

        def marked(known: Any) -> Any:
            parts = (part for steps, leaf in leaves(known) for part in (*steps, str(leaf)))
            texts = (part for part in parts if isinstance(part, str))
            return pulumi.Output.secret(known) if any(map(self.find_key_in, texts)) else known

        return pulumi.Output.from_input(exported).apply(marked) if self._any_read() else exported

    def _any_read(self) -> bool:
        return any(map(config_reads.was_read_plainly, self._by_key))


def _list_unmasked(declaration: Declaration) -> Iterator[tuple[object, str, str]]:
    """Lists each text or number that a plan may show, its place, and how to keep a secret out."""
    keys = [manifest.key for manifest in declaration.manifests]
    names = (each for key in keys for each in (key.name, key.namespace))
    for name in (declaration.name, declaration.args.get("namespace"), *names):
        yield name, "a name or namespace, which is never masked", "Keep it out of that."
    for body in (*declaration.args.values(), *(each.body for each in declaration.manifests)):
        for step in {step for steps, _ in leaves(body) for step in steps if isinstance(step, str)}:
            yield step, "the key of a map, which is never masked", "Keep it out of that."
    for steps, leaf in leaves(declaration.args):
        if steps and not any(within(steps, secret) for secret in declaration.secrets):
            place = f"the argument {steps[0]}. It is too short to tell whether that is by chance"
            yield leaf, place, "Read it with require_secret."
