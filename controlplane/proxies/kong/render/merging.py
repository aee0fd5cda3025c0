"""Which of the routes that share a name become one Kong route.

A Kong route has one priority, that of its lowest member (the floor). Another member may join only if
sinking to the floor takes it past no route that it shares requests with.
"""

from bisect import bisect_left
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from math import prod
from typing import cast

import orjson

from controlplane.model.routes import Match, Route
from controlplane.proxies.kong.render.context import Context
from controlplane.proxies.kong.render.filters import filters_of
from controlplane.proxies.kong.render.forwarding import replaced_bytes
from controlplane.proxies.kong.render.order import Entry

# The router evaluates an expression by recursion.
_MAX_MEMBERS = 200


def merge(context: Context, entries: Sequence[Entry]) -> list[list[Entry]]:
    """Each list is one Kong route, with its floor last. The first has the best claim to the name."""
    if len(entries) == 1:
        return [list(entries)]
    alike: dict[Hashable, list[Entry]] = {}
    for entry in sorted(entries, key=lambda entry: (_seniority(entry), entry)):
        alike.setdefault(_behaviour(context, entry), []).append(entry)
    return [members for candidates in alike.values() for members in _merge_alike(context, candidates)]


def _seniority(entry: Entry) -> list[str]:
    return [part for part in entry.route.precedence if isinstance(part, str)]


def _behaviour(context: Context, entry: Entry) -> Hashable:
    route = entry.route
    if not isinstance(route, Route):
        return entry
    match = route.match
    return (
        replace(route, origin=route.origin._replace(tags=()), match=Match(), precedence=()),
        orjson.dumps(filters_of(context.dialect, route)),
        replaced_bytes(route),
        entry.tier,
        match.schemes if route.handling.https_redirect_status else (),
        () if context.dialect.router == "expressions" else (match.methods, match.headers, match.snis),
    )


def _merge_alike(context: Context, candidates: list[Entry]) -> Iterator[list[Entry]]:
    if len(candidates) == 1:  # A stream route is always alone.
        yield candidates
        return
    *others, floor = sorted(candidates)
    members = _sink(context, others, floor)
    if len(members) > 1 and context.dialect.router != "expressions" and not _is_product(members):
        same = _parts(floor)[1:]
        members = _sink(context, [entry for entry in others if _parts(entry)[1:] == same], floor)
    yield members
    merged = set(members)
    yield from ([entry] for entry in others if entry not in merged)


def _sink(context: Context, others: list[Entry], floor: Entry) -> list[Entry]:
    members = {floor: None}
    for entry in reversed(others):
        if len(members) < _MAX_MEMBERS and all(each in members for each in _passed(context, entry, floor)):
            members[entry] = None
    return list(reversed(members))


def _passed(context: Context, entry: Entry, floor: Entry) -> Iterator[Entry]:
    """The rivals that `entry` would no longer be ordered against, were it given the floor's priority."""
    rivals = context.group(entry.group)
    position = bisect_left(rivals, entry)
    if entry.band != floor.band:
        lower = chain.from_iterable(map(context.group, entry.groups_down_to(floor)))
        passed = chain(islice(rivals, position + 1, None), lower)
        # A rival in the floor's own group that is below the floor stays below.
        return (each for each in passed if each.group != floor.group or each < floor)
    target = bisect_left(context.group(floor.group), floor)
    return (each for each in rivals[min(position, target) : max(position, target) + 1] if each is not entry)


def _parts(entry: Entry) -> tuple[Hashable, ...]:
    match = cast(Route, entry.route).match
    return match.path, match.host, match.schemes


def _is_product(members: list[Entry]) -> bool:
    """A traditional route matches every combination of its paths, hosts and schemes."""
    combinations = set(map(_parts, members))
    return len(combinations) == prod(len(set(values)) for values in zip(*combinations, strict=True))
