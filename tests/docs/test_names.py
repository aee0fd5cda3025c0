"""What the manual names exists in the code, and what the code offers is in the manual."""

import re

import click
import yaml

from controlplane.app.settings.flags import FLAGS
from controlplane.app.settings.kic_flags import UNUSED_FLAGS
from controlplane.cli import options_page
from controlplane.cli.main import COMMANDS, main
from controlplane.translate.ingress.annotations import _KNOWN as ROUTE_ANNOTATIONS
from tests.support import markdown
from tests.support.sandbox.namespace import REPOSITORY

VALUES = yaml.safe_load((REPOSITORY / "helm/fleetgate/values.yaml").read_text())
SOURCE = "".join(it.read_text() for it in (REPOSITORY / "controlplane").rglob("*.py"))
# Those left out name the options of the test tools too, or are made from the flags themselves.
PAGES = [
    it for it in markdown.PAGES if it.name not in {"sandbox.md", "suites.md", "performance.md", "flags.md"}
]


def options_of(command):
    return {name for it in main.get_command(click.Context(main), command).params for name in it.opts}


def named(pattern, pages=markdown.PAGES):
    """Each code span that is all of this form, with its page."""
    spans = ((page, re.fullmatch(pattern, it)) for page in pages for it in markdown.code(page))
    found = sorted({(markdown.name_of(page), match[1]) for page, match in spans if match})
    assert found
    return found


def test_the_page_of_options_is_current():
    stored = (REPOSITORY / "docs/reference/options.md").read_text()
    assert stored == options_page.page(), (
        "run: python -m controlplane.cli.options_page > docs/reference/options.md"
    )


def test_flags_exist():
    known = {"--help", *(f"--{it}" for it in (*FLAGS, *UNUSED_FLAGS))}.union(*map(options_of, COMMANDS))
    assert [it for it in named(r"(--[a-z-]*[a-z])(?:[ =].*)?", PAGES) if it[1] not in known] == []


def test_commands_have_the_options_that_they_are_shown_with():
    for page, line in named(r"(?:kubectl )?fleetgate ([a-z].*)"):
        command, *words = line.split()
        assert command in COMMANDS, f"{page}: {line}"
        options = {it.partition("=")[0] for it in words if re.match(r"--?[a-z]", it)}
        assert options <= options_of(command), f"{page}: {line}"


def test_metrics_exist():
    # The client library adds `_total` to a counter's name, and some collectors add the prefix.
    metrics = named(r"fleetgate_(\w+?)(?:_total)?(?:[{ ].*)?")
    assert [it for it in metrics if not re.search(rf'"(fleetgate_)?{it[1]}(_total)?"', SOURCE)] == []


def test_chart_values_exist():
    def exists(path):
        values = VALUES
        for name in path.split("."):
            if name not in values:
                return False
            values = values[name]
        return True

    groups = "|".join(name for name, value in VALUES.items() if isinstance(value, dict) and value)
    paths = named(rf"((?:{groups})(?:\.\w+)+)(?:[:=].*)?")
    assert [it for it in paths if not it[1].endswith((".md", ".py", "sysctls")) and not exists(it[1])] == []


def test_source_files_exist():
    """A page may leave out the first folders of a path."""
    files = [f"/{markdown.name_of(it)}" for folder in markdown.FOLDERS for it in folder.rglob("*.*")]
    kongs_own = ("kong/db/", "kong/router/", "kong/templates/")
    ours = (it for it in named(r"([\w/]+\.(?:py|lua))") if not it[1].startswith(kongs_own))
    assert [it for it in ours if not any(file.endswith(f"/{it[1]}") for file in files)] == []


def test_each_annotation_is_listed():
    read = re.findall(r'given\.read\(\s*"([a-z-]+)"', SOURCE)
    listed = markdown.code(REPOSITORY / "docs/reference/ingress.md")
    assert {*ROUTE_ANNOTATIONS, *read} - set(listed) == set()
