"""Routes that in KIC's form can freeze `traditional_compatible`: four kinds of match, and no exact host."""

import json

import pytest

from tests.oracle import furniture as f
from tests.oracle.bench import Bench
from tests.oracle.probes import Probe
from tests.oracle.replay import translate
from tests.support.kic_cases import ingress

pytestmark = pytest.mark.kong

CONDITIONS = {"methods": "GET", "headers.x-beta": "on"}
BETA = (("x-beta", "on"),)


@pytest.fixture
async def bench():
    async with Bench("traditional_compatible") as started:
        yield started


@pytest.fixture
async def interpreted():
    """Once LuaJIT compiles the priorities, even in a first load, their order is chance, as under KIC."""
    bench = Bench("traditional_compatible")
    bench.kong.alter_module("kong.router.transform", "jit.off()")
    async with bench:
        yield bench


def config_of(bench, *objects):
    manifests = [*f.furniture(), *objects]
    return json.loads(translate(manifests, [*f.FLAGS, "--matching=kic"], bench.dialect).body()), manifests


@pytest.mark.parametrize(("host", "more"), [("*.wide.test", {}), (None, {"snis": "wide.test"})])
async def test_kong_goes_on_rebuilding_its_router(bench, host, more, capsys):
    """Enough of them for LuaJIT to compile the code between adding one and removing it."""
    for count in (5, 150, 5, 150, 0):
        objects = (
            ingress(f"r{n}", host, ("ImplementationSpecific", f"/r{n}"), **CONDITIONS, **more)
            for n in range(count)
        )
        await bench.load(config_of(bench, *objects)[0])
    assert "can no longer rebuild" not in capsys.readouterr().err


async def test_they_keep_their_order_and_their_paths(interpreted):
    config, manifests = config_of(
        interpreted,
        ingress("root", "*.wide.test", ("Prefix", "/"), **CONDITIONS),
        ingress("vault", "*.wide.test", ("ImplementationSpecific", "/v.ult"), plugins="auth", **CONDITIONS),
        ingress("public", "*.wide.test", ("Prefix", "/v.ult/public"), to="two", **CONDITIONS),
        ingress("exact", "own.wide.test", ("Prefix", "/own"), plugins="auth", **CONDITIONS),
        ingress("plain", "a.wide.test", ("Prefix", "/longer/than/any/of/those"), to="two"),
    )
    expected = {
        ("a.wide.test", "/x"): "shop/one",
        ("a.wide.test", "/v.ultra"): 401,
        ("a.wide.test", "/vault"): "shop/one",
        ("a.wide.test", "/v.ult/public"): "shop/two",
        ("a.wide.test", "/v.ult/public/x"): "shop/two",
        ("a.wide.test", "/longer/than/any/of/those"): "shop/one",
        ("own.wide.test", "/own/x"): 401,
        ("own.wide.test", "/x"): "shop/one",
    }
    await interpreted.load(config)
    answers = await interpreted.ask_all([Probe(*each, headers=BETA) for each in expected], manifests)
    assert [each.backend or each.status for each in answers] == list(expected.values())
