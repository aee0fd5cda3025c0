"""A rollout's query, on a real Prometheus."""

import httpx
import pytest

from controlplane.release.options import Query
from controlplane.release.prometheus import NoAnswer, breach
from tests.support.sandbox import network, tools
from tests.support.sandbox.process import Process, workdir


@pytest.fixture(scope="module")
async def url():
    folder, address = workdir("prometheus"), f"{network.address()}:9090"
    (folder / "config.yaml").write_text("{}")
    flags = [f"--config.file={folder}/config.yaml", f"--storage.tsdb.path={folder}/data"]
    argv = [tools.path("prometheus"), *flags, f"--web.listen-address={address}"]
    async with Process("prometheus", argv) as server, httpx.AsyncClient() as client:

        async def is_ready():
            return (await client.get(f"http://{address}/-/ready")).is_success

        await server.until(is_ready)
        yield f"http://{address}"


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("vector(1)", None),
        ("1.5", "the query gave 1.5, above 1"),
        ("vector(-1)", "the query gave -1, below 0"),
        ('vector(0) or label_replace(vector(7), "pod", "b", "", "")', "the query gave 7, above 1"),
        ('up{pod=~"$pods"} or vector(0)', None),
    ],
)
async def test_every_value_must_be_within_bounds(url, text, verdict):
    assert await breach(Query(url, text, 0, 1), ["kong-1", "10.0.0.1:8444", 'odd"\\']) == verdict


@pytest.mark.parametrize(
    ("text", "cause"),
    [("up", "no data"), ("0/0", "no data"), ("sum(", "refused the query"), ("up[1m]", "not a scalar")],
)
async def test_no_answer_is_not_a_pass(url, text, cause):
    with pytest.raises(NoAnswer, match=cause):
        await breach(Query(url, text, 0, 1), [])
