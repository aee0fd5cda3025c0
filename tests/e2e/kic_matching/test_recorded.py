"""Generated estates on real Kong, against the answers that real KIC gave. See docs/reference/suites.md."""

import pytest

from tests.oracle import samples
from tests.oracle.replay import replay

pytestmark = pytest.mark.kong


@pytest.mark.parametrize("name", samples.NAMES)
async def test_every_probe_gets_kics_answer(bench, name):
    differences = await replay(bench, samples.read(name, bench.router), ["--matching=kic"])
    assert not differences, "\n".join(map(str, differences))


async def test_the_sample_tells_the_specs_matching_from_kics(bench):
    assert await replay(bench, samples.read(samples.NAMES[0], bench.router))
