import json
from pathlib import Path

import pytest

from nodeplan.model.values import replace
from nodeplan.plan.document import to_json
from tests.forges.servers import HEAD, NUMBER, TOKEN
from tests.views import samples
from tests.views.readers import workflow_commands
from tests.views.samples import EMPTY, FAILED, MIXED, REVIEW


def test_several_stacks_share_one_comment_with_the_commit_and_the_run(job):
    job.comment(EMPTY, MIXED, REVIEW)
    assert all(f"| `{stack}` |" in job.body for stack in ("dev", "staging", "prod"))
    assert f"Commit `{HEAD[:12]}`" in job.body
    assert job.body.rstrip().endswith("/42)")


def test_the_comment_follows_the_plan_to_failed_and_to_empty(job):
    job.comment(REVIEW)
    job.comment("prod.txt")
    assert "failed" in job.body
    assert "DESTROYS" not in job.body
    job.comment(EMPTY)
    assert "No changes." in job.body
    assert "failed" not in job.body


def test_an_unchanged_comment_is_not_written_again(job):
    job.comment(REVIEW)
    job.comment(REVIEW)
    assert job.server.writes == ["POST"]


def test_the_comment_is_found_on_any_page(job):
    for n in range(460):
        if n == 230:
            job.comment(REVIEW)
        job.server.add(f"remark {n}")
    job.comment(EMPTY)
    assert len(job.server.comments) == 461
    assert "No changes." in job.server.comments[230]["body"]


@pytest.mark.parametrize("header", ["Link", "x-next-page"])
def test_gitlab_is_paged_by_either_header(gitlab, header):
    gitlab.server.paging_headers = (header,)
    gitlab.comment(REVIEW)
    for _ in range(150):
        gitlab.server.add("added 1 commit", system=True)
    gitlab.comment(EMPTY)
    assert gitlab.server.writes == ["POST", "PUT"]


def test_a_copy_by_someone_else_and_a_quotation_are_left_alone(job):
    job.comment(REVIEW)
    original = job.server.comments.pop()["body"]
    others = [job.server.add(original), job.server.add(f"> {original}", own=True)]
    job.comment(EMPTY)
    assert len(job.server.comments) == 3
    assert all("DESTROYS" in other["body"] for other in others)


def test_a_personal_token_updates_its_own_comment_and_not_a_bots(github):
    github.comment(REVIEW)
    github.server.login = "release-account"
    github.comment(MIXED)
    github.comment(EMPTY)
    first, second = github.server.comments
    assert "DESTROYS" in first["body"]
    assert "No changes." in second["body"]


def test_each_project_of_a_repository_and_each_key_has_its_own_comment(job, monkeypatch):
    job.comment(REVIEW)
    job.comment(REVIEW, "--key", "a --> b")
    Path("other").mkdir()
    monkeypatch.chdir("other")
    job.comment(REVIEW)
    assert [comment["body"].partition("\n")[0] for comment in job.server.comments] == [
        "<!-- nodeplan:. -->",
        "<!-- nodeplan:a%20-%2D%3E%20b -->",
        "<!-- nodeplan:other -->",
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot be read"),
        ("", "is empty"),
        ("Stack prod: No changes.", "is not JSON"),
        ('{"format_version": "1.0", "diagnostics": []}', "Not a plan"),
        ('{"format_version": "2.0"}', "newer nodeplan"),
    ],
)
def test_a_file_without_a_plan_is_shown_as_a_failed_plan(github, content, cause):
    if content is not None:
        Path("qa.json").write_text(content)
    github.comment("qa.json", REVIEW)
    assert "| `qa` |  | **plan failed with 1 error** |" in github.body
    assert cause in github.body
    assert "DESTROYS 2 hosts" in github.body


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plan_that_a_windows_shell_saved_is_read(github, encoding):
    Path("saved.json").write_text(json.dumps(to_json(REVIEW)), encoding=encoding)
    github.comment("saved.json")
    assert "DESTROYS 2 hosts" in github.body


def test_a_plan_too_long_for_github_is_posted_shorter_and_kept_whole_in_the_summary(github):
    pools = [
        replace(samples.web, name=f"节点-{n}", headline=f"rolls {n} machines " * 4)
        for n in range(1000)
    ]
    github.comment(samples.plan([*pools, samples.licensed]))
    assert "1 pool recreated, 1000 pools rolled" in github.body
    assert "Left out to fit" in github.body
    assert Path("summary.md").read_text("utf-8").count("MachineDeployment fleet/节点") == 1000


def test_a_read_only_token_falls_back_to_the_step_summary(github):
    github.server.read_only = True
    Path("summary.md").write_text("earlier")
    result = github.comment(REVIEW)
    assert (github.server.writes, github.sleeps) == (["POST"], [])
    assert Path("summary.md").read_text("utf-8").startswith("earlier\n## nodeplan")
    assert "step summary" in result.stderr


def test_with_no_summary_to_fall_back_on_a_refusal_fails_and_prints_the_plan(job):
    job.server.read_only = True
    result = job.run(REVIEW, GITHUB_STEP_SUMMARY=None)
    assert result.exception.diagnostics[0].code == "forge-refused"
    assert "DESTROYS 2 hosts" in result.stdout


