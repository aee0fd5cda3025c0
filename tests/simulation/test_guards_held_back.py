"""What pins and rollouts do to plugins, Secrets, grants and readiness."""

import asyncio
import base64
import contextlib
from dataclasses import replace

import pytest

from controlplane.release import state
from controlplane.release.options import RolloutOptions
from controlplane.release.store import NotStored
from controlplane.resources.base import Key
from tests.simulation.held_back import STAGED
from tests.simulation.replica import ADMIN, NAMESPACE
from tests.simulation.story import story
from tests.support.sandbox import manifests as m

pytestmark = pytest.mark.usefixtures("whole_or_live")

KONG, AUTH = "configuration.konghq.com/v1", {"konghq.com/plugins": "auth"}
PLUGIN = m.resource(KONG, "KongPlugin", "auth", NAMESPACE, plugin="key-auth")
SHOP = Key("HTTPRoute", NAMESPACE, "shop")
UNSTAGED, SLOW = RolloutOptions(), replace(STAGED, pause=18)
held_either_way = pytest.mark.parametrize("options", [UNSTAGED, SLOW], ids=["pin", "rollout"])


def secret(value, is_fetched=True):
    manifest = m.secret("conf", {"conf": f'{{"key_names": ["{value}"]}}'}, namespace=NAMESPACE)
    return manifest | {"loadedVersion": str(len(value)) if is_fetched else ""}


def plugin_from_secret():
    source = {"secretKeyRef": {"name": "conf", "key": "conf"}}
    return m.resource(KONG, "KongPlugin", "keyed", NAMESPACE, plugin="key-auth", configFrom=source)


def shop(version="a", service="web", **fields):
    return m.httproute("shop", service, path=f"/marker-shop-{version}", namespace=NAMESPACE, **fields)


def broken_shop():
    rules = [*shop()["spec"]["rules"], {"matches": [{"path": {"type": "RegularExpression", "value": "/("}}]}]
    return shop(rules=rules, annotations=AUTH)


async def hold(world):
    """Pin what is served, or begin a rollout that stays at its first step."""
    if world.options.steps:
        world.route("other", "a")
        await world.until(lambda: world.serving("marker-other-a"), "the first step")
    else:
        with contextlib.suppress(NotStored):  # Only the reply is ever lost.
            await world.leader.releases.pin(world.leader.releases.cluster.copy(), "ann")
        await world.until(lambda: world.leader.engine.selector.record.pin, "the pin")
    await asyncio.sleep(5)


def having(world, text):
    return [each for each in world.listed if text in each.serving]


class Shut:
    def allows(self, member, config):
        return False


def is_served(world):
    return world.leader.engine.status.object_status(SHOP).served


def publish(world, unready=()):
    endpoints = [
        m.endpoint(
            each.address,
            ready=each not in unready,
            targetRef={"kind": "Pod", "name": each.name, "uid": f"uid-{each.name}"},
        )
        for each in world.listed
    ]
    ports = [{"name": "admin-tls", "port": 8444}]
    world.server.apply(m.endpoint_slice(ADMIN.name, endpoints, ports=ports, namespace=NAMESPACE))


@held_either_way
def test_an_edit_that_waits_for_a_secret_is_held_back_like_any_other(options, logs):
    @story(options, PLUGIN, secret("x", is_fetched=False))
    async def tell(world):
        await hold(world)
        before = [each.serving for each in world.listed]
        world.server.apply(plugin_from_secret())
        await asyncio.sleep(1)
        world.server.apply(shop(annotations={"konghq.com/plugins": "keyed"}))
        await asyncio.sleep(5)
        assert world.leader.engine.builder.awaited
        assert [each.serving for each in world.listed] == before

    tell(logs)


@held_either_way
@pytest.mark.parametrize(
    ("annotations", "text", "status"),
    # A plugin is part of the route's version. With the version unchanged, Programmed must not flap.
    [(AUTH, b"key-auth", "False"), ({"konghq.com/path": "/inner"}, b"/inner", "True")],
    ids=["plugin", "path"],
)
def test_a_route_is_not_served_while_its_service_is_held_back(options, annotations, text, status, logs):
    @story(options, PLUGIN)
    async def tell(world):
        await hold(world)
        world.server.apply(m.service("web", namespace=NAMESPACE, annotations=annotations))
        await asyncio.sleep(5)
        assert not having(world, text) and not is_served(world)
        assert world.condition("shop")["status"] == status

        del world.server.objects[SHOP]["status"]
        world.server.apply(shop())
        await world.until_programmed("shop", "RollingOut" if options.steps else "Pinned")
        await world.resume()
        await asyncio.sleep(120 if options.steps else 5)
        assert len(having(world, text)) == 4 and is_served(world)
        await world.until_programmed("shop")

    tell(logs)


