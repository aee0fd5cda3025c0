"""The measurements. Each row starts a Kong and a controller of its own, on the routes that all share."""

import asyncio
import contextlib
import json
import statistics
import sys
from functools import partial

from tests.bench import workload
from tests.bench.live.changes import WRITES_FOR_AN_APP, Changes
from tests.bench.live.workers import AskedKong
from tests.bench.meters import (
    at_rest,
    cpu_seconds,
    mebibytes,
    on_cores_of_their_own,
    share_of_a_core,
    spread,
    steadily,
)
from tests.bench.real_proxies import ROUTERS
from tests.bench.site import PATIENCE
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.kic import QUICK, Kic
from tests.support.sandbox.namespace import REPOSITORY
from tests.support.sandbox.process import Process
from tests.support.sandbox.simulated_kong import SimulatedKongs

PLAIN = ("endpoint", "route")
GUARDED = ("guarded_route", "plugin_edit", "key", "certificate")
SAMPLES, REDEPLOYS = 15, 5
# Longer than --min-push-interval, so that each change is a lone one.
REST = 0.25
CHANGES_A_SECOND, CHURN_SECONDS, REST_SECONDS, OTHER_ROUTES = 20, 600, 40, 200
IDLE_SECONDS = 60  # No request for news waits longer.
# Longer than KIC's three seconds between pushes, and its translation.
KIC_IS_DONE_AFTER = 8


async def changes(router, routes, estate, *, guarded=False, with_whole_loads=False):
    async with estate.of(routes, guarded=guarded) as site:
        figures = {"routes": site.routes}
        for side in ("live", "whole") if with_whole_loads else ("live",):
            async with _under_fleetgate(site, router, live=side == "live") as (kong, replica):
                pushes = await _whole_pushes(replica)
                figures[side] = await _one_by_one(site, kong, guarded, with_whole_loads and not guarded)
                if not with_whole_loads:
                    figures["asked_first"] = await _one_by_one(site, kong, guarded, False, asks_first=True)
                figures[side]["whole_pushes"] = await _whole_pushes(replica) - pushes
    return figures


async def _one_by_one(site, kong, guarded, with_redeploys, *, asks_first=False):
    async def rest():
        await (asyncio.sleep(REST) if kong.live else at_rest(kong))

    figures = {}
    async with _changing(site, kong) as change:
        change.asks_first = asks_first
        for kind in GUARDED if guarded else PLAIN:
            seconds, used = [], cpu_seconds(kong)
            for _ in range(site.scaled(SAMPLES) if kong.live else 1):
                seconds.append(await getattr(change, kind)())
                await rest()
            figures[kind] = spread(seconds) | {"kong_cpu": (cpu_seconds(kong) - used) / len(seconds)}
        if with_redeploys:
            figures["redeploy"] = await change.redeploys(REDEPLOYS if kong.live else 1)
    return figures | {"peak_mib": sum(map(mebibytes, kong.worker_processes()))}


async def kic(router, estate, *, guarded=False):
    """A new route is made alone: beside other changes, it waits behind their push. Those others share one."""
    async with (
        estate.of(5000, guarded=guarded, spoils=True) as site,
        _under_kic(site, router) as kong,
        _changing(site, kong) as change,
    ):
        route = "guarded_route" if guarded else "route"
        figures = {route: spread([await getattr(change, route)()])}
        await _until_kic_is_done(kong)
        kinds = [kind for kind in (GUARDED if guarded else PLAIN) if kind != route]
        redeploys = [] if guarded else [change.redeploys(1)]
        results = await asyncio.gather(*(getattr(change, kind)() for kind in kinds), *redeploys)
        figures |= {kind: spread([seconds]) for kind, seconds in zip(kinds, results, strict=False)}
        figures["peak_mib"] = sum(map(mebibytes, kong.worker_processes()))
        return {"routes": site.routes, "kic": figures | ({} if guarded else {"redeploy": results[-1]})}


async def churn(router, estate, *, apart=False):
    """Requests go to routes of the first half, while those of the second change."""

    async def change(number):
        if number % CHANGES_A_SECOND == 0:
            resident.append(sum(mebibytes(each, "VmRSS") for each in workers))
        await site.change(
            ("HTTPRoute", "EndpointSlice")[number % 2], workload.name(half + number * 37 % half)
        )

    async with (
        estate.of(5000, spoils=True) as site,
        _under_fleetgate(site, router, live=True) as (kong, replica),
    ):
        half, seconds, resident = site.routes // 2, site.scaled(CHURN_SECONDS, least=10), []
        workers, pushes = kong.worker_processes(), await _whole_pushes(replica)
        hosts = [workload.host(number) for number in range(min(half, OTHER_ROUTES))]
        async with _traffic(kong, hosts, site.scaled(REST_SECONDS), apart) as resting:
            pass
        async with _traffic(kong, hosts, seconds, apart) as churning:
            changing = asyncio.create_task(steadily(change, CHANGES_A_SECOND, seconds))
            shares = await asyncio.gather(*(share_of_a_core(each, changing) for each in (kong, replica)))
        await site.settled(replica)
        return {
            "routes": site.routes,
            "seconds": seconds,
            "resting": resting,
            "churning": churning,
            "deltas": await replica.metric("fleetgate_deltas_total", outcome="accepted"),
            "whole_pushes": await _whole_pushes(replica) - pushes,
            "cpu": dict(zip(("kong", "fleetgate"), shares, strict=True)),
            "mib_by_fifth": _by_fifth(resident),
            "resident_mib": resident,
        }


