"""The shape of a regex, in what RE2, Rust's regex and PCRE have in common. The engines judge its validity."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

MAX_NESTING = 100

ESCAPE = r"\\(?:[pPxuU]\{[^{}]{0,64}\}|[pP].|x[0-9A-Fa-f]{2}|.|\Z)"
_QUOTATION = r"\\Q.*?(?:\\E|\Z)"
_BRACKET = r"\[\^?\]?(?:\[:\^?[a-z]{1,6}:\]|\\.|[^]])*+(?:\]|\Z)"
_TOKEN = re.compile(
    rf"""(?P<quotation>{_QUOTATION})
    |(?P<flags>\(\?[A-Za-z^-]*\)|\(\?\#[^)]*\)?)
    |(?P<open>\((?:\?(?:P?<\w+>|<?[=!]|[>|]|[A-Za-z^-]*:))?)
    |(?P<close>\))
    |(?P<bar>\|)
    |(?P<repeat>(?:[*+?]|\{{\s*(?P<low>[0-9]{{1,9}})\s*(?P<comma>,\s*(?P<high>[0-9]{{1,9}})?\s*)?\}})[?+]?)
    |(?P<atom>{ESCAPE}|{_BRACKET}|.)""",
    re.VERBOSE | re.DOTALL,
)
_IN_BRACKET = re.compile(r"\\.|\[\^?\]?|\]", re.DOTALL)
_NO_PARENTHESIS = re.compile(rf"{_QUOTATION}|\\.|{_BRACKET}|[^()\\[]+", re.DOTALL)
_CASE_FLAG = re.compile(r"\(\?[A-Za-z]*i")
# Where taking more in one place can match less, or the tokens above are misread: look-around, atomic groups,
# possessive repetition, references, verbs, free spacing, and classes inside classes.
_ORDER_MATTERS = re.compile(r"\(\?(?:[!=>(R0-9]|<[!=]|[A-Za-z]*x)|\(\*|[*+?}]\+|\\[1-9gk]|\[[^][]*\[(?!:)")
_SIGNS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


class Atom(NamedTuple):
    """A character, a class or an anchor, as written."""

    text: str
    start: int


class Group(NamedTuple):
    branches: list[list["Node"]]


class Repeat(NamedTuple):
    body: "Node"
    low: int
    high: int | None


Node = Atom | Group | Repeat


class TooDeep(Exception):
    pass


def parse(pattern: str, *, nested_classes: bool = False) -> Group:
    """In Rust alone a bracket inside a class opens another. Raises `TooDeep`."""
    groups, position, stacked = [Group([[]])], 0, 0
    while token := _TOKEN.match(pattern, position):
        kind, branch, position = token.lastgroup, groups[-1].branches[-1], token.end()
        stacked = stacked + 1 if kind == "repeat" else stacked if kind in ("close", "flags") else 0
        if len(groups) > MAX_NESTING or stacked > MAX_NESTING:
            raise TooDeep
        if kind == "open":
            branch.append(group := Group([[]]))
            groups.append(group)
        elif kind == "close" and len(groups) > 1:
            groups.pop()
        elif kind == "bar":
            groups[-1].branches.append([])
        elif kind == "repeat" and branch:
            branch[-1] = Repeat(branch[-1], *_bounds(token))
        elif kind == "quotation":
            branch += (Atom(re.escape(each), token.start()) for each in token[0][2:].removesuffix(r"\E"))
        elif kind == "atom":
            if nested_classes and token[0].startswith("["):
                position = _end_of_nested_class(pattern, token.start())
            branch.append(Atom(pattern[token.start() : position], token.start()))
    return groups[0]


def _bounds(token: re.Match[str]) -> tuple[int, int | None]:
    if not token["low"]:
        return _SIGNS[token[0][0]]
    low = int(token["low"])
    return low, int(token["high"]) if token["high"] else None if token["comma"] else low


def _end_of_nested_class(pattern: str, start: int) -> int:
    depth = 0
    for found in _IN_BRACKET.finditer(pattern, start):
        depth += {"[": 1, "]": -1}.get(found[0][0], 0)
        if not depth:
            return found.end()
    return len(pattern)


def atoms(node: Node) -> Iterator[Atom]:
    """In the order in which they are written."""
    waiting = [node]
    while waiting:
        match each := waiting.pop():
            case Atom():
                yield each
            case Repeat():
                waiting.append(each.body)
            case Group():
                waiting += reversed([part for branch in each.branches for part in branch])


def ignores_case(pattern: str) -> bool:
    """Anywhere in it."""
    return bool(_CASE_FLAG.search(pattern))


def wider(pattern: str) -> Iterator[str]:
    """Simpler patterns that match, from the start of a text, all that it does. The closest come first."""
    if _ORDER_MATTERS.search(pattern):
        return
    pieces: list[str] = []  # At the top level, each with its repetition.
    depth, has_branches = 0, False
    for token in _TOKEN.finditer(pattern):
        kind, text = token.lastgroup, token[0]
        if kind == "repeat" and token["low"]:
            text = "+" if int(token["low"]) else "*"
        if not pieces or (depth == 0 and kind != "repeat"):
            pieces.append("")
        pieces[-1] += text
        has_branches |= depth == 0 and kind == "bar"
        depth += {"open": 1, "close": -1}.get(kind or "", 0)
    if "".join(pieces) != pattern:
        yield "".join(pieces)
    kept = 0 if has_branches else len(pieces) - 1
    while kept > 1:
        yield "".join(pieces[:kept])
        kept -= 1 + kept // 8


def unbuilt(pattern: str) -> str:
    """The pattern taken no times, which an engine checks as it would the pattern, and builds nothing for."""
    depths = [0, *accumulate(1 if each == "(" else -1 for each in _NO_PARENTHESIS.sub("", pattern))]
    # What would close or swallow the added bracket is left for the engine to complain of.
    is_open_ended = (len(pattern) - len(pattern.rstrip("\\"))) % 2 or pattern.rfind(r"\Q") > pattern.rfind(
        r"\E"
    )
    return pattern if min(depths) < 0 or is_open_ended else f"(?:{pattern}){{0}}"
