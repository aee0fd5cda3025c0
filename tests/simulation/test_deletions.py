"""Mass deletions: reported always, and held with `--hold-deletions`. FLEETGATE_SEEDS works here too."""

import asyncio
import gzip
import os
from dataclasses import replace

import pytest

from controlplane.release.deletions import falls
from controlplane.release.deletions.guard import DeletionGuard
from tests.simulation.checks import Violation
from tests.simulation.clock import VirtualLoop
from tests.simulation.held_back import STAGED
from tests.simulation.holding import (
    ESTATE,
    GUARDED,
    KONG,
    SETTLING_TIME,
    SIZE,
    HoldingWorld,
    estate,
    gateway,
    route,
    routes_in,
)
from tests.support.sandbox import manifests as m
from tests.support.sandbox import pki

FIRST, _, LAST = os.environ.get("FLEETGATE_SEEDS", "0-3").partition("-")
SHOP_SIZE = SIZE + 6  # More than half of the fleet's routes.
OURS = {"kubernetes.io/ingress.class": "kong"}
CLASS, NAMESPACE, _, SERVICE, PLUGIN, *ROUTES = estate()
TEAM = [m.service("app", namespace="team"), route(0, "team"), route(1, "team")]


def run(world):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(world)


@pytest.mark.usefixtures("whole_or_mixed")
@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
def test_no_proxy_loses_the_routes_or_their_guard_whatever_else_goes_wrong(seed, logs):
    run(HoldingWorld(seed).run())
    assert any(each["event"].startswith("Holding a mass deletion") for each in logs)


def test_a_leader_that_does_not_look_back_is_caught(monkeypatch, logs):
    monkeypatch.setattr(DeletionGuard, "may_lack_routes_of", lambda *_: False)
    with pytest.raises(Violation):
        for seed in range(10):
            run(HoldingWorld(seed).run())


class Story(HoldingWorld):
    def served(self, namespace=ESTATE):
        return routes_in(self.listed[0].serving, namespace)

    @property
    def notices(self):
        return " ".join(self.leader.engine.notices())

    @property
    def held(self):
        return {str(key) for key in self.leader.engine.deletions.guard.holdings.held}

    async def after(self, change=None, *manifests):
        if change:
            change(*manifests)
        await asyncio.sleep(SETTLING_TIME + 5)

    async def restart_replicas(self, **settings):
        await self.stop_replicas()
        self.start_replicas(**settings)
        await self.after()


def story(*manifests, **settings):
    def test_of(tell):
        @pytest.mark.usefixtures("whole_or_live")
        def test(logs, monkeypatch):
            monkeypatch.setenv("POD_NAME", "fleetgate-0")
            monkeypatch.setenv("POD_NAMESPACE", "sim")

            async def told():
                world = Story(1)
                world.logs, world.settings = logs, replace(world.settings, **settings)
                world.deletion_record[0].lost_replies = 0
                world.apply(TEAM, manifests)
                await world.set_up()
                try:
                    await world.after() if world.listed else await world.join()
                    await world.until(lambda: len(world.served()) >= SIZE, "the estate is served")
                    await tell(world)
                finally:
                    await world.stop_replicas()
                assert not world.checks.violations

            run(told())

        return test

    return test_of


def loaded(secret):
    return secret | {"loadedVersion": "1"}


def ingresses(namespace, count=SHOP_SIZE, **fields):
    return [m.ingress(f"i{n}", "app", f"i{n}.test", namespace=namespace, **fields) for n in range(count)]


@story(hold_deletions=None)
async def test_without_the_guard_a_fall_is_reported_until_it_is_old_or_accepted_or_over(world):
    world.must_serve = False
    report = f"Fleet default has lost {SIZE + 2} of its {SIZE + 2} routes."
    await world.after(world.delete, CLASS)
    assert not world.served() and report in world.notices
    assert [(it["type"], it["message"]) for it in world.server.events if it["reason"] == "RoutesLost"] == [
        ("Warning", report)
    ]
    assert [(it["before"], it["now"]) for it in world.logs if "has lost" in it["event"]] == [(SIZE + 2, 0)]
    await world.after(world.apply, CLASS)
    assert not world.notices
    await world.after(world.delete, CLASS)
    assert not await world.resume() and not world.notices
    await world.after(world.apply, CLASS)
    await world.after(world.delete, CLASS)
    assert report in world.notices
    await asyncio.sleep(falls.REPORTED_FOR)
    assert not world.notices


@story()
async def test_too_few_routes_or_too_slow_a_loss_is_neither_held_nor_reported(world):
    world.must_serve = False
    await world.after(world.delete, ROUTES[:19])
    assert len(world.served()) == SIZE - 19
    await asyncio.sleep(falls.WINDOW)
    await world.after(world.delete, ROUTES[19:])
    assert not world.served() and not world.notices


@story()
async def test_routes_that_are_deleted_and_slowly_applied_again_are_served_throughout(world):
    world.delete(ROUTES)
    for each in ROUTES:
        await asyncio.sleep(0.3)
        world.apply(each)
    await world.after()
    assert not world.held and not any("Holding" in each["event"] for each in world.logs)


