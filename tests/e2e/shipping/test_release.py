"""A release on the real API server, with its pods run as processes."""

import asyncio
import contextlib
import ssl
import sys

import pytest

from tests.support.chart import CHART, Pod, helm, publish
from tests.support.sandbox import manifests as m
from tests.support.sandbox import network, pki, process
from tests.support.sandbox.api import ApiError
from tests.support.sandbox.fleetgate import no_kubeconfig
from tests.support.sandbox.kong import is_before
from tests.support.sandbox.kong import release as kong_release
from tests.support.sandbox.namespace import REPOSITORY
from tests.support.sandbox.waiting import eventually

RESTRICTED = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
KONG = "configuration.konghq.com/v1"


class Release:
    def __init__(self, kube, stack):
        self.kube, self._stack = kube, stack

    async def helm(self, *arguments, values=None):
        return await helm(
            *arguments,
            "--namespace",
            self.kube.namespace,
            values=values,
            kubeconfig=self.kube.cluster.kubeconfig,
        )

    async def apply(self, values):
        result = await self.helm("upgrade", "--install", "fleetgate", CHART, values=values)
        assert "PodSecurity" not in result.stderr

    async def run(self, name, kind="Deployment"):
        workload = await self.kube.get(kind, name)
        template = workload["spec"]["template"]
        # The profile is enforced on pods, and the sandbox has no controller to make them.
        pod = m.resource("v1", "Pod", name, spec=template["spec"])
        await self.kube.request("POST", self.kube.path("Pod"), pod, params={"dryRun": "All"})
        return await self._stack.enter_async_context(Pod(self.kube, workload))

    async def route_service(self, name, pod, port):
        """With no kube-proxy, the API server reaches a Service only if something forwards its address."""

        async def copy(reader, writer):
            with contextlib.closing(writer), contextlib.suppress(OSError):
                while data := await reader.read(65536):
                    writer.write(data)

        async def forward(reader, writer):
            far_reader, far_writer = await asyncio.open_connection(pod.address, pod.ports[port])
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

        spec = (await self.kube.get("Service", name))["spec"]
        number = next(each["port"] for each in spec["ports"] if each["targetPort"] == port)
        self._stack.callback((await asyncio.start_server(forward, spec["clusterIP"], number)).close)

    async def secrets(self):
        listed = await self.kube.list("Secret", labels="app.kubernetes.io/name=fleetgate")
        return {each["metadata"]["name"]: each["data"] for each in listed}


@pytest.fixture
async def release(kube):
    await kube.patch("Namespace", kube.namespace, {"metadata": {"labels": RESTRICTED}})
    async with contextlib.AsyncExitStack() as stack:
        installed = Release(kube, stack)
        yield installed
    await installed.helm("uninstall", "fleetgate", "--ignore-not-found")


async def status_from(pod):
    """As `kubectl exec` would run it."""
    command = [sys.executable, "-m", "controlplane", "status"]
    cli = process.Process("status", command, env=no_kubeconfig(), pod_network=pod.pod_network, cwd=REPOSITORY)
    async with cli:
        await cli.wait()
    return cli.logs


