"""Every link in the Markdown, and every mention of a page in the code and the chart, leads somewhere."""

import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.support import markdown
from tests.support.sandbox.namespace import REPOSITORY

INDEX = REPOSITORY / "docs/README.md"


def resolve(page, link):
    path = unquote(urlsplit(link).path)
    return (page.parent / path).resolve() if path else page


def leads_somewhere(page, link):
    target, anchor = resolve(page, link), unquote(urlsplit(link).fragment)
    return target.exists() and (not anchor or anchor in markdown.anchors(target))


def dead_links(page):
    return [it for it in markdown.links(page) if not urlsplit(it).scheme and not leads_somewhere(page, it)]


@pytest.mark.parametrize("page", markdown.PAGES, ids=markdown.name_of)
def test_links_and_anchors_exist(page):
    assert dead_links(page) == []


def test_a_dead_link_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# Use `--force`, now\n# Twice\n# Twice\n```sh\n# Comment\n```\n\n"
        "[a](#use---force-now) [b](page.md#twice-1) [c](#comment) ![d](gone.png)\n\n"
        "| A |\n|---|\n| [e](page.md#twice-2) |\n"
    )
    assert dead_links(page) == ["#comment", "gone.png", "page.md#twice-2"]


def test_pages_named_in_the_code_and_the_chart_exist():
    suffixes = {".py", ".lua", ".proto", ".yaml", ".json", ".tpl", ".txt"}
    files = (it for folder in markdown.FOLDERS for it in folder.rglob("*") if it.suffix in suffixes)
    named = {
        (markdown.name_of(file), link)
        for file in files
        for link in re.findall(r"(?<![\w/])docs/[\w/-]+\.md(?:#[\w-]+)?", file.read_text(errors="replace"))
    }
    assert named
    assert sorted(it for it in named if not leads_somewhere(REPOSITORY / "README.md", it[1])) == []


def test_the_index_lists_every_page():
    listed = {resolve(INDEX, link) for link in markdown.links(INDEX)}
    assert {page.resolve() for page in INDEX.parent.rglob("*.md") if page != INDEX} - listed == set()
