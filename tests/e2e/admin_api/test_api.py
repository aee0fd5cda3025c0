"""A leader and a standby with default listeners, and no Redis."""

import asyncio
import base64
import json
from types import SimpleNamespace

import grpc
import pytest

from controlplane.admin.peer_identity import SERVER_NAME, Advertisement
from controlplane.admin.v1 import fleet_pb2 as pb
from controlplane.admin.v1.fleet_pb2_grpc import FleetServiceStub
from controlplane.kube.lease import ADDRESS
from tests.support.admin_rig import BACKEND, client, grpcurl, grpcurl_json, plugin, refusal, shop
from tests.support.sandbox import manifests as m
from tests.support.sandbox import process
from tests.support.sandbox.api_proxy import ApiProxy
from tests.support.sandbox.fleet import Fleet
from tests.support.sandbox.fleetgate import COMMAND, Fleetgate
from tests.support.sandbox.simulated_kong import SimulatedKong, SimulatedKongs
from tests.support.sandbox.waiting import eventually

SERVICE = "fleetgate.v1.FleetService"


@pytest.fixture(scope="module")
async def rig(cluster):
    async with (
        cluster.scope() as kube,
        SimulatedKongs(3, flavour="expressions") as kongs,
        ApiProxy(cluster) as faults,
    ):
        fleet = Fleet(kube)
        await fleet.publish(*kongs)
        await kube.apply(shop())
        flags = (*fleet.flags, "--election-id=election", "--apiserver-watch-timeout=5m")
        async with Fleetgate(kube, *flags, kubeconfig=faults.kubeconfig) as leader:
            await kube.wait_for("HTTPRoute", "cart", "Programmed")
            async with (
                Fleetgate(kube, *flags) as standby,
                client(leader) as api,
                client(standby) as via_standby,
            ):
                await standby.until(lambda: "Standing by" in standby.logs)
                yield SimpleNamespace(**locals())


def ref(rig, kind, name):
    return pb.WaitForResourceRequest(ref=pb.ResourceRef(kind=kind, namespace=rig.kube.namespace, name=name))


async def last_of(call):
    return [reply.resource async for reply in call][-1]


async def test_grpcurl_needs_no_proto_file_on_either_replica(rig):
    await last_of(rig.api.WaitForResource(ref(rig, "ingress", "front")))
    for replica in (rig.leader, rig.standby):
        assert SERVICE in (await grpcurl(replica.grpc_address, "list")).stdout
        overview = (await grpcurl_json(replica.grpc_address, f"{SERVICE}/GetFleet"))["overview"]
        assert overview["answered_by"] == overview["leader"]
        assert overview["leader"].startswith(f"{rig.leader.name}_")
        proxies = (await grpcurl_json(replica.grpc_address, f"{SERVICE}/ListProxies"))["proxies"]
        assert [(it["pod"], it["held_hash"], it["wanted_hash"]) for it in proxies] == [
            (kong.name, kong.hash, kong.hash) for kong in sorted(rig.kongs, key=lambda kong: kong.name)
        ]
        # Only the leader has pushed, so only its answer has this.
        assert all("last_push_time" in proxy for proxy in proxies)

        async def is_serving(address=replica.grpc_address):
            return await grpcurl_json(address, "grpc.health.v1.Health/Check") == {"status": "SERVING"}

        await eventually(is_serving)


async def test_a_standby_introduces_itself_once(rig):
    await rig.via_standby.GetFleet(pb.GetFleetRequest())
    before = await rig.kube.get("Lease", "election-peer")
    rig.kube.audit.reset()
    await asyncio.gather(*(rig.via_standby.GetFleet(pb.GetFleetRequest()) for _ in range(3)))
    assert await rig.kube.get("Lease", "election-peer") == before
    assert not rig.kube.audit.requests(name="election-peer")


