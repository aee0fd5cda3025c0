"""`fleetgate run` against the real API server, with a Kong of each router in one fleet."""

import asyncio
import json

import pytest

from tests.support import objects as o
from tests.support.sandbox import manifests as m
from tests.support.sandbox.fleet import Fleet
from tests.support.sandbox.fleetgate import Fleetgate
from tests.support.sandbox.kong import release as kong_release
from tests.support.sandbox.waiting import eventually

pytestmark = pytest.mark.kong


class Site:
    def __init__(self, kube, kongs, gate):
        self.kube, self.kongs, self.gate = kube, kongs, gate

    async def answers(self, host, path="/", **options):
        """What the proxies say: the backend's name and any stamp on the request, or else a status code."""
        responses = await asyncio.gather(*(kong.request(path, host=host, **options) for kong in self.kongs))
        return {_summary(response) for response in responses}

    async def comes_to(self, answer, host, path="/", **options):
        async def check():
            assert await self.answers(host, path, **options) == {answer}

        await eventually(check, asserts=True)

    async def warning(self, name, text):
        async def check():
            events = await self.kube.list("Event")
            said = (each for each in events if each["involvedObject"]["name"] == name)
            return any(each["type"] == "Warning" and text in each["message"] for each in said)

        await eventually(check)


def _summary(response):
    if response.status_code != 200:
        return response.status_code
    seen = response.json()
    return " ".join(filter(None, [seen["name"], seen["headers"].get("x-stamp")]))


@pytest.fixture(scope="module")
async def site(cluster, kongs, echoes):
    async with cluster.scope() as kube:
        fleet = Fleet(kube)
        await fleet.publish(*kongs.values())
        await kube.apply(m.ingress_class(), o.backend("a"), o.backend("b"))
        async with Fleetgate(kube, *fleet.flags, "--log-level=debug", "--allow-lossy-takeover") as gate:
            yield Site(kube, list(kongs.values()), gate)


async def test_a_route_is_never_open_while_its_auth_plugin_comes_and_goes(site):
    host = "auth.test"
    await site.kube.apply(o.ingress("admin", "/admin", to="b", host=host, plugins="admin-auth"))
    await site.comes_to(500, host, "/admin")
    await site.kube.apply(o.ingress("public", host=host))
    await site.comes_to("a", host)
    await site.warning("admin", "admin-auth does not exist")

    seen = set()

    async def keep_asking():
        while True:
            seen.update(await site.answers(host, "/admin/x"))

    asking = asyncio.create_task(keep_asking())
    try:
        await site.kube.apply(o.plugin("admin-auth", "key-auth"))
        await site.kube.wait_for("KongPlugin", "admin-auth", "Programmed")
        assert await site.answers(host, "/admin") == {401}
        await site.kube.delete("KongPlugin", "admin-auth")
        await site.comes_to(500, host, "/admin")
    finally:
        asking.cancel()
    assert seen and seen <= {401, 500}


async def test_a_backend_scales_from_null_endpoints_and_back(site):
    idle = m.endpoint_slice("idle", []) | {"endpoints": None, "ports": None}
    await site.kube.apply(m.service("idle"), idle, o.ingress("idle", to="idle", host="idle.test"))
    await site.comes_to(503, "idle.test")
    await site.kube.apply(m.endpoint_slice("idle", [o.ADDRESSES["c"]]))
    await site.comes_to("c", "idle.test")
    await site.kube.apply(idle)
    await site.comes_to(503, "idle.test")


