"""Finds an ordinary text on which PCRE gives up matching a regex.

A router that tries each path regex on the requests of every host fails them when one gives up. So each
repetition in the regex is fed what it matches, many times over, and then something else.
PCRE itself does the matching, under the proxy's limit: that finds what happens, and not all that could.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import pcre2

from controlplane.model.regexes.syntax import Atom, Group, Node, Repeat, parse

LONGEST_TEXT, MOST_SEGMENTS = 256, 32  # Of what is repeated.

_QUICK = 4000  # Steps. They take as long as the rest of a try does.
_MOST_TRIES, _MOST_STEPS = 200, 2_000_000
_CHARACTERS = "a0/-._A%~,:=+@ " + "".join(map(chr, range(33, 127)))
_ENDINGS = ("!", "/!/\n!")


def find_overrun(pattern: str, match_limit: int) -> tuple[str | None, int]:
    """The text, if one is found, and the most steps that the search can have taken. Raises `TooDeep`."""
    tree = parse(pattern)
    if _choices(tree) < 3:
        return None, 0
    try:
        # PCRE would skip a text that lacks a character which the regex needs, and real ones may have it.
        quick, whole = (
            pcre2.compile(f"(*LIMIT_MATCH={limit})(*NO_START_OPT){pattern}".encode(), jit=False)
            for limit in (_QUICK, match_limit)
        )
    except pcre2.PatternError:
        return None, 0  # Whoever checks its syntax says why.
    steps = 0
    for text in dict.fromkeys(_texts(tree)):
        steps += _QUICK
        if _gives_up(quick, text):
            steps += match_limit
            if _gives_up(whole, text):
                return text, steps
        if steps >= _MOST_STEPS:
            break
    return None, steps


def _gives_up(compiled: Any, text: str) -> bool:
    try:
        compiled.match(text.encode())
    except pcre2.LibraryError:
        return True
    return False


def _choices(node: Node) -> int:
    """How often matching can go two ways, at most. With under three, its time is at worst quadratic."""
    if isinstance(node, Atom):
        return 0
    if isinstance(node, Group):
        return len(node.branches) - 1 + sum([_choices(part) for each in node.branches for part in each])
    return _choices(node.body) * min(3 if node.high is None else node.high, 3) + (node.low != node.high)


def _texts(tree: Node) -> Iterator[str]:
    for start, piece in islice(_Samples().pumps(tree, ""), _MOST_TRIES):
        times = MOST_SEGMENTS // piece.count("/") if "/" in piece else LONGEST_TEXT // len(piece)
        yield from (start + piece * max(times, 2) + ending for ending in _ENDINGS)


class _Samples:
    """Texts that the parts of one regex match. A group's are kept, as each group around it asks again."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, int, bool], str] = {}

    def pumps(self, node: Node, start: str) -> Iterator[tuple[str, str]]:
        """A text that leads up to each repetition or choice, and a piece that it matches."""
        if isinstance(node, Repeat):
            pieces = (self._of(node.body, variant, each) for variant in range(4) for each in (False, True))
            yield from ((start, piece) for piece in dict.fromkeys(filter(None, pieces)))
            yield from self.pumps(node.body, start)
        elif isinstance(node, Group):
            for branch in node.branches:
                reached = start
                for part in branch:
                    yield from self.pumps(part, reached)
                    reached += self._of(part, 0, False)
                if len(node.branches) > 1 and (piece := reached[len(start) :]):
                    yield start, piece

    def _of(self, node: Node, variant: int, optional: bool) -> str:
        if isinstance(node, Atom):
            members = _members(node.text)
            return members[variant % len(members)] if members else ""
        if isinstance(node, Repeat):
            times = min(max(node.low, optional), LONGEST_TEXT)
            return (self._of(node.body, variant, optional) * times)[:LONGEST_TEXT]
        if (key := (id(node), variant, optional)) not in self._known:
            branch = node.branches[variant % len(node.branches)]
            self._known[key] = "".join([self._of(part, variant, optional) for part in branch])[:LONGEST_TEXT]
        return self._known[key]


@lru_cache(maxsize=1024)
def _members(atom: str) -> str:
    """A few characters that the atom matches."""
    if len(atom) == 1 and atom != ".":
        return "" if atom in "^$" else atom
    try:
        found = pcre2.compile(atom.encode(), jit=False).finditer(_CHARACTERS.encode())
        members = b"".join(each[0][:1] for each in islice(found, 4))
    except (pcre2.PatternError, pcre2.LibraryError):
        return ""
    return re.sub(r"(.)(?=.*\1)", "", members.decode())
