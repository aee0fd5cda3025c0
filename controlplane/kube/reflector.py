"""The one list-and-watch loop, which keeps a `WatchSink` equal to a collection on the API server.

Once listed, a mirror only ever moves from one complete state to another: a list is staged page by page and
swapped in at once, and no failure is read as "empty". While the API server is away it keeps what it has.
"""

import asyncio
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import NoReturn, Protocol

import structlog

from controlplane.kube import answers, metrics
from controlplane.kube.client import JSON, Api, ApiError, ApiUnreachable, Manifest
from controlplane.kube.pacing import Backoff

log = structlog.get_logger()

PAGE_SIZE = 500
# The API server walks all the rest of a list for each page, so pages grow with the list, up to a point.
OBJECTS_PER_PAGE_SIZE, LARGEST_PAGE_FACTOR = 10_000, 10
WATCH_TIMEOUT = 30.0
# A few milliseconds of parsing, after which probes and the Lease get their turn.
OBJECTS_PER_TURN = 50
# A watch that ends sooner than this is not reopened at once.
HEALTHY_WATCH = 0.5


class WatchSink(Protocol):
    def begin_list(self) -> None:
        """Forget what an unfinished list had staged."""

    def stage(self, manifest: Manifest) -> None: ...

    def commit_list(self) -> None:
        """Replace the contents by what was staged."""

    def update(self, manifest: Manifest) -> None: ...

    def delete(self, manifest: Manifest) -> None: ...


