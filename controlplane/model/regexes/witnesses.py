"""Texts that tell patterns apart: the shortest for each set of them that one text can match.

All patterns are run side by side, a character at a time, on every character that makes a difference to one.
A pattern is held as a term: what it has yet to match. It matches once nothing is left, whatever follows.
"""

import re
import string
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice, repeat
from typing import NamedTuple

import pcre2

from controlplane.model.regexes import syntax

MOST_STEPS_ALONE = 1000
_MOST_BRANCHES = 1000
_BRANCHES_IN_A_STEP = 20

# The earlier make the plainer examples.
_ALPHABET = "".join(dict.fromkeys(f"x1{string.ascii_letters}{string.digits}-_.~/:@!$&'()*+,;=[]"))
_INEXACT = re.compile(r"\(\?<?[=!>|(R&0-9]|\(\?P[=>]|\(\*|\(\?[a-z]*x|\\[1-9bBgGkK]|[*+?}]\+")
_FIXED_START_AND_LOOKAHEAD = re.compile(r"\^(\(\?:)?((?:/\{0\}|[\w/-]|\\\.)*+)\(\?[!=]")
_BRACKET_OR_BAR = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]])*+\]?|\(\?#[^)]*+\)?|([()|])", re.DOTALL)
_LITERAL = re.compile(r"\\x([0-9A-Fa-f]{2})|\\([^0-9A-Za-z])|([^.^$\\\[])")


class _Class(NamedTuple):
    text: str


class _Choice(NamedTuple):
    branches: tuple["Term", ...]


class _Repeat(NamedTuple):
    body: "Term"
    low: int
    high: int | None


# A string stands for itself, and None for the end of the text.
Term = tuple[str | _Class | _Choice | _Repeat | None, ...]
ANYTHING = _Repeat((_Class("."),), 0, None)


class _Moves(NamedTuple):
    steps: tuple[tuple[str | _Class, Term], ...]
    matches: bool
    matches_at_end: bool
    branches: int = 1  # That it took to find them.


class Shape(NamedTuple):
    term: Term
    is_exact: bool  # If not, the term is a guess, good only for making up examples.
    lookaheads: tuple[Term, ...] = ()  # Whether the regex matches depends on whether these do, too.

    @property
    def prefix(self) -> str:
        """What every text that it matches begins with."""
        return self.term[0] if self.is_exact and self.term and isinstance(self.term[0], str) else ""


@lru_cache(maxsize=16384)
def shape_of(regex: str) -> Shape:
    """Of a regex that is searched for, so that it has to anchor itself."""
    lookaheads: list[Shape] = []
    while len(lookaheads) < syntax.MAX_NESTING and (parts := _without_lookahead(regex)):
        regex = parts[0]
        lookaheads.append(_plain_shape(parts[1]))
    term, is_exact, _ = _plain_shape(regex)
    return Shape(
        term, is_exact and all(each.is_exact for each in lookaheads), tuple(each.term for each in lookaheads)
    )


def _without_lookahead(regex: str) -> tuple[str, str] | None:
    """The rest, and the lookahead as a regex of its own. Only after a fixed text are the two independent."""
    if not (found := _FIXED_START_AND_LOOKAHEAD.match(regex)) or syntax.ignores_case(regex):
        return None
    depth, end = 1, 0
    for token in _BRACKET_OR_BAR.finditer(regex, found.end()):
        depth += {"(": 1, ")": -1}.get(token[1], 0)
        if token[1] == "|" and depth <= 0:
            return None
        end = end or token.end() * (depth == 0)
    if not end or regex[end : end + 1] in ("*", "+", "?", "{"):
        return None
    return f"^{found[1] or ''}{found[2]}{regex[end:]}", f"^{found[2]}(?:{regex[found.end() : end]}"


def _plain_shape(regex: str) -> Shape:
    try:
        tree = syntax.parse(regex)
    except syntax.TooDeep:
        return Shape((), is_exact=False)
    flags = "(?i)" * syntax.ignores_case(regex)
    branches = []
    for branch in tree.branches:
        is_anchored = bool(branch) and isinstance(branch[0], syntax.Atom) and branch[0].text in ("^", r"\A")
        branches.append((ANYTHING,) * (not is_anchored) + _term(branch, flags))
    term = branches[0] if len(branches) == 1 else (_Choice(tuple(branches)),)
    is_exact = not _INEXACT.search(re.sub(r"\\[^0-9A-Za-z]", "_", regex))
    tail = term[1:] if term and isinstance(term[0], str) else term
    return Shape(term, is_exact and _is_simple(tail))


@lru_cache(maxsize=1024)
def _is_simple(term: Term) -> bool:
    return sum(1 for _ in islice(witnesses([term]), MOST_STEPS_ALONE)) < MOST_STEPS_ALONE


def _term(nodes: Iterable[syntax.Node], flags: str) -> Term:
    term: list[str | _Class | _Choice | _Repeat | None] = []
    for part in (part for node in nodes for part in _parts(node, flags)):
        if isinstance(part, str) and term and isinstance(term[-1], str):
            term[-1] += part
        else:
            term.append(part)
    return tuple(term)


def _parts(node: syntax.Node, flags: str) -> Term:
    if isinstance(node, syntax.Repeat):
        return () if node.high == 0 else (_Repeat(_parts(node.body, flags), node.low, node.high),)
    if isinstance(node, syntax.Group):
        branches = tuple(_term(branch, flags) for branch in node.branches)
        return branches[0] if len(branches) == 1 else (_Choice(branches),)
    if node.text in ("^", r"\A", r"\b", r"\B"):
        return ()
    if node.text in ("$", r"\z", r"\Z"):
        return (None,)
    if found := _LITERAL.fullmatch(node.text):
        character = chr(int(found[1], 16)) if found[1] else found[2] or found[3]
        if not (flags and character.isalpha()):
            return (character,)
    return (_Class(flags + node.text),)


def witnesses(terms: Sequence[Term], *, paths: bool = False) -> Iterator[str | None]:
    """Yields for each small step of the search, of which there may be no end: a witness, or else None.

    With `paths`, only texts that a normalised path can be.
    """
    start = frozenset(enumerate(terms)), frozenset[int](), False
    waiting, seen = deque([("", start)]), {start}
    known: set[frozenset[int]] = set()
    while waiting:
        text, (live, matched, _) = waiting.popleft()
        moves, work = [], 0
        for number, term in live:
            moves.append((number, found := _moves(term)))
            whole, work = divmod(work + found.branches, _BRANCHES_IN_A_STEP)
            # Past the limit some moves are missing, and to end would be to say that none is.
            yield from repeat(None) if found.branches >= _MOST_BRANCHES else repeat(None, whole)
        matched = matched.union(number for number, each in moves if each.matches)
        matching = matched.union(number for number, each in moves if each.matches_at_end)
        is_new = bool(text) and matching not in known and not (paths and text.endswith(("/.", "/..")))
        if is_new:
            known.add(matching)
        yield text if is_new else None
        steps = [(number, step) for number, each in moves if number not in matched for step in each.steps]
        for character, following in _successors(steps, "/" if paths and not text else ""):
            if paths and character == "/" and text.endswith(("/", "/.", "/..")):
                continue
            state = frozenset(following), matched, character == "/" or (paths and character == ".")
            if state not in seen or not text:
                seen.add(state)
                waiting.append((text + character, state))


def _successors(
    steps: Iterable[tuple[int, tuple[str | _Class, Term]]], only: str
) -> Iterator[tuple[str, list[tuple[int, Term]]]]:
    by_character: defaultdict[str, list[tuple[int, Term]]] = defaultdict(list)
    by_class: defaultdict[_Class, list[tuple[int, Term]]] = defaultdict(list)
    for number, (atom, rest) in steps:
        (by_character[atom] if isinstance(atom, str) else by_class[atom]).append((number, rest))
    others = (
        next((each for each in group if each not in by_character), "")
        for group in _partition(frozenset(by_class))
    )
    for character in only or (*filter(None, others), *sorted(by_character)):
        members = (each for atom, rests in by_class.items() if _holds(atom, character) for each in rests)
        yield character, [*by_character.get(character, ()), *members]


@lru_cache(maxsize=1024)
def _partition(classes: frozenset[_Class]) -> list[str]:
    """The characters, in groups that these classes cannot tell apart."""
    groups: defaultdict[tuple[bool, ...], str] = defaultdict(str)
    for character in _ALPHABET:
        groups[tuple(_holds(each, character) for each in classes)] += character
    return list(groups.values())


@lru_cache(maxsize=16384)
def _holds(atom: _Class, character: str) -> bool:
    try:
        return pcre2.compile(atom.text, jit=False).match(character) is not None
    except pcre2.LibraryError:
        return False


def _moves(term: Term) -> _Moves:
    if term and isinstance(text := term[0], str):
        return _Moves(((text[0], (text[1:], *term[1:]) if text[1:] else term[1:]),), False, False)
    return _branching_moves(term)


@lru_cache(maxsize=4096)
def _branching_moves(start: Term) -> _Moves:
    steps: list[tuple[str | _Class, Term]] = []
    ends, waiting, seen = set(), [(start, False)], set[tuple[Term, bool]]()
    # A body that may be empty, repeated a million times, would take as many rounds.
    while waiting and len(seen) < _MOST_BRANCHES:
        if (state := waiting.pop()) in seen:
            continue
        seen.add(state)
        term, at_end = state
        if not term:
            ends.add(at_end)
            continue
        first, rest = term[0], term[1:]
        if first is None:
            waiting.append((rest, True))
        elif isinstance(first, _Choice):
            waiting += ((branch + rest, at_end) for branch in first.branches)
        elif isinstance(first, _Repeat):
            if not first.low:
                waiting.append((rest, at_end))
            again = _Repeat(first.body, max(first.low - 1, 0), first.high and first.high - 1)
            waiting.append((first.body + (again,) * (again.high != 0) + rest, at_end))
        elif not at_end:
            steps += _moves(term).steps if isinstance(first, str) else [(first, rest)]
    return _Moves(tuple(steps), False in ends, bool(ends), len(seen))
