"""The plugin on a real Kong that it was not made for."""

import pytest

from tests.support.sandbox import manifests as m
from tests.support.sandbox.kong import Kong, is_before

pytestmark = pytest.mark.kong


async def test_the_plugin_stands_aside_and_whole_pushes_work(kube, fleet, start_echo, start_fleetgate):
    if not is_before(3, 9):
        pytest.skip("it needs a Kong before 3.9")
    async with Kong("expressions", 2, live=True, stream={"tcp": [9000]}) as kong:
        await fleet.publish(kong)
        await kube.apply(m.gateway_class(), m.gateway())
        gate = await start_fleetgate(*fleet.flags)
        for name in ("first", "second"):
            route = m.httproute(name, name, hostnames=[f"{name}.test"])
            await kube.apply(m.backend(name, await start_echo(name)), route)
            await kube.wait_for("HTTPRoute", name, "Programmed")
            assert (await kong.request("/", host=f"{name}.test")).json()["name"] == name

        cause = "it is made for open-source Kong 3.9, and this is {}.{}.".format(*kong.release)
        assert cause in kong.logs
        assert f"stands aside: {cause}" in " ".join((await gate.cli("status")).stdout.split())
        assert "/fleetgate/delta" not in kong.logs
