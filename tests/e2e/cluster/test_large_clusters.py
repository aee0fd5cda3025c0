import uuid

import psutil
from aiohttp import web

from tests.bench.secret_costs import peak_memory, release_secrets
from tests.support.kube_client import renewed
from tests.support.sandbox import manifests as m
from tests.support.sandbox.api_proxy import ApiProxy
from tests.support.sandbox.waiting import eventually


class PaddedApi(ApiProxy):
    """Answers lists with objects of its own, since the API server takes half a minute to store 10,000."""

    def __init__(self, kube):
        super().__init__(kube.cluster)
        self._kube = kube
        self._lists = {}

    async def pad(self, kind, extra):
        path = self._kube.path(kind, None, "*")
        stored = await self._kube.request("GET", path)
        for manifest in extra:
            manifest["metadata"] |= {
                "namespace": self._kube.namespace,
                "uid": str(uuid.uuid4()),
                "resourceVersion": "1",
            }
        self._lists[path] = stored["metadata"], stored["items"] + extra

    async def _handle(self, incoming):
        if incoming.path not in self._lists or "watch" in incoming.query:
            return await super()._handle(incoming)
        metadata, items = self._lists[incoming.path]
        start = int(incoming.query.get("continue", 0))
        end = start + int(incoming.query["limit"])
        more = {"continue": str(end)} if end < len(items) else {}
        return web.json_response({"metadata": metadata | more, "items": items[start:end]})


async def test_probes_and_renewals_go_on_while_ten_thousand_objects_arrive(site, kube):
    names = [f"app-{number}" for number in range(3334)]
    async with PaddedApi(kube) as api:
        replica = await site.replica(
            "--update-status=false", "--election-retry-period=250ms", kubeconfig=api.kubeconfig
        )
        await eventually(lambda: site.kong.serves("first.test"))
        await api.pad("Service", [m.service(name) for name in names])
        await api.pad("EndpointSlice", [m.endpoint_slice(name, ["192.0.2.10"]) for name in names])
        await api.pad("HTTPRoute", [m.httproute(name, name, hostnames=[f"{name}.test"]) for name in names])

        # Waits are counted in the replica's own CPU time, so that a busy machine does not lengthen them.
        process, waits = psutil.Process(replica.pid), []

        async def probe_until_served():
            before = sum(process.cpu_times()[:2])
            assert (await replica.healthz()).is_success
            waits.append(sum(process.cpu_times()[:2]) - before)
            return site.kong.serves(f"{names[-1]}.test") and site.kong.serves(f"{names[0]}.test")

        for resource in ("services", "endpointslices", "httproutes"):
            api.expire_watches(resource)
        await eventually(probe_until_served, 180, interval=0.005)
        await renewed(kube)
        assert max(waits) < 1
        assert await replica.metric("fleetgate_lease_renewal_failures_total") == 0
        assert await replica.metric("fleetgate_leader_acquisitions_total") == 1


async def test_large_unrelated_secrets_cost_little_memory_and_no_translation(site, kube):
    """These weigh 20 MB. tests/bench/secret_costs.py has the 1,000 that take too long to store here."""
    replica = await site.leader()
    await site.polled()
    without = peak_memory(replica)
    await kube.apply(release_secrets(40))
    assert peak_memory(replica) - without < 5e6
    await replica.terminate()

    restarted = await site.replica()
    await site.polled()
    assert peak_memory(restarted) - without < 5e6
    translations = await restarted.metric("fleetgate_translation_duration_seconds_count")
    for number in range(5):
        await kube.patch(
            "Secret",
            f"release-{number}",
            {"metadata": {"labels": {"status": "superseded"}}, "stringData": {"a": "b"}},
        )
    await site.polled()
    assert await restarted.metric("fleetgate_translation_duration_seconds_count") == translations