@dataclass(frozen=True)
class Collection:
    kind: str
    path: str
    described: str  # As an operator would look for it in a role.
    selectors: Mapping[str, str] = field(default_factory=dict)
    metadata_only: bool = False
    page_size: int = PAGE_SIZE
    watch_timeout: float = WATCH_TIMEOUT
    shape: type[answers.Object] = answers.Object

    def accept(self, shape: str) -> str:
        return f"{JSON};as={shape};g=meta.k8s.io;v=v1" if self.metadata_only else JSON

    def page_size_for(self, objects: int) -> int:
        if self.page_size != PAGE_SIZE:
            return self.page_size  # It was chosen, by the operator or for a kind that can be large.
        return self.page_size * min(1 + objects // OBJECTS_PER_PAGE_SIZE, LARGEST_PAGE_FACTOR)


@dataclass(frozen=True)
class Gap:
    """Why a mirror cannot be relied on."""

    reason: str
    forbidden: bool = False


class Reflector:
    """`on_gap` hears of every failure until the mirror is first whole, and of any 403 after that.

    It hears None once the mirror is listed and watched. `on_missing` hears that the path is not served.
    """

    def __init__(
        self,
        api: Api,
        collection: Collection,
        sink: WatchSink,
        on_gap: Callable[[Gap | None], None],
        on_missing: Callable[[], None] = lambda: None,
        random: Random | None = None,
    ) -> None:
        self._api = api
        self._collection = collection
        self._sink = sink
        self._on_gap = on_gap
        self._on_missing = on_missing
        self._random = random or Random()
        self._backoff = Backoff(self._random)
        self._loop = asyncio.get_running_loop()
        self._last_contact = self._loop.time()
        self._version = ""  # Where to watch from. Empty when a list is due.
        self._whole = False
        self._watch_forbidden = False
        self._last_complaint = ""

    async def run(self) -> NoReturn:
        metrics.STALENESS.watches[self._staleness] = self._collection.kind
        try:
            while True:
                await self._follow()
        finally:
            del metrics.STALENESS.watches[self._staleness]

    def _staleness(self) -> float:
        return self._loop.time() - self._last_contact

    async def _follow(self) -> None:
        verb = "list"
        try:
            if not self._version:
                await self._list()
            verb = "watch"
            opened = self._loop.time()
            await self._watch()
        except (ApiError, ApiUnreachable) as error:
            self._failed(verb, error)
            await self._backoff.wait(error)
        else:
            if self._loop.time() - opened < HEALTHY_WATCH:
                await self._backoff.wait()
            else:
                self._backoff.reset()

    async def _list(self) -> None:
        collection = self._collection
        self._sink.begin_list()
        # With no resourceVersion the list is current, so a lagging API server cannot take us back in time.
        page = await self._page(collection.page_size)
        size = collection.page_size_for(page["metadata"].get("remainingItemCount", 0))
        while token := page["metadata"].get("continue"):
            # The API server encodes the next page while we work on this one.
            upcoming = asyncio.create_task(self._page(size, token))
            try:
                await self._stage(page)
                page = await upcoming
            finally:
                upcoming.cancel()
        await self._stage(page)
        self._sink.commit_list()
        self._version = page["metadata"]["resourceVersion"]
        self._last_contact = self._loop.time()
        metrics.WATCH_LISTS.labels(collection.kind).inc()

    async def _page(self, size: int, token: str = "") -> Manifest:
        collection = self._collection
        params = {**collection.selectors, "limit": str(size), **({"continue": token} if token else {})}
        accept = collection.accept("PartialObjectMetadataList")
        page = await self._api.request("GET", collection.path, params=params, accept=accept)
        return answers.expect(answers.Page, page)

    async def _stage(self, page: Manifest) -> None:
        for count, manifest in enumerate(page.pop("items") or (), 1):
            self._sink.stage(answers.expect(self._collection.shape, manifest))
            if count % OBJECTS_PER_TURN == 0:
                await asyncio.sleep(0)

    async def _watch(self) -> None:
        collection = self._collection
        # The server ends a healthy watch well inside the timeout, so silence beyond it is a dead connection.
        lifetime = math.ceil(collection.watch_timeout * self._random.uniform(0.5, 0.8))
        params = {
            **collection.selectors,
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(lifetime),
        }
        async with self._api.watch(
            collection.path,
            params=params,
            silence=max(collection.watch_timeout, lifetime + 0.5),
            accept=collection.accept("PartialObjectMetadata"),
        ) as events:
            if self._watch_forbidden:
                # The list has aged for as long as access was denied.
                self._watch_forbidden, self._version = False, ""
                return
            self._opened()
            count = 0
            async for event in events:
                self._apply(event)
                count += 1
                if count % OBJECTS_PER_TURN == 0:
                    await asyncio.sleep(0)

    def _opened(self) -> None:
        self._last_contact = self._loop.time()
        if self._last_complaint:
            self._last_complaint = ""
            log.info("Watching again", resource=self._collection.described)
        if not self._whole:
            self._whole = True
            self._on_gap(None)

    def _apply(self, event: Manifest) -> None:
        self._version = ""  # If this one cannot be applied, a list makes up for it.
        change, manifest = answers.expect(answers.Event, event)["type"], event["object"]
        if change == "ERROR":
            raise ApiError(manifest.get("code", 500), manifest.get("message", ""))
        answers.expect(answers.Bookmark if change == "BOOKMARK" else self._collection.shape, manifest)
        if change == "DELETED":
            self._sink.delete(manifest)
        elif change != "BOOKMARK":
            self._sink.update(manifest)
        self._version = manifest["metadata"]["resourceVersion"]
        self._last_contact = self._loop.time()
        self._backoff.reset()

    def _failed(self, verb: str, error: ApiError | ApiUnreachable) -> None:
        status = error.status if isinstance(error, ApiError) else None
        described = self._collection.described
        if status in (404, 410):
            self._version = ""
        if status == 410:
            log.debug("The watched version expired; listing again", resource=described)
            return
        if status == 404:
            self._on_missing()
        metrics.WATCH_ERRORS.labels(self._collection.kind).inc()
        if status == 403:
            self._whole, self._watch_forbidden = False, verb == "watch"
            gap = Gap(f"not allowed to {verb} {described}", forbidden=True)
        else:
            gap = Gap(f"cannot {verb} {described}: {error}")
        if gap.reason != self._last_complaint:
            self._last_complaint = gap.reason
            log.warning("Cannot read from the API server; retrying", cause=gap.reason)
        if not self._whole:
            self._on_gap(gap)


class ObjectWatch:
    """Follows one object by name. `on_object` hears each state of it, and None when it does not exist."""

    def __init__(
        self,
        api: Api,
        *,
        kind: str,
        collection: str,
        name: str,
        shape: type[answers.Object],
        on_object: Callable[[Manifest | None], None],
        on_gap: Callable[[str | None], None] = lambda reason: None,
        random: Random | None = None,
    ) -> None:
        *_, namespace, plural = collection.split("/")
        selected = Collection(
            kind,
            collection,
            f"{plural} in namespace {namespace}",
            {"fieldSelector": f"metadata.name={name}"},
            shape=shape,
        )
        self._reflector = Reflector(
            api, selected, self, lambda gap: on_gap(gap.reason if gap else None), random=random
        )
        self._on_object = on_object
        self._staged: Manifest | None = None

    async def run(self) -> NoReturn:
        await self._reflector.run()

    def begin_list(self) -> None:
        self._staged = None

    def stage(self, manifest: Manifest) -> None:
        self._staged = manifest

    def commit_list(self) -> None:
        self._on_object(self._staged)

    def update(self, manifest: Manifest) -> None:
        self._on_object(manifest)

    def delete(self, manifest: Manifest) -> None:
        self._on_object(None)
