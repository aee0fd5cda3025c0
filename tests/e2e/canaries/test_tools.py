"""Each step that Flagger, Argo Rollouts, Knative and cert-manager write, in their order, under traffic."""

from functools import partial

import pytest

from tests.support import objects
from tests.support.filters import backend_ref, mirror, new_prefix, request_headers, response_headers
from tests.support.gateway_api import to
from tests.support.sandbox import manifests as m
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.waiting import eventually


def ref(name, weight, *filters, port=80):
    return backend_ref(name, weight, *filters) | {"group": "", "kind": "Service", "port": port}


def under(path, exact=None, regex=None):
    headers = [
        {"type": type_, "name": name, "value": value}
        for type_, given in (("Exact", exact), ("RegularExpression", regex))
        for name, value in (given or {}).items()
    ]
    return {"path": {"type": "PathPrefix", "value": path}, "headers": headers}


def sets(headers):
    return request_headers(set=headers) if headers else request_headers()


def answers_with(headers):
    return response_headers(add=headers)


def seen(reply, *names):
    return tuple(reply.json()["headers"].get(name) for name in names)


# What any of them can meet.


async def test_a_terminating_pod_serves_until_its_successor_is_ready(stage):
    old, new = await stage.service("app"), await stage.pod("new")
    leaving, starting = m.endpoint(old.address, terminating=True), m.endpoint(new.address, ready=False)
    await stage.write(to("app"))
    async with stage.traffic():
        await stage.kube.apply(m.endpoint_slice("app", [leaving, starting]))
        await stage.gate.cli("wait", f"httproute/{stage.host}", "-n", stage.kube.namespace)
        await stage.split({"app": 1})
        await stage.kube.apply(m.endpoint_slice("app", [leaving, new]))
        await stage.until_reached("new")


@pytest.mark.parametrize("filters", [[], [sets({"Lane": "canary"})]], ids=["alike", "apart"])
async def test_a_canary_with_no_endpoints_is_passed_over_and_its_route_says_so(stage, filters):
    if filters and not (stage.has_plugin or stage.is_caddy):
        pytest.skip("this Kong refuses such a rule")
    await stage.service("stable")
    await stage.kube.apply(m.backend("canary"))
    await stage.write(to(ref("stable", 75), ref("canary", 25, *filters)))
    async with stage.traffic():
        assert "/canary has no ready endpoint" in (await stage.until("BackendsAvailable", "False"))["message"]
        assert await stage.reached(count=40) == {"stable"}
        await stage.warning("its share goes to the rule's other backends")
        await stage.service("canary")
        await stage.until_reached("stable", "canary")

    async def is_withdrawn():
        return await stage.kube.condition("HTTPRoute", stage.host, "BackendsAvailable") is None

    await eventually(is_withdrawn)


async def test_a_weight_is_raised_for_a_canary_with_other_annotations(stage):
    await stage.service("stable", annotations=objects.annotated({"read_timeout": "120000"}))
    await stage.service("canary")
    await stage.service("guarded", annotations=objects.annotated({"plugins": "missing"}))
    await stage.write(to(ref("stable", 100), ref("canary", 0)))
    async with stage.traffic():
        await stage.write(to(ref("stable", 70), ref("canary", 30)))
        await stage.split({"stable": 70, "canary": 30})
        await stage.write(to(ref("stable", 100), ref("guarded", 0)))
        await stage.refused(to(ref("stable", 70), ref("guarded", 30)))
        assert await stage.reached(count=40) == {"stable"}


# Flagger: pkg/router/gateway_api.go, in the order of pkg/controller/scheduler.go.


def flagger_rule(canary, matches=None, *, primary_filters=(), canary_filters=(), **fields):
    backends = ref("primary", 100 - canary, *primary_filters), ref("canary", canary, *canary_filters)
    return to(*backends, matches=matches or [under("/")], **fields)