@story(UNSTAGED, PLUGIN, m.service("guarded", namespace=NAMESPACE, annotations=AUTH))
async def test_a_route_is_not_served_while_a_plugin_is_held_back_from_its_second_service(world):
    rules = [shop(*each)["spec"]["rules"][0] for each in (("a", "web"), ("b", "guarded"))]
    world.server.apply(shop(rules=rules))
    await asyncio.sleep(5)
    await hold(world)
    assert is_served(world)
    world.server.apply(m.service("web", namespace=NAMESPACE, annotations=AUTH))
    await asyncio.sleep(5)
    assert not is_served(world) and world.condition("shop")["status"] == "True"


@story(UNSTAGED)
async def test_a_route_is_not_served_while_a_wider_listener_is_held_back(world):
    world.server.apply(m.gateway(listeners=[m.listener(hostname="a.test")], namespace=NAMESPACE))
    world.server.apply(shop(hostnames=["a.test", "b.test"]))
    await asyncio.sleep(5)
    await hold(world)
    assert is_served(world)
    world.server.apply(m.gateway(namespace=NAMESPACE))
    await asyncio.sleep(5)
    assert not having(world, b"b.test") and not is_served(world)
    assert world.condition("shop")["status"] == "True"
    await world.resume()
    await world.until(lambda: len(having(world, b"b.test")) == 4 and is_served(world), "the other host")


@pytest.mark.parametrize("options", [UNSTAGED, replace(SLOW, steps=SLOW.steps[:1])], ids=["pin", "rollout"])
@pytest.mark.parametrize("through", ["Service", "Gateway"])
def test_a_route_that_was_held_back_in_part_is_not_served_before_the_push(options, through, logs):
    change, text = {
        "Service": (m.service("web", namespace=NAMESPACE, annotations={"konghq.com/path": "/in"}), b"/in"),
        "Gateway": (m.gateway(namespace=NAMESPACE), b"b.test"),
    }[through]

    @story(options)
    async def tell(world):
        world.server.apply(m.gateway(listeners=[m.listener(hostname="a.test")], namespace=NAMESPACE))
        world.server.apply(shop(hostnames=["a.test", "b.test"]))
        await asyncio.sleep(60)  # The two may go out in a rollout each.
        if not options.steps:
            await hold(world)
        world.server.apply(change)
        await asyncio.sleep(2)
        # The proxies' bytes are now none that the newest objects ever gave.
        world.server.apply(m.endpoint_slice("web", ["10.1.0.77"], namespace=NAMESPACE))
        await asyncio.sleep(3)
        del world.server.objects[SHOP]["status"]
        world.server.apply(shop(hostnames=["a.test", "b.test"]))
        await world.until_programmed("shop", "RollingOut" if options.steps else "Pinned")

        # Stretches the moment between the end of the hold and the first push.
        world.leader.engine.director.gates.append(Shut())
        await world.resume()
        await world.until(lambda: not world.leader.engine.selector.held_back(SHOP), "the end of the hold")
        await asyncio.sleep(5)
        assert len(having(world, text)) < 4
        assert not is_served(world) and world.condition("shop")["reason"] == "Pending"

        world.leader.engine.director.gates.pop()
        await world.until_programmed("shop")
        assert len(having(world, text)) == 4 and is_served(world)

    tell(logs)


@story(UNSTAGED)
async def test_a_route_that_nothing_held_back_stays_served_until_the_push(world):
    await hold(world)
    world.route("blog", "a")
    await world.until_programmed("blog", "Pinned")
    world.leader.engine.director.gates.append(Shut())
    await world.resume()
    await asyncio.sleep(5)
    assert not world.serving("marker-blog-a") and is_served(world)


@held_either_way
def test_a_broken_edit_that_names_a_held_back_plugin_leaves_the_route_as_it_was(options, logs):
    @story(options, PLUGIN)
    async def tell(world):
        await hold(world)
        before = [each.serving for each in world.listed]
        world.server.apply(broken_shop())
        assert "last accepted version" in await world.until_programmed("shop", "TranslationError")
        await asyncio.sleep(5)
        assert [each.serving for each in world.listed] == before

        world.server.apply(shop("b", annotations=AUTH))
        await world.resume()
        await asyncio.sleep(120 if options.steps else 5)
        assert len(world.serving("marker-shop-b")) == len(having(world, b"key-auth")) == 4

    tell(logs)


@held_either_way
def test_a_broken_edit_that_names_a_held_back_gateway_leaves_the_route_served(options, logs):
    @story(options)
    async def tell(world):
        await hold(world)
        world.server.apply(m.gateway("second", namespace=NAMESPACE))
        await asyncio.sleep(1)
        world.server.apply(shop(gateway="second", rules=broken_shop()["spec"]["rules"]))
        assert "last accepted version" in await world.until_programmed("shop", "TranslationError")
        await asyncio.sleep(5)
        assert len(world.serving("marker-shop-a")) == 4

    tell(logs)


