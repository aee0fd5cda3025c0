"""What the docs and `validate --for-kic` say of KIC, asked of real KIC on real Kong."""

import itertools

import pytest

from tests.oracle.furniture import installation
from tests.oracle.replay import translate
from tests.support import gateway_api as g
from tests.support import kic_faults as faults
from tests.support import objects as o
from tests.support.sandbox import manifests as m
from tests.support.sandbox.kic import Kic
from tests.support.sandbox.kong import Kong
from tests.support.sandbox.waiting import eventually

pytestmark = [pytest.mark.kong, pytest.mark.kic, pytest.mark.upstream_crds]

FLAGS = ["--publish-service=kong/proxy"]
BROKEN = "ingress_controller_translation_broken_resource_count"
PUSHES = "ingress_controller_configuration_push_count_total"  # The parser adds the suffix.
LISTINGS = ("services", "routes", "upstreams", "consumers", "vaults", "certificates", "plugins")


class UnderKic:
    def __init__(self, kube, kong, kic):
        self.kube, self.kong, self.kic = kube, kong, kic
        self._marks = itertools.count()

    async def pushed(self):
        """Return once Kong has taken a config that KIC made after this call."""
        path = f"/{next(self._marks)}"
        await self.kube.apply(m.ingress("mark", "mark", "mark.test", path, "Exact"))

        async def is_served():
            return (await self.kong.request(path, host="mark.test")).status_code == 503

        await self.kic.until(is_served)

    async def holds(self, manifests):
        """Return once every route of these is in Kong."""
        routing = [it["metadata"] for it in manifests if it["kind"].endswith(("Route", "Ingress"))]

        async def has_them():
            routes = (await self.kong.admin.get("/routes")).text
            assert [it["name"] for it in routing if it["uid"] not in routes] == []

        await eventually(has_them, timeout=15, asserts=True)
        await self.pushed()

    async def remove(self, manifests):
        for each in manifests:
            await self.kube.delete(each["kind"], each["metadata"]["name"])
        await self.pushed()


@pytest.fixture(scope="module")
async def site(cluster):
    kong = Kong("traditional", admin_tls=False, stream={"tcp": [9000], "udp": [9001]})
    async with cluster.scope() as kube, kong:
        await kube.apply(installation(), m.gateway(), m.backend("mark"))
        async with Kic(kube, f"--kong-admin-url={kong.admin_url}", *FLAGS) as kic:
            await kube.wait_for("Gateway", "gw", "Programmed")
            yield UnderKic(kube, kong, kic)


@pytest.fixture
async def apply(site):
    applied = []

    async def add(manifests):
        applied.extend(await site.kube.apply(manifests))
        return applied

    yield add
    await site.remove(applied)

    async def counts_none():
        return await site.kic.metric(BROKEN) == 0

    await eventually(counts_none)


@pytest.mark.parametrize("case", faults.COUNTED)
async def test_kic_counts_it_as_broken(site, apply, case):
    await apply(faults.COUNTED[case])
    assert await eventually(lambda: site.kic.metric(BROKEN), timeout=20)


@pytest.mark.parametrize("case", faults.STOPPING)
async def test_kong_refuses_kics_whole_config(site, apply, case):
    before = await site.kic.metric(PUSHES, success="false")
    await apply(faults.STOPPING[case][1])

    async def is_refused():
        return await site.kic.metric(PUSHES, success="false") > before

    await eventually(is_refused, timeout=20)


@pytest.mark.parametrize("case", faults.HARMLESS)
async def test_kic_serves_it(site, apply, case):
    await site.holds(await apply(faults.HARMLESS[case]))
    assert await site.kic.metric(BROKEN) == 0


async def test_of_a_filter_and_a_plugin_of_its_type_one_runs(site, apply, start_echo):
    await start_echo("a", o.ADDRESSES["a"])
    await site.holds(await apply(faults.TWIN_OF_A_FILTER))
    seen = (await site.kong.request(host=o.HOST)).json()["headers"]
    assert len({"x-rule", "x-stamp"} & seen.keys()) == 1


