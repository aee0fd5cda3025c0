from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually

FAST = ("--proxy-poll-interval", "50ms")


def host(name):
    return f"{name}.test"


def route(name, service="app"):
    return m.httproute(name, service, hostnames=[host(name)])


async def program(kube, name):
    await kube.apply(route(name))
    await kube.wait_for("HTTPRoute", name, "Programmed")


async def serving(kongs, name):
    await eventually(lambda: all(kong.serves(host(name)) for kong in kongs))


async def polls(kongs, times=5):
    """Wait until each has been polled this many more times, which leaves time for any needless push."""
    before = [kong.requests["GET /status"] for kong in kongs]
    await eventually(
        lambda: all(
            kong.requests["GET /status"] >= count + times for kong, count in zip(kongs, before, strict=True)
        )
    )


async def pending(kube, name, *words):
    async def explained():
        condition = await kube.condition("HTTPRoute", name, "Programmed")
        assert condition
        assert (condition["status"], condition["reason"]) == ("False", "Pending")
        assert all(word in condition["message"] for word in words), condition

    await eventually(explained, asserts=True)


async def fleet_size(gate, size):
    async def has_size():
        return await gate.metric("fleetgate_proxies") == size

    await eventually(has_size)


def pushes(kongs):
    return [len(kong.pushes) for kong in kongs]
