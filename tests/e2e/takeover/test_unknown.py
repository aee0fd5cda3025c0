"""What cannot be read is never taken for no difference."""

import json
import math

import pytest
from click.testing import CliRunner

from controlplane.cli.main import main
from tests.support import objects as o
from tests.support.kong_configs import route
from tests.support.rejections import FLAGS
from tests.support.sandbox import manifests as m
from tests.support.sandbox.simulated_http import Response
from tests.support.sandbox.simulated_kong import NOT_FOUND, SimulatedKong
from tests.support.sandbox.waiting import eventually

LOST = "fleetgate_takeover_lost_objects"


class FaultyKong(SimulatedKong):
    replies = {}  # noqa: RUF012

    async def _admin(self, request):
        return self.replies.get(request.path) or await super()._admin(request)


@pytest.fixture
async def kong(kube, fleet):
    """It holds KIC's config for an Ingress that has since been deleted."""
    async with FaultyKong() as kong:
        gone = route(
            "gone", "/", id="1", tags=["k8s-name:gone", f"k8s-namespace:{kube.namespace}", "k8s-kind:Ingress"]
        )
        kong.load({"_format_version": "3.0", "routes": [gone]})
        await fleet.publish(kong)
        await kube.apply(m.ingress_class(), o.backend(), o.ingress())
        yield kong


async def becomes_unknown(gate, cause):
    await eventually(lambda: cause in gate.logs)
    assert math.isnan(await gate.metric(LOST))


async def test_a_listing_that_fails_holds_the_takeover_until_it_can_be_read(kong, fleet, start_fleetgate):
    kong.replies = {"/vaults": NOT_FOUND}
    gate = await start_fleetgate(*fleet.flags, *FLAGS)
    await becomes_unknown(gate, "GET /vaults?size=1000 answered 404")
    for page, cause in (
        ({"next": None}, "a page of /plugins has no list"),
        ({"data": [], "offset": "again"}, "go round in a circle"),
        ({"data": [{"id": "1", "name": "acl", "route": {"id": "2"}}]}, "names a route that is not there"),
    ):
        kong.replies = {"/plugins": Response(200, page)}
        await becomes_unknown(gate, cause)
    assert await gate.metric("fleetgate_takeover_held_proxies") == 1 and not kong.pushes

    kong.replies = {}
    await eventually(lambda: kong.holds(o.HOST))


async def test_a_shadow_gives_the_signal_to_go_on_only_while_it_reaches_a_proxy(kong, fleet, start_fleetgate):
    await kong.stop()
    gate = await start_fleetgate(*fleet.flags, *FLAGS, "--shadow")
    await becomes_unknown(gate, "no proxy that holds a config has been reached")
    asked = await gate.cli("compare", "-o", "json", check=False)
    assert (asked.returncode, json.loads(asked.stdout)["verdict"]) == (3, "VERDICT_UNKNOWN")

    async def signals_to_go_on():
        return await gate.metric(LOST) == 0

    async def is_unknown():
        return math.isnan(await gate.metric(LOST))

    await kong.start()
    await eventually(signals_to_go_on)
    await kong.stop()
    await eventually(is_unknown)


@pytest.mark.parametrize(
    ("flags", "code", "text"),
    [
        ("-f {0}/web.json --kong-admin-url http://user:hunter2@127.0.0.1:1", 3, "what 127.0.0.1:1 holds"),
        ("--kubeconfig {0}/web.json --kong-config {0}/kong.json --dialect kong-traditional", 3, "kubeconfig"),
        ("-f {0}/web.json --kong-config {0}/web.json --dialect kong-traditional", 2, "not a Kong config"),
        ("-f {0}/web.json --kong-config {0}/kong.json --dialect kong-3.9", 2, "must name a Kong's router"),
        ("-f {0}/web.json --kong-config {0}/kong.json", 2, "go together"),
        ("-f {0}/web.json", 2, "--kong-admin-url or --kong-config"),
        ("--kong-admin-url http://127.0.0.1:1", 2, "--kubeconfig or -f"),
        ("-f {0}/web.json --kong-config {0}/kong.json --dialect kong-traditional", 1, "would go ahead"),
    ],
)
def test_the_command_says_what_it_could_not_read(tmp_path, monkeypatch, flags, code, text):
    monkeypatch.setattr("controlplane.app.logs.configure", lambda *_: None)  # It would outlast the test.
    (tmp_path / "web.json").write_text(json.dumps([m.ingress_class(), *o.backend(), o.ingress()]))
    (tmp_path / "kong.json").write_text('{"_format_version": "3.0"}')
    result = CliRunner().invoke(main, ["compare", *flags.format(tmp_path).split()])
    assert (result.exit_code, text in result.output, "hunter2" in result.output) == (code, True, False), (
        result.output
    )
