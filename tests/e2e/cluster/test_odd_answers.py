"""Something that is no API server answers in its place."""

import contextlib

import pytest
from aiohttp import web
from kubernetes.aio.config import ConfigException

from controlplane.kube.client import ApiError, ApiUnreachable, KubeOptions, connect
from controlplane.kube.credentials import Credentials
from tests.support.sandbox import manifests as m
from tests.support.sandbox.simulated_kong import SimulatedKong
from tests.support.sandbox.waiting import eventually

ODD_ANSWERS = [(500, []), (200, {"metadata": {"resourceVersion": "1"}, "items": [{}], "type": "ADDED"})]


async def test_a_replica_outlasts_odd_answers_to_every_call(kube, fleet, api_proxy, start_fleetgate):
    async with SimulatedKong() as kong:
        await fleet.publish(kong)
        await kube.apply(
            m.ingress_class(),
            m.backend("web", "192.0.2.10"),
            m.tls_secret("tls", "a.test"),
            m.ingress("a", "web", "a.test", tls_secret="tls"),
        )
        api_proxy.garble(*ODD_ANSWERS)
        flags = (*fleet.flags, "--election-retry-period=200ms")
        gate = await start_fleetgate(*flags, kubeconfig=api_proxy.kubeconfig)

        async def has_address():
            return (await kube.get("Ingress", "a"))["status"]["loadBalancer"]

        await gate.until(has_address)
        assert len(kong.pushes) == 1 and kong.holds("a.test") and kong.holds("BEGIN CERTIFICATE")
        assert "not an API server's" in gate.logs


async def test_an_admin_port_that_cannot_be_dialled_is_no_proxy(kube, fleet, start_fleetgate):
    async with SimulatedKong() as kong:
        await fleet.publish(kong)
        gate = await start_fleetgate(*fleet.flags)
        await eventually(lambda: gate.metric("fleetgate_proxies"))
        name = f"{fleet.name}-admin-v4-0"
        ports = [each | {"port": 70_000} for each in (await kube.get("EndpointSlice", name))["ports"]]
        await kube.patch("EndpointSlice", name, {"ports": ports})

        async def has_no_proxy():
            return await gate.metric("fleetgate_proxies") == 0

        await gate.until(has_no_proxy)


@contextlib.asynccontextmanager
async def api_that_answers(status, body, **headers):
    async def answer(request):
        if request.path == "/version":
            return web.json_response({})
        return web.json_response(text=body, status=status, headers=headers)

    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        async with connect(KubeOptions(apiserver_host=f"http://127.0.0.1:{runner.addresses[0][1]}")) as api:
            yield api
    finally:
        await runner.cleanup()


@pytest.mark.parametrize("body", ["[]", '"no"', "null", "3", "", "<html>", '{"message": {}}'])
async def test_a_refusal_keeps_its_status_whatever_its_body(body):
    async with api_that_answers(403, body, **{"Retry-After": "9" * 5000}) as api:
        with pytest.raises(ApiError, match=r"^Forbidden \(HTTP 403"):
            await api.request("GET", "/apis")


@pytest.mark.parametrize("body", ["[]", "null", ""])
async def test_a_success_that_is_no_object_is_no_answer(body):
    async with api_that_answers(200, body) as api:
        with pytest.raises(ApiUnreachable, match="JSON"):
            await api.request("GET", "/apis")


async def test_a_token_that_turns_bad_fails_the_call_and_is_not_quoted(monkeypatch):
    async def two_lines(_):
        return {"Authorization": "MARKER\nMARKER"}

    def emptied(_):
        raise ConfigException("MARKER")

    async with api_that_answers(200, "{}") as api:
        api._credentials.configuration.refresh_api_key_hook = emptied
        with pytest.raises(ApiUnreachable, match=r"^our token cannot be renewed \(ConfigException\)$"):
            await api.request("GET", "/apis")
        monkeypatch.setattr(Credentials, "headers", two_lines)
        with pytest.raises(ApiUnreachable, match=r"^the token or the proxy's address cannot be used"):
            await api.request("GET", "/apis")
