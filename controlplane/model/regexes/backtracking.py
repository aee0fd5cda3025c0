"""Finds an ordinary text on which PCRE gives up matching a regex.

Kong's `traditional` router tries each path regex on the requests of every host, and answers 404 when one
gives up. So each repetition in the regex is fed what it matches, many times over, and then something else.
PCRE itself does the matching, under Kong's limit: that finds what happens, and not all that could.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import pcre2

from controlplane.model.regexes.syntax import Atom, Group, Node, Repeat, parse

MATCH_LIMIT = 100_000  # Kong's default for lua_regex_match_limit.
LONGEST_TEXT, MOST_SEGMENTS = 256, 32  # Of what is repeated.

_MOST_TRIES = 200
_CHARACTERS = "a0/-._A%~,:=+@ " + "".join(map(chr, range(33, 127)))
_ENDINGS = ("!", "/!/\n!")


def overruns(pattern: str) -> Iterator[str | None]:
    """Yields for each try, which takes a few milliseconds at most: the text if PCRE gave up, else None."""
    tree = parse(pattern)
    if _choices(tree) < 3:
        return
    try:
        # PCRE would skip a text that lacks a character which the regex needs, and real ones may have it.
        compiled = pcre2.compile(f"(*LIMIT_MATCH={MATCH_LIMIT})(*NO_START_OPT){pattern}".encode(), jit=False)
    except pcre2.PatternError:
        return  # Whoever checks its syntax says why.
    tried = set()
    for start, piece in islice(_pumps(tree, ""), _MOST_TRIES):
        times = MOST_SEGMENTS // piece.count("/") if "/" in piece else LONGEST_TEXT // len(piece)
        if (text := start + piece * max(times, 2)) in tried:
            continue
        tried.add(text)
        for ending in _ENDINGS:
            try:
                compiled.match((text + ending).encode())
            except pcre2.LibraryError:
                yield text + ending
            else:
                yield None


def _choices(node: Node) -> int:
    """How often matching can go two ways, at most. With under three, its time is at worst quadratic."""
    if isinstance(node, Atom):
        return 0
    if isinstance(node, Group):
        return len(node.branches) - 1 + sum([_choices(part) for each in node.branches for part in each])
    return _choices(node.body) * min(3 if node.high is None else node.high, 3) + (node.low != node.high)


def _pumps(node: Node, start: str) -> Iterator[tuple[str, str]]:
    """A text that leads up to each repetition or choice, and a piece that it matches."""
    if isinstance(node, Repeat):
        yield from ((start, piece) for piece in _pieces(node.body))
        yield from _pumps(node.body, start)
    elif isinstance(node, Group):
        for branch in node.branches:
            reached = start
            for part in branch:
                yield from _pumps(part, reached)
                reached += _sample(part, 0, optional=False)
            if len(node.branches) > 1 and (piece := reached[len(start) :]):
                yield start, piece


def _pieces(node: Node) -> list[str]:
    samples = (_sample(node, variant, optional=each) for variant in range(4) for each in (False, True))
    return list(dict.fromkeys(filter(None, samples)))


def _sample(node: Node, variant: int, *, optional: bool) -> str:
    if isinstance(node, Atom):
        members = _members(node.text)
        return members[variant % len(members)] if members else ""
    if isinstance(node, Group):
        branch = node.branches[variant % len(node.branches)]
        return "".join([_sample(part, variant, optional=optional) for part in branch])[:LONGEST_TEXT]
    times = min(max(node.low, optional), LONGEST_TEXT)
    return (_sample(node.body, variant, optional=optional) * times)[:LONGEST_TEXT]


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
