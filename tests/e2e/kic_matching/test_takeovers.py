"""`fleetgate compare` and the hold, against real KIC's recorded configs and real Kong's answers."""

import pytest

from tests.oracle import samples, takeovers
from tests.oracle.bench import ROUTERS


@pytest.mark.parametrize("router", ROUTERS)
@pytest.mark.parametrize("name", samples.NAMES)
def test_the_model_gives_the_answers_that_kong_gave(name, router):
    assert takeovers.mistakes_about_kic(samples.read(name, router)) == []


@pytest.mark.kong
async def test_with_default_flags_every_change_is_named_and_nothing_is_let_in(bench):
    results = [
        await takeovers.check(bench, samples.read(name, bench.router), "default") for name in samples.NAMES
    ]
    assert [fault for _, faults in results for fault in faults] == []
    assert sum(counts["requests opened"] for counts, _ in results) > 0


@pytest.mark.kong
async def test_with_kics_matching_no_takeover_is_held(bench):
    for name in samples.NAMES:
        counts, faults = await takeovers.check(bench, samples.read(name, bench.router), "kic")
        assert (faults, counts["held"]) == ([], 0)
