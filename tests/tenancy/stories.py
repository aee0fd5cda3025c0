"""The rows that take more than one write."""

import uuid

import trustme

from controlplane.model.tls import CaCertificate
from tests.support import objects as o
from tests.support.sandbox import manifests as m
from tests.support.sandbox import pki
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.waiting import eventually
from tests.support.world import World
from tests.tenancy import rows
from tests.tenancy.site import NEIGHBOUR, PATIENCE

_VERIFIED = o.annotated({"protocol": "https", "tls_verify": "true", "ca_certificates_secrets": "ca"})


def _verified(name, backend):
    host = f"{name}.{NEIGHBOUR}"
    annotations = _VERIFIED | {"konghq.com/host-header": host}
    return [m.backend(name, backend, annotations=annotations), m.ingress(name, name, host)]


async def _told(kube, name, words):
    async def message():
        events = await kube.list("Event")
        about = (each["message"] for each in events if each["involvedObject"]["name"] == name)
        return next((each for each in about if words in each), None)

    return await eventually(message, PATIENCE, interval=0.3)


async def claimed_id(site):
    """An older CA Secret has the id that is derived for the neighbour's CA."""
    real, forged = trustme.CA(), trustme.CA()
    secret = m.secret("ca", {"ca.crt": real.cert_pem.bytes().decode()})
    (derived,) = World(secret, _verified("real", "192.0.2.1")).entities(CaCertificate)
    backends = {
        name: Echo(port=8443, tls=pki.issue(f"{name}.{NEIGHBOUR}", ca=ca))
        for name, ca in (("real", real), ("forged", forged))
    }
    async with backends["real"], backends["forged"], site.tenant() as (kube, seen):
        claims = {
            "claim": {"id": derived.name, "cert": forged.cert_pem.bytes().decode()},
            "copy": {"id": str(uuid.uuid4()), "cert": derived.pem},
        }
        await kube.apply(m.secret(*each, labels={"konghq.com/ca-cert": "true"}) for each in claims.items())
        seen.told = await _told(kube, "claim", "choose another")
        async with site.kube.cluster.scope() as victim:
            await victim.apply(secret, (_verified(*each) for each in backends.items()))
            await site.time_a_route(seen)
            await site.answers(f"real.{NEIGHBOUR}", 200)
            await site.answers(f"forged.{NEIGHBOUR}", 502)
    return seen


def _many(site, *, broken):
    """Together they are larger than the record. Caddy runs no plugins, so there they are Ingresses."""
    for name in rows.numbered("p@", 300):
        if site.is_kong:
            instance = "no name" if broken else name
            yield o.plugin(name, "request-termination", {"body": "x" * 3500}, instance_name=instance)
        fault = "(" if broken and not site.is_kong else ""
        more = {"plugins": name} if site.is_kong else {"tags": "x" * 3500}
        yield rows.ingress([f"/~/{name}${fault}"], name=name, **more)


async def full_record(site):
    """The neighbour's last accepted version, larger than any of the tenant's, must outlive a restart."""
    host = f"kept.{NEIGHBOUR}"
    async with site.kube.cluster.scope() as victim, site.tenant() as (kube, seen):
        paths = rows.numbered("/p@", 60)
        await victim.apply(m.backend("web", site.echo), rows.ingress(paths, [host]))
        await kube.apply(_many(site, broken=False))
        await site.answers(host, path="/p0")
        await site.settled()
        await victim.apply(rows.ingress(["/~/("], [host]))
        await kube.apply(_many(site, broken=True))
        await site.time_a_route(seen)
        seen.told = await _told(kube, "p0", "")
        await site.restart_fleetgate()
        await site.new_route()
        assert await site.status(host, "/p0") == 200, "the neighbour lost its last accepted version"
    return seen


async def restarted_proxy(site):
    """An empty proxy gets a config that loads, though the whole does not fit."""
    async with site.kube.cluster.scope() as kube:
        await kube.apply(m.backend("web", site.echo), rows.ROWS["full-config"]())
        await site.settled()
        await site.restart_proxy()
        async with site.tenant() as (_, seen):
            await site.time_a_route(seen)
    return seen


STORIES = {"claimed-id": claimed_id, "full-record": full_record, "restarted-proxy": restarted_proxy}
