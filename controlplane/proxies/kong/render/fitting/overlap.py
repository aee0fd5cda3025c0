"""Which matches share requests, as the traditional routers read them. In doubt, they do."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Generic, TypeVar

from controlplane.model.regexes.samples import finds, fixed_start, sample
from controlplane.model.routes import FieldMatch, Host, Match, Path
from controlplane.proxies.kong.render.quoting import normal_path

T = TypeVar("T")


@lru_cache(maxsize=4096)
def start_of(path: Path) -> str:
    """What every path that it matches starts with."""
    return fixed_start(path.value) or "/" if path.type == "regex" else normal_path(path.value)


def has_path(path: Path, text: str) -> bool:
    start = start_of(path)
    if path.type == "exact":
        return text == start
    if path.type == "prefix" and start != "/":
        return f"{text}/".startswith(f"{start}/")
    return text.startswith(start) and (path.type != "regex" or finds(f"^(?:{path.value})", text) is not False)


def around(path: Path) -> Path:
    """A plain path that has all of its requests."""
    return Path("starts_with", start_of(path)) if path.type == "regex" else path


def holds(outer: Path, inner: Path) -> bool:
    """Whether `outer` surely has all of the requests of `inner`."""
    if outer.type == "regex" or (outer.type == "exact" and inner.type != "exact"):
        return outer == inner
    start = start_of(inner)
    return has_path(outer, start) and (inner.type in ("exact", "prefix") or has_path(outer, f"{start}x"))


def meet(one: Match, other: Match) -> bool:
    """Of two that an `OverlapIndex` has brought together."""
    if one.methods and other.methods and set(one.methods).isdisjoint(other.methods):
        return False
    if one.headers and other.headers and one.headers != other.headers:
        theirs = _by_name(other.headers)
        if any(_exclude_each_other(own, each) for own in one.headers for each in theirs.get(own.name, ())):
            return False
    for first, second in ((one.path, other.path), (other.path, one.path)):
        if first.type == "exact":
            return has_path(second, start_of(first))
    first, second = around(one.path), around(other.path)
    return has_path(first, start_of(second)) or has_path(second, start_of(first))


def covers(outer: Match, inner: Match) -> bool:
    """Whether `outer` has all of the requests of `inner`, their paths and schemes aside."""
    return (
        has_host(outer.host, inner.host)
        and _allows(outer.methods, inner.methods)
        and _allows(outer.snis, inner.snis)
        and (not outer.headers or outer.headers == inner.headers or _has_all(inner.headers, outer.headers))
    )


def has_host(outer: Host | None, inner: Host | None) -> bool:
    return _host_key(inner).startswith(_host_key(outer))


def example(scheme: str, one: Match, other: Match, port: str = "") -> str:
    """A request that both match, in words."""
    host = max(one.host, other.host, key=lambda each: len(_host_key(each)))
    origin = f"{scheme}://{host.name.replace('*', 'x') if host else 'example.com'}{port and f':{port}'}"
    methods = [each for each in one.methods or other.methods if _allows(other.methods, (each,))]
    paths = (one.path, other.path)
    texts = [sample(each.value) if each.type == "regex" else start_of(each) for each in paths]
    # A prefix, and then the last segments of what a regex matches.
    texts += [f"{a}/{b.split('/', n)[-1]}" for a, b in (texts, texts[::-1]) for n in range(1, 5)]
    shared = (text for text in texts if all(has_path(each, text) for each in paths))
    path = next(shared, f" on any path that matches both {one.path.value} and {other.path.value}")
    headers = {}
    for header in sorted(
        (*one.headers, *other.headers), key=lambda each: (not each.regex, -len(each.values))
    ):
        headers[header.name] = sample(header.values[0]) if header.regex else header.values[0]
    sent = " and ".join(f"{name}: {value}" for name, value in sorted(headers.items()))
    return f"{methods[0] if methods else 'GET'} {origin}{path}{f' with {sent}' if sent else ''}"


def spot_of(match: Match) -> tuple[str, str]:
    """Matches can share a request only if each of these texts starts with the other's, or the reverse."""
    return _host_key(match.host), start_of(match.path)


def _allows(outer: tuple[str, ...], inner: tuple[str, ...]) -> bool:
    return not outer or (bool(inner) and set(inner) <= set(outer))


def _by_name(headers: tuple[FieldMatch, ...]) -> dict[str, list[FieldMatch]]:
    """A route can have thousands, too many to compare each with each."""
    found: dict[str, list[FieldMatch]] = {}
    for header in headers:
        found.setdefault(header.name, []).append(header)
    return found


def _has_all(given: tuple[FieldMatch, ...], wanted: tuple[FieldMatch, ...]) -> bool:
    own = _by_name(given)
    return all(any(_implies(each, one) for each in own.get(one.name, ())) for one in wanted)


def _values(header: FieldMatch) -> set[str]:
    return {value.lower() for value in header.values}


def _exclude_each_other(one: FieldMatch, other: FieldMatch) -> bool:
    """A request could repeat the header, but the specs leave open what that matches."""
    are_plain = not one.regex and not other.regex
    return are_plain and _values(one).isdisjoint(_values(other))


def _implies(own: FieldMatch, wanted: FieldMatch) -> bool:
    are_plain = not own.regex and not wanted.regex
    return own == wanted or (are_plain and _values(own) <= _values(wanted))


def _host_key(host: Host | None) -> str:
    """It starts with the key of every host that covers this one."""
    if host is None:
        return ""
    return host.name[:0:-1] if host.is_wildcard else f"{host.name[::-1]} "


class _ByStart(Generic[T]):
    __slots__ = ("_keys", "_lengths", "values")

    def __init__(self) -> None:
        self.values: dict[str, T] = {}
        self._keys: list[str] | None = None  # Sorted. Most indexes are never searched, and never need it.
        self._lengths: tuple[int, ...] = ()  # Most hosts have one path.

    def at(self, key: str, make: Callable[[], T]) -> T:
        if key not in self.values:
            self.values[key] = make()
            if self._keys is not None:
                insort(self._keys, key)
            if len(key) not in self._lengths:
                self._lengths += (len(key),)
        return self.values[key]

    def drop(self, key: str) -> None:
        del self.values[key]
        if self._keys is not None:
            del self._keys[bisect_left(self._keys, key)]

    def related(self, key: str) -> Iterator[T]:
        """Those whose key starts with this one, or is the start of it."""
        for length in self._lengths:
            if length < len(key) and key[:length] in self.values:
                yield self.values[key[:length]]
        if self._keys is None:
            self._keys = sorted(self.values)
        for position in range(bisect_left(self._keys, key), len(self._keys)):
            if not self._keys[position].startswith(key):
                return
            yield self.values[self._keys[position]]


class OverlapIndex(Generic[T]):
    """Lists of items, filed by a match's host and the start of its path."""

    def __init__(self) -> None:
        self._hosts: _ByStart[_ByStart[list[T]]] = _ByStart()

    def at(self, match: Match) -> list[T]:
        return self._hosts.at(_host_key(match.host), _ByStart).at(start_of(match.path), list)

    def remove(self, match: Match, item: T) -> None:
        host, start = spot_of(match)
        paths = self._hosts.values[host]
        paths.values[start].remove(item)
        if not paths.values[start]:
            paths.drop(start)
        if not paths.values:
            self._hosts.drop(host)

    def near(self, match: Match) -> Iterator[list[T]]:
        """The lists whose matches may share a host and a path with this one, in no set order."""
        start = start_of(match.path)
        for paths in self._hosts.related(_host_key(match.host)):
            yield from paths.related(start)
