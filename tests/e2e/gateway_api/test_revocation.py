from tests.support.gateway_api import reference_grant, route, to
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually


async def test_a_deleted_grant_takes_effect_at_once_even_while_an_edit_is_broken(
    kube, fleet, start_caddy, start_echo, start_fleetgate
):
    caddy, shared = await start_caddy(), await kube.new_namespace()
    await fleet.publish(caddy)
    backend = {"name": "a", "namespace": shared, "port": 80}
    tls = {"certificateRefs": [{"name": "cert", "namespace": shared}]}
    await kube.apply(
        m.gateway_class(),
        m.gateway(listeners=[m.listener(), m.listener("https", 443, "HTTPS", tls=tls)]),
        m.tls_secret("cert", "a.test", namespace=shared),
        m.backend("a", await start_echo("a"), namespace=shared),
        reference_grant("HTTPRoute", kube.namespace, "Service", shared),
        reference_grant("Gateway", kube.namespace, "Secret", shared),
        route("HTTPRoute", "r", to(backend)),
    )
    await start_fleetgate(*fleet.flags)
    await kube.wait_for("HTTPRoute", "r", "Programmed")
    await kube.wait_for("Gateway", "gw", "Programmed")
    assert (await caddy.request("/", host="a.test", tls=True, verify=True)).json()["name"] == "a"

    mirror = {"type": "RequestMirror", "requestMirror": {"backendRef": backend}}
    await kube.apply(route("HTTPRoute", "r", to(backend, filters=[mirror])))
    await kube.wait_for("HTTPRoute", "r", "Accepted", status="False", reason="UnsupportedValue")
    assert (await caddy.request("/")).json()["name"] == "a"

    async def backend_is_refused():
        return (await caddy.request("/")).status_code == 500

    await kube.delete("ReferenceGrant", "service", shared)
    await kube.wait_for("HTTPRoute", "r", "ResolvedRefs", status="False", reason="RefNotPermitted")
    await eventually(backend_is_refused)

    async def key_is_gone():
        return "PRIVATE KEY" not in (await caddy.admin.get("/config/")).text

    assert not await key_is_gone()
    await kube.delete("ReferenceGrant", "secret", shared)
    await eventually(key_is_gone)
