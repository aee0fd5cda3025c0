"""Far more routes than there is time to create, as copies of a stored one written straight into etcd."""

import base64
import uuid

import aiohttp
import orjson

from tests.bench import workload
from tests.bench.site import KINDS, PATIENCE
from tests.support.sandbox.waiting import eventually

FOLDERS = {
    "HTTPRoute": "gateway.networking.k8s.io/httproutes",
    "Service": "services/specs",
    "EndpointSlice": "endpointslices",
}
PUTS_AT_ONCE = 128  # The most that etcd takes in a transaction.


async def grow_by_copying(site, routes):
    """Have this many routes. The copies are Programmed, as their model is."""
    await site.grow(1)
    if numbers := range(site.routes, routes):
        for kind in KINDS:
            model = await site.kube.get(kind, workload.name(0))
            await store(site, [copy_of(model, number) for number in numbers])
        site.routes = routes


async def store(site, manifests):
    """Write objects of one kind, and wait until the API server's cache has them."""
    async with aiohttp.ClientSession(site.cluster.etcd_url, raise_for_status=True) as etcd:
        for start in range(0, len(manifests), PUTS_AT_ONCE):
            puts = list(map(_put, manifests[start : start + PUTS_AT_ONCE]))
            (await etcd.post("/v3/kv/txn", json={"success": puts})).release()
    kind, metadata = manifests[-1]["kind"], manifests[-1]["metadata"]

    async def is_cached():
        cached = await site.kube.request(
            "GET", f"{site.kube.path(kind)}/{metadata['name']}?resourceVersion=0"
        )
        return cached["metadata"]["uid"] == metadata["uid"]

    await eventually(is_cached, PATIENCE, interval=0.5)


def copy_of(model, number):
    copy = orjson.loads(
        orjson.dumps(model).replace(workload.name(0).encode(), workload.name(number).encode())
    )
    copy["metadata"]["uid"] = str(uuid.uuid4())
    del copy["metadata"]["resourceVersion"]
    if copy["kind"] == "EndpointSlice":
        copy["endpoints"] = workload.backend(number)[1]["endpoints"]
    if copy["kind"] == "Service":
        # Headless, or the API server would set about repairing an address that it never gave out.
        copy["spec"] |= {"clusterIP": "None", "clusterIPs": ["None"]}
    return copy


def _put(manifest):
    key = f"/registry/{FOLDERS[manifest['kind']]}/{workload.NAMESPACE}/{manifest['metadata']['name']}"
    key, value = (base64.b64encode(each).decode() for each in (key.encode(), orjson.dumps(manifest)))
    return {"requestPut": {"key": key, "value": value}}
