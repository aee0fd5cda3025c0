"""The config as bytes: cached fragments, joined in an order that depends on their ids alone."""

import hashlib
import operator
from collections import defaultdict
from itertools import takewhile

import orjson

from controlplane.model.dialect import Dialect
from controlplane.proxies.contents import Bucket, Contents, bucket_number
from controlplane.proxies.kong.render.beacon import USUAL_KINDS, BeaconKinds, beacon_routes, live_beacon
from controlplane.proxies.kong.render.named import Namer
from controlplane.proxies.kong.render.pieces import OPENING, Pieces, section_pieces
from controlplane.proxies.renderer import Rendered


class Document:
    def __init__(self, dialect: Dialect, contents: Contents | None = None) -> None:
        self._dialect = dialect
        self._contents = contents or Contents()
        # They wait for the next join. The edits are by section and id, and None removes.
        self._edits: defaultdict[str, dict[str, bytes | None]] = defaultdict(dict)
        self._priorities: dict[str, int] = {}
        # The pieces of the last rendering, and the hash as it stood before each and after the last.
        self._pieces: list[bytes] = []
        self._hashes = [hashlib.md5(usedforsecurity=False)]
        self._namer = Namer()
        # Of a live Kong's beacon, once it is among the contents.
        self._beacon_kinds: BeaconKinds | None = None

    def put(self, section: str, id_: str, fragment: bytes | None) -> None:
        self._edits[section][id_] = fragment
        if section == "routes":
            self._priorities.pop(id_, None)

    def remove(self, section: str, id_: str) -> None:
        self.put(section, id_, None)

    def renumber(self, route_id: str, priority: int) -> None:
        """Replace a route's last field."""
        self._priorities[route_id] = priority

    def rendered(self, beacon_kinds: BeaconKinds = USUAL_KINDS) -> Rendered:
        if self._dialect.is_live and beacon_kinds != self._beacon_kinds:
            self._beacon_kinds = beacon_kinds
            for section, fields in live_beacon(self._dialect, beacon_kinds).items():
                self.put(section, fields["id"], orjson.dumps(fields))
        self._apply_edits()
        return self._namer.rendered(self._contents) if self._dialect.is_live else self._hashed(beacon_kinds)

    def _hashed(self, beacon_kinds: BeaconKinds) -> Rendered:
        # Routes come last and end with the beacon, so one pass gives both its digest and the hash.
        pieces = [OPENING]
        for section in sorted(self._contents.sections.keys() - {"routes"}):
            pieces += section_pieces(self._contents, section)
        pieces += [b',"routes":[', *(bucket.joined for bucket in self._contents.buckets("routes"))]
        md5 = self._hash(pieces).copy()
        digest = md5.hexdigest()
        ending = orjson.dumps(beacon_routes(self._dialect, digest, beacon_kinds))[1:] + b"}"
        md5.update(ending)
        return Rendered(Pieces((*pieces, ending)), md5.hexdigest(), digest, self._contents)

    def _hash(self, pieces: list[bytes]) -> "hashlib._Hash":
        """Resumes at the first piece that differs from last time."""
        same = sum(takewhile(bool, map(operator.eq, pieces, self._pieces)))
        del self._hashes[same + 1 :]
        for piece in pieces[same:]:
            self._hashes.append(self._hashes[-1].copy())
            self._hashes[-1].update(piece)
        self._pieces = pieces
        return self._hashes[-1]

    def _apply_edits(self) -> None:
        edits: defaultdict[tuple[str, int], dict[str, bytes | None]] = defaultdict(dict)
        for id_ in self._priorities:
            edits["routes", bucket_number(id_)] = {}
        while self._edits:
            section, fragments = self._edits.popitem()
            for id_, fragment in fragments.items():
                edits[section, bucket_number(id_)][id_] = fragment
        buckets = {}
        while edits:  # One by one, so that a first build does not hold every fragment twice.
            place, edited = edits.popitem()
            fragments = self._contents.bucket(*place).fragments() | edited
            for id_ in fragments.keys() & self._priorities.keys() if place[0] == "routes" else ():
                fragments[id_] = _renumbered(fragments[id_], self._priorities[id_])
            buckets[place] = Bucket.of(fragments)
        self._contents, self._priorities = self._contents.with_buckets(buckets), {}


def _renumbered(route: bytes | None, priority: int) -> bytes | None:
    return route and b"%b:%d}" % (route.rpartition(b":")[0], priority)
