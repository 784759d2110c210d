"""Who reads a plan: how much they asked to see, and in whose terms they are advised."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Advice:
    """The words that depend on what applies the plan."""

    consent: str = "Needs --allow-destroy"
    """The pools that lack it follow."""
    see_all: str = "(see nodeplan plan --verbose)"
    check_pods: str = "That takes a context in nodeplan:workloadContexts."
    has_flags: bool = True
    """Whether a fix may name an option of `nodeplan apply`."""


COMMAND_LINE = Advice()
PLAIN_PULUMI = Advice(
    consent="`pulumi up` refuses this loss until the stack config nodeplan:allowDestroy lists",
    has_flags=False,
)


@dataclass(frozen=True)
class Reader:
    drift: bool
    verbose: bool
    advice: Advice
