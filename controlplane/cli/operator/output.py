"""Columns and phrases for people, and JSON for scripts."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from rich.console import Console
from rich.text import Text

from controlplane.admin.v1 import fleet_pb2 as pb

BAR_WIDTH = 24
_STUCK = (pb.PROXY_STATE_REJECTED, pb.PROXY_STATE_UNREACHABLE, pb.PROXY_STATE_INCOMPATIBLE)


def output_option(*formats: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    choices = click.Choice(["text", *formats, "json"])
    return click.option("-o", "--output", type=choices, default="text", help="The format.")


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, highlight=False, markup=False, emoji=False, soft_wrap=True)


def show(lines: Iterable[Text], *, stderr: bool = False) -> None:
    screen = console(stderr=stderr)
    # A terminal would break a long line in the middle of a word. A pipe gets it whole.
    screen.print(Text("\n").join(lines), soft_wrap=not screen.is_terminal)


def as_json(message: Message) -> dict[str, Any]:
    """Fields with their default value are there too, so that a script need not tell absent from zero."""
    return MessageToDict(message, always_print_fields_with_no_presence=True)


def show_json(value: object, *, one_line: bool = False) -> None:
    click.echo(json.dumps(value, indent=None if one_line else 2))


def printable(text: str) -> str:
    """Other people's text must not be able to move the cursor or begin a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def plain(text: str, style: str = "") -> Text:
    return Text.assemble((printable(text), style))


def columns(rows: Iterable[Sequence[str | Text]], *, head: Sequence[str] = (), indent: int = 0) -> list[Text]:
    cells = [[plain(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    if head:
        cells.insert(0, [plain(title, "bold") for title in head])
    widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        line = Text(" " * indent)
        for cell, width in zip(row, widths, strict=True):
            if width:
                line.append_text(cell).append(" " * (width - cell.cell_len + 2))
        line.rstrip()
        lines.append(line)
    return lines


def bar(done: int, total: int) -> Text:
    """Rounded down, so that it is full only when all are done."""
    filled = BAR_WIDTH * done // total if total else 0
    return Text.assemble(
        ("█" * filled, "green" if done == total else "yellow"), ("░" * (BAR_WIDTH - filled), "dim")
    )


def count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def span(seconds: float) -> str:
    whole = int(max(seconds, 0))
    if whole < 10:
        return f"{max(seconds, 0):.1f}s"
    for limit, unit, size in ((120, "s", 1), (7200, "m", 60), (172800, "h", 3600)):
        if whole < limit:
            return f"{whole // size}{unit}"
    return f"{whole // 86400}d"


def name_of(ref: pb.ResourceRef) -> str:
    return f"{ref.kind} {ref.namespace}/{ref.name}" if ref.namespace else f"{ref.kind} {ref.name}"


def state_of(proxy: pb.Proxy) -> Text:
    word = pb.ProxyState.Name(proxy.state).removeprefix("PROXY_STATE_").lower()
    style = "green" if proxy.state == pb.PROXY_STATE_SYNCED else "red" if proxy.state in _STUCK else "yellow"
    marks = {"terminating": proxy.terminating, "excused": proxy.excused, "hash only": proxy.hash_only}
    return plain(word, style).append("".join(f", {mark}" for mark, holds in marks.items() if holds), "dim")


def lagging_lines(resource: pb.Resource) -> list[Text]:
    """Who does not serve the object, and why."""
    lines = columns(
        (
            (
                it.pod,
                state_of(it),
                f"behind {span(it.lag.ToMilliseconds() / 1000)}" * it.HasField("lag"),
                it.last_error,
            )
            for it in resource.lagging
        ),
        indent=2,
    )
    if more := resource.lagging_proxies - len(resource.lagging):
        lines.append(plain(f"  and {more:,} more; `fleetgate status` lists them", "dim"))
    return lines