def test_a_summary_that_cannot_be_written_does_not_stop_the_comment(github):
    failure = github.failure(REVIEW, GITHUB_STEP_SUMMARY="missing/summary.md")
    assert [problem.code for problem in failure.diagnostics] == ["report-not-written"]
    assert "DESTROYS" in github.body


@pytest.mark.parametrize(
    ("event", "ref", "flags"),
    [
        ({"issue": {"number": NUMBER}}, "refs/heads/main", []),
        ({}, f"refs/pull/{NUMBER}/merge", []),
        ({"pull_request": {"number": 99}}, "", ["--number", str(NUMBER)]),
    ],
)
def test_github_finds_the_pull_request(github, event, ref, flags):
    Path("event.json").write_text(json.dumps(event))
    github.comment(REVIEW, *flags, GITHUB_REF=ref)
    assert github.server.writes == ["POST"]


def test_a_gitlab_branch_pipeline_comments_only_if_it_has_one_open_request(gitlab):
    gitlab.env |= {"CI_MERGE_REQUEST_IID": None, "CI_MERGE_REQUEST_PROJECT_ID": None}
    one = f"acme/fleet!{NUMBER}"
    assert "--number" in str(gitlab.failure(REVIEW, CI_OPEN_MERGE_REQUESTS=f"{one},acme/fleet!8"))
    gitlab.comment(REVIEW, CI_OPEN_MERGE_REQUESTS=one)
    assert gitlab.server.writes == ["POST"]


def test_every_missing_setting_is_named_at_once(job):
    unset = "GITHUB_TOKEN GITHUB_REPOSITORY GITHUB_EVENT_PATH GITLAB_TOKEN CI_MERGE_REQUEST_IID"
    failure = job.failure(REVIEW, **dict.fromkeys(unset.split()), CI_API_V4_URL="gitlab")
    assert [problem.code for problem in failure.diagnostics] == ["forge-setting"] * 3
    assert job.server.requests == []


def test_a_token_pasted_with_a_line_break_works(job):
    job.comment(REVIEW, GITHUB_TOKEN=f"{TOKEN}\n", GITLAB_TOKEN=f"{TOKEN}\r\n")
    assert job.server.writes == ["POST"]


@pytest.mark.parametrize("token", ["hunter2", "hunter2\nx", "hunter2é"])
def test_a_bad_token_is_reported_and_never_shown(job, token):
    result = job.run(REVIEW, GITHUB_TOKEN=token, GITLAB_TOKEN=token)
    assert "_TOKEN" in str(result.exception)
    assert "hunter2" not in str(result.exception) + result.output


def test_outside_ci_only_a_dry_run_works(github):
    github.env = {}
    assert github.failure(REVIEW).diagnostics[0].code == "forge-unknown"
    assert "DESTROYS 2 hosts" in github.comment(REVIEW, "--dry-run").stdout


def test_diagnostics_become_annotations_on_their_lines_once(github, monkeypatch):
    Path("infra").mkdir()
    monkeypatch.chdir("infra")
    assert github.comment(FAILED, replace(FAILED, stack="qa")).stdout.splitlines() == [
        "::error file=infra/stacks/edge.py,line=9,title=Version downgrade (edge%2C qa)::"
        "AzureASOManagedMachinePool/fleet/batch spec.version%0A"
        "The pool runs v1.33.2, and AKS cannot take it back to v1.32.0.%0A"
        "Fix: Restore version='v1.33.2'.",
        "::warning title=Not checked (edge%2C qa)::Secrets in fleet cannot be listed.",
    ]


def test_annotations_keep_to_githubs_limits_and_prefer_those_with_a_line(github):
    many = [samples.problem("warning", "W", f"{n} {'x' * 9000}") for n in range(15)]
    placed = samples.problem("warning", "W", "placed", file="a.py", line=3)
    lines = github.comment(samples.plan(diagnostics=(*many, placed))).stdout.splitlines()
    assert len(lines) == 10
    assert lines[0].startswith("::warning file=a.py,line=3,")
    assert max(len(line.split("::")[2]) for line in lines) <= 4096


def test_text_cannot_add_a_command_or_a_property_to_an_annotation(github):
    output = github.comment(samples.saying("a%0A,line=9::b\n::notice::c ##[error]d")).output
    assert "##[" not in output
    error, warning = workflow_commands(output)
    properties = error.split("::")[1].removeprefix("error ").split(",")
    assert [each.partition("=")[0] for each in properties] == ["file", "line", "title"]
    assert warning.startswith("::warning title=a%250A%2Cline=9%3A%3Ab")


def test_gitlab_gets_a_code_quality_report_even_if_the_comment_fails(gitlab):
    gitlab.failure(FAILED, REVIEW, GITLAB_TOKEN=None)
    issues = json.loads(Path("gl-code-quality-report.json").read_text("ascii"))
    assert [(issue["check_name"], issue["severity"], issue["location"]) for issue in issues] == [
        ("version-downgrade", "critical", {"path": "stacks/edge.py", "lines": {"begin": 9}}),
        ("hosts-must-be-empty", "minor", {"path": "stacks/prod.py", "lines": {"begin": 14}}),
        ("pool-is-failing", "minor", {"path": "stacks/prod.py", "lines": {"begin": 7}}),
    ]
    assert len({issue["fingerprint"] for issue in issues}) == 3
    assert "AKS cannot take it back" in issues[0]["description"]
