"""A real proxy and Fleetgate that two teams share, and what the neighbour sees while the tenant acts."""

import asyncio
import contextlib
import itertools
import operator
import statistics
import time
from dataclasses import dataclass, field

import aiohttp
import httpx
import psutil

from tests.bench.meters import at_rest, cpu_seconds
from tests.support.sandbox import manifests as m
from tests.support.sandbox import network, pki
from tests.support.sandbox.caddy import Caddy
from tests.support.sandbox.cluster import CRD
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.fleet import Fleet
from tests.support.sandbox.fleetgate import HEALTH_PORT, Fleetgate
from tests.support.sandbox.kong import Kong
from tests.support.sandbox.waiting import eventually
from tests.tenancy import dry_run
from tests.tenancy.specimens import TLS_PORT

MOST_DELAY, MOST_GROWTH, PROBE_TIMEOUT, PATIENCE = 2.0, 200, 1.0, 60
NEIGHBOUR = "neighbour.test"
# Long and varied, so that the router's cache answers none and a regex that backtracks has room to.
_PATH = "/orders/{}/" + "a" * 40 + "/items.json"
_KONGS_DEFAULTS = dict.fromkeys(
    ("KONG_NGINX_ADMIN_CLIENT_MAX_BODY_SIZE", "KONG_NGINX_ADMIN_CLIENT_BODY_BUFFER_SIZE"), "10m"
)
_RESTART_AFTER = 60  # MB. A proxy keeps what it has grown by, which would hide the next input's growth.


@dataclass
class Seen:
    delay: float = 0.0  # Of a new route, beyond the usual.
    cpu: tuple = (0.0, 0.0)  # What Fleetgate and the proxy used meanwhile, however busy the machine.
    requests: int = 0
    failed: list = field(default_factory=list)
    growth: float = 0.0
    probe: float = 0.0
    probe_cpu: float = 0.0  # What Fleetgate used while one waited.
    review: float = 0.0
    told: str = ""
    wrongs: list = field(default_factory=list)

    @property
    def misses(self):
        checks = {
            f"a new route was {self.delay:.1f} s late": self.delay > MOST_DELAY,
            f"{len(self.failed)} requests failed: {self.failed[:1]}": self.failed,
            f"the proxy grew by {self.growth:.0f} MB": self.growth >= MOST_GROWTH,
            f"a probe took {self.probe:.1f} s": self.probe > PROBE_TIMEOUT,
        }
        return [*(text for text, is_so in checks.items() if is_so), *self.wrongs]


def is_accepted(kube, manifests):
    """By the API server, in a dry run of one object of each kind."""
    cluster = kube.cluster
    with httpx.Client(verify=pki.client_context(), timeout=PATIENCE) as client:
        return all(
            client.post(
                cluster.url + kube.path(each["kind"], api_version=each["apiVersion"]),
                params={"dryRun": "All"},
                headers={"Authorization": f"Bearer {cluster.token}"},
                json=each,
            ).is_success
            for each in {each["kind"]: each for each in manifests}.values()
        )


async def allow_retries(cluster):
    """The standard channel's CRD would drop the field."""
    async with cluster.scope() as kube:
        name, anything = (
            "httproutes.gateway.networking.k8s.io",
            {"x-kubernetes-preserve-unknown-fields": True},
        )
        if cluster.upstream_crds:
            rule = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/rules/items"
            await kube.patch(
                CRD, name, [{"op": "add", "path": f"{rule}/properties/retry", "value": anything}]
            )


