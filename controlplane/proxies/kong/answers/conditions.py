"""What a route asks of a request, from its expression or from its traditional fields."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import product
from math import prod
from typing import Any, NamedTuple

import pcre2
import re2

from controlplane.model.regexes.witnesses import ANYTHING, Shape, shape_of

HOST, PATH, METHOD = "http.host", "http.path", "http.method"
SCHEME, SNI, PORT, CLIENT_PORT = "net.protocol", "tls.sni", "net.dst.port", "net.src.port"
HEADERS, QUERIES = "http.headers.", "http.queries."
MOST_CLAUSES, MOST_NESTING = 4096, 32
# Far below Kong's limit, since a regex is tried on thousands of examples, all of them short.
_MATCH_LIMIT = 5000

Request = Mapping[str, Any]  # By field.

_TOKEN = re.compile(
    r"""r\#"(?P<raw>.*?)"\#
    |"(?P<text>(?:[^"\\]|\\.)*+)"
    |(?P<word>[\w.:/-]+|&&|\|\||[=!^<>]=|=\^|\S)""",
    re.DOTALL | re.VERBOSE,
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_ON_TEXT: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "^=": str.startswith,
    "=^": str.endswith,
    "contains": operator.contains,
}
_ON_NUMBERS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_OPERATORS = _ON_TEXT | _ON_NUMBERS
_QUIET = re2.Options()
_QUIET.log_errors, _QUIET.max_mem = False, 2**20


class NotUnderstood(Exception):
    pass


class Predicate(NamedTuple):
    field: str
    operator: str
    value: Any
    lower: bool = False
    negated: bool = False

    def passes(self, request: Request) -> bool:
        """Raises `NotUnderstood` for a regex that cannot be run."""
        if (given := request.get(self.field)) is None:
            return self.negated
        if self.lower:
            given = given.lower()
        if self.operator == "~":
            return (search(self.value, given) is None) == self.negated
        return _OPERATORS[self.operator](given, self.value) != self.negated

    @property
    def shape(self) -> Shape:
        if self.operator == "~":
            return shape_of(self.value)
        start = (ANYTHING,) * (self.operator in ("=^", "contains"))
        end = (None,) * (self.operator in ("==", "!=", "=^"))
        return Shape((*start, *filter(None, [self.value]), *end), is_exact=True)


Condition = tuple[Predicate, ...]  # On one field. Any of them is enough.
Clause = tuple[Condition, ...]  # All of them are needed.


def meets(request: Request, clause: Clause) -> bool:
    for condition in clause:
        for test in condition:
            if test.passes(request):
                break
        else:
            return False
    return True


@lru_cache(maxsize=4096)
def search(regex: str, text: str) -> Any:
    """RE2 takes linear time. What only PCRE can run is run under a limit."""
    try:
        return _compiled(regex).search(text)
    except pcre2.LibraryError:
        raise NotUnderstood("a regex that cannot be run, or takes too long") from None


@lru_cache(maxsize=512)
def _compiled(regex: str) -> Any:
    try:
        return re2.compile(re.sub(r"(?<!\\)\(\?#[^)]*\)", "", regex), _QUIET)
    except re2.error:
        return pcre2.compile(f"(*LIMIT_MATCH={_MATCH_LIMIT}){regex}", jit=False)


def any_of(*choices: list[Clause]) -> list[Clause]:
    clauses = [clause for choice in choices for clause in choice]
    if all(len(clause) == 1 for clause in clauses) and len({clause[0][0].field for clause in clauses}) == 1:
        return [(tuple(test for clause in clauses for test in clause[0]),)]
    return clauses


def all_of(*parts: list[Clause]) -> list[Clause]:
    if prod(map(len, parts)) > MOST_CLAUSES:
        raise NotUnderstood("an expression with too many alternatives")
    return [sum(chosen, ()) for chosen in product(*parts)]


def one_of(*tests: Predicate) -> list[Clause]:
    """With no tests, it asks nothing."""
    return [(tests,) if tests else ()]


def parse(expression: str) -> list[Clause]:
    """Any one of the clauses is enough. Raises `NotUnderstood`."""
    parser = _Parser(expression)
    clauses = parser.conjunction(negated=False, depth=0)
    parser.expect("")
    return clauses


class _Text(str):
    """A string in an expression, as opposed to a word of the language."""


class _Parser:
    """Of the expressions router's language, in which `||` binds tighter than `&&`."""

    def __init__(self, expression: str) -> None:
        self._tokens = [*_tokens(expression), ""][::-1]

    def conjunction(self, negated: bool, depth: int) -> list[Clause]:
        if depth > MOST_NESTING:
            raise NotUnderstood("an expression that is nested too deep")
        parts: list[list[Clause]] = []
        while not parts or self._takes("&&"):
            choices = [self._term(negated, depth)]
            while self._takes("||"):
                choices.append(self._term(negated, depth))
            parts.append(choices[0] if len(choices) == 1 else (all_of if negated else any_of)(*choices))
        return parts[0] if len(parts) == 1 else (any_of if negated else all_of)(*parts)

    def expect(self, word: str) -> None:
        if not self._takes(word):
            raise NotUnderstood("an expression that cannot be parsed")

    def _term(self, negated: bool, depth: int) -> list[Clause]:
        if is_not := self._takes("!"):
            self.expect("(")
        if not (is_not or self._takes("(")):
            return one_of(self._test(negated))
        clauses = self.conjunction(negated != is_not, depth + 1)
        self.expect(")")
        return clauses

    def _test(self, negated: bool) -> Predicate:
        names = [self._next()]
        while self._takes("("):
            names.append(self._next())
        *functions, field = names
        for _ in functions:
            self.expect(")")
        comparison, value = self._next(), self._next()
        field = PORT if field == "net.port" else field
        is_on_port = field == PORT or (field, comparison, value) == (CLIENT_PORT, ">=", "0")
        if is_on_port and comparison in _ON_NUMBERS and re.fullmatch("0|[1-9][0-9]{0,5}", value):
            return Predicate(field, comparison, int(value), negated=negated)
        is_known = field in (HOST, PATH, METHOD, SCHEME, SNI) or field.startswith((HEADERS, QUERIES))
        if is_known and isinstance(value, _Text) and comparison in (*_ON_TEXT, "~"):
            return Predicate(field, comparison, str(value), "lower" in functions, negated)
        raise NotUnderstood("a kind of match that is not modelled, such as one on an address")

    def _takes(self, word: str) -> bool:
        is_next = self._tokens[-1:] == [word] and not isinstance(self._tokens[-1], _Text)
        del self._tokens[len(self._tokens) - is_next :]
        return is_next

    def _next(self) -> str:
        if len(self._tokens) < 2:
            raise NotUnderstood("an expression that cannot be parsed")
        return self._tokens.pop()


def _tokens(expression: str) -> Iterator[str]:
    for token in _TOKEN.finditer(expression):
        if token.lastgroup == "text":
            yield _Text(re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token["text"]))
        else:
            yield token["word"] or _Text(token["raw"])
