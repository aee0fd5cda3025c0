"""Asks two gateways the same requests, and says how the answers differ."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import product
from typing import NamedTuple

from controlplane.model.dialect import Dialect
from controlplane.proxies.comparison import Absence, Aspect, Change, Comparison
from controlplane.proxies.kong.answers import conditions as c
from controlplane.proxies.kong.answers.backends import NOWHERE
from controlplane.proxies.kong.answers.conditions import Request
from controlplane.proxies.kong.answers.config import Route
from controlplane.proxies.kong.answers.examples import STRANGE_PORT, Examples, example_of
from controlplane.proxies.kong.answers.gateway import CLOSED, NOT_FOUND, Answer, Gateway
from controlplane.proxies.kong.answers.plugins import HTTPS_ONLY, Applied
from controlplane.proxies.kong.answers.routers import Entry
from controlplane.resources.base import Key


class _Aspect(NamedTuple):
    name: Aspect
    now: object
    then: object
    others: tuple[Key, ...] = ()
    opens: bool = False


def compare_answers(held: Gateway, ours: Gateway, dialect: Dialect, into: Comparison) -> Iterator[None]:
    examples, changes = Examples((held, ours), dialect), _Changes(ours, into)
    for trial in examples.trials():
        if trial:
            request, (before, after) = trial
            into.requests += 1
            changes.note(request, held.answers(request, before), ours.answers(request, after))
        yield
    yield from _unknowns(held, ours, examples.uncovered, into)


class _Changes:
    def __init__(self, ours: Gateway, into: Comparison) -> None:
        self._into = into
        self._served = {route.owner for route in ours.config.routes.values()}
        self._seen: set[Hashable] = set()
        # For a counter of either side, the other side's, and a request that both count.
        self._counterparts: dict[tuple[bool, Applied, str], tuple[str, Request, Key | None]] = {}

    def note(self, request: Request, now: list[Answer], then: list[Answer]) -> None:
        """Each list has every answer that chance may give."""
        for after in then:
            before, aspects = min(((each, list(_aspects(each, after))) for each in now), key=_distance)
            # Chance may have given the request a guard, and would no longer.
            if len(now) > 1 and not _is_protected(before):
                for other in now:
                    if not any(_loses_nothing(other, each) for each in then if each is not after):
                        lost = (each for each in _aspects(other, after) if each.opens)
                        self._add(request, other, after, map(_by_chance, lost))
            self._add(request, before, after, aspects)
            if request[c.PORT] != STRANGE_PORT and len(now) == len(then) == 1:
                self._note_absences(before, after)
                self._note_counters(request, before, after)
        # Even a tie that both sides have may fall the other way.
        for before, after in product(now, then) if len(now) > 1 else ():
            if any(_aspects(before, after)):
                self._add(
                    request, before, after, [_by_chance(_Aspect("unknown", _whole(before), _whole(after)))]
                )

    def _add(self, request: Request, before: Answer, after: Answer, aspects: Iterable[_Aspect]) -> None:
        for name, now, then, others, opens in aspects:
            # No client names a port that it did not dial, unless to get round a guard.
            if request[c.PORT] == STRANGE_PORT and c.HOST in request and not opens:
                continue
            if (
                key := (name, before.owner, after.owner, before.status, after.status, others, opens)
            ) not in self._seen:
                self._seen.add(key)
                example = example_of(request)
                change = Change(name, str(now), str(then), example, before.owner, after.owner, others, opens)
                self._into.changes.append(change)

    def _note_absences(self, before: Answer, after: Answer) -> None:
        owner = before.owner
        if not (owner and before.route) or (before.status and not before.location):
            return
        is_refused = after.status in (NOT_FOUND, CLOSED) or (
            after.route and after.route.is_grpc and after.status == 503
        )
        if is_refused or owner not in self._served:
            may_be_meant = owner in self._served or not is_refused
            self._into.absences.add(Absence(owner, f"route {before.route.name}", may_be_meant))
        elif owner == after.owner and not after.status:
            kept = {each.owner for each in after.plugins}
            for plugin in before.plugins - after.plugins:
                if plugin.owner and plugin.owner not in kept and plugin.owner.kind.endswith("Plugin"):
                    self._into.absences.add(Absence(plugin.owner, f"plugin {plugin.name}", may_be_meant=True))

    def _note_counters(self, request: Request, before: Answer, after: Answer) -> None:
        for old in (each for each in before.plugins if each.counts and each in after.plugins):
            (new,) = (each for each in after.plugins if each == old)
            for is_held, own, other in ((True, old, new), (False, new, old)):
                first = self._counterparts.setdefault(
                    (is_held, own, own.scope), (other.scope, request, before.owner)
                )
                if first[0] != other.scope:
                    texts = [
                        f"{old} counts it {how} {example_of(first[1])}" for how in ("with", "apart from")
                    ]
                    now, then = texts if is_held else reversed(texts)
                    self._add(
                        request, before, after, [_Aspect("counter", now, then, _keys([old.owner, first[2]]))]
                    )


def _whole(answer: Answer) -> str:
    guards = ", ".join(sorted(each.name for each in answer.guards))
    route = f" by route {answer.route.name}" if answer.route else ""
    return f"{answer}{route}" + f", behind {guards}" * bool(guards)


def _by_chance(aspect: _Aspect) -> _Aspect:
    return aspect._replace(now=f"left to chance, and may be: {aspect.now}")


def _distance(pair: tuple[Answer, list[_Aspect]]) -> tuple[bool, int, bool]:
    before, aspects = pair
    return any(each.opens for each in aspects), len(aspects), not _is_protected(before)


def _is_protected(answer: Answer) -> bool:
    return bool(answer.guards) or answer.backend.tls.is_used


def _loses_nothing(before: Answer, after: Answer) -> bool:
    return not any(each.opens for each in _aspects(before, after))


def _aspects(before: Answer, after: Answer) -> Iterator[_Aspect]:
    is_proxied = not after.status
    is_alike = (before.status, before.failing_share) == (after.status, after.failing_share)
    if before.plugins != after.plugins:
        now, then = before.guards, after.guards
        # Between two answers of Kong's own, the status and the location say whether HTTPS is demanded.
        differing = now ^ then if is_proxied else (now ^ then) - {HTTPS_ONLY}
        if differing and (is_alike or is_proxied or (before.location and after.location)):
            yield _Aspect("guard", *_listed(now, then), _owners(differing), is_proxied and bool(now - then))
        now, then = set(before.plugins - now), set(after.plugins - then)
        if now != then and is_alike:
            yield _Aspect("plugin", *_listed(now - then, then - now), _owners(now ^ then))
    if not is_alike or before.location != after.location:
        yield _Aspect("redirect" if before.location or after.location else "match", before, after)
    if before.status or after.status:
        return
    old, new = before.backend, after.backend
    if not old.is_like(new):
        yield _Aspect("backend", old, new)
    if old.tls != new.tls:
        yield _Aspect("tls", old.tls, new.tls, opens=old.tls.exceeds(new.tls) and new is not NOWHERE)
    if old.timeouts != new.timeouts and old.timeouts and new.timeouts:
        yield _Aspect("timeouts", old.timeouts, new.timeouts)
    sent: tuple[Aspect, ...] = ("path", "host")
    for name, first, second in zip(sent, (before.path, before.host), (after.path, after.host), strict=True):
        if first != second:
            aspect = name if first.is_known and second.is_known else "unknown"
            yield _Aspect(aspect, first, second, _keys([first.set_by, second.set_by]))


def _listed(now: set[Applied], then: set[Applied]) -> tuple[str, str]:
    first, second = (", ".join(sorted(map(str, each))) or "none" for each in (now, then))
    return first, f"{second}, with another config" if first == second else second


def _owners(plugins: Iterable[Applied]) -> tuple[Key, ...]:
    return _keys(each.owner for each in plugins)


def _keys(keys: Iterable[Key | None]) -> tuple[Key, ...]:
    return tuple(sorted({each for each in keys if each}))


def _unknowns(held: Gateway, ours: Gateway, uncovered: dict[Route, str], into: Comparison) -> Iterator[None]:
    """Such a route may hide the loss of a guard, unless none is near it or both sides are alike there."""
    sides = (held, ours)
    for gateway in sides:
        uncovered = uncovered | gateway.http.not_understood | gateway.stream.not_understood
    if not uncovered:
        return
    by_host: dict[str, tuple[set[Hashable], set[Hashable]]] = {}
    protected: set[str] = set()
    hosts_of: dict[Route, set[str]] = {}
    for side, gateway in enumerate(sides):
        entries: dict[Route, list[Entry]] = {}
        for entry in gateway.http.entries + gateway.stream.entries:
            entries.setdefault(entry.route, []).append(entry)
        for route in (each for each in gateway.config.routes.values() if not each.is_fleetgates):
            handling, own = gateway.handling(route), entries.get(route, [])
            guards = frozenset(each for each in handling.plugins if each.is_guard)
            ways = frozenset((frozenset(map(frozenset, each.clause)), each.most[:-1]) for each in own)
            unread = (
                (route.expression, route.priority, repr(route.sources), repr(route.destinations))
                if not own
                else ()
            )
            hosts_of[route] = {key for entry in own for key in entry.host_keys} or {""}
            for host in hosts_of[route]:
                by_host.setdefault(host, (set(), set()))[side].add(
                    (ways, unread, route.protocols, guards, handling.backend.tls)
                )
                if not side and (guards or handling.backend.tls.is_used or "http" not in route.protocols):
                    protected.add(host)
            yield
    differing = {host for host, (before, after) in by_host.items() if before != after}
    found: dict[tuple[Key | None, str], Change] = {}
    for route, cause in uncovered.items():
        own_hosts = hosts_of.get(route, set())
        opens = all(any(_overlap(a, b) for a in own_hosts for b in hosts) for hosts in (protected, differing))
        is_held = held.config.routes.get(route.id) is route
        text = f"route {route.name or route.id} cannot be followed: {cause}"
        source, heir = (route.owner, None) if is_held else (None, route.owner)
        change = Change("unknown", text, "unknown", None, source, heir, opens=opens)
        if opens > found.setdefault((route.owner, cause), change).opens:
            found[route.owner, cause] = change
        yield
    into.changes += found.values()


def _overlap(first: str, second: str) -> bool:
    """Of two keys of hosts."""
    shorter, longer = sorted((first, second), key=len)
    return shorter == longer or (shorter[:1] in ("", ".") and longer.endswith(shorter))