@pytest.mark.parametrize("options", [UNSTAGED, STAGED], ids=["pin", "rollout"])
def test_a_rollback_to_before_the_plugin_of_a_broken_edit_leaves_the_route_as_it_was(options, logs):
    @story(options, PLUGIN)
    async def tell(world):
        revisions, before = world.leader.releases, [each.serving for each in world.listed]
        good, pushed = revisions.cluster.copy(), []
        world.network.on_push = lambda address, body: pushed.append(body)
        world.server.apply(broken_shop())
        await asyncio.sleep(10)
        assert revisions.served_id == revisions.cluster.id != good.id
        assert not world.leader.engine.selector.held_back(SHOP)
        with contextlib.suppress(NotStored):  # Only the reply is ever lost.
            await revisions.pin(good, "ann")
        await asyncio.sleep(5)
        assert world.leader.engine.selector.record.pin
        await world.resume()
        await asyncio.sleep(10)
        assert not world.leader.engine.selector.held_back(SHOP)
        assert not pushed and [each.serving for each in world.listed] == before

    tell(logs)


@story(replace(STAGED, pause=5))
async def test_a_proxy_that_turns_unready_while_no_one_leads_undoes_the_rollout(world):
    publish(world)
    world.route("shop", "b")
    await world.until(lambda: world.serving("marker-shop-b"), "the first step")
    (canary,) = world.serving("marker-shop-b")
    for replica in world.replicas:
        await replica.stop()
    publish(world, unready=[canary])
    await world.restart_replicas()
    assert f"{canary.name} was not ready" in await world.until_programmed("shop", "RolloutUndone")


@story(STAGED)
async def test_a_proxy_that_was_unready_all_along_fails_no_rollout(world):
    publish(world, unready=world.listed[:1])
    await asyncio.sleep(1)
    world.route("shop", "b")
    await world.until_programmed("shop")
    await world.until(lambda: len(world.serving("marker-shop-b")) == 4, "every proxy")


@story(STAGED, PLUGIN)
async def test_a_route_keeps_its_plugin_while_the_change_that_replaces_it_is_undone(world):
    async def errors(query, pods):
        return "errors"

    world.server.apply(shop("b", annotations=AUTH))
    await world.until_programmed("shop")
    world.ask = errors
    world.server.apply(m.service("web", namespace=NAMESPACE, annotations=AUTH))
    await world.until(lambda: world.release_state.record.undone, "the undoing")
    world.ask = world._ask

    pushed = []
    world.network.on_push = lambda address, body: pushed.append(body)
    world.server.apply(shop("b"))
    world.route("blog", "a")
    await asyncio.sleep(20)
    assert "without the plugin key-auth" in await world.until_programmed("shop", "RolloutUndone")
    assert all(b"key-auth" in body for body in pushed) and len(having(world, b"key-auth")) == 4
    await world.resume()
    await world.until_programmed("shop")


@held_either_way
def test_a_rotated_secret_goes_out_at_once_and_no_revision_holds_it(options, logs):
    route = m.ingress("keyed", "web", namespace=NAMESPACE, annotations={"konghq.com/plugins": "keyed"})

    @story(options, secret("hush-1"), plugin_from_secret(), route)
    async def tell(world):
        await hold(world)
        assert len(having(world, b"hush-1")) == 4
        rotated = secret("hush-22")
        world.server.apply(rotated)
        await asyncio.sleep(5)
        assert len(having(world, b"hush-22")) == 4 and not having(world, b"hush-1")

        history = world.leader.releases.history
        snapshots = [state.unpack(packed, id) for id, packed in world.copies.packed.items()]
        snapshots += map(history.at, range(len(history.entries)))
        stored = b"".join(version.text for each in snapshots for version in each.objects.values())
        assert b"secretKeyRef" in stored and b"hush" not in stored
        assert base64.b64encode(b'{"key_names": ["hu') not in stored

    tell(logs)


@held_either_way
def test_a_revoked_grant_takes_effect_at_once(options, logs):
    spec = {
        "from": [{"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "namespace": NAMESPACE}],
        "to": [{"group": "", "kind": "Service"}],
    }
    grant = m.resource("gateway.networking.k8s.io/v1beta1", "ReferenceGrant", "g", "far", spec=spec)
    rules = [{"backendRefs": [{"name": "db", "namespace": "far", "port": 80}]}]
    route = m.httproute("far", rules=rules, namespace=NAMESPACE)

    @story(options, grant, route, *m.backend("db", "10.2.0.9", namespace="far"))
    async def tell(world):
        await hold(world)
        assert len(having(world, b"10.2.0.9")) == 4
        world.server.delete(Key("ReferenceGrant", "far", "g"))
        await asyncio.sleep(5)
        assert not having(world, b"10.2.0.9") and len(world.serving("marker-shop-a")) == 4

    tell(logs)
