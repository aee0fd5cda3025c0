"""Decides what is watched, keeps a reflector running for each, and records in the store what is missing."""

import asyncio
from collections.abc import Set
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import NoReturn

import structlog

from controlplane.kube.client import Api, ApiError, ApiUnreachable
from controlplane.kube.discovery import collection_path, group_version, served_versions
from controlplane.kube.on_demand import Contents, StubSink
from controlplane.kube.pacing import Backoff
from controlplane.kube.reflector import PAGE_SIZE, WATCH_TIMEOUT, Collection, Gap, Reflector, WatchSink
from controlplane.kube.store import Store
from controlplane.kube.store_sink import StoreSink
from controlplane.resources.base import Key
from controlplane.resources.kinds import BY_NAME, KINDS, Kind
from controlplane.util.tasks import wait_at_most

log = structlog.get_logger()

DISCOVERY = "discovery"
# Kong's Helm chart does not grant these.
OFF_BY_DEFAULT = frozenset({"gwapi-listenerset"})
GRANTED_BY_NEWER_CHARTS = frozenset({"ConfigMap", "BackendTLSPolicy"})
NEWER_CHARTS = "Kong's charts do from kong 2.44.1 and ingress 0.15.2, with an effectiveSemver of 3.4 or more"
# Nothing is configured from these, so a role that lacks them costs only the notice to their owners.
REPORTED_ONLY = frozenset({"KongConsumerGroup", "KongCustomEntity", "KongIngress", "KongLicense"})
# These mean nothing without Gateways. Kong's chart grants Namespaces only along with them.
FOR_GATEWAYS = frozenset({"Namespace"})
FOR_FLEETS = frozenset({"Service", "EndpointSlice"})
# kubectl keeps a copy of a Secret in an annotation, so even its metadata can weigh 256 KiB.
METADATA_PAGE_SIZE = 50


@dataclass(frozen=True)
class WatchOptions:
    namespaces: tuple[str, ...] = ()  # Empty for all.
    fleet_namespaces: tuple[str, ...] = ()  # Where Services and their slices are watched as well.
    disabled_switches: frozenset[str] = OFF_BY_DEFAULT
    secret_label: str = ""  # If set, only Secrets on which this label is "true" exist for us.
    configmap_label: str = "konghq.com/configmap"
    page_size: int = PAGE_SIZE
    watch_timeout: float = WATCH_TIMEOUT
    discovery_interval: float = 10.0

    @property
    def unwatched_kinds(self) -> frozenset[str]:
        off = {kind.kind for kind in KINDS if kind.switch in self.disabled_switches}
        return frozenset(off | FOR_GATEWAYS if "Gateway" in off else off)

    def namespaces_of(self, kind: Kind) -> list[str]:
        """An empty name stands for all."""
        if not (kind.namespaced and self.namespaces):
            return [""]
        extra = self.fleet_namespaces if kind.kind in FOR_FLEETS else ()
        return sorted({*self.namespaces, *extra})


@dataclass
class _Watch:
    """One kind in one namespace, or in all. It outlives changes of the served version."""

    kind: Kind
    namespace: str
    sink: WatchSink
    task: asyncio.Task[NoReturn] | None = None

    @property
    def name(self) -> str:
        return f"{self.kind.kind} in {self.namespace}" if self.namespace else self.kind.kind

    @property
    def described(self) -> str:
        resource = f"{self.kind.plural}.{self.kind.group}".rstrip(".")
        return f"{resource} in namespace {self.namespace}" if self.namespace else resource


