"""GitLab.com and self-managed GitLab."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote

from nodeplan.model.diagnostics import NodeplanError
from nodeplan.model.manifest import peek
from nodeplan.model.plan import Plan
from nodeplan.report.plain import dump_json, printable
from nodeplan_cli.forges.api import Api
from nodeplan_cli.forges.forge import BAD_SETTING, Comment, Finding, Forge, Thread, write_report

CODE_QUALITY_FILE = "gl-code-quality-report.json"


class GitLab(Forge):
    body_limit = 1_000_000
    checkout_variable = "CI_PROJECT_DIR"
    token_advice = (
        "Set GITLAB_TOKEN to a project access token with the api scope. "
        "CI_JOB_TOKEN cannot write notes."
    )

    def annotate(self, plans: Sequence[Plan], echo: Callable[[str], None]) -> None:
        issues = [_make_issue(finding) for finding in self._list_findings(plans) if finding.path]
        write_report(Path(CODE_QUALITY_FILE), dump_json(issues) + "\n", "w")

    def _find_thread(self, number: int | None) -> Thread:
        root, token = self._read_address("CI_API_V4_URL"), self._read("GITLAB_TOKEN")
        project, iid = self._find_request(number)
        problems = list(self._check_token(token, "GITLAB_TOKEN"))
        if root is None:
            fix = "Set it like https://gitlab.example.com/api/v4."
            problems.append(BAD_SETTING("CI_API_V4_URL is not a web address.", fix))
        if not project:
            fix = "Set it to the project's number or path."
            problems.append(BAD_SETTING("CI_PROJECT_ID is not set.", fix))
        if not iid.isdecimal():
            fix = "Run it in a merge request pipeline, or pass --number."
            problems.append(BAD_SETTING("This pipeline is not for one merge request.", fix))
        if problems or root is None:
            raise NodeplanError(*problems)
        notes = f"/projects/{quote(project, safe='%')}/merge_requests/{iid}/notes"
        headers = {"PRIVATE-TOKEN": token}
        return Thread(root=root, headers=headers, path=notes, edit_method="PUT", edit_path=notes)

    def _find_request(self, number: int | None) -> tuple[str, str]:
        """Finds the project that holds the merge request, and its number there."""
        project = self._read("CI_MERGE_REQUEST_PROJECT_ID", "CI_PROJECT_ID")
        if iid := str(number or self._read("CI_MERGE_REQUEST_IID")):
            return project, iid
        # A branch pipeline lists the branch's open requests, as group/project!12,...
        listed = self._read("CI_OPEN_MERGE_REQUESTS")
        path, _, iid = listed.partition("!")
        return (path, iid) if listed and "," not in listed else (project, "")

    def _make_authorship_test(self, api: Api) -> Callable[[Comment], bool]:
        user = api.call("GET", "/user").get("id")
        return lambda note: not note.get("system") and peek(note, "author.id") == user

    def _find_commit(self) -> str:
        return self._read("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", "CI_COMMIT_SHA")

    def _find_run_url(self) -> str:
        return self._read("CI_JOB_URL")


def _make_issue(finding: Finding) -> dict[str, object]:
    said = finding.diagnostic
    description = f"{printable(finding.title)}: {' '.join(finding.lines)}"
    # Without the line, so that an edit above a problem does not make it a new one.
    identity = ascii((said.code, finding.path, description))
    return {
        "description": description,
        "check_name": said.code,
        "fingerprint": hashlib.sha256(identity.encode()).hexdigest(),
        "severity": "critical" if said.severity == "error" else "minor",
        "location": {"path": finding.path, "lines": {"begin": said.line or 1}},
    }
