"""The routes of one name as one Kong route. It is split only where they cannot be served alike."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import orjson

from controlplane.model.ids import entity_id
from controlplane.model.routes import Host, Match
from controlplane.proxies.kong.render.context import Context, Item
from controlplane.proxies.kong.render.forwarding import replaced_bytes
from controlplane.proxies.kong.render.kic import matches
from controlplane.proxies.kong.render.kic.filters import filters_of
from controlplane.proxies.kong.render.kic.order import KicEntry
from controlplane.proxies.kong.render.kic.overflow import overflows, rank_as_regex
from controlplane.proxies.kong.render.routes import common_fields, free_name, plugins_of


def route_items(context: Context, entries: Sequence[KicEntry], taken: set[str]) -> Iterator[Item]:
    for entry in entries:
        entry.kong_id = ""
    alike: dict[Hashable, list[KicEntry]] = {}
    for entry in sorted(entries, key=_claim_to_name):
        alike.setdefault(_behaviour(context, entry) if len(entries) > 1 else (), []).append(entry)
    for members in (part for each in alike.values() for part in _with_same_paths(each)):
        name = free_name(members[0].route, taken)
        taken.add(name)
        if not (context.dialect.router == "traditional_compatible" and _gives_way(context, members)):
            yield from _items(context, name, members)


def _claim_to_name(entry: KicEntry) -> tuple[object, ...]:
    """The older object, and in it the order in which the paths are written."""
    return entry.route.precedence[2:], entry


def _behaviour(context: Context, entry: KicEntry) -> Hashable:
    route = entry.route
    conditions = replace(route.match, host=None, path=Match().path)
    return (
        replace(route, origin=route.origin._replace(tags=()), match=conditions, precedence=(), kic=None),
        entry.form.priority,
        rank_as_regex(context, route, entry.form),
        orjson.dumps(filters_of(context.dialect, route)),
        replaced_bytes(route),
    )


def _with_same_paths(entries: list[KicEntry]) -> Iterable[list[KicEntry]]:
    """A Kong route has each of its paths on each of its hosts."""
    by_host: dict[Host | None, list[KicEntry]] = {}
    for entry in entries:
        by_host.setdefault(entry.route.match.host, []).append(entry)
    parts: dict[Hashable, list[KicEntry]] = {}
    for own in by_host.values():
        parts.setdefault(frozenset(entry.form.paths for entry in own), []).extend(own)
    return parts.values()


def _gives_way(context: Context, members: list[KicEntry]) -> bool:
    """This router has no number to break a tie with, so an open route that guarded ones repeat is left out.

    It goes whole or not at all. Without one of its paths, Kong would give the rest other ids and so other
    luck in their own ties, perhaps against a guard.
    """
    return not members[0].form.guarded and all(
        any(rival.form.guarded for rival in cast(Sequence[KicEntry], context.group(entry.group)))
        for entry in members
    )


def _items(context: Context, name: str, members: list[KicEntry]) -> Iterator[Item]:
    """A route's last field is its place in the order, if it has one, so it can be renumbered."""
    dialect, first = context.dialect, members[0]
    routes = [member.route for member in members]
    fields: dict[str, Any] = common_fields(context, name, routes)
    if dialect.router == "expressions":
        fields["expression"] = matches.expression(routes)
    else:
        fields |= matches.traditional_fields(dialect, routes)
        if (rank := rank_as_regex(context, first.route, first.form)) is not None:
            fields |= {"paths": matches.as_regexes(fields.get("paths", ["/"])), "regex_priority": rank}
        elif "hosts" not in fields and overflows(dialect, first.route, first.form):
            fields["hosts"] = []
    if dialect.router != "traditional_compatible":
        first.kong_id = entity_id("routes", name)
        fields["priority" if dialect.router == "expressions" else "created_at"] = first.priority(dialect)
    yield Item("routes", fields)
    yield from plugins_of(context, name, first.route, filters_of(dialect, first.route))
