"""One comparison with a proxy's config, by a process that is no replica. It only reads."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from controlplane.app import options as wiring
from controlplane.app.offline import Build, build
from controlplane.app.settings.settings import Settings
from controlplane.app.settings.translation import default_fleet, translation_options
from controlplane.building.builder import Builder
from controlplane.fleet.sync import dialect_of
from controlplane.kube.client import ClusterUnavailable, connect
from controlplane.kube.scope import WatchScope
from controlplane.kube.store import Store
from controlplane.kube.watches import Watches
from controlplane.model.dialect import Dialect, SizeLimits
from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.proxies.comparison import Comparison, HeldConfig, UnreadableConfig
from controlplane.proxies.drivers import DRIVERS, driver_of
from controlplane.release.takeover.verdict import Verdict, judge, services_at
from controlplane.resources.base import Key, Resource
from controlplane.resources.kinds import BY_NAME
from controlplane.translate.core.options import Options
from controlplane.util.tasks import exhaust

READS = 3
POLL = 0.1


class Proxy(NamedTuple):
    name: str
    dialect: Dialect
    config: HeldConfig
    caveat: str = ""


class Objects(NamedTuple):
    resources: list[Resource]
    options: Options
    is_deleted: Callable[[Key], bool]

    @classmethod
    def of_manifests(cls, resources: Iterable[Resource], options: Options) -> "Objects":
        by_key = {each.key: each for each in resources}
        return cls(list(by_key.values()), options, lambda key: key not in by_key)


def compare(proxy: Proxy, objects: Objects, built: Build | None = None) -> Verdict:
    built = built or build(objects.resources, objects.options, proxy.dialect)
    comparison = Comparison()
    for _ in proxy.config.compare(built.body(), proxy.dialect, services_at(objects.resources), comparison):
        pass
    return replace(
        judge(comparison, built.outcomes, objects.is_deleted, objects.options), proxies=[proxy.name]
    )


async def read_proxy(settings: Settings, url: str, name: str) -> Proxy:
    """Raises `ProxyError` or `UnreadableConfig`, and `ValueError` for a setting that cannot be used."""
    fleet = default_fleet(settings)
    client = DRIVERS[fleet.proxy].client(fleet, url, wiring.client_options(settings))
    try:
        identity = await client.identify()
        dialect = dialect_of(identity, SizeLimits())
        if not ((reader := driver_of(dialect).config_reader) and (before := await client.read_hash())):
            raise UnreadableConfig("it holds no config")
        last = None
        for _ in range(READS):
            config = await reader.read(client, dialect, with_endpoints=True)
            # A push between two pages may mix two configs. If it only moved endpoints, that does no harm.
            if before == (before := await client.read_hash()) or config.digest == last:
                return Proxy(name, dialect, config, identity.caveat)
            last = config.digest
        raise UnreadableConfig(f"its config changed during each of {READS} reads")
    finally:
        await client.close()


async def read_cluster(settings: Settings, dialect: Dialect, timeout: float) -> Objects:
    """With the Secrets that translation asks for. Raises `ClusterUnavailable`."""
    store = Store()
    async with connect(wiring.kube_options(settings)) as api:
        watches = Watches(api, store, wiring.watch_options(settings))
        options = translation_options(settings, watches.unwatched_kinds)
        builder = Builder(options, DRIVERS)
        builder.require({(DEFAULT_FLEET, dialect)})
        watching = asyncio.create_task(watches.run())
        try:
            async with asyncio.timeout(timeout):
                while not builder.complete and not watching.done():
                    await asyncio.sleep(POLL)
                    if not store.gaps:
                        builder.apply(_changes(builder.objects, store.objects))
                        await exhaust(builder.build())
                        watches.want(builder.wanted)
        except TimeoutError:
            causes = sorted(store.gaps.values()) or [
                f"{key} cannot be fetched" for key in sorted(builder.awaited)
            ]
            raise ClusterUnavailable(
                f"the cluster was not read within {timeout:g} s: {'; '.join(causes[:5])}"
            ) from None
        finally:
            if watching.done():
                watching.result()
            watching.cancel()
            await asyncio.wait([watching])
    return Objects(list(builder.objects.values()), options, _scope(store, settings, options).is_known_absent)


def as_watched(resources: Iterable[Resource], settings: Settings) -> Objects:
    """What a replica with these settings would see of a cluster that held these."""
    store, watched = Store(), wiring.watch_options(settings)
    options = translation_options(settings, watched.unwatched_kinds)
    for each in resources:
        kind, namespace, _ = each.key
        if kind not in options.unwatched_kinds and {"", namespace} & {*watched.namespaces_of(BY_NAME[kind])}:
            store.put(each)
    return Objects(list(store.objects.values()), options, _scope(store, settings, options).is_known_absent)


def _scope(store: Store, settings: Settings, options: Options) -> WatchScope:
    namespaces = wiring.watched_namespaces(settings)
    return WatchScope(store, namespaces, options.unwatched_kinds, options.gateway_to_reconcile)


def _changes(before: dict[Key, Resource], now: dict[Key, Resource]) -> dict[Key, Resource | None]:
    return {key: now.get(key) for key in before.keys() | now.keys() if before.get(key) is not now.get(key)}