class Watches:
    def __init__(self, api: Api, store: Store, options: WatchOptions, random: Random | None = None) -> None:
        self._api = api
        self._store = store
        self._options = options
        self._random = random or Random()
        self._contents = Contents(api, store, self._random)
        self.unwatched_kinds = options.unwatched_kinds
        self._kinds = [kind for kind in KINDS if kind.kind not in self.unwatched_kinds]
        self._watches = [
            _Watch(kind, namespace, self._sink(kind))
            for kind in self._kinds
            for namespace in options.namespaces_of(kind)
        ]
        self._served: dict[str, str] = {}
        self._turned_off: set[str] = set()
        self._rediscover = asyncio.Event()
        store.set_gap(DISCOVERY, "the kinds that the cluster serves are not known yet")

    def want(self, keys: Set[Key]) -> None:
        """Hold the content of these Secrets and ConfigMaps, and of no others."""
        self._contents.want(keys)

    def api_version(self, kind: str) -> str:
        return group_version(BY_NAME[kind], self._version(kind))

    def path(self, key: Key) -> str:
        return f"{collection_path(BY_NAME[key.kind], self._version(key.kind), key.namespace)}/{key.name}"

    def selectors(self, kind: str) -> dict[str, str]:
        label = {"Secret": self._options.secret_label, "ConfigMap": self._options.configmap_label}.get(kind)
        return {"labelSelector": f"{label}=true"} if label else {}

    async def run(self) -> None:
        if self.unwatched_kinds:
            log.info("Not watching kinds that are switched off", kinds=sorted(self.unwatched_kinds))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._contents.run(), name="contents")
            while True:
                self._follow(await self._discover(), tasks)
                self._store.set_gap(DISCOVERY, None)
                # Polled, since a namespaced role may not watch CustomResourceDefinitions.
                await wait_at_most(self._options.discovery_interval, self._rediscover)

    def _version(self, kind: str) -> str:
        return self._served.get(kind) or BY_NAME[kind].versions[0]

    def _sink(self, kind: Kind) -> WatchSink:
        return StubSink(self._contents, kind) if kind.on_demand else StoreSink(self._store, kind)

    async def _discover(self) -> dict[str, str]:
        backoff, last_complaint = Backoff(self._random), ""
        while True:
            self._rediscover.clear()
            try:
                served = await served_versions(self._api, self._kinds)
            except (ApiError, ApiUnreachable) as error:
                complaint = f"cannot discover the kinds that the cluster serves: {error}"
                if complaint != last_complaint:
                    last_complaint = complaint
                    log.warning("Cannot read from the API server; retrying", cause=complaint)
                if DISCOVERY in self._store.gaps:
                    self._store.set_gap(DISCOVERY, complaint)
                await backoff.wait(error)
                continue
            if "Gateway" in served:
                return served
            return {kind: version for kind, version in served.items() if kind not in FOR_GATEWAYS}

    def _follow(self, served: dict[str, str], tasks: asyncio.TaskGroup) -> None:
        before, self._served = self._served, served
        if served == before:
            return
        absent = [kind.kind for kind in self._kinds if kind.custom and kind.kind not in served]
        log.info("Discovered the kinds to watch", watched=len(served), not_installed=absent)
        for watch in self._watches:
            version = served.get(watch.kind.kind)
            if version == before.get(watch.kind.kind):
                continue
            if watch.task:
                watch.task.cancel()
            if version:
                self._store.set_gap(watch.name, f"{watch.described} are not listed yet")
                watch.task = tasks.create_task(self._reflector(watch, version).run(), name=watch.name)
            else:
                watch.task = None
                watch.sink.begin_list()
                watch.sink.commit_list()
                self._store.set_gap(watch.name, None)

    def _reflector(self, watch: _Watch, version: str) -> Reflector:
        kind, options = watch.kind, self._options
        collection = Collection(
            kind.kind,
            collection_path(kind, version, watch.namespace),
            watch.described,
            selectors=self.selectors(kind.kind),
            metadata_only=kind.on_demand,
            page_size=min(options.page_size, METADATA_PAGE_SIZE) if kind.on_demand else options.page_size,
            watch_timeout=options.watch_timeout,
        )
        on_gap = partial(self._record_gap, watch)
        return Reflector(self._api, collection, watch.sink, on_gap, self._rediscover.set, self._random)

    def _record_gap(self, watch: _Watch, gap: Gap | None) -> None:
        if gap is None or not gap.forbidden:
            if watch.name not in self._turned_off:
                self._store.set_gap(watch.name, gap.reason if gap else None)
        elif watch.kind.kind not in REPORTED_ONLY:
            reason = gap.reason + _remedy(watch.kind)
            if reason not in (gap.reason, self._store.gaps.get(watch.name)):
                log.error("Proxies get no new config until a right is granted", cause=reason)
            self._store.set_gap(watch.name, reason)
        elif watch.name not in self._turned_off:
            self._turned_off.add(watch.name)
            log.warning("Carrying on without a kind that is only reported as unsupported", cause=gap.reason)
            self._store.set_gap(watch.name, None)


def _remedy(kind: Kind) -> str:
    switch = "gwapi-gateway" if kind.kind in FOR_GATEWAYS else kind.switch
    grant = f"grant it, as {NEWER_CHARTS}" if kind.kind in GRANTED_BY_NEWER_CHARTS else "grant it"
    return f" ({grant}, or pass --enable-controller-{switch}=false)" if switch else ""
