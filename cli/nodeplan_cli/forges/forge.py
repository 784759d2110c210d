"""What the forges share: one comment that is kept up to date, and problems placed on lines."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote

import httpx2

from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.model.plan import Plan
from nodeplan.model.values import Struct
from nodeplan.report.entries import disrupts
from nodeplan.report.plain import split_printable
from nodeplan_cli.forges.api import Api, Clock, MaybePosted
from nodeplan_cli.views.comment import render_comment
from nodeplan_cli.views.markup import quote_code

BAD_SETTING = error("forge-setting", "A setting for the comment is missing or wrong")
NOT_WRITTEN = error("report-not-written", "A report for the forge could not be written")

Comment = Mapping[str, Any]


class Thread(Struct, frozen=True, kw_only=True):
    """The comments of one pull or merge request."""

    root: httpx2.URL
    headers: Mapping[str, str]
    path: str
    edit_method: str
    edit_path: str
    """A comment's id goes after it."""


class Finding(Struct, frozen=True):
    """A diagnostic, with the stacks that have it and its file's path in the repository."""

    diagnostic: Diagnostic
    stacks: Sequence[str]
    path: str | None

    @property
    def title(self) -> str:
        return f"{self.diagnostic.summary} ({', '.join(self.stacks)})"

    @property
    def lines(self) -> list[str]:
        said = self.diagnostic
        where = " ".join(filter(None, (said.object, said.field)))
        parts = where, said.detail or said.summary, said.fix and f"Fix: {said.advice}"
        return [line for part in parts for line in split_printable(part)]


class Forge(ABC):
    """A CI job's view of its forge, from the job's variables."""

    body_limit: ClassVar[int]
    checkout_variable: ClassVar[str]
    token_advice: ClassVar[str]

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env

    @abstractmethod
    def annotate(self, plans: Sequence[Plan], echo: Callable[[str], None]) -> None:
        """Puts the diagnostics on their files and lines. Needs no token."""

    def summarize(self, plans: Sequence[Plan]) -> bool:
        """Shows the plans on the job's own page, if it has one. Needs no token."""
        return False

    @abstractmethod
    def _find_thread(self, number: int | None) -> Thread: ...

    @abstractmethod
    def _make_authorship_test(self, api: Api) -> Callable[[Comment], bool]:
        """Gives a test for comments that this token wrote."""

    @abstractmethod
    def _find_commit(self) -> str: ...

    @abstractmethod
    def _find_run_url(self) -> str: ...

    def render(self, plans: Sequence[Plan], limit: int) -> str:
        commit, url = self._find_commit(), quote(self._find_run_url(), safe=":/%")
        parts = commit and f"Commit {quote_code(commit[:12])}", url and f"[CI run]({url})"
        return render_comment(plans, limit=limit, footer=" · ".join(filter(None, parts)))

    def post(
        self,
        plans: Sequence[Plan],
        *,
        number: int | None,
        key: str | None,
        clock: Clock,
        progress: Callable[[str], None],
    ) -> str:
        """Creates or updates the comment, and says which."""
        thread = self._find_thread(number)
        # Not the project's name, which a failed plan may lack.
        key = key or self._locate(".") or "."
        marker = f"<!-- nodeplan:{quote(key).replace('--', '-%2D')} -->"
        body = f"{marker}\n{self.render(plans, self.body_limit - len(marker) - 1)}"
        api = Api(
            thread.root,
            thread.headers,
            token_advice=self.token_advice,
            clock=clock,
            progress=progress,
        )
        with closing(api):
            is_own = self._make_authorship_test(api)

            def is_sticky(comment: Comment) -> bool:
                return str(comment.get("body")).startswith(marker) and is_own(comment)

            retry = api.make_retrier(lambda failure: isinstance(failure, MaybePosted))
            return retry(_upsert, api, thread, is_sticky, body)

    def _read(self, *names: str) -> str:
        return next(filter(None, (self._env.get(name, "").strip() for name in names)), "")

    def _read_address(self, name: str, default: str = "") -> httpx2.URL | None:
        with suppress(httpx2.InvalidURL):
            url = httpx2.URL(self._read(name) or default)
            return url if url.scheme in ("http", "https") and url.host else None
        return None

    def _check_token(self, token: str, name: str) -> Iterator[Diagnostic]:
        if not token:
            yield BAD_SETTING(f"{name} is not set.", self.token_advice)
        elif not re.fullmatch(r"[!-~]+", token):
            # The HTTP library would refuse it too, quoting it.
            yield BAD_SETTING(f"{name} holds characters that no token has.", "Paste it again.")

    def _list_findings(self, plans: Iterable[Plan]) -> list[Finding]:
        stacks: dict[Diagnostic, list[str]] = {}
        for plan in plans:
            for diagnostic in dict.fromkeys((*_mark_changed_lines(plan), *plan.diagnostics)):
                if diagnostic.preexisting:
                    continue
                stacks.setdefault(diagnostic, []).append(plan.stack)
        return [
            Finding(said, names, self._locate(said.file) if said.file else None)
            for said, names in stacks.items()
        ]

    def _locate(self, file: str) -> str | None:
        """Finds the file's path in the checkout. Plans give it from the project, maybe below."""
        if file.startswith("<"):  # Standard input, or what kustomize built.
            return None
        with suppress(ValueError):
            checkout = Path(self._read(self.checkout_variable)).resolve()
            return Path(file).resolve().relative_to(checkout).as_posix()
        return None


def _mark_changed_lines(plan: Plan) -> Iterator[Diagnostic]:
    """Says, for a review, what happens to each pool's machines, where the pool is changed."""
    placed = {c.pool_address: c for c in reversed(plan.changes) if c.file}
    for pool in plan.pools:
        if (change := placed.get(pool.address)) and (disrupts(pool) or pool.needs_consent):
            yield Diagnostic(
                severity="warning",
                code=pool.impact,
                summary=f"{pool.kind} {pool.label} {pool.headline}",
                file=change.file,
                line=change.line,
            )


def write_report(path: Path, text: str, mode: str) -> None:
    try:
        with path.open(mode, encoding="utf-8") as file:
            file.write(text)
    except OSError as failure:
        fix = "Check that the job can write there."
        raise NodeplanError(NOT_WRITTEN(f"{failure}.", fix)) from failure


def _upsert(api: Api, thread: Thread, is_sticky: Callable[[Comment], bool], body: str) -> str:
    if found := next(filter(is_sticky, api.list_items(thread.path)), None):
        if found["body"].strip() == body.strip():
            return "The comment is up to date."
        api.call(thread.edit_method, f"{thread.edit_path}/{found.get('id')}", {"body": body})
        return "Updated the comment."
    api.call("POST", thread.path, {"body": body})
    return "Created the comment."
