"""What Fleetgate makes of a tenant's objects, with no cluster and no proxy."""

import gc
import itertools
import time
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import trustme

from controlplane.building.builder import Builder
from controlplane.cli.manifests import resource_of
from controlplane.model.dialect import Dialect
from controlplane.proxies.drivers import DRIVERS
from controlplane.resources.documents import as_fetched
from controlplane.translate.core.options import Options
from controlplane.translate.costs.sizes import size_of
from dataplane_client.live import PROTOCOL
from tests.support.sandbox import manifests as m
from tests.tenancy import specimens, variants

ROUTERS = ("expressions", "traditional_compatible", "traditional")
DIALECTS = {**{each: Dialect("kong", each, (3, 9)) for each in ROUTERS}, "caddy": Dialect("caddy")}


class DryRun(NamedTuple):
    faults: list
    is_costly: bool
    seconds: float  # Of CPU, as the next is.
    longest_step: float
    config_bytes: int
    entities: int  # Before a renderer merges any.
    plugins: int
    weight: int
    regex_bytes: int
    warnings: list  # Of a limit that breaks no route, as on targets or on the CAs of a policy.


def with_plugin(dialect):
    return replace(dialect, live_protocol=PROTOCOL) if dialect.proxy == "kong" else dialect


def has_own_fleet(manifests):
    """Then it shares no proxy with a neighbour, but only Fleetgate's event loop."""
    return any(each["kind"] == "GatewayClass" for each in m.documents(manifests))


@cache
def all_variants():
    leaf = trustme.CA().issue_cert("*.tenant.test")
    pems = (leaf.cert_chain_pems[0], leaf.private_key_pem)
    return variants.variants(specimens.specimens(*(each.bytes().decode() for each in pems)))


def furniture(backend="192.0.2.10"):
    return [m.gateway(), m.backend("web", backend)]


def dry_run(manifests, dialect, *, render=True, **options):
    ports = [m.port("http", 80, 8000), m.port("https", 443, 8443), m.port("tls", specimens.TLS_PORT)]
    everything = m.documents([m.gateway_class(), m.service("proxy", ports), furniture(), manifests])
    builder = Builder(Options(gateway_fleet_namespaces=frozenset({"default"}), **options), DRIVERS)
    fleet = "default/own" if has_own_fleet(manifests) else "default"
    builder.require({(fleet, dialect)})
    builder.apply({each.key: as_fetched(each) for each in map(resource_of, everything)})
    gc.disable()  # A replica chooses when to collect.
    try:
        times = [time.thread_time()]
        times += (time.thread_time() for _ in (builder.build() if render else builder.translate_ahead()))
        times.append(time.thread_time())
    finally:
        gc.enable()
    translator = builder.translators[dialect]
    outcomes = list(filter(None, {**translator.outcomes, **translator.unpublished.outcomes}.values()))
    faults = [fault for outcome in outcomes for fault in outcome.faults]
    series = builder.all_series[fleet, dialect] if render else None
    served = list(series.entities()) if series else []
    size = size_of(served)
    return DryRun(
        [fault.message for fault in faults],
        any("(--max-" in fault.message or fault.costly for fault in faults),
        times[-1] - times[0],
        max(after - before for before, after in itertools.pairwise(times)),
        len(series.config.body) if series else 0,
        size.entities + sum(len(getattr(each, "targets", ())) for each in served),
        sum(len(getattr(each, "plugins", ())) for each in served),
        size.weight,
        sum(each.use.regex_bytes for each in outcomes if not each.faults),
        [it.message for each in outcomes for it in each.problems if "(--max-" in it.message],
    )


def is_sound(manifests, dialect):
    run = dry_run(manifests, dialect, render=False)
    return not (run.faults or run.warnings)
