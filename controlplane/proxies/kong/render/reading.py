"""From a rendered config back to what it was rendered from."""

from collections import Counter
from typing import Any

import orjson

from controlplane.model.dialect import Dialect
from controlplane.model.routes import Route
from controlplane.proxies.kong.render import expressions, traditional
from controlplane.proxies.kong.render.context import Item

_ORDER_FIELDS = ("priority", "regex_priority", "created_at")


def items_of(body: bytes) -> dict[str, Item]:
    """By id, and without priorities, which move with other routes.

    A CA's owner chooses its id, and Kong lets that be the id of an entity of another type. Such an id names
    neither, so that one is never blamed for the other: both are filed under `qualified`.
    """
    sections = orjson.loads(body)
    del sections["_format_version"]
    for route in sections["routes"]:
        for name in _ORDER_FIELDS:
            route.pop(name, None)
    items = [Item(section, fields) for section, listed in sections.items() for fields in listed]
    counts = Counter(item.fields["id"] for item in items)
    return {item.fields["id"] if counts[item.fields["id"]] == 1 else qualified(item): item for item in items}


def qualified(item: Item) -> str:
    return f"{item.section}/{item.fields['id']}"


def model_name(route_name: str) -> str:
    return route_name.partition("~")[0]


def includes(dialect: Dialect, fields: dict[str, Any], route: Route) -> bool:
    """Whether the Kong route has the requests of `route`, one of those that have its name."""
    if route.kic:  # Those of one name are one Kong route, but for any that are closed.
        return ("service" in fields) == (route.service is not None)
    if "expression" in fields:
        schemes = frozenset(
            each.replace("grpc", "http") for each in fields.get("protocols", ("http", "https"))
        )
        own = expressions.http_expression(dialect, [route], schemes)
        return bool(own == fields["expression"] or f"({own})" in fields["expression"])
    alone = orjson.loads(orjson.dumps(traditional.http_fields(dialect, [route])))
    return all(set(alone.get(name, ())) <= set(fields.get(name, ())) for name in ("paths", "hosts")) and all(
        alone.get(name) == fields.get(name) for name in ("methods", "headers")
    )
