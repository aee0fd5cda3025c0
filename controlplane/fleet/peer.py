"""The task that watches another sidecar's proxy, which can be asked only through its beacon.

All pods come from one template, so this replica's own proxy tells the dialect, port, workers and load time.
"""

from collections.abc import Callable

from controlplane.building.config import ConfigVersion
from controlplane.fleet.connector import Connector
from controlplane.fleet.member import Member, State
from controlplane.fleet.proxy_task import ProxyTask, TaskContext
from controlplane.fleet.sync import ProxySync
from dataplane_client.client import BeaconAddress

MAX_REVISIONS_ASKED = 16
ASK_AGAIN_AFTER, MIN_ASK_INTERVAL = 0.1, 0.02
NO_BEACON = "Kong has no plain HTTP listener on which to ask it: add one, or set --confirm-serving=off"
UNKNOWN_CONFIG = "it serves none of the recent configs"
SLOW_TO_SERVE = 10.0


class PeerWatch(ProxyTask):
    def __init__(
        self, member: Member, surroundings: TaskContext, connector: Connector, own: Callable[[], ProxySync]
    ) -> None:
        super().__init__(member, surroundings)
        self._connector, self._own = connector, own
        self._newest: ConfigVersion | None = None
        self._newest_since = self._loop.time()

    async def _step(self) -> None:
        member, own = self.member, self._own()
        if member.dialect != own.member.dialect:
            member.dialect, member.held = own.member.dialect, None
            self.publish()
        recent = self._director.recent(member) if member.dialect else []
        newest = next(iter(recent), None)
        if newest != self._newest:
            self._newest, self._newest_since = newest, self._loop.time()
        elif not self._is_due(self._poll_at):
            return
        if not own.identity or not newest:
            self._poll_within(MIN_ASK_INTERVAL + (self._loop.time() - self._newest_since) * ASK_AGAIN_AFTER)
            self._enter(State.STALE)
        elif not own.identity.beacon:
            self._poll_within()
            self._enter(State.STALE, NO_BEACON)
        else:
            address = own.identity.beacon._replace(host=member.address)
            # A live proxy's beacon speaks for all of its workers.
            member.held = await self._find_served(
                address, recent, 1 if member.is_live else own.identity.workers
            )
            self._settle(newest)

    async def _find_served(
        self, address: BeaconAddress, recent: list[ConfigVersion], workers: int
    ) -> ConfigVersion | None:
        held = self.member.held
        by_digest: dict[str, ConfigVersion] = {}
        for version in [*recent[:MAX_REVISIONS_ASKED], *filter(None, [held])]:
            if version.beacon:
                by_digest.setdefault(version.beacon, version)
        digests = list(by_digest)[:MAX_REVISIONS_ASKED]
        if held and held.beacon:
            digests.insert(1, held.beacon)  # The likeliest, after the newest.
        for digest in dict.fromkeys(digests):
            if not await self._connector.confirm(address, digest):
                continue
            version = by_digest[digest]
            is_settled = workers == 1 or (held is not None and held.beacon == digest)
            if is_settled or await self._connector.confirm(address, digest, workers, self._own().load_time):
                return version
            return held if held and held.precedes(version) else None
        return None

    def _settle(self, newest: ConfigVersion) -> None:
        held = self.member.held
        self._failed_contacts = 0
        self.member.reported_hash = held.hash if held else None
        if held == newest:
            self._poll_within()
            self._enter(State.SYNCED)
            return
        waited = self._loop.time() - self._newest_since
        self._poll_within(MIN_ASK_INTERVAL + waited * ASK_AGAIN_AFTER)
        self._enter(State.STALE, UNKNOWN_CONFIG if not held and waited > SLOW_TO_SERVE else "")

    async def _close(self) -> None:
        """It keeps no connection."""