def named_things():
    def on(name, *rules):
        return m.httproute(name, hostnames=[f"{name}.test"], rules=list(rules))

    moved = {"type": "RequestRedirect", "requestRedirect": {"hostname": "to.test"}}
    return [
        *(
            o.backend(tags="team"),
            o.backend("b", tags="team"),
            m.service("dns", [m.port("dns", 80, protocol="UDP")]),
        ),
        *(o.plugin("auth", "key-auth"), o.credential("key", "key-auth", key="1"), o.consumer("kim", "key")),
        *(m.tls_secret("tls", o.HOST), o.ingress(tls="tls", plugins="auth", tags="shop")),
        o.ingress("no-port", "/no-port", port=81),
        o.vault("env", "other"),
        g.stream_ingress("TCPIngress", "tcp", 9000, "b"),
        g.stream_ingress("UDPIngress", "udp", 9001, "dns"),
        on("one", g.to("a", name="main")),
        on("split", g.to("a", "b")),
        on("none", {}),
        on("moved", {"filters": [moved]}),
        on("gone", g.to("absent")),
    ]


async def inventory(kong):
    """Each entity's id and tags, by its listing and name. Kong chooses the id of an upstream."""
    listed = {each: (await kong.admin.get(f"/{each}")).json()["data"] for each in LISTINGS}
    names = {it["id"]: it["name"] for it in listed["routes"] + listed["services"]}
    found = {}
    for listing, entities in listed.items():
        for each in entities:
            name = each.get("username") or each.get("prefix") or each.get("name") or ""
            if listing == "plugins":
                name += " on " + names[(each["route"] or each["service"])["id"]]
            if "fleetgate" not in name and "mark" not in name:
                found[listing, name] = listing != "upstreams" and each["id"], sorted(each["tags"] or ())
    return found


async def test_names_ids_and_tags_differ_only_as_the_migration_guide_lists(site, apply, start_kong):
    stored = await apply(named_things())
    await site.holds(stored)
    theirs = await inventory(site.kong)
    kong = await start_kong("traditional", stream={"tcp": [9000], "udp": [9001]})
    around = [*installation(), await site.kube.get("Gateway", "gw")]
    built = translate(
        [*around, *stored], [*FLAGS, "--matching=kic"], g.Dialect("kong", "traditional", (3, 9))
    )
    (await kong.load(built.body())).raise_for_status()
    ours = await inventory(kong)

    def named(keys):
        return {f"{listing} {name}".replace(site.kube.namespace, "ns") for listing, name in keys}

    rules = ("one", "split", "none", "moved", "gone")
    assert named(theirs.keys() - ours.keys()) == {
        *(f"upstreams httproute.ns.{each}.0" for each in rules),
        "upstreams dns.ns.80.svc",
        "services httproute.ns.gone.0",
        "plugins request-termination on httproute.ns.gone.0",
    }
    assert {each for each in named(ours.keys() - theirs.keys()) if not each.endswith(".weighted")} == {
        "upstreams no-backends.invalid",
        "upstreams dns.ns.80.svc.udp",
        "plugins request-termination on httproute.ns.gone.0.0",
    }
    shared = theirs.keys() & ours.keys()
    other_ids, other_tags = (named(it for it in shared if theirs[it][n] != ours[it][n]) for n in (0, 1))
    assert other_ids == {"plugins redirect on httproute.ns.moved.0.0"}
    assert other_tags == {"services httproute.ns.none.0", "services httproute.ns.moved.0"}

    async def answer_alike():
        for each in (site.kong, kong):
            assert [(await each.request(host=f"{it}.test")).status_code for it in rules[2:]] == [
                503,
                302,
                500,
            ]

    await eventually(answer_alike, timeout=15, asserts=True)
