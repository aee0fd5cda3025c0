"""What reaches every host, and so needs a config of its own."""

from tests.support.ingress_cases import given
from tests.support.objects import ADDRESSES, backend, cluster_plugin, ingress, older, plugin, stamp
from tests.support.sandbox import manifests as m


def default_backend(name, service):
    spec = {
        "ingressClassName": "kong",
        "defaultBackend": {"service": {"name": service, "port": {"number": 80}}},
    }
    return m.resource(m.NETWORKING, "Ingress", name, spec=spec)


@given(
    [backend(name) for name in ADDRESSES],
    default_backend("new", "c"),
    older(default_backend("old", "b")),
    ingress("some", "/some"),
)
async def test_the_oldest_default_backend_takes_what_nothing_else_matches(case):
    assert await case.answer("/some") == "a"
    assert await case.answer("/other") == "b"
    assert await case.answer("/", host="unknown.test") == "b"
    assert f"Ingress {case.namespace}/old" in case.problems("new")


@given(
    backend(),
    cluster_plugin("new", "request-transformer", stamp("new"), is_global=True),
    older(cluster_plugin("old", "request-transformer", stamp("old"), is_global=True)),
    plugin("own", "request-transformer", stamp("own")),
    ingress("plain"),
    ingress("own", "/own", plugins="own"),
)
async def test_the_oldest_global_plugin_runs_wherever_a_route_has_none_of_its_own(case):
    assert (await case.seen("/"))["headers"]["x-stamp"] == "old"
    assert (await case.seen("/own"))["headers"]["x-stamp"] == "own"
