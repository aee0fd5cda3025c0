"""Hostnames as sets of hosts. None stands for every host, and `*.a.com` for any depth below a.com."""

from collections.abc import Sequence


def covers(wide: str | None, narrow: str | None) -> bool:
    if wide is None or narrow is None:
        return wide is None
    return wide == narrow or (wide.startswith("*.") and narrow.endswith(wide[1:]))


def intersection(listener: str | None, route: Sequence[str]) -> list[str | None]:
    """What a route's hostnames and a listener's have in common."""
    if not route:
        return [listener]
    if listener is None:
        return list(dict.fromkeys(route))
    common = (
        name if covers(listener, name) else listener
        for name in route
        if covers(listener, name) or covers(name, listener)
    )
    return list(dict.fromkeys(common))