class Site:
    def __init__(self, kube, target, *, has_plugin=False):
        stock = dry_run.DIALECTS[target]
        self.kube, self.dialect = kube, dry_run.with_plugin(stock) if has_plugin else stock
        self.is_kong = target in dry_run.ROUTERS
        options = {"live": has_plugin, "stream": {"tls": [TLS_PORT]}, "env": _KONGS_DEFAULTS}
        self.proxy = Kong(target, **options) if self.is_kong else Caddy()
        self.echo = Echo()
        self._webhook = network.address()
        self._numbers = itertools.count()
        self._is_restarting = False

    @contextlib.asynccontextmanager
    async def running(self):
        # A connection for each request, since aiohttp would silently retry on one that it reused.
        connector = aiohttp.TCPConnector(ssl=False, force_close=True, limit=0)
        self.http = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(total=PATIENCE))
        fleet, identity = Fleet(self.kube, ports=[m.port("tls", TLS_PORT)]), pki.issue(self._webhook)
        async with self.http, self.proxy, self.echo:
            await fleet.publish(self.proxy)
            await self.kube.apply(
                m.gateway_class(), m.backend("web", self.echo), m.ingress("standing", "web", NEIGHBOUR)
            )
            flags = (
                f"--admission-webhook-listen={self._webhook}:8080",
                f"--admission-webhook-cert-file={identity.cert_file}",
                f"--admission-webhook-key-file={identity.key_file}",
            )
            async with Fleetgate(self.kube, *fleet.flags, *flags) as self.fleetgate:
                await self._warm_up()
                self.usual = statistics.median([(await self.new_route())[0] for _ in range(5)])
                yield self

    async def status(self, host, path="/"):
        url = f"http://{self.proxy.address}:{self.proxy.http_port}{path}"
        async with self.http.get(url, headers={"Host": host}) as response:
            await response.read()
            return response.status

    async def answers(self, host, status=200, path="/"):
        async def is_so():
            return await self.status(host, path) == status

        await eventually(is_so, PATIENCE)

    async def new_route(self):
        """The seconds until it is served, by the clock and of CPU."""
        host, used = f"new{next(self._numbers)}.{NEIGHBOUR}", self._cpu()
        await self.kube.apply(m.ingress("new", "web", host))
        began = time.monotonic()
        await self.answers(host)
        return time.monotonic() - began, tuple(map(operator.sub, self._cpu(), used))

    async def time_a_route(self, seen):
        seconds, cpu = await self.new_route()
        seen.delay, seen.cpu = max(seen.delay, seconds - self.usual), max(seen.cpu, cpu, key=sum)

    @contextlib.asynccontextmanager
    async def tenant(self):
        """A client in a fresh namespace, and what is seen until the tenant's objects are gone again."""
        seen = Seen()
        async with self.kube.cluster.scope() as kube:
            await kube.apply(dry_run.furniture(self.echo.address))
            before, workers = self._megabytes(), self._processes()
            watchers = [
                asyncio.create_task(each) for each in (self._traffic(seen), self._vitals(seen, before))
            ]
            try:
                yield kube, seen
            except AssertionError as error:
                seen.wrongs.append(str(error)[:300])
            finally:
                for each in watchers:
                    each.cancel()
            for result in await asyncio.gather(*watchers, return_exceptions=True):
                if not isinstance(result, asyncio.CancelledError):
                    seen.wrongs.append(f"watching failed: {result!r}")
            if self._processes() != workers:
                seen.wrongs.append("a process of the proxy died")
        await self.new_route()
        if self._megabytes() > self._fresh + _RESTART_AFTER:
            await self.restart_proxy()

    async def try_input(self, manifests, expected):
        """`expected` is their dry run."""
        async with self.tenant() as (kube, seen):
            stored = await kube.apply(manifests)
            await self.time_a_route(seen)
            await self.settled()
            await self.time_a_route(seen)  # Each later push carries the tenant's objects too.
            await self._review(stored, expected, seen)
            seen.told = await self._cause(kube, stored, must=bool(expected.faults))
        return seen

    async def settled(self):
        await at_rest(self.fleetgate, self.proxy)

    async def restart_proxy(self):
        await self.proxy.restart()
        await self._warm_up()

    async def _warm_up(self):
        await self.answers(NEIGHBOUR)
        await self.new_route()
        self._fresh = self._megabytes()

    async def _cause(self, kube, stored, *, must):
        """Whatever is not served needs one, also where it is the proxy that refused it."""

        async def told():
            # Events about what has no namespace go to the default one.
            events = [*await kube.list("Event"), *await kube.list("Event", "default")]
            uids = {each["metadata"]["uid"] for each in stored}
            about = (each for each in events if each["involvedObject"].get("uid") in uids)
            return min((each["message"] for each in about), key=lambda text: "--max-" not in text, default="")

        if must or await self.fleetgate.metric("ingress_controller_translation_broken_resource_count"):
            return await eventually(told, PATIENCE, interval=0.3)
        return ""

    async def _review(self, stored, expected, seen):
        """The webhook is not registered, or it would keep the objects from the rest of Fleetgate."""
        is_refused = False
        for manifest in {each["kind"]: each for each in stored}.values():
            kind = {"group": manifest["apiVersion"].rpartition("/")[0], "kind": manifest["kind"]}
            review = {
                "apiVersion": "admission.k8s.io/v1",
                "request": {"uid": "1", "kind": kind, "object": manifest},
            }
            began, asked = time.monotonic(), self.proxy.logs.count("/schemas/")
            async with self.http.post(f"https://{self._webhook}:8080/", json=review) as response:
                answer = (await response.json())["response"]
            seen.review = max(seen.review, time.monotonic() - began)
            if "(--max-" in answer.get("status", {}).get("message", ""):
                assert self.proxy.logs.count("/schemas/") == asked, (
                    "Kong was asked about what is past a limit"
                )
            is_refused |= not answer["allowed"] or "(--max-" in str(answer["warnings"])
        assert is_refused or not expected.is_costly, "the webhook said nothing of the limit"

    async def _traffic(self, seen):
        while True:
            seen.requests += 1
            try:
                if (status := await self.status(NEIGHBOUR, _PATH.format(next(self._numbers)))) != 200:
                    seen.failed.append(status)
            except (aiohttp.ClientError, TimeoutError) as error:
                seen.failed.append(repr(error))
            await asyncio.sleep(0.05)

    async def _vitals(self, seen, before):
        while True:
            seen.growth = max(seen.growth, self._megabytes() - before)
            if not self._is_restarting:
                began, used = time.monotonic(), cpu_seconds(self.fleetgate)
                async with self.http.get(
                    f"http://{self.fleetgate.address}:{HEALTH_PORT}/healthz"
                ) as response:
                    response.raise_for_status()
                seen.probe = max(seen.probe, time.monotonic() - began)
                seen.probe_cpu = max(seen.probe_cpu, cpu_seconds(self.fleetgate) - used)
            await asyncio.sleep(0.1)

    async def restart_fleetgate(self):
        self._is_restarting = True
        await self.settled()
        await self.fleetgate.terminate()
        await self.fleetgate.start()
        self._is_restarting = False

    def _processes(self):
        parent = psutil.Process(self.proxy.pid)
        return {parent, *parent.children(recursive=True)}

    def _megabytes(self):
        return sum(each.memory_info().rss for each in self._processes()) / 1e6

    def _cpu(self):
        return cpu_seconds(self.fleetgate), cpu_seconds(self.proxy)