async def test_flagger_shifts_weights_and_promotes(stage):
    def rule(canary):
        filters = [
            sets({"x-team": "shop"}),
            answers_with({"x-served": "yes"}),
            new_prefix("/v1", hostname="shop.internal"),
            {"type": "CORS", "cors": {"allowOrigins": ["https://shop.test"], "allowMethods": ["GET"]}},
        ]
        timeouts = {"request": "30s", "backendRequest": "20s"}
        return flagger_rule(canary, [under("/shop")], filters=filters, timeouts=timeouts)

    async def step(canary, primary="primary"):
        await stage.write(rule(canary))
        weights = {primary: 100 - canary, "canary": canary}
        for reply in await stage.split(weights, "/shop/cart", {"Origin": "https://shop.test"}):
            assert (reply.json()["path"], *seen(reply, "host", "x-team")) == (
                "/v1/cart",
                "shop.internal",
                "shop",
            )
            assert reply.headers["x-served"] == "yes"
            assert reply.headers["access-control-allow-origin"] == "https://shop.test"

    old = await stage.service("primary")
    await stage.kube.apply(m.backend("canary"))  # Scaled to zero between releases.
    await step(0)
    async with stage.traffic({"path": "/shop"}):
        await stage.service("canary")
        await step(20)
        await step(50)
        promoted = await stage.pod("promoted")
        await stage.kube.apply(
            m.endpoint_slice("primary", [m.endpoint(old.address, terminating=True), promoted])
        )
        await stage.until_reached("promoted", "canary", path="/shop")
        await step(0, "promoted")
        await stage.kube.apply(m.backend("canary"))
        await stage.split({"promoted": 1}, "/shop")


async def test_flagger_tests_a_against_b(stage):
    insiders = (
        {"user-agent": "Mozilla/5.0 Firefox/130"},
        {"cookie": "a=1;type=insider; b=2"},
        {"x-canary": "On"},
    )
    matches = [
        under("/", regex={"user-agent": ".*Firefox.*"}),
        under("/", regex={"cookie": "^(.*?;)?(type=insider)(;.*)?$"}),
        under("/", {"x-canary": "On"}),
    ]

    async def step(canary):
        await stage.write(flagger_rule(canary, matches), to(ref("primary", 100), matches=[under("/")]))
        for headers in insiders:
            assert await stage.reached("/", headers) == {"canary" if canary else "primary"}, headers
        assert await stage.reached("/", {"cookie": "type=insiders"}) == {"primary"}

    await stage.service("primary"), await stage.service("canary")
    await step(0)
    async with stage.traffic({}, *({"headers": each} for each in insiders)):
        await step(100)
        await step(0)


class WithSession(Echo):
    async def _answer(self, request):
        reply = await super()._answer(request)
        reply.headers.add("Set-Cookie", "session=1")
        return reply


async def test_flagger_keeps_sessions_on_their_side(stage):
    cookies = {"canary": "flagger-cookie=LpsIaLdoNZ", "primary": "primary-cookie=QwErTyUiOp"}
    given = {
        "canary": f"{cookies['canary']}; Max-Age=86400; Path=/",
        "primary": f"{cookies['primary']}; Max-Age=60",
    }
    expired = f"{cookies['canary']}; Max-Age=-1"
    sent = {side: {"Cookie": f"session=1; {cookie}"} for side, cookie in cookies.items()}

    def sticky(side, canary, **fields):
        name, value = cookies[side].split("=")
        return flagger_rule(canary, [under("/", regex={"Cookie": f".*{name}.*{value}.*"})], **fields)

    def rules(canary):
        filters = {f"{side}_filters": [answers_with({"Set-Cookie": given[side]})] for side in given}
        return sticky("canary", 100), sticky("primary", 0), flagger_rule(canary, **filters)

    def cookies_of(reply):
        return set(reply.headers.get_list("set-cookie")) ^ {"session=1"}

    for side in cookies:
        await stage.service(side, WithSession)
    await stage.write(flagger_rule(0))
    async with stage.traffic({}, *({"headers": each} for each in sent.values())):
        await stage.write(flagger_rule(0), flagger_rule(0))  # With no earlier cookie, the rule is repeated.
        if not (stage.has_plugin or stage.is_caddy):
            assert "plugin" in await stage.refused(*rules(20))
            await stage.split({"primary": 1})
            return
        for canary in (20, 50):
            await stage.write(*rules(canary))
            for reply in await stage.split({"primary": 100 - canary, "canary": canary}):
                assert cookies_of(reply) == {given[stage.answer(reply)]}
            for side, headers in sent.items():
                assert not any(map(cookies_of, await stage.split({side: 1}, "/", headers)))
        await stage.write(
            sticky("canary", 0, filters=[answers_with({"Set-Cookie": expired})]), flagger_rule(0)
        )
        for headers, wanted in ((sent["canary"], {expired}), (sent["primary"], set())):
            for reply in await stage.split({"primary": 1}, "/", headers):
                assert cookies_of(reply) == wanted


