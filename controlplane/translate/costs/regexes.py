"""What an object's regexes will cost a proxy, and a cheaper spelling for the dear ones."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from controlplane.model.entity import Entity
from controlplane.model.lowering import Capabilities
from controlplane.model.regexes.backtracking import find_overrun
from controlplane.model.regexes.samples import fixed_start
from controlplane.model.regexes.size import (
    compiled_size,
    literal_size,
    with_ascii_classes,
)
from controlplane.model.regexes.syntax import MAX_NESTING, TooDeep, wider
from controlplane.model.routes import FieldMatch, Route
from controlplane.translate.core.outcome import Placement
from controlplane.translate.core.values import quoted
from controlplane.translate.core.view import Steps, View
from controlplane.translate.costs.limits import KIB, Limits, in_units

FREE_TEXT = 128  # Characters of a route's literal conditions. The limits on routes cover that much.
_KEPT_AS_WRITTEN = 256 * KIB
# For the regexes of an object's closed routes, and the least that looking at one takes of that.
_FOR_CLOSING, _LEAST_CHARGE = 1024 * KIB, 4 * KIB
# Time is charged as memory, at the rate at which Rust's regex builds: that of reading a long regex here,
# and the steps that PCRE takes when it is tried.
_FREE_CHARACTERS, _CHARACTER, _STEPS_IN_A_BYTE = 64, 256, 4
# Caddy holds the old config's regexes while it compiles the new one's, and Go frees them late.
_GO_COPIES = 2
_LONGEST_READ = 16 * KIB  # Characters, in one step of the event loop.
_SPECIAL = re.compile(r"[\\.^$*+?()\[\]{}|]")


class _Regex(NamedTuple):
    pattern: str
    is_path: bool


class _Price(NamedTuple):
    spelling: str
    size: int
    trials: int = 0
    fault: str = ""


class Priced(NamedTuple):
    placements: tuple[Placement, ...]
    bytes: int  # Counting stops once this is past the limit for a namespace.
    faults: dict[_Regex, str]

    def fault_of(self, route: Route) -> str | None:
        return next(filter(None, map(self.faults.get, _regexes_of(route))), None) if self.faults else None


NO_REGEXES = Priced((), 0, {})


def priced(view: View, placements: tuple[Placement, ...]) -> Steps[Priced]:
    """A proxy compiles a regex once for each route that has it."""
    limits, capabilities = view.options.limits, view.capabilities
    routes = [each for placement in placements for each in placement.entities if isinstance(each, Route)]
    total = _literals(routes) if capabilities.matches_text_by_regex else 0
    if not (regexes := [regex for route in routes for regex in _regexes_of(route)]):
        return Priced(placements, total, {})
    copies = Counter(regexes)
    total += sum(_reading(regex.pattern) for regex in copies)
    spellings, faults = {}, {}
    for regex, count in copies.items():
        if total > limits.for_a_namespace.regex_bytes:
            break
        price = _price(regex, capabilities, limits)
        total += price.trials
        if price.fault:
            faults[regex] = price.fault
        else:
            total += max(count * price.size - _reading(regex.pattern), 0)
            if price.spelling != regex.pattern:
                spellings[regex] = price.spelling
        yield
    if not spellings:
        return Priced(placements, total, faults)
    respelt = []
    for placement in placements:
        entities: list[Entity] = []
        for each in placement.entities:
            entities.append(_respelt(each, spellings) if isinstance(each, Route) else each)
            yield
        respelt.append(replace(placement, entities=tuple(entities)))
    return Priced(tuple(respelt), total, faults)


def small_regexes(view: View) -> Callable[[Route], Route]:
    """Gives an object's closed routes path regexes that cost little, when it is not to have its own.

    Each takes all that the written one would and ranks as it does, so no request falls to an open route.
    """
    left = [_FOR_CLOSING, _FOR_CLOSING]  # Apart, or stand-ins would crowd out what can be kept as written.

    def affordable(pattern: str) -> str:
        for purse, candidates in enumerate(((pattern,), wider(pattern))):
            for each in candidates if left[purse] > 0 else ():
                price = _price(_Regex(each, True), view.capabilities, view.options.limits)
                left[purse] -= max(_reading(each) + price.trials, _LEAST_CHARGE)
                if not price.fault and price.size <= min(left[purse], _KEPT_AS_WRITTEN):
                    left[purse] -= price.size
                    return price.spelling
                if left[purse] <= 0:
                    break
        return literal_regex(start_of_regex(pattern))

    return lambda route: _with_path_regexes(route, affordable)


def start_of_regex(pattern: str) -> str:
    if len(pattern) > _LONGEST_READ:
        return "/"
    return fixed_start(pattern)[:FREE_TEXT].partition("%")[0] or "/"


def literal_regex(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)


def _with_path_regexes(route: Route, spell: Callable[[str], str]) -> Route:
    return _respelt(route, {each: spell(each.pattern) for each in _regexes_of(route) if each.is_path})


def has_free_conditions(route: Route) -> bool:
    """Whether the route's conditions, its path aside, take nothing from its namespace's share."""
    fields = (*route.match.headers, *route.match.query)
    if len(fields) + len(names := (*route.match.snis, *route.match.methods)) > FREE_TEXT:
        return False
    return not any(each.regex for each in fields) and _text_of(fields, names) <= FREE_TEXT


def _regexes_of(route: Route) -> Iterator[_Regex]:
    match = route.match
    if match.path.type == "regex":
        written = [each.value for each in route.kic.paths if each.operator == "~"] if route.kic else ()
        yield from (_Regex(pattern, True) for pattern in written or (match.path.value,))
    if match.headers or match.query:
        for field in (*match.headers, *match.query):
            if field.regex:
                yield from (_Regex(pattern, False) for pattern in field.values)


def _literals(routes: list[Route]) -> int:
    characters, known = 0, dict[tuple[int, ...], int]()
    for match in (route.match for route in routes):
        if match.path.type != "regex":
            characters += max(len(match.path.value) - FREE_TEXT, 0)
        if match.headers or match.query or match.snis:
            if (shared := (id(match.headers), id(match.query), id(match.snis))) not in known:
                known[shared] = max(_text_of((*match.headers, *match.query), match.snis) - FREE_TEXT, 0)
            characters += known[shared]
    return literal_size(characters)


def _text_of(fields: tuple[FieldMatch, ...], names: tuple[str, ...]) -> int:
    return sum(map(len, names)) + sum(sum(map(len, each.values)) for each in fields if not each.regex)


def _reading(pattern: str) -> int:
    return _CHARACTER * max(len(pattern) - _FREE_CHARACTERS, 0)


@lru_cache(maxsize=8192)
def _price(regex: _Regex, capabilities: Capabilities, limits: Limits) -> _Price:
    engine, most_steps = capabilities.regex_engine, capabilities.shared_regex_steps
    spelling, subject = regex.pattern, f"regular expression {quoted(regex.pattern)}"
    flags = "" if regex.is_path else "(?i)"  # Some routers ignore the case of a header.
    try:
        size = compiled_size(flags + spelling, engine)
        if engine == "rust" and size > min(_KEPT_AS_WRITTEN, limits.regex_kibibytes * KIB):
            cheaper = with_ascii_classes(spelling)
            if cheaper != spelling and (less := compiled_size(flags + cheaper, engine)) < size:
                spelling, size = cheaper, less
    except TooDeep:
        return _Price(spelling, 0, fault=f"{subject} is nested more than {MAX_NESTING} deep")
    if fault := limits.excess("regex_kibibytes", in_units(size, KIB), f"{subject} compiles to {{}} KiB"):
        return _Price(spelling, size, fault=fault)
    if engine == "go":
        size *= _GO_COPIES
    if most_steps is None or not regex.is_path:
        return _Price(spelling, size)
    text, steps = find_overrun(spelling, most_steps)
    if text is not None:
        fault = (
            f"{subject} takes over {most_steps:,} steps on the path {quoted(text)}. That is the limit of "
            "the proxy's router, which would then fail requests for other hosts too: "
            "leave it only one way to match each text"
        )
    return _Price(spelling, size, steps // _STEPS_IN_A_BYTE, fault or "")


def _respelt(route: Route, spellings: dict[_Regex, str]) -> Route:
    """It keeps the rank of what was written."""

    def spelt(pattern: str, is_path: bool) -> str:
        return spellings.get(_Regex(pattern, is_path), pattern)

    def fields(given: tuple[FieldMatch, ...]) -> tuple[FieldMatch, ...]:
        return tuple(
            each._replace(values=tuple(spelt(value, False) for value in each.values)) if each.regex else each
            for each in given
        )

    match, form = route.match, route.kic
    if match.path.type == "regex":
        match = replace(match, path=match.path._replace(value=spelt(match.path.value, True)))
        if form:
            paths = (
                each._replace(value=spelt(each.value, True)) if each.operator == "~" else each
                for each in form.paths
            )
            form = form._replace(paths=tuple(paths))
    match = replace(match, headers=fields(match.headers), query=fields(match.query))
    return replace(route, match=match, kic=form)
