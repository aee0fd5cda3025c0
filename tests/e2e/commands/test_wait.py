"""`fleetgate wait` as a pipeline's gate. Whenever it passes, a real proxy is asked at once."""

import json
from types import SimpleNamespace

import pytest
import yaml

from tests.support.admin_rig import plugin
from tests.support.kong_charts import CLUSTER_WIDE, IN_OWN_NAMESPACE, IN_WATCHED_NAMESPACES
from tests.support.sandbox import manifests as m
from tests.support.sandbox import process
from tests.support.sandbox.api_proxy import ApiProxy
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.fleet import Fleet
from tests.support.sandbox.fleetgate import COMMAND, Fleetgate
from tests.support.sandbox.kong import Kong
from tests.support.sandbox.namespace import REPOSITORY
from tests.support.sandbox.waiting import eventually

pytestmark = pytest.mark.kong

BY_KUBERNETES = {"endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io"}


@pytest.fixture(scope="module")
async def rig(cluster):
    async with (
        cluster.scope() as kube,
        Kong("traditional_compatible") as kong,
        Echo("one") as one,
        Echo("two") as two,
        ApiProxy(cluster) as faults,
    ):
        fleet = Fleet(kube)
        await fleet.publish(kong)
        await kube.apply(m.gateway_class(), m.gateway(), m.backend("one", one), m.backend("two", two))
        # The role from Kong's chart has no `get` on Secrets.
        rights = IN_OWN_NAMESPACE, IN_WATCHED_NAMESPACES + CLUSTER_WIDE
        kubeconfig = await kube.service_account("kong", *rights, server=faults.url)
        async with Fleetgate(
            kube, *fleet.flags, "--apiserver-watch-timeout=5m", kubeconfig=kubeconfig
        ) as gate:
            yield SimpleNamespace(**locals())


async def wait(rig, *arguments, **options):
    return await rig.gate.cli("wait", "-n", rig.kube.namespace, *arguments, check=False, **options)


def waiting(rig, *arguments):
    command = [*COMMAND, "wait", "-n", rig.kube.namespace, "--timeout=2m", *arguments]
    return process.Process("wait", command, env=rig.gate.client_env, cwd=REPOSITORY)


async def silence(rig, resource):
    """Returns what makes Fleetgate watch again."""
    (watch,) = await eventually(lambda: rig.faults.open_watches(resource))
    rig.faults.silence(resource)
    return watch.transport.abort


async def test_strict_fails_while_requests_do_and_passes_once_they_work(rig):
    await rig.kube.apply(m.httproute("typo", "wbe", hostnames=["typo.test"]))
    assert (await wait(rig, "httproute/typo")).returncode == 0
    assert (await rig.kong.request(host="typo.test")).status_code == 500
    strict = await wait(rig, "httproute/typo", "--strict", "--timeout=0s")
    assert strict.returncode == 1 and "/wbe does not exist" in strict.stderr

    service, endpoints = m.backend("wbe", rig.one)
    await rig.kube.apply(service)
    async with waiting(rig, "httproute/typo", "--strict") as gate:
        await gate.until(lambda: "has no ready endpoint" in gate.logs)
        await rig.kube.apply(endpoints)
        assert await gate.wait() == 0
    assert (await rig.kong.request(host="typo.test")).json()["name"] == "one"


async def test_strict_tells_a_rule_with_no_backend_from_a_redirect(rig):
    redirect = {"filters": [{"type": "RequestRedirect", "requestRedirect": {"hostname": "b.test"}}]}
    await rig.kube.apply(
        m.httproute("empty", hostnames=["empty.test"]),
        m.httproute("moved", hostnames=["a.test"], rules=[redirect]),
    )
    assert (await wait(rig, "httproute/moved", "--strict")).returncode == 0
    await wait(rig, "httproute/empty")
    assert (await wait(rig, "httproute/empty", "--strict", "--timeout=0s")).returncode == 1
    assert (await rig.kong.request(host="empty.test")).status_code == 500