class Recording(Echo):
    def __init__(self, name):
        super().__init__(name)
        self.orders = []

    async def _answer(self, request):
        if request.method == "POST":
            self.orders.append((request.raw_path, await request.text()))
        return await super()._answer(request)


async def test_flagger_mirrors_before_it_switches(stage):
    mirrored = flagger_rule(0, filters=[mirror("canary")])
    order = partial(stage.reached, "/order?id=7", method="POST", content="two teas")
    await stage.service("primary")
    canary = await stage.service("canary", Recording)
    await stage.write(flagger_rule(0))
    async with stage.traffic():
        if stage.has_plugin:
            await stage.write(mirrored)
            assert await order() == {"primary"}
            await eventually(lambda: canary.orders == [("/order?id=7", "two teas")] * 5)
        else:
            assert "RequestMirror" in await stage.refused(mirrored)
            assert await order() == {"primary"}
        for weight, side in ((100, "canary"), (0, "primary")):
            await stage.write(flagger_rule(weight))
            canary.orders.clear()
            assert await order() == {side}
            assert len(canary.orders) == 5 * (side == "canary")


# Argo Rollouts: pkg/plugin/httproute.go and experiment.go of its Gateway API plugin.


async def test_argo_rollouts_sets_a_header_route_then_weights_and_an_experiment(stage):
    exact, prefix = {"X-Canary": "yes"}, {"X-Group": "Beta-7"}

    def rules(canary, *experiment, by_header=True):
        # An experiment's weights come out of 100, whatever the canary has.
        rest = 100 - (sum(each["weight"] for each in experiment) or canary)
        yield to(ref("stable", rest), ref("canary", canary), *experiment, matches=[under("/")])
        yield to(ref("stable", 100 - canary), ref("canary", canary), matches=[under("/cart")])
        yield to(ref("api", 1), matches=[under("/api")])
        managed = {"exact": {"exact": exact}, "prefix": {"regex": {"X-Group": "Beta.*"}}}
        for name, header in managed.items() if by_header else ():
            yield to(ref("canary", 1), name=name, matches=[under("/", **header)])
            yield to(ref("canary", 1), name=f"{name}-1", matches=[under("/cart", **header)])

    stable, canary, _, _ = [await stage.service(each) for each in ("stable", "canary", "api", "trial")]
    await stage.write(*rules(0, by_header=False))
    async with stage.traffic({}, {"path": "/cart", "headers": exact}, {"path": "/api", "headers": prefix}):
        for weight in (0, 30):
            await stage.write(*rules(weight))
            await stage.split({"stable": 100 - weight, "canary": weight}, "/cart")
            for headers in (exact, prefix):
                reached = [await stage.reached(path, headers) for path in ("/", "/cart", "/api")]
                assert reached == [{"canary"}, {"canary"}, {"api"}]
        await stage.write(*rules(30, ref("trial", 30)))
        await stage.split({"stable": 70, "canary": 30, "trial": 30})
        await stage.write(*rules(100))
        await stage.split({"canary": 1})
        # The stable Service is given the new pods' selector, and the weights go back.
        await stage.kube.apply(m.endpoint_slice("stable", [canary]))
        await stage.write(*rules(0, by_header=False))
        await stage.until_reached("canary")
        await stable.stop()
        await stage.split({"canary": 1}, "/", exact)


# Knative: pkg/reconciler/ingress of net-gateway-api.

PROBE = {"K-Network-Hash": "override"}
REVISION_PROBE = "/.well-known/knative/revision/app/"


def revision(name, percent):
    return ref(name, percent, sets({"Knative-Serving-Namespace": "app", "Knative-Serving-Revision": name}))


def knative_rules(hash, backends, probed=(), headers=None, more=()):
    rule = partial(to, *backends, timeouts={"request": "0s"})
    stamp = {"K-Network-Hash": hash}
    yield rule(matches=[under("/", PROBE)], filters=[sets((headers or {}) | stamp), *more])
    yield rule(matches=[under("/")], filters=[sets(headers), *more] if headers else list(more))
    for name in probed:
        yield to(revision(name, 100), matches=[under(REVISION_PROBE + name, PROBE)], filters=[sets(stamp)])


