"""Pull and merge requests on GitHub and GitLab, found from the variables of their CI."""

from collections.abc import Mapping

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan_cli.forges.forge import Forge
from nodeplan_cli.forges.github import GitHub
from nodeplan_cli.forges.gitlab import GitLab

__all__ = ["Forge", "detect"]

NO_FORGE = error("forge-unknown", "This is not a GitHub or GitLab job")


def detect(env: Mapping[str, str]) -> Forge:
    if env.get("GITLAB_CI") == "true":
        return GitLab(env)
    if env.get("GITHUB_ACTIONS") == "true" or env.get("GITHUB_REPOSITORY"):
        return GitHub(env)
    if env.get("CI_API_V4_URL"):
        return GitLab(env)
    raise NodeplanError(
        NO_FORGE(
            "Neither GITHUB_ACTIONS nor GITLAB_CI is set.",
            "From another CI, pass --number and set GITHUB_REPOSITORY and GITHUB_TOKEN, or "
            "CI_API_V4_URL, CI_PROJECT_ID and GITLAB_TOKEN. --dry-run only prints the comment.",
        )
    )
