"""A route's path regex, less the paths that it leaves to other routes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from controlplane.model.dialect import Dialect
from controlplane.model.regexes.samples import finds
from controlplane.model.routes import Path, Route
from controlplane.proxies.kong.render.fitting.overlap import start_of
from controlplane.proxies.kong.render.fitting.shapes import Fitted
from controlplane.proxies.kong.render.paths import captures_rest, path_regex, regex_of
from controlplane.proxies.kong.render.quoting import regex_literal

# Characters that one regex may spend on holes. PCRE compiles nothing above 64 KiB.
BUDGET = 12_000
_OPENING = re.compile(r"(\\.|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^]])*\])|\((?!\?)", re.DOTALL)
_NAME_OR_QUOTATION = re.compile(r"\(\?P?<|\\Q")


def cost(dialect: Dialect, route: Route, hole: Path) -> int | None:
    """Of BUDGET, or None if this router cannot leave that path out of that route."""
    if dialect.router == "traditional":
        is_sound = hole.type != "regex" or (
            finds(hole.value, "") is not None and not _NAME_OR_QUOTATION.search(hole.value)
        )
        return len(regex_of(hole)) * 3 if is_sound else None
    # Rust's regex cannot look ahead, so it takes more of the path, and Kong would strip all that it takes.
    if "regex" in (route.match.path.type, hole.type) or route.handling.strip_path:
        return None
    rest = start_of(hole)[len(start_of(route.match.path)) :] + "/"
    return len(rest) * (len(regex_literal(rest)) // 2 + 16)


def fitted_regex(dialect: Dialect, route: Route) -> str:
    if not isinstance(route, Fitted) or not route.holes:
        return path_regex(route)
    if dialect.router == "traditional":
        # The holes must capture nothing, or the route's own groups would get other numbers.
        holes = (_OPENING.sub(lambda found: found[1] or "(?:", regex_of(hole)) for hole in route.holes)
        return f"/{{0}}(?!{'|'.join(holes)}){path_regex(route)}"
    rest = f"(?:{'|'.join(_ways_past(route.match.path, route.holes))})"
    return regex_literal(start_of(route.match.path)) + (f"({rest}(?s:.*))" if captures_rest(route) else rest)


def _ways_past(path: Path, holes: Sequence[Path]) -> Iterator[str]:
    """For each text that begins a hole: that text, then the end or a character that leads to no hole."""
    start = start_of(path)
    ends, stems = set(), set()  # Texts that are in a hole as they stand, and whatever follows them.
    for hole in holes:
        rest = start_of(hole)[len(start) :]
        ends.add(rest)
        if hole.type != "exact":
            stems.add(f"{rest}/" if hole.type == "prefix" else rest)
    onward: defaultdict[str, set[str]] = defaultdict(set)
    for text in ends | stems:
        onward[text] |= set()
        for length, character in enumerate(text):
            onward[text[:length]].add(character)
    by_segment = path.type == "prefix" and start != "/"
    if by_segment:
        onward["/"] |= set()
    for text in sorted(onward):
        if text.startswith(tuple(stems)):
            continue
        ways = [] if text in ends else [r"\z"]
        if text or not by_segment:
            taken = "".join(map(_in_class, sorted(onward[text])))
            ways.append(f"[^{taken}]" if taken else "(?s:.)")
        if ways:
            yield f"{regex_literal(text)}(?:{'|'.join(ways)})"


def _in_class(character: str) -> str:
    return character if character.isalnum() or not character.isascii() else rf"\x{ord(character):02x}"
