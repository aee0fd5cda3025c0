"""Texts that a regex matches, for examples and for telling which regexes cannot meet."""

import re
import string
from functools import lru_cache
from typing import Any

import re2

from controlplane.model.regexes.syntax import Atom, Group, Node, Repeat, TooDeep, parse

_LONGEST = 256
_CANDIDATES = "x1X" + string.ascii_letters + string.digits + string.punctuation + " "
_LITERAL = re.compile(r"[^\\.^$\[\](){}*+?|]|\\[!-/:;=?@\[-`{-~]")
_LOOSE_FLAG = re.compile(r"\(\?[A-Za-z]*[ix]")


def finds(pattern: str, text: str) -> bool | None:
    """None where only PCRE can run it. RE2 cannot be made to backtrack and so to stall the controller."""
    compiled = _compile(pattern)
    return None if compiled is None else bool(compiled.search(text))


@lru_cache(maxsize=4096)
def fixed_start(pattern: str) -> str:
    """What every text starts with that the pattern matches from its start."""
    branches = _parsed(pattern.removeprefix("^")).branches
    if len(branches) > 1 or _LOOSE_FLAG.search(pattern):
        return ""
    start = ""
    for node in branches[0]:
        if not isinstance(node, Atom) or not _LITERAL.fullmatch(node.text):
            break
        start += node.text[-1]
    return start


@lru_cache(maxsize=1024)
def sample(pattern: str) -> str:
    """A short text that the pattern is likely to match. Check it with `finds`."""
    return _text(_parsed(pattern))


def _parsed(pattern: str) -> Group:
    try:
        return parse(pattern)
    except TooDeep:
        return Group([[]])


def _text(node: Node) -> str:
    match node:
        case Group():
            return "".join(map(_text, node.branches[0]))[:_LONGEST]
        case Repeat():
            return (_text(node.body) * min(node.low, _LONGEST))[:_LONGEST]
    if _LITERAL.fullmatch(node.text):
        return node.text[-1]
    # An anchor takes no character, and so finds none.
    return next((each for each in _CANDIDATES if finds(f"^(?:{node.text})$", each)), "")


@lru_cache(maxsize=1024)
def _compile(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error:
        return None