async def test_reading_the_leases_does_not_open_the_peer_port(rig):
    await rig.via_standby.GetFleet(pb.GetFleetRequest())
    advertised = Advertisement.parse(
        (await rig.kube.get("Lease", "election"))["metadata"]["annotations"][ADDRESS]
    )
    digest = (await rig.kube.get("Lease", "election-peer"))["spec"]["holderIdentity"]
    credentials = grpc.ssl_channel_credentials(advertised.certificate_pem)
    options = [("grpc.ssl_target_name_override", SERVER_NAME)]
    async with grpc.aio.secure_channel(str(advertised.address), credentials, options) as channel:
        for metadata in ((), [("fleetgate-peer-token", digest)], [("fleetgate-peer-token", digest[7:])]):
            call = FleetServiceStub(channel).GetFleet(pb.GetFleetRequest(), metadata=metadata)
            assert (await refusal(call))[0] == "UNAUTHENTICATED"
    async with grpc.aio.insecure_channel(str(advertised.address)) as channel:
        assert (await refusal(FleetServiceStub(channel).GetFleet(pb.GetFleetRequest())))[0] == "UNAVAILABLE"


async def test_lists_are_paged_and_filtered(rig):
    first = await rig.api.ListProxies(pb.ListProxiesRequest(page_size=2))
    second = await rig.api.ListProxies(pb.ListProxiesRequest(page_size=2, page_token=first.next_page_token))
    assert [it.pod for it in (*first.proxies, *second.proxies)] == sorted(kong.name for kong in rig.kongs)
    assert not second.next_page_token
    assert len((await rig.api.ListProxies(pb.ListProxiesRequest(pod=rig.kongs[0].name))).proxies) == 1
    assert not (await rig.api.ListProxies(pb.ListProxiesRequest(states=[pb.PROXY_STATE_REJECTED]))).proxies

    first = await rig.api.ListResources(pb.ListResourcesRequest(kind="ingresses", page_size=1))
    second = await rig.api.ListResources(
        pb.ListResourcesRequest(kind="ing", page_token=first.next_page_token)
    )
    assert [(it.ref.name, it.verdict) for it in (*first.resources, *second.resources)] == [
        ("front", pb.VERDICT_SERVED),
        ("orphan", pb.VERDICT_BROKEN),
    ]
    assert "missing" in second.resources[0].reasons[0]


async def test_errors_keep_their_codes_through_a_standby(rig):
    api = rig.via_standby
    calls = {
        "INVALID_ARGUMENT": [
            api.ListProxies(pb.ListProxiesRequest(page_token="nonsense")),
            api.ListResources(pb.ListResourcesRequest(page_size=-1)),
            api.Explain(pb.ExplainRequest(url="ftp://shop.test")),
            api.WaitForResource(ref(rig, "pod", "a")),
            api.WaitForResource(ref(rig, "endpointslice", "a")),
            api.WaitForResource(ref(rig, "ingress", "../secrets/a")),
        ],
        "NOT_FOUND": [
            api.ListProxies(pb.ListProxiesRequest(fleet="no/such")),
            api.GetConfig(pb.GetConfigRequest(dialect="caddy")),
            api.Resync(pb.ResyncRequest(pod="no-such")),
            api.WaitForResource(ref(rig, "ingress", "no-such")),
            api.WaitForResource(ref(rig, "secret", "no-such")),
        ],
        "FAILED_PRECONDITION": [api.WaitForResource(ref(rig, "listenerset", "a"))],
    }
    for code, expected in calls.items():
        assert [(await refusal(call))[0] for call in expected] == [code] * len(expected)


async def test_a_watch_gives_a_snapshot_and_then_changes(rig):
    watch = rig.via_standby.WatchFleet(pb.WatchFleetRequest(), timeout=120)
    assert len((await watch.read()).proxies) == 3
    async with SimulatedKong(flavour="expressions") as fourth:
        await rig.fleet.publish(fourth)
        while not [
            it
            for it in (await watch.read()).proxies
            if (it.pod, it.state) == (fourth.name, pb.PROXY_STATE_SYNCED)
        ]:
            pass
        await rig.fleet.withdraw(fourth)
        while not (reply := await watch.read()).departed_proxies:
            pass
    assert [it.id for it in reply.departed_proxies] == [fourth.uid]
    assert not reply.proxies
    watch.cancel()


async def test_resync_pushes_to_the_named_proxy_alone(rig):
    before = [len(kong.pushes) for kong in rig.kongs]
    reply = await rig.via_standby.Resync(pb.ResyncRequest(pod=rig.kongs[0].name))
    assert reply.pods == [rig.kongs[0].name]
    await eventually(lambda: len(rig.kongs[0].pushes) > before[0], timeout=20)
    assert [len(kong.pushes) for kong in rig.kongs[1:]] == before[1:]