@pytest.mark.parametrize("awaited", ["ingress/stamped", "secret/stamp"])
async def test_it_covers_an_edit_of_a_secret(rig, awaited):
    def stamp(text):
        return m.secret("stamp", {"config": json.dumps({"add": {"headers": [f"x-stamp:{text}"]}})})

    source = {"secretKeyRef": {"name": "stamp", "key": "config"}}
    await rig.kube.apply(
        stamp("old"),
        plugin("stamp", "response-transformer", configFrom=source),
        m.ingress("stamped", "one", host="stamped.test", annotations={"konghq.com/plugins": "stamp"}),
    )
    assert (await wait(rig, "ingress/stamped")).returncode == 0
    restore = await silence(rig, "secrets")
    await rig.kube.apply(stamp("new"))
    async with waiting(rig, awaited) as gate:
        await gate.until(lambda: f"not yet seen the latest Secret {rig.kube.namespace}/stamp" in gate.logs)
        restore()
        assert await gate.wait() == 0
    assert (await rig.kong.request(host="stamped.test")).headers["x-stamp"] == "new"


async def test_it_follows_an_edit_of_a_service_through_its_slices_to_the_proxy(rig):
    def slices(echo, port):
        return m.endpoint_slice("moving", [echo], port, labels=BY_KUBERNETES)

    def service(port):
        return m.service("moving", [m.port("http", 80, port)])

    await rig.kube.apply(service(9), slices(rig.one, 9), m.ingress("moving", "moving", host="moving.test"))
    assert (await wait(rig, "ingress/moving")).returncode == 0
    restore = await silence(rig, "services")
    await rig.kube.apply(service(rig.two.port))
    async with waiting(rig, "ingress/moving") as gate:
        await gate.until(lambda: f"not yet seen the latest Service {rig.kube.namespace}/moving" in gate.logs)
        restore()
        await gate.until(lambda: "do not have its ports yet" in gate.logs)
        # The route's own entities are as they were, so only its targets can tell that the proxy lags.
        rig.kong.freeze()
        try:
            await rig.kube.apply(slices(rig.two, rig.two.port))
            await gate.until(lambda: f"Waiting for {rig.kong.name}" in gate.logs)
        finally:
            rig.kong.thaw()
        assert await gate.wait() == 0
    assert (await rig.kong.request(host="moving.test")).json()["name"] == "two"


async def test_with_files_it_waits_for_all_that_was_applied(rig):
    listener = m.listener("tls", 443, "HTTPS", hostname="files.test", secret="files")
    await rig.kube.apply(m.gateway("secure", [listener]), m.tls_secret("files", "files.test"))
    # Somebody else's mistake on the same listener is no fault of the certificate.
    await rig.kube.apply(
        m.httproute("other", "one", "secure", path="/o", annotations={"konghq.com/plugins": "absent"})
    )
    objects = [
        m.resource("v1", "ServiceAccount", "app"),
        m.secret("password", {"password": "unused"}),
        m.tls_secret("files", "files.test", "renewed.test"),
        plugin("spare"),
        *m.backend("files", rig.two),
        m.httproute("files", "files", gateway="secure"),
    ]
    await rig.kube.apply(objects)
    result = await wait(rig, "--strict", "-f", "-", input=yaml.safe_dump_all(objects))
    assert result.returncode == 0, result.stderr
    assert (result.stdout.count("is served by"), result.stdout.count("gives the proxies nothing")) == (3, 2)
    assert (await rig.kong.request(host="files.test", tls=True)).json()["name"] == "two"
    assert "renewed.test" in str((await rig.kong.served_certificate("files.test")).extensions)

    mistyped = m.ingress("mistyped", "one", class_name="knog")
    spoiled = m.secret("files", {"tls.crt": "none", "tls.key": "none"}, "kubernetes.io/tls")
    await rig.kube.apply(mistyped, spoiled)
    await eventually(lambda: "its last good certificate" in rig.gate.logs)
    for documents, code, words in (
        ([spoiled], 1, "/files is broken"),
        ([mistyped], 1, "not of this Fleetgate's class"),
        ([m.ingress("unapplied", "one")], 1, "does not exist"),
        (objects[:1], 2, "no object that Fleetgate serves"),
    ):
        result = await wait(rig, "--timeout=0s", "-f", "-", input=yaml.safe_dump_all(documents))
        assert result.returncode == code and words in result.stderr, result.stderr
    assert not rig.kube.audit.requests(code=403)
