"""The repository's Markdown pages, read as GitHub shows them."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise

from markdown_it import MarkdownIt

from tests.support.sandbox.namespace import REPOSITORY

# Hidden folders hold other people's files, as .venv does, and so does build/.
FOLDERS = [it for it in REPOSITORY.iterdir() if it.is_dir() and it.name[0] != "." and it.name != "build"]
PAGES = sorted([*REPOSITORY.glob("*.md"), *(page for it in FOLDERS for page in it.rglob("*.md"))])


def name_of(page):
    return str(page.relative_to(REPOSITORY))


@cache
def _blocks(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def _spans(page):
    return [span for block in _blocks(page) for span in block.children or ()]


def links(page):
    """The targets of its links and images."""
    return [target for it in _spans(page) if (target := it.attrs.get("href") or it.attrs.get("src"))]


def code(page):
    """The text of its code spans, without the fenced blocks."""
    return [it.content for it in _spans(page) if it.type == "code_inline"]


def anchors(page):
    blocks, seen, found = _blocks(page), Counter(), set()
    for opening, heading in pairwise(blocks):
        if opening.type == "heading_open":
            text = "".join(span.content for span in heading.children)
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            found.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
            seen[slug] += 1
    return found