async def test_knative_probes_a_revision_and_then_shifts_traffic_to_it(stage):
    def rules(hash, weights, probed=()):
        backends = [revision(*each) for each in weights.items()]
        return knative_rules(hash, backends, probed, {"Knative-Serving-Default-Route": "true"})

    async def step(hash, weights, probed=()):
        await stage.write(*rules(hash, weights, probed))
        told = "knative-serving-revision", "knative-serving-default-route", "k-network-hash"
        # A client cannot name another revision to the activator.
        for reply in await stage.split(weights, "/", {"Knative-Serving-Revision": "other"}):
            assert seen(reply, *told) == (stage.answer(reply), "true", None)
        for reply in await stage.replies("/", PROBE):
            assert seen(reply, *told) == (stage.answer(reply), "true", hash)
        for name in probed:
            reply = await stage.request(REVISION_PROBE + name, PROBE)
            assert (stage.answer(reply), *seen(reply, *told)) == (name, name, None, hash)

    both, split = ("hello-2", "hello-1"), {"hello-1": 70, "hello-2": 30}
    for name in both:
        await stage.service(name)
    await step("a1", {"hello-1": 100})
    async with stage.traffic({}, {"headers": PROBE}):
        await step("ep-b2", {"hello-1": 100}, both)
        if stage.has_plugin or stage.is_caddy:
            await step("tr-b2", split, both)
            await step("b2", split)
            # Scaled to zero, both lead to the activator, which has only the header to go by.
            activator = await stage.pod("activator")
            await stage.kube.apply(m.endpoint_slice(name, [activator]) for name in both)
            await stage.until_reached("activator")
            replies = await stage.replies(count=60)
            assert {seen(each, "knative-serving-revision")[0] for each in replies} == set(both)
            await stage.service("hello-2")
            await stage.until_reached("activator", "hello-2")
        else:
            assert "plugin" in await stage.refused(*rules("tr-b2", split, both))
        await step("c3", {"hello-2": 100})


async def test_knative_maps_a_domain(stage):
    inner = "hello.app.svc.cluster.local"
    rewrite = {"type": "URLRewrite", "urlRewrite": {"hostname": inner}}
    await stage.service("hello")
    for headers in ({"K-Original-Host": stage.host}, {}):
        await stage.write(*knative_rules("d4", [ref("hello", 100, sets(headers))], more=[rewrite]))
        for sent, hash in ((None, None), (PROBE, "d4")):
            reply = await stage.request("/", sent)
            assert seen(reply, "host", "k-network-hash") == (inner, hash)
            assert seen(reply, "k-original-host") == (headers.get("K-Original-Host"),)


# cert-manager: pkg/issuer/acme/http.

CHALLENGE = "/.well-known/acme-challenge/Xy_3-evaGxfADs6pSRb2LAv9IZf17Dt3juxGJ-PCt92wr"


@pytest.mark.parametrize("way", ["HTTPRoute", "Exact", "ImplementationSpecific", "in-place"])
async def test_cert_manager_solves_a_challenge_beside_a_site(stage, way):
    async def until_answered_by(name):
        await stage.until_reached(name, path=CHALLENGE)
        assert await stage.reached("/.well-known/acme-challenge/other") == {"site"}

    # Its Secret is what the challenge is for, and does not exist yet.
    site = partial(m.ingress, stage.host, "site", stage.host, tls_secret="unissued")
    everyone = objects.annotated({"nginx.ingress.kubernetes.io/whitelist-source-range": "0.0.0.0/0,::/0"})
    path_type = way if way == "ImplementationSpecific" else "Exact"
    solver = m.ingress(
        "cm-acme-http-solver", "solver", stage.host, CHALLENGE, path_type, 8089, annotations=everyone
    )
    if way == "HTTPRoute":
        rule = to(ref("solver", 1, port=8089), matches=[{"path": {"type": "Exact", "value": CHALLENGE}}])
        solver = m.httproute("cm-acme-http-solver", hostnames=[stage.host], rules=[rule])
        site = partial(stage.route, to("site"))
    elif way == "in-place":
        paths, solver = solver["spec"]["rules"][0]["http"]["paths"], site()
        solver["spec"]["rules"][0]["http"]["paths"][:0] = paths

    await stage.service("site")
    await stage.kube.apply(site())
    await until_answered_by("site")
    async with stage.traffic():
        await stage.service("solver", port=8089)
        await stage.kube.apply(solver)
        await until_answered_by("solver")
        await stage.kube.delete("Service", "solver")
        if way == "in-place":
            await stage.kube.apply(site())
        else:
            await stage.kube.delete(solver["kind"], "cm-acme-http-solver")
        await until_answered_by("site")