@pytest.mark.parametrize(
    ("muted", "edit", "awaited", "text"),
    [
        (
            "ingresses",
            ("Ingress", "front", {"metadata": {"annotations": {"konghq.com/tags": "edited-tag"}}}),
            ("ingress", "front"),
            "edited-tag",
        ),
        ("kongplugins", ("KongPlugin", "limit", {"config": {"minute": 7654}}), ("httproute", "cart"), "7654"),
    ],
)
async def test_waiting_does_not_trust_a_watch_that_lags(rig, muted, edit, awaited, text):
    (watch,) = await eventually(lambda: rig.faults.open_watches(muted))
    rig.faults.silence(muted)
    await rig.kube.patch(*edit)
    call = rig.api.WaitForResource(ref(rig, *awaited), timeout=120)
    early = (await call.read()).resource
    assert early.verdict == pb.VERDICT_PENDING and "not yet seen" in early.reasons[0]
    watch.transport.abort()
    while (await call.read()).resource.verdict != pb.VERDICT_SERVED:
        pass
    assert all(kong.serves(text) for kong in rig.kongs)


async def test_wait_and_status_name_the_proxy_that_lags(rig):
    slow, namespace = rig.kongs[1], rig.kube.namespace
    slow.refuse(503, times=1000)
    try:
        await rig.kube.patch("HTTPRoute", "cart", {"spec": {"hostnames": ["shop.test", "new.test"]}})

        async def one_lags():
            (cart,) = (await rig.api.ListResources(pb.ListResourcesRequest(name="cart"))).resources
            return cart.lagging_proxies == 1 and cart.lagging[0].last_error and cart

        cart = await eventually(one_lags)
        assert (cart.wanted_generation, cart.served_generation, cart.lagging[0].pod) == (2, 1, slow.name)
        late, status = await asyncio.gather(
            rig.standby.cli("wait", "httproute/cart", "-n", namespace, "--timeout=0s", check=False),
            rig.standby.cli("status", "--check", check=False),
        )
        assert late.returncode == 1 and slow.name in late.stderr and "503" in late.stderr
        assert status.returncode == 1
        for text in (
            rig.leader.name,
            "2/3 synced",
            "503",
            f"Ingress {namespace}/orphan",
            *(k.name for k in rig.kongs),
        ):
            assert text in status.stdout
    finally:
        slow.recover()
    await rig.api.Resync(pb.ResyncRequest(pod=slow.name))
    done = await rig.standby.cli("wait", "HTTPRoute/cart", "ing/front", "-n", namespace, "-o", "json")
    assert [it["verdict"] for it in json.loads(done.stdout)] == ["VERDICT_SERVED"] * 2
    assert slow.serves("new.test")


async def test_explain_names_the_winner_and_what_it_beats(rig):
    result = await rig.standby.cli("explain", "http://shop.test/cart/1", "-o", "json")
    (explanation,) = json.loads(result.stdout)["explanations"]
    assert explanation["winner"]["ref"]["name"] == "cart"
    assert [(it["ref"]["name"], it["reason"]) for it in explanation["beaten"]] == [
        ("front", "its path is shorter")
    ]
    assert [(it["name"], it["scope"]) for it in explanation["plugins"]] == [("rate-limiting", "route")]
    assert [it["address"] for it in explanation["endpoints"]] == [f"{BACKEND}:8080"]
    assert (explanation["resource"]["proxies"], explanation["resource"]["laggingProxies"]) == (3, 0)


async def test_the_shell_completes_objects(rig):
    words = f"fleetgate wait -n {rig.kube.namespace} ingress/f"
    completing = {"_FLEETGATE_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": "4"}
    result = await process.run(*COMMAND, env=rig.standby.client_env | completing)
    assert result.stdout.split() == ["plain,ingress/front"]


async def test_with_no_server_a_command_says_how_to_reach_one(rig):
    result = await rig.standby.cli("status", "--address=127.0.0.1:1", check=False)
    assert result.returncode == 3
    assert "kubectl port-forward" in result.stderr and "Traceback" not in result.stderr


