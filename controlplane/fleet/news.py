"""Learning what a proxy holds: by asking, or, if it is live, by a request that waits for its news."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from controlplane.proxies.drivers import DRIVERS
from dataplane_client.client import Identity, ProxyClient
from dataplane_client.live import LiveClient, LiveState


class Report(NamedTuple):
    identity: Identity
    hash: str | None
    state: LiveState | None  # None from a proxy that has no means of being live.


class News:
    """The wait has a task and a connection of its own, so that it holds up no push."""

    def __init__(self, client: ProxyClient, wake: Callable[[], None]) -> None:
        self.live_client: LiveClient | None = None
        self._client, self._wake = client, wake
        self._revision = ""
        self._wait: asyncio.Task[LiveState] | None = None
        self._is_outdated = False
        self._identified: tuple[str, Identity] | None = None  # With the revision that came just before.

    async def read(self, heard: LiveState | None = None) -> Report:
        """Asks the proxy, unless it has just been `heard` from."""
        state = heard or (await self.live_client.read_state() if self.live_client else None)
        hash = state.hash if state and state.live else await self._client.read_hash()
        identity = await self._identify(state.revision if state else "")
        self.live_client = DRIVERS[identity.proxy].live_client(self._client, identity)
        state = (state or await self.live_client.read_state()) if self.live_client else None
        if state and state.live:
            self.knows(state.revision)
            return Report(identity, state.hash, state)
        self.stop()
        return Report(identity, hash, state)

    def knows(self, revision: str) -> None:
        """From another answer. That of a wait which is under way may be older, so it will not count."""
        self._revision, self._is_outdated = revision, True

    def listen(self, seconds: float) -> None:
        if self._wait is None and self.live_client:
            self._is_outdated = False
            self._wait = asyncio.create_task(self.live_client.read_state(after=self._revision, wait=seconds))
            self._wait.add_done_callback(self._ended)

    def take(self) -> LiveState | None:
        """What the wait has brought, or raised. After an outdated one, the next returns at once with news."""
        if not (wait := self._wait) or not wait.done():
            return None
        self._wait = None
        if wait.exception():
            self._revision = ""  # So that the next does not wait.
        try:
            return None if self._is_outdated else wait.result()
        finally:
            del wait  # An error's traceback holds this frame.

    def stop(self) -> None:
        if self._wait:
            self._wait.cancel()
        self._wait = None

    async def _identify(self, revision: str) -> Identity:
        """A revision names the processes too, so while it stays, a new connection means no restart."""
        if not (revision and self._identified and self._identified[0] == revision):
            self._identified = revision, await self._client.identify()
        return self._identified[1]

    def _ended(self, wait: asyncio.Task[LiveState]) -> None:
        if not wait.cancelled():
            wait.exception()  # Or asyncio would report one that is outdated.
            self._wake()
