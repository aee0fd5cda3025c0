"""The plugin's two places among a request's plugins."""

from tests.support.kong_plugin import plugin, route

ALWAYS_FAILS = {"failing_share": 1}


async def test_the_last_place_comes_after_the_lowest_plugin_and_only_on_its_own_route(live):
    asks = 'if not kong.request.get_header("key") then return kong.response.exit(401) end'
    await live.change(
        route("own"),
        route("other"),
        plugin("post-function", {"access": [asks]}),
        plugin("fleetgate", ALWAYS_FAILS, route="own"),
    )

    assert await live.answers("own") == {401}
    assert await live.answers("own", headers={"key": "1"}) == {500}
    assert await live.answers("other", headers={"key": "1"}) == {"echo"}


async def test_the_last_place_follows_a_delta(live):
    await live.change(route("own"), plugin("fleetgate", ALWAYS_FAILS, route="own"))
    assert await live.answers("own") == {500}

    await live.change(plugin("fleetgate", {"failing_share": 0}, route="own"))
    assert await live.answers("own") == {"echo"}

    await live.change(plugin("fleetgate", ALWAYS_FAILS, route="own"), plugin("key-auth", route="own"))
    assert await live.answers("own") == {401}
