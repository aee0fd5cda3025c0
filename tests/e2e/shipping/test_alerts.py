"""Each alert, firing and quiet, on a real Prometheus that is fed releases in many states."""

import time

from aiohttp import web

from tests.support.prometheus import RULES, Prometheus
from tests.support.sandbox import network
from tests.support.sandbox.namespace import REPOSITORY
from tests.support.sandbox.waiting import eventually

CONFIG_USE = ("config_limit_ratio", 'instance="a",fleet="default",limit="body"')
NAMESPACE_USE = ("namespace_limit_ratio", 'instance="a",object_namespace="shop",limit="regex_bytes"')
ROUTES, ROUTES_LOST = ((name, 'instance="a",fleet="default"') for name in ("routes", "routes_lost"))
STANDBYS_LOSS = ("routes_lost", 'instance="b",fleet="default"')
EXPIRY = ("certificate_expiry_timestamp_seconds", 'instance="a",use="ca",object_namespace="shop",name="ca"')
DAY = 86400
# Two replicas of a sound release.
HEALTHY = {
    CONFIG_USE: 0.7,
    NAMESPACE_USE: 0.7,
    ROUTES: 60,
    ("routes", 'instance="b",fleet="default"'): 100,
    ROUTES_LOST: 0,
    STANDBYS_LOSS: 40,
    ("deletion_held", 'instance="a"'): 0,
    EXPIRY: time.time() + 15 * DAY,
    ("leader", 'instance="a"'): 1,
    ("leader", 'instance="b"'): 0,
    ("proxy_lag_seconds", 'instance="a",fleet="default",proxy="p"'): 3,
    ("proxy_lag_seconds", 'instance="b",fleet="default",proxy="p"'): 3,
    ("proxies", 'instance="a",fleet="default",state="synced"'): 1,
    ("proxies", 'instance="a",fleet="default",state="terminating"'): 1,
    ("objects", 'instance="a",state="broken"'): 0,
    ("objects", 'instance="a",state="pending"'): 4,
    ("watch_staleness_seconds", 'instance="a",kind="Secret"'): 29,
    ("pin_age_seconds", 'instance="a"'): 3600,
    ("pin_unreadable", 'instance="a"'): 0,
    ("rollout_halted", 'instance="a"'): 0,
    ("redis_up", 'instance="a"'): 1,
}
# What differs from that, and the alert that it raises.
SITUATIONS = [
    ({}, None),
    ({ROUTES_LOST: 70}, "FleetgateRoutesLost"),
    ({ROUTES: 3}, "FleetgateRoutesLost"),
    ({("deletion_held", 'instance="a"'): 1}, "FleetgateDeletionHeld"),
    ({EXPIRY: time.time() + 13 * DAY}, "FleetgateCertificateExpiring"),
    ({CONFIG_USE: 0.85}, "FleetgateConfigNearLimit"),
    ({NAMESPACE_USE: 0.85}, "FleetgateNamespaceNearLimit"),
    ({("proxy_lag_seconds", 'instance="b",fleet="default",proxy="p"'): 900}, None),
    ({("proxy_lag_seconds", 'instance="a",fleet="default",proxy="p"'): 300}, "FleetgateProxyStuck"),
    ({("leader", 'instance="a"'): 0}, "FleetgateNoLeader"),
    ({("leader", 'instance="b"'): 1, STANDBYS_LOSS: 0}, "FleetgateSeveralLeaders"),
    ({("proxies", 'instance="a",fleet="default",state="synced"'): 0}, "FleetgateFleetEmpty"),
    ({("objects", 'instance="a",state="broken"'): 2}, "FleetgateObjectsBroken"),
    ({("watch_staleness_seconds", 'instance="a",kind="Secret"'): 300}, "FleetgateWatchStale"),
    ({("pin_age_seconds", 'instance="a"'): 90000}, "FleetgatePinForgotten"),
    ({("pin_unreadable", 'instance="a"'): 1}, "FleetgatePinUnreadable"),
    ({("rollout_halted", 'instance="a"'): 1}, "FleetgateRolloutHalted"),
    ({("redis_up", 'instance="a"'): 0}, "FleetgateRedisDown"),
]


async def exposition(_request):
    """Each situation is a release in a namespace of its own."""
    lines = (
        f'fleetgate_{name}{{namespace="{number}",{labels}}} {value}\n'
        for number, (changes, _) in enumerate(SITUATIONS)
        for (name, labels), value in (HEALTHY | changes).items()
    )
    return web.Response(text="".join(lines))


async def test_each_alert_fires_in_its_own_situation_and_in_no_other():
    expected = {(str(number), alert) for number, (_, alert) in enumerate(SITUATIONS) if alert}
    assert {alert for _, alert in expected} == {rule["alert"] for rule in RULES}
    address = network.address()
    runner = web.ServerRunner(web.Server(exposition))
    await runner.setup()
    await web.TCPSite(runner, address, 80).start()

    async def check():
        assert {(each.get("namespace"), each["alertname"]) for each in await prometheus.firing()} == expected

    try:
        async with Prometheus(f"{address}:80") as prometheus:
            await eventually(check, asserts=True)
    finally:
        await runner.cleanup()


def test_each_alert_has_a_runbook_entry():
    for rule in RULES:
        page, _, anchor = rule["annotations"]["runbook_url"].partition("#")
        assert anchor == rule["alert"].lower()
        assert f"### {rule['alert']}\n" in (REPOSITORY / page).read_text()
