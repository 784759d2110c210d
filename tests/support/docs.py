"""The project's pages, and the code in them."""

import re

from tests.support.shared import REPOSITORY as CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]


def find_blocks(page):
    """Each fenced block, as its language and its text."""
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
