import asyncio

import httpx
import pytest

from tests.support import objects
from tests.support.filters import backend_ref, mirror, request_headers
from tests.support.gateway_api import BACKEND_CA, backend_tls_policy, route, to
from tests.support.sandbox import manifests as m
from tests.support.sandbox import network, pki
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.waiting import eventually

MOST_BODY = 1024 * 1024
MOST_COPIES = 64


class Recorder(Echo):
    """Notes each request, and answers while it is `open`."""

    def __init__(self, name, **options):
        super().__init__(name, **options)
        self.seen, self.open = [], asyncio.Event()
        self.open.set()

    async def _answer(self, request):
        body = await request.content.read()
        self.seen.append((request.method, request.raw_path, request.headers, body))
        await self.open.wait()
        return await super()._answer(request)


async def serve(site, *filters, more=(), **meta):
    main = m.backend("main", await site.start(Recorder("main")))
    return await site.serve(main, more, route("HTTPRoute", "web", to("main", filters=list(filters)), **meta))


async def test_each_mirror_gets_the_request_as_the_backend_does(site):
    first, second = await site.start(Recorder("first")), await site.start(Recorder("second"))
    filters = (mirror("first"), request_headers(set={"Rule": "1"}), mirror("second"))
    await serve(site, *filters, more=[m.backend("first", first), m.backend("second", second)])
    bodies = [b"", b"small", b"x" * (MOST_BODY + 1), b"y" * MOST_BODY]

    for body in bodies:
        assert await site.answers(1, "/a%20b?c=d", method="POST", content=body) == {"main": 1}

    await eventually(lambda: len(first.seen) == len(second.seen) == 3)
    for recorder in (first, second):
        assert sorted(body for *_, body in recorder.seen) == [b"", b"small", b"y" * MOST_BODY]
        for method, path, headers, _ in recorder.seen:
            assert (method, path, headers["Host"], headers["Rule"]) == (
                "POST",
                "/a%20b?c=d",
                "public.test",
                "1",
            )
            assert headers["X-Forwarded-Proto"] == "http"


async def test_a_share_is_copied_and_a_backends_mirror_gets_only_its_requests(site):
    servers = {name: await site.start(name) for name in ("a", "b", "some", "none", "own")}
    rule = to(
        backend_ref("a", 1, mirror("own")),
        backend_ref("b", 1),
        filters=[mirror("some", fraction={"numerator": 1, "denominator": 4}), mirror("none", percent=0)],
    )
    await site.serve([m.backend(*each) for each in servers.items()], route("HTTPRoute", "web", rule))

    answers = await site.answers(120)

    await eventually(lambda: servers["own"].hits == answers["a"])
    assert 8 <= servers["some"].hits <= 55
    assert servers["none"].hits == 0


async def test_a_stuck_or_dead_mirror_holds_up_nothing_and_gets_a_bounded_number(site):
    stuck, sound = await site.start(Recorder("stuck")), await site.start("sound")
    stuck.open.clear()
    more = [m.backend("stuck", stuck), m.backend("dead", network.address()), m.backend("sound", sound)]
    await serve(site, *map(mirror, ("stuck", "dead", "empty", "sound")), more=[more, m.backend("empty")])

    answers = await asyncio.gather(*(site.answers(10) for _ in range(8)))

    assert answers == [{"main": 10}] * 8
    await eventually(lambda: sound.hits == 80)
    assert len(stuck.seen) == MOST_COPIES
    stuck.open.set()

    async def copies_again():
        await site.request()
        return len(stuck.seen) > MOST_COPIES

    await eventually(copies_again)


async def test_a_request_that_a_guard_refuses_is_not_copied(site):
    copies = await site.start(Recorder("copies"))
    asks = 'if not kong.request.get_header("key") then return kong.response.exit(401) end'
    more = [m.backend("copies", copies), objects.plugin("asks", "post-function", {"access": [asks]})]
    await serve(site, mirror("copies"), more=more, annotations=objects.annotated({"plugins": "asks"}))

    assert await site.answers(3, "/refused") == {401: 3}
    assert await site.answers(1, "/let-in", headers={"key": "1"}) == {"main": 1}

    await eventually(lambda: copies.seen)
    assert [path for _, path, *_ in copies.seen] == ["/let-in"]


async def test_a_mirror_under_a_tls_policy_is_verified(site):
    right = await site.start(Echo("right", tls=pki.issue("a.test")))
    wrong = [
        await site.start(Echo("wrong", tls=identity))
        for identity in (pki.issue("other.test"), pki.issue("a.test", ca=pki.USER_CA))
    ]
    await serve(site, mirror("a"), more=[m.backend("a", right, *wrong), BACKEND_CA, backend_tls_policy("p")])

    assert await site.answers(9) == {"main": 9}

    await eventually(lambda: right.hits == 3)
    assert [each.hits for each in wrong] == [0, 0]


@pytest.mark.parametrize("retry", [{}, {"retry": {"codes": [503]}}], ids=["streamed", "buffered"])
@pytest.mark.parametrize("http2", [False, True], ids=["http1", "http2"])
async def test_a_body_of_unknown_length_is_copied_unless_it_is_too_long(site, http2, retry):
    async def streamed(body):
        yield body

    main, copies = await site.start(Recorder("main")), await site.start(Recorder("copies"))
    rule = to("main", filters=[mirror("copies")], **retry)
    await site.serve(m.backend("main", main), m.backend("copies", copies), route("HTTPRoute", "web", rule))
    url = f"http://{site.kong.address}:{site.kong.http_port}/"
    bodies = [b"x" * (MOST_BODY + 1), b"", b"small", b"y" * 100_000]

    async with httpx.AsyncClient(http1=not http2, http2=http2, timeout=60) as client:
        for body in bodies:
            (await (client.put(url, content=streamed(body)) if body else client.get(url))).raise_for_status()

    assert [body for *_, body in main.seen] == bodies
    await eventually(lambda: sorted(body for *_, body in copies.seen) == bodies[1:])