async def test_secret_settings_follow_rotation_and_reach_nothing_but_the_proxies(site):
    def settings(value):
        data = {
            "whole": json.dumps(o.stamp(f"MARKER-{value}")),
            "part": json.dumps([f"X-Stamp:MARKER-{value}"]),
            "garbled": "{add: [MARKER-garbled",
            "refused": json.dumps({"http_method": "MARKER-refused", "MARKER-field": 1}),
        }
        return m.secret("settings", data)

    def transformer(name):
        return o.plugin(name, "request-transformer", configFrom=o.from_secret("settings", name))

    host, patch = "secrets.test", {"path": "/add/headers", "valueFrom": o.from_secret("settings", "part")}
    await site.kube.apply(
        settings("old"),
        [transformer(name) for name in ("whole", "garbled", "refused")],
        o.plugin("patched", "request-transformer", configPatches=[patch]),
    )
    names = "whole", "patched", "garbled", "refused"
    await site.kube.apply(o.ingress(name, f"/{name}", host=host, plugins=name) for name in names)
    for name, answer in zip(names, ("a MARKER-old", "a MARKER-old", 500, 500), strict=True):
        await site.comes_to(answer, host, f"/{name}")
    await site.kube.apply(settings("new"))
    for name in ("whole", "patched"):
        await site.comes_to("a MARKER-new", host, f"/{name}")
    for name in ("garbled", "refused"):
        await site.warning(name, f"KongPlugin {site.kube.namespace}/{name} cannot be used")

    stored = [await site.kube.list(kind) for kind in ("Event", "KongPlugin", "Ingress", "ConfigMap")]
    dialect = "kong-{}.{}-expressions".format(*kong_release())
    dump = (await site.gate.cli("config", "--dialect", dialect)).stdout
    assert "request-transformer" in dump
    shown = repr((stored, dump, site.gate.logs, await site.gate.metrics()))
    assert "MARKER" not in shown
    assert not any(text[:24] in shown for text in settings("new")["data"].values())


async def test_a_plugin_edit_that_kong_rejects_leaves_the_accepted_one_serving(site):
    host = "edit.test"
    await site.kube.apply(
        o.plugin("stamp", "request-transformer", o.stamp("one")),
        o.ingress("edit", host=host, plugins="stamp"),
    )
    await site.kube.wait_for("KongPlugin", "stamp", "Programmed")
    assert await site.answers(host) == {"a one"}

    await site.kube.apply(o.plugin("stamp", "request-transformer", {"no_such_field": 1}))
    await site.kube.wait_for("KongPlugin", "stamp", "Programmed", status="False", reason="Invalid")
    await site.kube.apply(o.ingress("edit", to="b", host=host, plugins="stamp"))
    await site.comes_to("b one", host)

    await site.kube.apply(o.plugin("stamp", "request-transformer", o.stamp("two")))
    await site.kube.wait_for("KongPlugin", "stamp", "Programmed")
    assert await site.answers(host) == {"b two"}


async def test_a_consumer_is_programmed_once_its_key_works_and_loses_it_with_its_secret(site):
    host, key = "keys.test", {"apikey": "kim's key"}
    await site.kube.apply(o.plugin("keys", "key-auth"), o.ingress("keys", host=host, plugins="keys"))
    await site.comes_to(401, host, headers=key)
    await site.kube.apply(o.credential("kim", "key-auth", key=key["apikey"]), o.consumer("kim", "kim"))
    await site.kube.wait_for("KongConsumer", "kim", "Programmed")
    assert await site.answers(host, headers=key) == {"a"}
    await site.kube.delete("Secret", "kim")
    await site.comes_to(401, host, headers=key)


async def test_policies_vaults_and_kinds_that_are_not_served_get_a_status(site):
    await site.kube.apply(
        o.upstream_policy("spread", algorithm="least-connections"),
        o.backend("c", upstream_policy="spread"),
        o.ingress("spread", to="c", host="spread.test"),
        o.vault("environment", "environment"),
        m.resource(f"{o.KONG}/v1beta1", "KongConsumerGroup", "gold", annotations=o.OUR_CLASS),
    )
    await site.kube.wait_for("KongUpstreamPolicy", "spread", "Programmed")
    await site.kube.wait_for("KongVault", "environment", "Programmed")
    refused = await site.kube.wait_for("KongConsumerGroup", "gold", "Programmed", status="False")
    assert "Enterprise" in refused["message"]
