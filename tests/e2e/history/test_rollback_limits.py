"""What a rollback cannot do is said beforehand, and the history that it needs is there."""

import getpass
import json
from pathlib import Path

import pytest
import yaml

from controlplane.history.export import Export, export
from controlplane.history.versions import ROUTING_KINDS, Snapshot, version_of
from controlplane.resources.kinds import BY_NAME, parse
from tests.support.cluster_site import Site, until_leading
from tests.support.kong_charts import CLUSTER_WIDE, IN_OWN_NAMESPACE, IN_WATCHED_NAMESPACES
from tests.support.kube_client import LEASE
from tests.support.release import released_command
from tests.support.sandbox import manifests as m
from tests.support.sandbox import process
from tests.support.sandbox.api import ApiError
from tests.support.sandbox.simulated_kong import SimulatedKong
from tests.support.traffic import answer, history, traffic, until_all_answer

KONG = "configuration.konghq.com/v1"


@pytest.fixture
async def site(kube, fleet, start_fleetgate):
    async with SimulatedKong() as kong:
        site = Site(kube, fleet, kong, start_fleetgate)
        await site.create()
        yield site


@pytest.mark.kong
async def test_after_a_namespace_is_emptied_a_rollback_is_refused_and_an_export_restores_it(
    kube, fleet, start_kong, start_echo, start_fleetgate
):
    kong, echo, team = await start_kong(), await start_echo("shop"), await kube.new_namespace()
    await fleet.publish(kong)
    source = {"secretKeyRef": {"name": "conf", "key": "conf"}}
    conf = m.secret("conf", {"conf": '{"add": {"headers": ["x-key:open-sesame"]}}'}, namespace=team)
    outside = [m.backend("shop", echo, namespace=team), conf]
    annotations = {"konghq.com/plugins": "key", "fleetgate.io/note": "1e3"}
    inside = [
        m.resource(KONG, "KongPlugin", "key", team, plugin="request-transformer", configFrom=source),
        m.ingress(
            "shop",
            "shop",
            "shop.test",
            "/",
            "ImplementationSpecific",
            namespace=team,
            annotations=annotations,
        ),
        m.httproute(
            "blog", "shop", {"name": "gw", "namespace": kube.namespace}, ["blog.test"], namespace=team
        ),
    ]
    listener = m.listener(allowedRoutes={"namespaces": {"from": "All"}})
    await kube.apply(m.ingress_class(), m.gateway_class(), m.gateway(listeners=[listener]), outside, inside)
    gate = await start_fleetgate(*fleet.flags)
    await until_all_answer([kong], "blog.test", "shop")
    good = (await history(gate))[0]["id"]
    for each in m.documents([inside, outside]):
        await kube.delete(each["kind"], each["metadata"]["name"], team)
    await until_all_answer([kong], "blog.test", 404)

    async with traffic([kong], "blog.test") as seen:
        dry = await gate.cli("rollback", good, "--dry-run", check=False)
        refused = await gate.cli("rollback", good, check=False)
    assert (dry.returncode, refused.returncode, set(seen[kong.name])) == (1, 1, {404})
    assert f"added HTTPRoute {team}/blog" in dry.stdout and "added Service" not in dry.stdout
    for route in (f"HTTPRoute {team}/blog", f"Ingress {team}/shop"):
        line = f"{route} would have no backend: Service {team}/shop does not exist"
        assert line in dry.stdout and line in refused.stderr
    assert "leave 2 routes with no backend" in refused.stderr

    forced = json.loads((await gate.cli("rollback", good, "--force", "-o", "json")).stdout)
    assert forced["pinned"] and {each["ref"]["name"] for each in forced["noBackend"]} == {"blog", "shop"}
    await until_all_answer([kong], "blog.test", 500)
    await gate.cli("resume")

    await kube.apply(outside)
    exported = (await gate.cli("export", good, "-n", team)).stdout
    assert [each["kind"] for each in yaml.safe_load_all(exported)] == ["KongPlugin", "Ingress", "HTTPRoute"]
    assert f"# Routes lead to Service {team}/shop." in exported and "open-sesame" not in exported
    await kube.cluster.kubectl("apply", "-f", "-", input=exported)
    await until_all_answer([kong], "blog.test", "shop")
    await until_all_answer([kong], "shop.test", "shop")
    assert await answer(kong, "other.test") == 404
    assert "open-sesame" in (await kong.request("/", host="shop.test")).text


