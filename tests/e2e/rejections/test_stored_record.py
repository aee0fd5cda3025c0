"""A record that cannot be used holds nothing up, and one from a later release is not overwritten."""

import asyncio

from controlplane.building.builder import Builder
from controlplane.kube.barrier import Barrier
from controlplane.kube.client import ApiError, KubeOptions, connect
from controlplane.kube.pacing import RateLimiter
from controlplane.kube.state_document import ConfigMapDocument
from controlplane.proxies.drivers import DRIVERS
from controlplane.rejections import metrics
from controlplane.rejections.store import DATA_KEY, RejectionStore
from controlplane.rejections.tracker import RejectionTracker
from controlplane.resources.base import Key
from controlplane.translate.core.options import Options
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import consistently, eventually


def is_unsaved():
    return metrics.UNSAVED.collect()[0].samples[0].value == 1


async def keep(api, namespace):
    """Run until the first build is no longer held back."""
    barrier, rejections = Barrier(), RejectionTracker()
    rejections.attach(Builder(Options(), DRIVERS, rejections.prime))
    document = ConfigMapDocument(api, Key("ConfigMap", namespace, "record"), DATA_KEY)
    kept = RejectionStore(document, RateLimiter(100, 100), barrier, rejections, lambda: True)
    assert barrier.obstacles
    task = asyncio.create_task(kept.run())
    await eventually(lambda: not barrier.obstacles)
    return task


async def test_a_forbidden_record_is_turned_off_loudly():
    class Forbidding:
        async def request(self, *_, **__):
            raise ApiError(403, "forbidden")

    metrics.UNSAVED.set(0)
    (await keep(Forbidding(), "ns")).cancel()
    assert is_unsaved()


async def test_a_newer_record_is_left_alone_and_a_damaged_one_replaced(cluster, kube):
    async def text():
        return (await kube.get("ConfigMap", "record"))["data"][DATA_KEY]

    async def has_format(number):
        return f'"format":{number}' in await text()

    await kube.apply(m.resource("v1", "ConfigMap", "record", data={DATA_KEY: '{"format":2}'}))
    async with connect(KubeOptions(str(cluster.controller_kubeconfig))) as api:
        task = await keep(api, kube.namespace)
        try:
            await consistently(lambda: has_format(2), duration=0.3)
            assert is_unsaved()
            await kube.patch("ConfigMap", "record", {"data": {DATA_KEY: "{"}})
            await eventually(lambda: has_format(1))
        finally:
            task.cancel()
            await asyncio.wait([task])
