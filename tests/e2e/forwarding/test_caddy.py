"""What Caddy's standard modules allow of the same."""

from tests.support import objects
from tests.support.flaky import Flaky
from tests.support.gateway_api import BACKEND_CA, CADDY, Translated, backend_tls_policy, route, to
from tests.support.sandbox import manifests as m
from tests.support.sandbox import pki


async def serve(caddy, *manifests):
    result = Translated(m.gateway(listeners=[m.listener(port=caddy.http_port)]), manifests, dialect=CADDY)
    (await caddy.load(result.build.body())).raise_for_status()


async def test_backends_differ_in_tls_and_annotations(start_caddy, start_echo):
    caddy = await start_caddy()
    await serve(
        caddy,
        [m.backend("a", await start_echo("a", tls=pki.issue("a.test"))), BACKEND_CA, backend_tls_policy("p")],
        m.backend("b", await start_echo("b"), annotations=objects.annotated({"path": "/base"})),
        route("HTTPRoute", "web", to("a", "b")),
    )

    seen = [(await caddy.request("/x")).json() for _ in range(30)]

    assert {(each["name"], each["path"]) for each in seen} == {("a", "/x"), ("b", "/base/x")}


async def test_errors_and_timeouts_are_retried_after_the_backoff(start_caddy):
    caddy = await start_caddy()
    rule = to("a", retry={"attempts": 2, "backoff": "100ms"}, timeouts={"backendRequest": "300ms"})
    async with Flaky("reset", "hang") as flaky:
        await serve(caddy, m.backend("a", flaky), route("HTTPRoute", "web", rule))

        assert (await caddy.request()).status_code == 200
        assert flaky.asked_at[1] - flaky.asked_at[0] >= 0.095

        flaky.failures, flaky.asked_at = ["hang"] * 4, []
        assert ((await caddy.request()).status_code, len(flaky.asked_at)) == (504, 3)
