"""How much memory a regex takes once compiled, and a cheaper spelling of Unicode classes.

The figures are bytes of resident memory, measured on each engine and rounded up. Time follows them: Rust's
regex builds about 100 MB a second, and Kong builds every regex anew for each config.
"""

import re
from typing import Literal

from controlplane.model.regexes.syntax import ESCAPE, Atom, Group, Node, atoms, ignores_case, parse

Engine = Literal["rust", "pcre", "go"]

_STEP = 64  # A character, a class of ASCII characters, or a fork.
# Rust's regex makes a class into an automaton over UTF-8, and Go's copies its table, for each repetition.
_ANY_CHARACTER = 1200
_RUST_CLASSES = {"w": 75_000, "p": 75_000, "d": 8000, "s": _ANY_CHARACTER}
_GO_PROPERTY = 10_000
_GO_RANGE = 16
_LAST_CODE_POINT = 0x10FFFF

_ESCAPE = re.compile(ESCAPE, re.DOTALL)
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]|\\(?:[uU]|x[{89A-Fa-f])")
_RANGE = re.compile(rf"({ESCAPE}|.)(?:-({ESCAPE}|[^]]))?", re.DOTALL)
_ASCII = {
    r"\w": "[:word:]",
    r"\W": "[:^word:]",
    r"\d": "[:digit:]",
    r"\D": "[:^digit:]",
    r"\s": "[:space:]",
    r"\S": "[:^space:]",
}
_SMALL_PROPERTIES = (r"\pL", r"\p{L}", r"\pN", r"\p{N}")


def compiled_size(pattern: str, engine: Engine) -> int:
    """Raises `TooDeep`."""
    tree = parse(pattern, nested_classes=engine == "rust")
    folding = sum(map(_folding, atoms(tree))) if engine == "rust" and ignores_case(pattern) else 0
    return _size(tree, engine) + folding


def literal_size(characters: int) -> int:
    """Of a regex that matches just one text."""
    return _STEP * characters


def _size(node: Node, engine: Engine) -> int:
    if isinstance(node, Atom):
        return _atom_size(node.text, engine)
    if isinstance(node, Group):
        size = _STEP * len(node.branches)
        for branch in node.branches:
            for part in branch:
                size += _size(part, engine)
        return size
    # PCRE counts the repetitions of a character or class, and writes out only those of a group.
    copies = 1 if engine == "pcre" and isinstance(node.body, Atom) else max(node.low, node.high or 0, 1)
    return copies * _size(node.body, engine) + _STEP * max(copies - node.low, 1)


def _atom_size(text: str, engine: Engine) -> int:
    if engine == "pcre" or (len(text) == 1 and text != "."):
        return _STEP
    letters = [escape[1:2].lower() for escape in _ESCAPE.findall(text)]
    if engine == "go":
        return _STEP + _GO_RANGE * len(text) + _GO_PROPERTY * letters.count("p")
    size = _STEP + len(text) + sum(_RUST_CLASSES.get(letter, 0) for letter in letters)
    if text[0] == "[":
        size += _ANY_CHARACTER // 4 * len(_BEYOND_ASCII.findall(text))
    return size + (_ANY_CHARACTER if text == "." or "[^" in text or "[:^" in text else 0)


def _folding(atom: Atom) -> int:
    """To ignore case, Rust's regex visits each character of a class. That time is charged as memory."""
    if not atom.text.startswith(("[", r"\p", r"\P")):
        return 0
    visited = _LAST_CODE_POINT * (atom.text[1:].count("[^") + atom.text.count("[:^"))
    for first, last in _RANGE.findall(atom.text):
        if first[:2] in (r"\W", r"\D", r"\S", r"\P", r"\p") and first not in _SMALL_PROPERTIES:
            visited += _LAST_CODE_POINT
        elif last:
            visited += max(_code_point(last) - _code_point(first), 0)
    return visited // 2


def _code_point(text: str) -> int:
    digits = re.fullmatch(r"\\[xuU]\{?([0-9A-Fa-f]{1,8})\}?", text)
    return min(int(digits[1], 16), _LAST_CODE_POINT) if digits else ord(text[-1])


def with_ascii_classes(pattern: str) -> str:
    r"""For Rust's regex: `\w`, `\d` and `\s` as the other engines read them, which is alike for ASCII text.

    They take every other character too, so the regex matches all that it did before.
    """
    pieces: list[str] = []
    position = 0
    for text, start in atoms(parse(pattern, nested_classes=True)):
        spelt = _ESCAPE.sub(lambda escape: _ASCII.get(escape[0], escape[0]), text)
        if spelt != text:
            spelt = spelt if text[0] == "[" else f"[{spelt}]"
            pieces += pattern[position:start], rf"(?:{spelt}|[^\x00-\x7f])"
            position = start + len(text)
    return "".join(pieces) + pattern[position:]