@story(rollout_steps=STAGED.steps, rollout_pause=2)
async def test_under_staged_rollouts_a_hold_stands_and_other_changes_and_its_end_roll_out(world):
    await world.after(world.delete, CLASS)
    await world.after(world.apply, route(2, "team"))
    await world.restart_replicas()
    assert world.held == {"GatewayClass estate"} and "r2" in world.served("team")
    world.must_serve = False
    assert await world.resume()
    await world.until(lambda: not any(routes_in(each.serving) for each in world.listed), "the routes go")


@story()
async def test_losses_add_up_over_minutes_and_over_a_restart_and_the_first_come_back(world):
    world.must_serve = False
    await world.after(world.delete, ROUTES[:10], PLUGIN)
    await world.restart_replicas()
    assert len(world.served()) == SIZE - 10
    await world.after(world.delete, ROUTES[10:20])
    assert list(world.served().values()) == [{"key-auth"}] * SIZE
    world.must_serve = True
    await world.after(world.delete, ROUTES[20:], SERVICE)  # The rest of it, which is too little by itself.
    assert f"{SIZE} of fleet default" in world.notices


@story()
async def test_other_teams_go_on_and_resume_lets_the_routes_go_for_good(world):
    await world.after(world.delete, CLASS)
    assert world.held == {"GatewayClass estate"}
    assert [it["type"] for it in world.server.events if it["reason"] == "DeletionHeld"] == ["Warning"]
    world.apply(route(2, "team"))
    await world.after(world.delete, route(0, "team"))
    assert world.served("team").keys() == {"r1", "r2"}
    await world.fail_over()
    await world.after()
    world.must_serve = False
    assert await world.resume()
    await world.fail_over()
    await world.after()
    await world.restart_replicas()
    assert not world.served() and "held" not in world.notices


@story()
async def test_what_another_team_deleted_a_little_earlier_does_not_come_back(world):
    await world.after(world.delete, route(0, "team"))
    await world.after(world.delete, ROUTES)
    assert world.served("team").keys() == {"r1"} and len(world.held) == SIZE


@story()
async def test_what_was_asked_for_is_not_reported(world):
    await world.after(world.delete, ROUTES)
    world.must_serve = False
    assert await world.resume()
    await world.after()
    assert not world.served() and not world.notices


@story()
async def test_only_the_edit_that_costs_the_routes_is_held_and_mending_it_ends_the_hold(world):
    await world.stop_replicas()
    world.apply(gateway(port=81), NAMESPACE | {"metadata": {"name": ESTATE, "labels": {"owner": "ann"}}})
    world.start_replicas()
    await world.after()
    assert world.held == {"Gateway estate/estate"}
    await world.after(world.apply, gateway(port=82))
    assert world.held == {"Gateway estate/estate"}
    await world.after(world.apply, gateway())
    assert not world.held and not world.notices


