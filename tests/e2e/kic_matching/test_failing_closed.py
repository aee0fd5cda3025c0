"""Where `--matching=kic` keeps Fleetgate's own rules, on real Kong."""

import json

import pytest

from dataplane_client import beacon
from tests.oracle import furniture as f
from tests.oracle.probes import Probe
from tests.oracle.replay import translate
from tests.support.kic_cases import ingress, route
from tests.support.objects import older

pytestmark = pytest.mark.kong

ROOT, VAULT = ("Prefix", "/"), ("Prefix", "/vault")
# Among these, Kong's order by id favours now one of a pair and now the other.
TWINS = [f"twin-{number}.test" for number in range(8)]


@pytest.fixture
def serve(bench):
    async def serve(*objects, flags=()):
        manifests = [*f.furniture(), *objects]
        built = translate(manifests, [*f.FLAGS, "--matching=kic", *flags], bench.dialect)
        config = json.loads(built.body())
        await bench.load(config)

        async def ask(*probes):
            return [each.backend or each.status for each in await bench.ask_all(probes, manifests)]

        return ask, config

    return serve


def newer(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"creationTimestamp": "2024-01-01T00:00:00Z"}}


async def test_a_guarded_ingress_wins_a_tie_with_an_older_open_one(serve):
    ask, _ = await serve(
        *(older(ingress(f"open-{host}", host, VAULT)) for host in TWINS),
        *(newer(ingress(f"shut-{host}", host, VAULT, plugins="auth")) for host in TWINS),
    )
    assert set(await ask(*(Probe(host, path) for host in TWINS for path in ("/vault", "/vault/x")))) == {401}


@pytest.mark.parametrize("bench", ["traditional"], indirect=True)
async def test_the_older_ingress_wins_what_kong_leaves_to_chance(serve):
    ask, _ = await serve(
        *(newer(ingress(f"a-{host}", host, VAULT)) for host in TWINS),
        *(older(ingress(f"b-{host}", host, VAULT, to="two")) for host in TWINS),
    )
    assert set(await ask(*(Probe(host, "/vault") for host in TWINS))) == {"shop/two"}


async def test_a_route_whose_guard_cannot_be_served_does_not_fall_through(serve):
    ask, _ = await serve(
        *(ingress(f"open-{name}", f"{name}.test", ROOT) for name in ("plugin", "regex")),
        ingress("plugin", "plugin.test", VAULT, plugins="absent"),
        ingress("regex", "regex.test", ("ImplementationSpecific", "/~/vault/(unclosed"), plugins="auth"),
        route("open", "route.test", "both", ("one", "/")),
        route("plugin", "route.test", "both", ("one", "/vault"), plugins="absent"),
    )
    for host in ("plugin.test", "regex.test", "route.test"):
        assert await ask(Probe(host, "/vault/x"), Probe(host, "/other")) == [500, "shop/one"], host


async def test_an_object_past_a_limit_closes_its_guarded_paths_on_their_own_hosts(serve):
    paths = [f"/vault/{number}" for number in range(5)]
    large = ingress("large", "a.test", *(("Prefix", each) for each in paths), plugins="auth")
    large["spec"]["rules"] += ingress("", "b.test", ("Prefix", "/safe"))["spec"]["rules"]
    ask, _ = await serve(
        large,
        *(ingress(f"open-{host}", host, ROOT) for host in ("a.test", "b.test")),
        route("open", "c.test", "both", ("one", "/")),
        route("large", "c.test", "both", ("one", *paths), plugins="auth"),
        flags=["--max-object-routes=4"],
    )
    shut = Probe("a.test", "/vault/3"), Probe("b.test", "/safe"), Probe("c.test", "/vault/3")
    assert await ask(*shut) == [500] * 3
    others = Probe("a.test", "/safe"), Probe("b.test", "/vault/3"), Probe("c.test", "/other")
    assert await ask(*others) == ["shop/one"] * 3


@pytest.mark.parametrize("bench", ["traditional"], indirect=True)
@pytest.mark.parametrize("methods", [{}, {"methods": "GET"}, {"methods": "POST"}])
@pytest.mark.parametrize("headers", [{}, {"headers.x-env": "blue"}])
async def test_the_beacon_answers_beside_routes_with_server_names(serve, methods, headers):
    conditions = {f"konghq.com/{name}": text for name, text in (methods | headers).items()}
    ask, config = await serve(
        ingress("named", None, ROOT, snis="a.test", **conditions),
        ingress("hosted", "a.test", ROOT, **conditions),
    )
    (host,) = next(each["hosts"] for each in config["routes"] if each["name"] == "fleetgate-beacon~serving")
    sent = ((beacon.HEADER, beacon.HEADER_VALUE),)
    probes = (Probe(each, beacon.PATH, beacon.METHOD, sent) for each in (host, beacon.host("stale")))
    assert await ask(*probes) == [beacon.SERVING, beacon.NOT_SERVING]
