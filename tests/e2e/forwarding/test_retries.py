"""A rule's `retry` and its `request` timeout."""

import asyncio

import httpx
import pytest

from tests.support.filters import backend_ref, response_headers
from tests.support.flaky import Flaky
from tests.support.gateway_api import BACKEND_CA, backend_tls_policy, route, to
from tests.support.sandbox import manifests as m
from tests.support.sandbox import network, pki
from tests.support.sandbox.echo import Echo


async def serve(site, *servers, more=(), backend="a", **rule):
    await site.serve(m.backend("a", *servers), more, route("HTTPRoute", "web", to(backend, **rule)))


async def test_only_listed_statuses_are_retried_and_only_so_often(site):
    flaky = await site.start(Flaky())
    await serve(site, flaky, retry={"codes": [429, 503], "attempts": 2})
    body = "x" * 100_000  # More than nginx keeps in memory.

    async def after(*failures):
        flaky.failures, flaky.asked_at = list(failures), []
        return await site.request(method="POST", content=body), len(flaky.asked_at)

    reply, asked = await after(503, 429)
    assert (reply.status_code, asked, reply.json()["body"], "Failed" in reply.headers) == (
        200,
        3,
        body,
        False,
    )
    reply, asked = await after(503, 503, 429)
    assert (reply.status_code, asked, reply.text) == (429, 3, "own")
    reply, asked = await after(500)
    assert (reply.status_code, asked) == (500, 1)


@pytest.mark.parametrize("codes", [[], [503]], ids=["streamed", "buffered"])
async def test_connection_errors_and_timeouts_are_retried(site, codes):
    flaky = await site.start(Flaky("reset", "hang"))
    await serve(site, flaky, retry={"codes": codes, "attempts": 2}, timeouts={"backendRequest": "300ms"})

    assert await site.answers(1) == {"flaky": 1}

    flaky.failures, flaky.asked_at = ["hang"] * 4, []
    assert (await site.answers(1), len(flaky.asked_at)) == ({504: 1}, 3)


@pytest.mark.parametrize("codes", [[], [503]], ids=["streamed", "buffered"])
async def test_a_post_is_sent_again_only_if_it_reached_no_backend(site, codes):
    flaky = await site.start(Flaky())
    await serve(
        site,
        flaky,
        network.address(),
        retry={"codes": codes, "attempts": 1},
        timeouts={"backendRequest": "300ms"},
    )

    assert await site.answers(4, method="POST") == {"flaky": 4}

    flaky.failures, flaky.asked_at = ["hang"], []
    assert (await site.answers(1, method="POST"), len(flaky.asked_at)) == ({504: 1}, 1)


async def test_retries_wait_for_the_backoff_and_keep_the_host_and_filters_over_tls(site):
    flaky = await site.start(Flaky(503, "reset", tls=pki.issue("a.test", "spiffe://a/b")))
    policy = backend_tls_policy("p", subjectAltNames=[{"type": "URI", "uri": "spiffe://a/b"}])
    await serve(
        site,
        flaky,
        more=[BACKEND_CA, policy],
        backend=backend_ref("a", 1, response_headers(add={"Own": "1"})),
        filters=[response_headers(add={"Rule": "1"})],
        retry={"codes": [503], "backoff": "100ms"},
    )

    reply = await site.request()

    assert (reply.json()["headers"]["host"], reply.headers["Own"], reply.headers["Rule"]) == (
        "public.test",
        "1",
        "1",
    )
    assert flaky.asked_at[1] - flaky.asked_at[0] >= 0.095


@pytest.mark.parametrize("codes", [[], [504]], ids=["streamed", "buffered"])
async def test_the_request_timeout_ends_the_retries(site, codes):
    flaky = await site.start(Flaky(*["hang"] * 30))
    timeouts = {"request": "500ms", "backendRequest": "200ms"}
    await serve(site, flaky, retry={"codes": codes, "attempts": 20}, timeouts=timeouts)

    assert await site.answers(1) == {504: 1}
    assert len(flaky.asked_at) <= 3


