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


class _Edits:
    """To one bucket. They wait for the next join."""

    __slots__ = ("fragments", "priorities")

    def __init__(self) -> None:
        self.fragments: dict[str, bytes | None] = {}
        self.priorities: dict[str, int] = {}

    def edit(self, id_: str, fragment: bytes | None) -> None:
        self.fragments[id_] = fragment
        self.priorities.pop(id_, None)

    def applied_to(self, bucket: Bucket) -> Bucket:
        fragments = {id_: text for id_, text in (bucket.fragments() | self.fragments).items() if text}
        for id_, priority in self.priorities.items():
            fragments[id_] = b"%b:%d}" % (fragments[id_].rpartition(b":")[0], priority)
        return Bucket.of(fragments)


class Document:
    def __init__(self, dialect: Dialect, contents: Contents | None = None) -> None:
        self._dialect = dialect
        self._contents = contents or Contents()
        self._edits: defaultdict[tuple[str, int], _Edits] = defaultdict(_Edits)
        # The pieces of the last rendering, and the hash as it stood before each and after the last.
        self._pieces: list[bytes] = []
        self._hashes = [hashlib.md5(usedforsecurity=False)]
        self._namer = Namer()
        # Of a live Kong's beacon, once it is among the contents.
        self._beacon_kinds: BeaconKinds | None = None

    def put(self, section: str, id_: str, fragment: bytes) -> None:
        self._edits[section, bucket_number(id_)].edit(id_, fragment)

    def remove(self, section: str, id_: str) -> None:
        self._edits[section, bucket_number(id_)].edit(id_, None)

    def renumber(self, route_id: str, priority: int) -> None:
        """Replace a route's last field."""
        self._edits["routes", bucket_number(route_id)].priorities[route_id] = priority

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
        buckets = {}
        while self._edits:  # One by one, so that a first build does not hold every fragment twice.
            place, edits = self._edits.popitem()
            buckets[place] = edits.applied_to(self._contents.bucket(*place))
        self._contents = self._contents.with_buckets(buckets)
