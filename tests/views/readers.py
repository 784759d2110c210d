"""What those who read our output make of it: a terminal, a CI runner and a forge."""

import io
import re
from html.parser import HTMLParser

from markdown_it import MarkdownIt
from rich.console import Console

from nodeplan.report.contents import report
from nodeplan_cli.views.markdown import render
from nodeplan_cli.views.status import build_status_document
from nodeplan_cli.views.text import show


def printed(part, *, terminal=False, colour=None):
    console = Console(file=io.StringIO(), force_terminal=terminal, color_system=colour, width=80)
    show([part], console)
    return console.file.getvalue()


def shown(plan, *, terminal=False, colour=None, **how):
    return printed(report(plan, **how), terminal=terminal, colour=colour)


def render_plan(plan, **how):
    return render(report(plan, **how))


def status_lines(status, **how):
    return printed(build_status_document(status, **how)).splitlines()


def workflow_commands(log):
    return [line for line in log.splitlines() if line.lstrip().startswith("::") or "##[" in line]


class Page(HTMLParser):
    """Rendered Markdown: its tags, the text in code, and the text that a forge would link."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.code, self.live, self._depth = [], "", "", 0
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self._depth += tag == "code"

    def handle_endtag(self, tag):
        self._depth -= tag == "code"

    def handle_data(self, data):
        if self._depth:
            self.code += data
        else:
            self.live += data

    @property
    def structure(self):
        return [tag for tag in self.tags if tag not in ("code", "br")]

    @property
    def links(self):
        return re.findall(r"[@#!~$&%]\w|://|www\.|:\w+:|GH-\d", self.live)