async def turnover(router, estate):
    """Apps come and go, so that whatever outlived its entity would add up."""

    async def come_and_go(number):
        resident.append(sum(mebibytes(each, "VmRSS") for each in workers))
        await change.passing_app(number)

    async with (
        estate.of(1000, guarded=True) as site,
        _under_fleetgate(site, router, live=True) as (kong, replica),
        _changing(site, kong) as change,
    ):
        seconds, resident = site.scaled(CHURN_SECONDS, least=10), []
        workers, pushes = kong.worker_processes(), await _whole_pushes(replica)
        await steadily(come_and_go, CHANGES_A_SECOND / WRITES_FOR_AN_APP, seconds)
        return {
            "routes": site.routes,
            "seconds": seconds,
            "apps": len(resident),
            "whole_pushes": await _whole_pushes(replica) - pushes,
            "mib_by_fifth": _by_fifth(resident),
            "resident_mib": resident,
        }


def _by_fifth(samples):
    fifth = len(samples) // 5
    return [statistics.median(samples[n * fifth : (n + 1) * fifth]) for n in range(5)]


async def idle(estate):
    async with (
        estate.of(1000) as site,
        SimulatedKongs(site.scaled(1000), live=True) as kongs,
        site.replica(kongs) as replica,
    ):
        assert await replica.metric("fleetgate_proxy_modes", mode="live") == len(kongs)
        await at_rest(replica)
        seconds = site.scaled(IDLE_SECONDS)
        return {
            "proxies": len(kongs),
            "seconds": seconds,
            # In this period each proxy's first wait ends, and its second connection is opened.
            "joining_cpu": await share_of_a_core(replica, asyncio.sleep(seconds)),
            "cpu": await share_of_a_core(replica, asyncio.sleep(seconds)),
        }


@contextlib.asynccontextmanager
async def _under_fleetgate(site, router, live):
    # A first load of 20,000 routes takes longer than the default allows.
    async with (
        AskedKong(router, live) as kong,
        site.replica([kong], f"--proxy-timeout-seconds={PATIENCE}") as replica,
    ):
        assert await replica.metric("fleetgate_proxy_modes", mode="live") == live
        await at_rest(kong, replica, site.cluster.apiserver)
        yield kong, replica


@contextlib.asynccontextmanager
async def _under_kic(site, router):
    """With its own timings. Only its start is hurried, in which it writes every route's status."""
    async with AskedKong(router, live=False) as kong, site.members([kong]):
        flags = [f"--kong-admin-url={kong.admin_url}", "--kong-admin-tls-skip-verify", "--log-level=error"]
        flags += [
            f"--publish-service={site.fleet.publish_service}",
            "--apiserver-qps=1000",
            "--apiserver-burst=1000",
        ]
        async with Kic(site.kube, *flags, env=dict.fromkeys(QUICK), ready=False) as controller:
            try:
                for number in (*range(0, site.routes, 100), site.routes - 1):
                    await kong.until_served(lambda answer: answer.status != 404, workload.host(number))
                await _until_kic_is_done(kong)
                yield kong
            except Exception as error:
                error.add_note(controller.last_lines(20))
                raise
            finally:
                await controller.kill()
                await site.kube.delete("Lease", None)  # Else the next controller would wait for it to expire.


async def _until_kic_is_done(kong):
    held = None
    while held != (held := await kong.config_hash()):
        await asyncio.sleep(KIC_IS_DONE_AFTER)
        await at_rest(kong)


@contextlib.asynccontextmanager
async def _changing(site, kong):
    change = Changes(site, kong)
    try:
        async with Echo(address="0.0.0.0"):  # Every address of the sandbox's own network.
            yield change
    finally:
        await change.clean_up()


@contextlib.asynccontextmanager
async def _traffic(kong, hosts, seconds, apart):
    """Yields once requests have begun. The figures are filled in when they have ended."""
    arguments = json.dumps(
        {"address": kong.address, "port": kong.http_port, "hosts": hosts, "seconds": seconds}
    )
    figures = {}
    async with Process(
        "traffic", [sys.executable, "-m", "tests.bench.live.traffic", arguments], cwd=REPOSITORY
    ) as run:
        with on_cores_of_their_own(run, *kong.worker_processes()) if apart else contextlib.nullcontext():
            await run.until(lambda: "begun" in run.logs)
            yield figures
            assert await run.wait(seconds + PATIENCE) == 0, run.last_lines()
        statuses, times, since_due = zip(*json.loads(run.logs.splitlines()[-1]), strict=True)
        figures |= spread(times) | {"failed": len(statuses) - statuses.count(200)}
        figures["p99_since_due"] = spread(since_due)["p99"]


async def _whole_pushes(replica):
    return await replica.metric("fleetgate_whole_pushes_total")


# In the order of the routes that they need.
_BY_ROUTER = {
    "live-1000": lambda router: partial(changes, router, 1000),
    "live-turnover": lambda router: partial(turnover, router),
    "live-5000": lambda router: partial(changes, router, 5000, with_whole_loads=True),
    "live-plugins": lambda router: partial(changes, router, 5000, guarded=True, with_whole_loads=True),
    "live-churn": lambda router: partial(churn, router),
    "live-churn-apart": lambda router: partial(churn, router, apart=True),
    "live-kic-5000": lambda router: partial(kic, router),
    "live-kic-plugins": lambda router: partial(kic, router, guarded=True),
    "live-20000": lambda router: partial(changes, router, 20_000),
}
ROWS = {"live-idle": idle} | {
    f"{name}-{router}": row(router) for name, row in _BY_ROUTER.items() for router in ROUTERS
}
