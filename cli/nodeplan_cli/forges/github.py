"""GitHub and GitHub Enterprise."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from nodeplan.model.diagnostics import NodeplanError
from nodeplan.model.manifest import peek
from nodeplan.model.plan import Plan
from nodeplan.report.plain import clip, printable
from nodeplan_cli.forges.api import Api, Forbidden
from nodeplan_cli.forges.forge import BAD_SETTING, Comment, Finding, Forge, Thread, write_report

_SUMMARY_LIMIT = 1_000_000
_ANNOTATIONS_OF_EACH_LEVEL = 10
_ANNOTATION_LIMIT = 4096
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


class GitHub(Forge):
    # The limit is 65,536 characters. This many bytes fit however those are counted.
    body_limit = 65_000
    checkout_variable = "GITHUB_WORKSPACE"
    token_advice = "Give the step GITHUB_TOKEN, and the job `pull-requests: write`."

    def annotate(self, plans: Sequence[Plan], echo: Callable[[str], None]) -> None:
        findings = sorted(self._list_findings(plans), key=lambda finding: finding.path is None)
        for level in ("error", "warning"):
            of_level = [found for found in findings if found.diagnostic.severity == level]
            for finding in of_level[:_ANNOTATIONS_OF_EACH_LEVEL]:
                echo(_write_annotation(finding))

    def summarize(self, plans: Sequence[Plan]) -> bool:
        if not (name := self._read("GITHUB_STEP_SUMMARY")):
            return False
        path = Path(name)
        used = path.stat().st_size if path.is_file() else 0
        write_report(path, "\n" * bool(used) + self.render(plans, _SUMMARY_LIMIT - used), "a")
        return True

    def _find_thread(self, number: int | None) -> Thread:
        root = self._read_address("GITHUB_API_URL", "https://api.github.com")
        repository = self._read("GITHUB_REPOSITORY")
        token = self._read("GITHUB_TOKEN", "GH_TOKEN")
        problems = list(self._check_token(token, "GITHUB_TOKEN"))
        if root is None:
            fix = "Set it like https://github.example.com/api/v3."
            problems.append(BAD_SETTING("GITHUB_API_URL is not a web address.", fix))
        if not re.fullmatch(r"[\w.-]+/[\w.-]+", repository):
            detail = f"GITHUB_REPOSITORY is {repository!r}."
            problems.append(BAD_SETTING(detail, "Set it to owner/name."))
        if not (number := number or self._find_number()):
            fix = "Run it on a pull_request event, or pass --number."
            problems.append(BAD_SETTING("This run is not for a pull request.", fix))
        if problems or root is None:
            raise NodeplanError(*problems)
        return Thread(
            root=root,
            headers={"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"},
            path=f"/repos/{repository}/issues/{number}/comments",
            edit_method="PATCH",
            edit_path=f"/repos/{repository}/issues/comments",
        )

    def _make_authorship_test(self, api: Api) -> Callable[[Comment], bool]:
        try:
            login = api.call("GET", "/user").get("login")
        except Forbidden:
            # A workflow's or an app's token cannot ask who it is. No person can have such a name.
            return lambda comment: str(peek(comment, "user.login")).endswith("[bot]")
        return lambda comment: bool(peek(comment, "user.login") == login)

    @cached_property
    def _event(self) -> Any:
        with suppress(OSError, ValueError):
            return json.loads(Path(self._read("GITHUB_EVENT_PATH")).read_bytes())
        return None

    def _find_number(self) -> int | None:
        for path in ("pull_request.number", "issue.number"):
            if isinstance(number := peek(self._event, path), int):
                return number
        ref = re.fullmatch(r"refs/pull/(\d+)/\w+", self._read("GITHUB_REF"))
        return int(ref[1]) if ref else None

    def _find_commit(self) -> str:
        return str(peek(self._event, "pull_request.head.sha") or self._read("GITHUB_SHA"))

    def _find_run_url(self) -> str:
        names = "GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID"
        server, repository, run = map(self._read, names)
        return f"{server}/{repository}/actions/runs/{run}" if server and run else ""


def _write_annotation(finding: Finding) -> str:
    line = finding.diagnostic.line if finding.path else None
    properties = {"file": finding.path, "line": line, "title": finding.title}
    listed = ",".join(
        f"{name}={printable(str(value)).translate(_IN_PROPERTY)}"
        for name, value in properties.items()
        if value
    )
    message = clip("\n".join(finding.lines), _ANNOTATION_LIMIT).translate(_IN_MESSAGE)
    return f"::{finding.diagnostic.severity} {listed}::{message}"