@pytest.mark.kong
async def test_the_default_release_converges_on_kong_and_guards_the_cluster(release, kube, start_echo):
    tag = "{}.{}".format(*kong_release())
    await release.apply({"proxy": {"kong": {"image": {"tag": tag}}}} if is_before(3, 9) else {})
    kong = await release.run("fleetgate-proxy")
    replicas = [await release.run("fleetgate") for _ in range(2)]
    await kong.until(lambda: kong.passes("livenessProbe"))
    assert not await kong.passes("readinessProbe")

    await publish(kube, "fleetgate-proxy-admin", kong)
    await publish(kube, "fleetgate-proxy", kong)
    await kube.apply(m.gateway(), m.backend("web", await start_echo("web")), m.httproute("web", "web"))
    await kube.wait_for("HTTPRoute", "web", "Programmed", timeout=180)
    assert (await kong.get(kong.ports["http"])).json()["name"] == "web"
    assert await kong.passes("readinessProbe")
    as_controller, client = pki.unverified_context(), replicas[0].mounts["/etc/fleetgate/kong-client"]
    as_controller.load_cert_chain(client / "tls.crt", client / "tls.key")
    state = await kong.get(kong.ports["admin-tls"], "/fleetgate/state", "https", as_controller)
    assert state.status_code == 404 if is_before(3, 9) else state.json()["live"]

    # Neither a stranger nor another proxy gets into the admin API.
    tls, as_proxy = kong.mounts["/etc/fleetgate/tls"], pki.unverified_context()
    as_proxy.load_cert_chain(tls / "tls.crt", tls / "tls.key")
    for context in (pki.unverified_context(), as_proxy):
        with contextlib.suppress(ssl.SSLError):
            assert (
                await kong.get(kong.ports["admin-tls"], scheme="https", verify=context)
            ).status_code == 400

    holder = (await kube.get("Lease", "fleetgate"))["spec"]["holderIdentity"]
    leader, standby = sorted(replicas, key=lambda each: not holder.startswith(f"{each.name}_"))
    await standby.until(lambda: standby.passes("readinessProbe"))
    assert kong.name in await status_from(standby)
    assert await kube.find("Lease", "fleetgate-peer")

    await release.route_service("fleetgate", standby, "webhook")
    bad = m.resource(KONG, "KongPlugin", "limit", plugin="rate-limiting", config={"minute": "many"})
    with pytest.raises(
        ApiError, match=r"KongPlugin \S+/limit: Kong refuses it: config\.minute: expected a number"
    ):
        await kube.apply(bad)
    await kube.apply(bad | {"config": {"minute": 5}})

    assert not [each for each in kube.audit.requests() if each.code == 403]
    assert await leader.terminate() == 0


async def test_a_release_without_crds_upgrades_to_caddy_fleets_and_redis(release, kube, cluster, start_echo):
    await cluster.remove_crds("GatewayClass")
    await release.apply({})
    before = await release.secrets()
    await release.apply({"logLevel": "debug"})
    assert await release.secrets() == before
    assert (await kube.get("Deployment", "fleetgate-proxy"))["metadata"]["generation"] == 1

    await cluster.install_crds("GatewayClass")
    shop = await kube.new_namespace()
    values = {
        "proxy": {"type": "caddy"},
        "fleets": {"internal": {"service": {"type": "ClusterIP"}}},
        "redis": {"mode": "bundled"},
        "watchNamespaces": [shop],
    }
    await release.apply(values)
    assert (await release.secrets())["fleetgate-webhook-tls"] == before["fleetgate-webhook-tls"]

    redis = await release.run("fleetgate-redis", "StatefulSet")
    network.add_host(f"fleetgate-redis.{kube.namespace}.svc", redis.address)
    public, internal = [await release.run(f"fleetgate-{name}") for name in ("proxy", "fleet-internal")]
    assert not await public.passes("readinessProbe")
    for name, pod in (("fleetgate-proxy", public), ("fleetgate-fleet-internal", internal)):
        await publish(kube, f"{name}-admin", pod)
        await publish(kube, name, pod)
    gate = await release.run("fleetgate")
    await release.route_service("fleetgate", gate, "webhook")
    await gate.until(lambda: gate.passes("readinessProbe"))

    echo = await start_echo("web")
    await kube.apply(
        m.backend("web", echo, namespace=shop),
        m.ingress("web", "web", host="shop.test", namespace=shop),
        m.backend("web", echo),
        m.gateway("internal", class_name="kong-dedicated"),
        m.httproute("tools", "web", gateway="internal", hostnames=["tools.test"]),
    )
    await kube.wait_for("HTTPRoute", "tools", "Programmed", timeout=120)

    async def answers():
        return [
            (await pod.get(8000, headers={"Host": host})).status_code
            for pod in (public, internal)
            for host in ("shop.test", "tools.test")
        ] == [200, 404, 404, 200]

    async def reaches_redis():
        return "\nfleetgate_redis_up 1" in (await gate.get(gate.ports["metrics"], "/metrics")).text

    await eventually(answers)
    await eventually(reaches_redis)
    assert await public.passes("readinessProbe")
    assert not [each for each in kube.audit.requests() if each.code == 403]
