"""Who reads a plan: how much they asked to see, and in whose terms they are advised."""

from nodeplan.model.values import Struct


class Advice(Struct, frozen=True, kw_only=True):
    """The words that depend on what applies the plan."""

    consent: str = "Needs --allow-destroy"
    """The pools that lack it follow."""
    see_all: str = "(see nodeplan plan --verbose)"
    check_pods: str = "That takes a context in nodeplan:workloadContexts."
    has_flags: bool = True
    """Whether a fix may name an option of `nodeplan apply`."""
    grave_loss: str = "needs consent: it"
    """Its cause follows."""
    old_warnings: str = "about what does not change"
    heading: str = "Stack"
    whole: str = "Whole stack"
    owner: str = "stack"


COMMAND_LINE = Advice()
PLAIN_PULUMI = Advice(
    consent="`pulumi up` refuses this loss until the stack config nodeplan:allowDestroy lists",
    has_flags=False,
)
REVIEW = Advice(
    see_all="(see nodeplan review --verbose)",
    check_pods="That takes --context and --workload-context.",
    grave_loss="it",
    old_warnings="that this change did not bring",
    heading="Review of",
    whole="All pools",
    owner="fleet",
)


class Reader(Struct, frozen=True):
    drift: bool
    verbose: bool
    advice: Advice