async def test_the_released_command_is_told_which_routes_would_have_no_backend(site, kube):
    released, gate = await released_command(), await site.leader()
    good = (await history(gate))[0]["id"]
    await kube.delete("HTTPRoute", "first")
    await kube.delete("Service", "web")
    await gate.until(lambda: not site.kong.serves("first.test") and not site.kong.holds("192.0.2.10"))

    refused = await process.run(*released, "rollback", good, env=gate.client_env, check=False)
    assert refused.returncode == 1 and f"HTTPRoute {kube.namespace}/first: Service" in refused.stderr
    assert "Ingress" not in refused.stderr  # It is no worse off than now.
    await process.run(*released, "rollback", good, "--force", env=gate.client_env)
    await gate.until(lambda: site.kong.serves("first.test"))


async def test_whatever_the_api_server_took_it_takes_back_from_an_export(kube):
    async def is_taken(manifest):
        path = kube.path(manifest["kind"], api_version=manifest["apiVersion"])
        try:
            return await kube.request("POST", f"{path}?dryRun=All&fieldValidation=Strict", manifest)
        except ApiError:
            return None

    cases = Path(__file__).parents[2] / "goldens" / "cases"
    sources = [each for each in sorted(cases.glob("*.yaml")) if ".golden" not in each.name]
    kinds = set()
    for given in m.documents(sources):
        if given.get("kind") not in ROUTING_KINDS - {"Service"}:
            continue
        given["metadata"].pop("namespace", None)
        if stored := await is_taken(given):
            resource, result = parse(BY_NAME[given["kind"]], stored), Export([], [])
            snapshot = Snapshot.of({resource.key: version_of(resource)})
            list(export(snapshot, "", lambda kind: stored["apiVersion"], result))
            if "it will be refused" in result.caveats[-1]:
                assert not await is_taken(json.loads(*result.manifests))
                continue
            again = await is_taken(json.loads(*result.manifests))
            assert again, result.manifests
            assert parse(BY_NAME[given["kind"]], again | {"metadata": stored["metadata"]}) == resource
            kinds.add(given["kind"])
    assert kinds >= {"Ingress", "HTTPRoute", "Gateway", "KongPlugin"}


async def test_without_redis_the_history_and_who_rolled_back_survive_a_rolling_upgrade(site, kube):
    old = [await site.leader(), await site.replica()]
    first = (await history(old[0]))[0]["id"]
    await site.add_route("second")
    await old[0].cli("rollback", "served")
    await old[0].cli("resume")
    await site.add_route("third")
    before = [(each["id"], each["cause"]) for each in await history(old[0])]
    assert before[1][1].startswith(f"Rolled back by loopback (unverified: {getpass.getuser()}@")

    new = await site.replica()
    for each in old:
        assert await each.terminate() == 0
    await until_leading(new)

    async def is_whole():
        assert [(each["id"], each["cause"]) for each in await history(new)] == before
        return True

    await new.until(is_whole)
    await new.cli("rollback", first)
    await new.until(lambda: not site.kong.serves("second.test"))


async def test_a_damaged_history_is_replaced_and_stops_nothing(site, kube):
    await kube.apply(m.resource("v1", "ConfigMap", f"{LEASE}-history", data={"history.gz": "damaged"}))
    gate = await site.leader()
    await gate.until(lambda: "history is damaged" in gate.logs)
    await gate.terminate()
    assert (await kube.get("ConfigMap", f"{LEASE}-history"))["data"]["history.gz"].startswith("H4sI")


async def test_a_role_that_cannot_store_a_pin_is_reported_at_start(site, kube):
    own = [rule for rule in IN_OWN_NAMESPACE if "configmaps" not in rule["resources"]]
    own.append(m.rule("", ["events"], ["create", "patch"]))
    gate = await site.leader(
        kubeconfig=await kube.service_account("kong", own, IN_WATCHED_NAMESPACES + CLUSTER_WIDE)
    )
    said = "will not work: Fleetgate's role lacks create, update, delete on ConfigMaps"
    await gate.until(lambda: said in gate.logs)
    assert said in " ".join((await gate.cli("status")).stdout.split())
    assert await gate.metric("fleetgate_pin_rights_missing") == 1