GRANT = m.resource(
    "gateway.networking.k8s.io/v1beta1",
    "ReferenceGrant",
    "team",
    "team",
    spec={
        "from": [{"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "namespace": ESTATE}],
        "to": [{"group": "", "kind": "Service"}],
    },
)
ACROSS = route("x", annotations=GUARDED)
ACROSS["spec"]["rules"][0]["backendRefs"][0]["namespace"] = "team"
KEYS = [
    loaded(
        m.secret(
            name, {"key": f"key-of-{name}"}, namespace=ESTATE, labels={"konghq.com/credential": "key-auth"}
        )
    )
    for name in ("ann", "bob")
]
CONSUMERS = [
    m.resource(KONG, "KongConsumer", name, ESTATE, annotations=OURS, username=name, credentials=[name])
    for name in ("ann", "bob")
]


@story(GRANT, ACROSS, KEYS, CONSUMERS)
async def test_revocations_are_never_held_and_no_secret_is_stored(world):
    assert world.served()["rx"] and b"key-of-ann" in world.listed[0].serving
    world.delete(ACROSS, KEYS[0], GRANT)
    for each in ROUTES:  # These wait for each other, and a revocation does not wait with them.
        world.delete(each)
        await asyncio.sleep(0.3)
    assert not world.held
    assert b"key-of-ann" not in world.listed[0].serving and world.served()["rx"] is None
    await world.after(world.delete, CONSUMERS[1])
    assert "HTTPRoute estate/rx" in world.held and world.served()["rx"] is None
    assert b"key-of-bob" not in world.listed[0].serving
    stored = b"".join(map(gzip.decompress, world.deletion_record[1].packed.values()))
    assert b"estate-1" in stored and b"key-of" not in stored and b'"Secret"' not in stored


GLOBAL = m.resource(KONG, "KongClusterPlugin", "all", None, {"global": "true"}, OURS, plugin="ip-restriction")
BEHIND_A_GUARD = m.service("app", namespace="shop", annotations=GUARDED)
SHOP = [BEHIND_A_GUARD, m.resource(KONG, "KongPlugin", "auth", "shop", plugin="key-auth"), ingresses("shop")]


@story(GLOBAL, SHOP)
async def test_a_held_route_keeps_the_guards_that_go_with_it_and_closes_if_one_is_edited_away(world):
    both = [{"key-auth", "ip-restriction"}] * SHOP_SIZE
    await world.after(world.delete, SHOP, GLOBAL)
    await world.restart_replicas()
    assert list(world.served("shop").values()) == both
    await world.after(world.apply, m.service("app", namespace="shop"))
    assert list(world.served("shop").values()) == [None] * SHOP_SIZE
    await world.after(world.apply, BEHIND_A_GUARD)
    assert list(world.served("shop").values()) == both
    await world.after(world.apply, GLOBAL | {"disabled": True})
    assert list(world.served("shop").values()) == [None] * SHOP_SIZE


@story(GLOBAL, SHOP)
async def test_a_template_that_gives_everything_another_class_is_held_with_its_global_guard(world):
    others = GLOBAL | {
        "metadata": GLOBAL["metadata"] | {"annotations": {"kubernetes.io/ingress.class": "knog"}}
    }
    await world.after(world.apply, others, ingresses("shop", class_name="knog"))
    assert list(world.served("shop").values()) == [{"key-auth", "ip-restriction"}] * SHOP_SIZE
    await world.after(world.apply, GLOBAL, ingresses("shop"))
    assert not world.held and len(world.served("shop")) == SHOP_SIZE


IDENTITY = pki.issue("i0.test")
PAIR = {"tls.crt": IDENTITY.cert_pem, "tls.key": IDENTITY.key_pem}
TLS = loaded(m.secret("tls", PAIR, "kubernetes.io/tls", namespace="shop"))
SECURED = [m.resource("v1", "Namespace", "shop"), TLS, SHOP, ingresses("shop", tls_secret="tls")]


def has_the_certificate(world):
    return IDENTITY.cert_pem.splitlines()[1].encode() in world.listed[0].serving


@story(SECURED)
async def test_a_certificate_that_goes_with_its_namespace_stays_in_memory_alone(world):
    await world.after(world.apply, SECURED[0] | {"status": {"phase": "Terminating"}})
    pushes = world.listed[0].pushes
    await world.after(world.delete, SECURED)
    world.replicas[0].lead(False)
    await world.after(world.replicas[1].lead, True)
    assert has_the_certificate(world) and world.listed[0].pushes == pushes
    assert b"BEGIN" not in b"".join(map(gzip.decompress, world.deletion_record[1].packed.values()))
    await world.restart_replicas()
    assert not has_the_certificate(world) and len(world.served("shop")) == SHOP_SIZE


@story(SECURED)
async def test_a_certificate_that_is_deleted_by_itself_is_revoked(world):
    await world.after(world.delete, SECURED[1:])
    assert not has_the_certificate(world) and len(world.served("shop")) == SHOP_SIZE


@story(GLOBAL, SHOP)
async def test_wrong_class_flags_are_held_while_changes_flow_and_mending_them_ends_the_hold(world):
    before = world.listed[0].serving
    await world.restart_replicas(ingress_class="knog", gateway_api_controller_name="example.com/other")
    await world.restart_replicas()
    assert world.listed[0].serving == before and "IngressClass knog" in world.held
    world.apply(m.endpoint_slice("app", ["10.2.0.7"], namespace="shop"))
    await world.until_all_have("10.2.0.7")
    await world.restart_replicas(
        ingress_class="kong", gateway_api_controller_name="konghq.com/kic-gateway-controller"
    )
    assert not world.notices and len(world.served("shop")) == SHOP_SIZE


@story()
async def test_a_flag_whose_loss_cannot_be_made_good_leaves_the_proxies_alone(world):
    before = world.listed[0].serving
    world.must_serve = False
    await world.restart_replicas(gateway_to_reconcile=("Gateway", "sim", "gw"))
    await world.restart_replicas()
    assert world.listed[0].serving == before and "LEFT ALONE" in world.notices
    assert await world.resume()
    await world.after()
    assert not world.served() and "LEFT ALONE" not in world.notices


@story()
async def test_a_hold_that_cannot_be_read_leaves_the_proxies_alone_until_resume(world):
    await world.after(world.delete, ROUTES)
    world.deletion_record[1].packed = dict.fromkeys("ab", b"damaged")
    await world.restart_replicas()
    assert "cannot be read" in world.notices
    world.must_serve = False
    assert await world.resume()
    await world.after()
    assert not world.served()


@story()
async def test_turning_the_guard_off_ends_a_hold_and_turning_it_on_does_not_revive_it(world):
    await world.after(world.delete, ROUTES)
    world.must_serve = False
    await world.restart_replicas(hold_deletions=None)
    await world.restart_replicas(hold_deletions=0.5)
    assert not world.served() and not world.notices


@story()
async def test_a_hold_and_its_end_cost_a_live_proxy_no_whole_push(world):
    proxy = world.listed[0]
    before = proxy.pushes
    await world.after(world.delete, ROUTES)
    await world.after(world.apply, route(2, "team"))
    assert (len(world.served()), len(world.served("team"))) == (SIZE, 3)
    world.must_serve = False
    await world.resume()
    await world.after()
    assert not world.served()
    assert (proxy.pushes == before) == proxy.state.live