async def test_a_secret_value_reaches_the_proxies_and_nothing_else(rig):
    kube, marker = rig.kube, "MARKER0SECRET0VALUE"
    certificate = m.tls_secret("tls", "safe.test")
    from_secret = {"configFrom": {"secretKeyRef": {"name": "configs", "key": "good"}}}
    configs = {
        "good": json.dumps({"add": {"headers": [f"x-key:{marker}"]}}),
        "refused": json.dumps({"message": f"{marker}-refused"}),
        "unreadable": f"{{ {marker}: [",
    }
    for kong in rig.kongs:
        kong.reject(f"{marker}-refused", message=f"invalid value: {marker}-refused")
    await kube.apply(
        certificate,
        m.secret("configs", configs),
        m.secret("key", {"key": marker}, labels={"konghq.com/credential": "key-auth"}),
        m.resource(
            "configuration.konghq.com/v1", "KongConsumer", "app", username="app", credentials=["key"],
            annotations={"kubernetes.io/ingress.class": "kong"},
        ),
        plugin("good", "request-transformer", **from_secret),
        m.ingress("safe", "web", "safe.test", tls_secret="tls", annotations={"konghq.com/plugins": "good"}),
    )  # fmt: skip
    for kind, name in (("ingress", "safe"), ("kongconsumer", "app")):
        await last_of(rig.api.WaitForResource(ref(rig, kind, name), timeout=120))
    assert all(kong.holds(f"x-key:{marker}") for kong in rig.kongs)
    await eventually(lambda: rig.kongs[0].holds("PRIVATE KEY"))
    key_line = json.loads(rig.kongs[0].body)["certificates"][0]["key"].splitlines()[2]
    for name in ("unreadable", "refused"):
        await kube.apply(
            plugin(
                name, "request-termination", configFrom={"secretKeyRef": {"name": "configs", "key": name}}
            ),
            m.ingress(name, "web", host=f"{name}.test", annotations={"konghq.com/plugins": name}),
        )
    await kube.wait_for("KongPlugin", "unreadable", "Programmed", status="False")
    await kube.wait_for("KongPlugin", "refused", "Programmed", status="False")

    api = rig.via_standby
    streams = [api.WatchFleet(pb.WatchFleetRequest()), api.WaitForResource(ref(rig, "ingress", "refused"))]
    replies = [
        await api.GetFleet(pb.GetFleetRequest()),
        await api.ListProxies(pb.ListProxiesRequest()),
        await api.ListResources(pb.ListResourcesRequest()),
        await api.GetConfig(pb.GetConfigRequest()),
        await api.Explain(pb.ExplainRequest(url="https://safe.test/")),
        await api.Compare(pb.CompareRequest()),
        await api.Resync(pb.ResyncRequest()),
        *[await stream.read() for stream in streams],
    ]
    assert len({type(reply) for reply in replies}) == len(
        pb.DESCRIPTOR.services_by_name["FleetService"].methods
    )
    assert "request-transformer" in replies[3].config
    kinds = ("Event", "Ingress", "KongPlugin", "KongConsumer", "ConfigMap", "Lease")
    seen = [*replies, *[await kube.list(kind) for kind in kinds]]
    for replica in (rig.leader, rig.standby):
        seen += [replica.logs, await replica.metrics()]
    for secret in (marker, base64.b64encode(marker.encode()).decode()[:20], key_line):
        assert [str(place)[:200] for place in seen if secret in str(place)] == []

    for stream in streams:
        stream.cancel()
    await kube.delete("Ingress", "refused")


async def test_wait_carries_on_through_a_change_of_leader(rig):
    """Last, as it stops the leader."""
    await rig.kube.apply(m.httproute("later", "web", gateway="later", hostnames=["later.test"]))
    waiting = asyncio.create_task(
        rig.standby.cli("wait", "httproute/later", "-n", rig.kube.namespace, "--timeout=2m")
    )
    await eventually(lambda: any(it.verb == "get" and it.name == "later" for it in rig.faults.requests))
    assert await rig.leader.terminate() == 0
    await rig.kube.apply(m.gateway("later"))
    assert "is served by all 3 proxies" in (await waiting).stdout
    overview = (await rig.via_standby.GetFleet(pb.GetFleetRequest())).overview
    assert overview.leader.startswith(f"{rig.standby.name}_")
    assert "Traceback" not in rig.leader.logs + rig.standby.logs
