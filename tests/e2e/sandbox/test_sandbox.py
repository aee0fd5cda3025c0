"""The sandbox's own promises, which every other test leans on."""

import asyncio
import errno
import os
import socket
import sys

import httpx
import psutil
import pytest

from tests.support.sandbox import manifests as m
from tests.support.sandbox import network, pki, process
from tests.support.sandbox.api import Api, ApiError
from tests.support.sandbox.namespace import REPOSITORY
from tests.support.sandbox.waiting import eventually

RUN = (sys.executable, "-m", "tests.support.sandbox.run")


def test_only_the_sandbox_has_routes():
    for address in (network.address(), "192.0.2.77"):
        socket.create_server((address, 80)).close()
    # Connecting a datagram socket looks up the route and sends nothing.
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        assert probe.connect_ex(("198.51.100.1", 9)) == errno.ENETUNREACH


async def test_killing_the_runner_leaves_no_process():
    script = "setsid sleep 600 & echo started; wait"
    async with process.Process("runner", [*RUN, "sh", "-c", script], cwd=REPOSITORY) as runner:
        await runner.until(lambda: "started" in runner.logs)
        family = psutil.Process(runner.pid).children(recursive=True)
        assert len(family) == 3
        psutil.Process(runner.pid).kill()
        await eventually(lambda: not any(member.is_running() for member in family))


async def test_output_and_exit_code_pass_through():
    result = await process.run(*RUN, "sh", "-c", "echo hi; exit 7", cwd=REPOSITORY, check=False)
    assert (result.returncode, result.stdout) == (7, "hi\n")


async def test_refused_namespaces_come_with_advice():
    script = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@" true'
    result = await process.run(*RUN, "sh", "-c", script, "sh", *RUN, cwd=REPOSITORY, check=False)
    assert result.returncode == 1
    assert "sysctl" in result.stderr
    assert "Traceback" not in result.stderr


async def test_a_scope_removes_what_it_made(cluster, kube):
    async with cluster.scope() as inner:
        await inner.apply(m.gateway_class(), m.httproute("r", "a"), m.backend("a", "192.0.2.9"))
        await inner.apply(m.httproute("r", "b"))
        assert (await inner.get("HTTPRoute", "r"))["metadata"]["generation"] == 2
    assert await kube.find("GatewayClass", "kong") is None
    assert await kube.find("Namespace", inner.namespace) is None
    for kind in ("HTTPRoute", "Service", "EndpointSlice"):
        assert await kube.list(kind, inner.namespace) == []


async def test_a_limited_account_is_limited_and_audited(cluster, kube):
    await kube.service_account("writer", rules=[m.rule("", ["secrets"], ["create"])])
    api = Api(cluster.url, await kube.token("writer"))
    await api.request("POST", kube.path("Secret"), m.secret("s", {}))
    with pytest.raises(ApiError, match="403"):
        await api.request("GET", kube.path("Secret"))
    await api.close()
    (write,) = await eventually(lambda: kube.audit.writes(code=201))
    assert (write.verb, write.resource, write.name) == ("create", "secrets", "s")


async def test_the_api_proxy_injects_faults(cluster, kube, api_proxy):
    api, path = Api(api_proxy.url, cluster.token), kube.path("Secret")
    api_proxy.fail(503, resource="secrets", verb="list", times=1)
    with pytest.raises(ApiError, match="503"):
        await api.request("GET", path)

    held = api_proxy.hold(resource="secrets", verb="list")
    listing = asyncio.create_task(api.request("GET", path))
    await eventually(lambda: held.hits)
    await kube.apply(m.secret("late", {}))
    held.lift()
    assert len((await listing)["items"]) == 1

    events = api.watch(path, {"resourceVersion": "0"})
    assert (await anext(events))["type"] == "ADDED"
    api_proxy.expire_watches()
    assert [event["object"]["code"] async for event in events] == [410]

    await api_proxy.outage()
    with pytest.raises(httpx.ConnectError):
        httpx.get(api_proxy.url, verify=pki.client_context())
    await api_proxy.restore()
    assert await eventually(lambda: api.request("GET", "/readyz")) == "ok"
    await api.close()


async def test_caddies_share_ports_and_reach_backends(start_caddy, start_echo, fleet, kube):
    caddies = [await start_caddy(), await start_caddy(network.address6())]
    echoes = [await start_echo("v6", network.address6()), await start_echo("v4")]
    for caddy, echo in zip(caddies, echoes, strict=True):
        upstream = {"dial": network.authority(echo.address, echo.port)}
        route = {"handle": [{"handler": "reverse_proxy", "upstreams": [upstream]}]}
        server = {"listen": [":8000"], "routes": [route]}
        (await caddy.load({"apps": {"http": {"servers": {"main": server}}}})).raise_for_status()
    assert [(await caddy.request()).json()["name"] for caddy in caddies] == ["v6", "v4"]

    await caddies[0].restart()
    assert (await caddies[0].admin.get("/config/")).json() is None

    await fleet.publish(*caddies)
    await fleet.withdraw(caddies[1])
    (published,) = await kube.list("EndpointSlice", labels="kubernetes.io/service-name=proxy-admin")
    assert [each["targetRef"]["uid"] for each in published["endpoints"]] == [caddies[0].uid]


@pytest.mark.kong
async def test_kong_restarts_empty(start_kong, start_echo):
    kong, echo = await start_kong(admin_mtls=True), await start_echo()
    service = {"url": f"http://{echo.address}:{echo.port}", "routes": [{"paths": ["/"]}]}
    (await kong.load({"_format_version": "3.0", "services": [service]})).raise_for_status()

    async def is_served():
        return (await kong.request(host="a.test", tls=True)).json()["name"] == "echo"

    await eventually(is_served)
    await kong.restart()
    assert await kong.config_hash() == "0" * 32


async def test_the_demo_says_plainly_that_a_proxy_cannot_start(tmp_path):
    kong = tmp_path / "kong"
    kong.write_text("#!/bin/sh\necho 'nginx: no such module' >&2\nexit 1\n")
    kong.chmod(0o755)
    demo = (sys.executable, "-m", "tests.support.sandbox.demo")
    result = await process.run(
        *demo, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}, cwd=REPOSITORY, check=False
    )
    assert result.returncode == 1
    assert result.stderr.splitlines() == [
        f"{kong} did not start:",
        "  nginx: no such module",
        "To use Caddy instead, pass --proxy caddy.",
    ]


@pytest.mark.parametrize(
    ("proxy", "updates"),
    [
        ("caddy", "0 deltas, and reloaded 3 times"),
        pytest.param("kong", "3 deltas, and reloaded 0 times", marks=pytest.mark.kong),
    ],
)
async def test_the_demo_plays_to_its_end(proxy, updates):
    demo = (sys.executable, "-m", "tests.support.sandbox.demo", "--proxy", proxy)
    said = " ".join((await process.run(*demo, cwd=REPOSITORY, timeout=280)).stdout.split())
    assert updates in said and "Held as they were: GatewayClass kong" in said
    assert ("One thing differs" in said) == (proxy == "caddy")
    assert proxy == "caddy" or said.count(", and 0 failed.") == 3
