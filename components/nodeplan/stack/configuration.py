"""From a stack's config to nodeplan's settings, and to the default provider's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from nodeplan.cluster.kubeconfig import Connection
from nodeplan.model.diagnostics import Diagnostic, NodeplanError
from nodeplan.plan.inputs import Options, Settings
from nodeplan.stack.config_keys import KEYS
from nodeplan.stack.config_slips import INVALID_CONFIG, check_files, check_keys, place
from nodeplan.stack.project import ProjectFiles

NO_ORGANIZATION = "organization"
"""What Pulumi calls it in every backend but Pulumi Cloud."""


def read_stack_settings(
    project: str,
    stack: str,
    config: Mapping[str, str],
    options: Options,
    organization: str = NO_ORGANIZATION,
) -> tuple[Settings, list[Diagnostic]]:
    """Reads the settings from config as a program sees it, and says all that is wrong with it."""
    fields: dict[str, Any] = {}
    problems = list(check_keys(config, project))
    for name, key in KEYS.items():
        try:
            if config.get(name, "").strip():
                fields[key.field] = key.read(config[name])
        except ValueError:
            detail = f"{name} must be {key.expects}."
            problems.append(INVALID_CONFIG(detail, f"Write it like {key.example}.", field=name))
        except OSError as failure:
            detail = f"{name} names {config[name]}, which cannot be read: {failure.strerror}."
            problems.append(INVALID_CONFIG(detail, f"Give {key.expects}.", field=name))
        except NodeplanError as failure:
            problems += failure.diagnostics
    if (limit := "nodeplan:maxMonthlyIncrease") in config and "nodeplan:prices" not in config:
        detail = f"{limit} cannot be checked without prices."
        problems.append(INVALID_CONFIG(detail, "Name a CSV file in nodeplan:prices.", field=limit))
    if files := ProjectFiles.of_program(project):
        problems = [*check_files(files, stack, config), *(place(p, files, stack) for p in problems)]
    named = None if organization == NO_ORGANIZATION else organization
    settings = Settings(project=project, stack=stack, organization=named, options=options, **fields)
    return settings, problems


def read_default_connection(config: Mapping[str, str]) -> Connection:
    prefix = "kubernetes:"
    settings = {key.removeprefix(prefix): config[key] for key in config if key.startswith(prefix)}
    return Connection.of("", settings)
