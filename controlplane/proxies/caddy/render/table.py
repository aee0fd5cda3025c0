"""The routes, as a tree that is quick both for Caddy to search and for us to change.

Caddy tries routes one by one. So a long list is split into tiers, which keep the order of precedence, and
a tier into buckets by a hash of the host, and then of the path. No request matches in two buckets of a tier,
so their order is free. A bucket is entered only if the request's host or path is on its list.

Every route keeps its whole match: the tree only saves work. Its shape depends on the routes alone.
"""

import zlib
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from controlplane.model.routes import Precedence, Route
from controlplane.proxies.caddy.render import paths
from controlplane.proxies.caddy.render.syntax import Chunks, encode, separated

_MOST_IN_A_LIST = 32
_HASH_DIGITS = 3
_HOST_TIER, _PATH_TIER = 0, 1 + _HASH_DIGITS
_DEPTH = 2 * _PATH_TIER
_LONGEST_HEAD = 200  # Go's regexes count no further than 1,000.
_SMALL_BYTES = 64 * 1024


class _HostTier(NamedTuple):
    last_resort: bool
    rank: int  # Exact, wildcard, any.
    minus_labels: int  # Of a wildcard's suffix.


class _PathTier(NamedTuple):
    """Hosts that share a bucket share these too, as they cannot compete."""

    precedence: Precedence
    minus_head: int  # How many characters of a request's path pick the bucket. With none there is one bucket.


class Entry(NamedTuple):
    precedence: Precedence
    encoded: bytes
    host: str
    head: str
    host_tier: _HostTier
    path_tier: _PathTier

    @classmethod
    def of(cls, route: Route, encoded: bytes) -> "Entry":
        host, path, last_resort = route.match.host, route.match.path, bool(route.precedence[0])
        name = host.name.removeprefix("*.") if host else ""
        if host and host.is_wildcard:
            host_tier = _HostTier(last_resort, 1, -len(name.split(".")))
        else:
            host_tier = _HostTier(last_resort, 0 if host else 2, 0)
        head = path.value[:_LONGEST_HEAD] if path.type != "regex" and paths.is_plain(path.value) else ""
        return cls(
            route.precedence, encoded, name, head, host_tier, _PathTier(route.precedence[3:6], -len(head))
        )

    def branch(self, depth: int) -> Any:
        if depth == _HOST_TIER:
            return self.host_tier
        if depth == _PATH_TIER:
            return self.path_tier
        key = self.host if depth < _PATH_TIER else self.head
        return zlib.crc32(key.encode()) >> 4 * (depth % _PATH_TIER) & 0xF


class Table:
    def __init__(self, depth: int = 0) -> None:
        self._depth = depth
        self._entries: set[Entry] = set()
        self._branches: dict[Any, Table] = {}
        self._chunks: Chunks | None = None
        self._keys: bytes | None = None
        # One host can have any number of routes, so where hosts end they are counted as they come.
        self._hosts = Counter[str]() if depth == _PATH_TIER else None

    def update(self, removed: list[Entry], added: list[Entry]) -> None:
        self._chunks = self._keys = None
        self._entries.difference_update(removed)
        self._entries.update(added)
        if self._hosts is not None:
            self._hosts.update(entry.host for entry in added)
            self._hosts -= Counter(entry.host for entry in removed)
        if len(self._entries) <= _MOST_IN_A_LIST or self._depth == _DEPTH:
            self._branches.clear()
            return
        if not self._branches:
            removed, added = [], list(self._entries)
        changes: defaultdict[Any, tuple[list[Entry], list[Entry]]] = defaultdict(lambda: ([], []))
        for side, entries in enumerate((removed, added)):
            for entry in entries:
                changes[entry.branch(self._depth)][side].append(entry)
        for key, change in changes.items():
            branch = self._branches.setdefault(key, Table(self._depth + 1))
            branch.update(*change)
            if not branch._entries:
                del self._branches[key]

    def chunks(self) -> Chunks:
        """The members of an array of routes."""
        if self._chunks is None:
            if self._branches:
                chunks = separated(self._enter(*branch) for branch in sorted(self._branches.items()))
            else:
                chunks = separated([entry.encoded] for entry in sorted(self._entries))
            is_small = chunks and sum(map(len, chunks)) < _SMALL_BYTES
            self._chunks = [b"".join(chunks)] if is_small else chunks
        return self._chunks

    def _enter(self, key: Any, branch: "Table") -> Chunks:
        if isinstance(key, _HostTier):
            return (
                [_take_suffix(-key.minus_labels), b",", *branch.chunks()]
                if key.rank == 1
                else branch.chunks()
            )
        if isinstance(key, _PathTier):
            if not (key.minus_head and branch._branches):
                return branch.chunks()
            head = {"vars_regexp": {paths.PATH: {"name": "head", "pattern": f"^.{{{-key.minus_head}}}"}}}
            return _guarded(branch.chunks(), encode(head))
        if len(self._branches) == 1:
            return branch.chunks()
        if self._depth > _PATH_TIER:
            matcher = b'{"vars":{"{http.regexp.head.0}":[%b]}}'
        elif next(iter(self._entries)).host_tier.rank == 1:
            matcher = b'{"vars":{"suffix":[%b]}}'
        else:
            matcher = b'{"host":[%b]}'  # Caddy bisects a long list of hosts.
        return _guarded(branch.chunks(), matcher % branch._listed(by_host=self._depth < _PATH_TIER))

    def _listed(self, *, by_host: bool) -> bytes:
        """The hosts or the heads of paths in this bucket, as the members of an array."""
        if self._keys is None:
            if self._hosts is not None:
                self._keys = encode(sorted(self._hosts))[1:-1]
            elif self._branches:
                branches = sorted(self._branches.items())
                self._keys = b",".join(branch._listed(by_host=by_host) for _, branch in branches)
            else:
                keys = {entry.host if by_host else entry.head for entry in self._entries}
                self._keys = encode(sorted(keys))[1:-1]
        return self._keys


def _take_suffix(labels: int) -> bytes:
    suffix = ".".join(f"{{http.request.host.labels.{label}}}" for label in reversed(range(labels)))
    return encode({"handle": [{"handler": "vars", "suffix": suffix}]})


def _guarded(routes: Chunks, matcher: bytes) -> Chunks:
    return [b'{"handle":[{"handler":"subroute","routes":[', *routes, b']}],"match":[', matcher, b"]}"]