async def test_the_request_timeout_cuts_off_a_trickle_and_leaves_failover_on(site):
    flaky = await site.start(Flaky())
    await serve(site, flaky, network.address(), timeouts={"request": "500ms"})

    assert await site.answers(4) == {"flaky": 4}

    flaky.failures = ["trickle"]
    with pytest.raises(httpx.RemoteProtocolError, match="incomplete"):
        await asyncio.wait_for(site.request(), 10)


async def test_an_answer_whose_headers_end_late_is_a_timeout(site):
    await serve(site, await site.start(Flaky("slow-head")), timeouts={"request": "500ms"})

    assert await site.answers(1) == {504: 1}


async def test_the_request_timeout_cuts_off_a_trickle_that_is_held(site):
    flaky = await site.start(Flaky("trickle"))
    await serve(site, flaky, retry={"codes": [503]}, timeouts={"request": "500ms"})

    with pytest.raises(httpx.RemoteProtocolError, match="disconnected"):
        await asyncio.wait_for(site.request(), 10)
    assert await site.answers(2) == {"flaky": 2}


@pytest.mark.parametrize("earlier", [[], [503]], ids=["first", "retried"])
async def test_a_held_response_that_breaks_off_is_no_success(site, earlier):
    await serve(site, await site.start(Flaky(*earlier, "break")), retry={"codes": [503]})

    reply = await site.request()

    assert reply.status_code == 502 and "invalid response" in reply.json()["message"]


class Versioned(Echo):
    async def _answer(self, request):
        reply = await super()._answer(request)
        reply.headers.extend({"ETag": '"new"', "Last-Modified": "Wed, 02 Jan 2030 00:00:00 GMT"})
        reply.headers.extend([("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")])
        return reply


async def test_a_held_response_is_the_backends_own_whatever_the_requests_conditions(site):
    await serve(site, await site.start(Versioned()), retry={"codes": [503]})
    conditions = {
        "If-Match": '"old"',
        "If-None-Match": '"new"',
        "If-Unmodified-Since": "Tue, 01 Jan 2030 00:00:00 GMT",
        "If-Modified-Since": "Wed, 02 Jan 2030 00:00:00 GMT",
    }

    for name, value in conditions.items():
        reply = await site.request(method="PUT", content="new", headers={name: value})
        assert (reply.status_code, reply.headers.get_list("Set-Cookie")) == (200, ["a=1", "b=2"]), name
        assert reply.json()["headers"][name.lower()] == value
    assert (await site.request(method="HEAD")).status_code == 200


@pytest.mark.parametrize("codes", [[], [502]], ids=["streamed", "buffered"])
async def test_a_request_that_reaches_no_backend_gets_none_of_its_headers(site, codes):
    sticky = backend_ref("a", 1, response_headers(add={"Set-Cookie": "lane=a"}))
    rule = to(sticky, "b", retry={"codes": codes})
    await site.serve(m.backend("a", network.address()), m.backend("b"), route("HTTPRoute", "web", rule))

    reply = await site.request()

    assert (reply.status_code, reply.headers.get("Set-Cookie")) == (502, None)


async def test_a_retry_keeps_a_rewritten_host(site):
    rewrite = {"type": "URLRewrite", "urlRewrite": {"hostname": "inner.test"}}
    listeners = [m.listener(port=site.kong.http_port), m.listener("other", site.kong.http_port + 1)]
    web = route("HTTPRoute", "web", to("a", filters=[rewrite], retry={"codes": [503]}))
    parent = web["spec"]["parentRefs"][0] | {"port": site.kong.http_port}
    web["spec"] |= {"hostnames": ["public.test"], "parentRefs": [parent]}
    await site.serve(
        m.backend("a", await site.start(Flaky(503))), web, gateway=m.gateway(listeners=listeners)
    )

    reply = await site.kong.request(host=f"public.test:{site.kong.http_port}")

    assert reply.json()["headers"]["host"] == "inner.test"


async def test_a_request_that_used_up_its_time_is_not_sent_again(site):
    flaky = await site.start(Flaky(*["hang"] * 100))
    await serve(site, flaky, timeouts={"request": "200ms"})

    answers = await asyncio.gather(*(site.answers(2) for _ in range(10)))

    assert answers == [{504: 2}] * 10
    assert len(flaky.asked_at) <= 20
