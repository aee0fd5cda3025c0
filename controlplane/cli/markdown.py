"""What the generated pages of the manual are written with."""

from collections.abc import Iterable


def code(text: str) -> str:
    """For a table's cell."""
    return f"`{text}`".replace("|", r"\|") if text else ""


def table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:], ""])
