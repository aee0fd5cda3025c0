"""`--matching=kic` against KIC's recorded answers and names, with no Kong."""

import json
import random

import pytest

from controlplane.model.dialect import Dialect
from controlplane.model.routes import Route
from controlplane.proxies.drivers import driver_of
from controlplane.proxies.matching import Request
from tests.oracle import samples
from tests.oracle.bench import ROUTERS
from tests.oracle.replay import translate

# Its paths differ in length, and as one route it would freeze that router.
SPLIT = {("seed-016", "traditional_compatible"): ["shop.login.two._.example.test.80"]}


@pytest.fixture(
    scope="module", params=[(name, router) for name in samples.NAMES for router in ROUTERS], ids=str
)
def estate(request):
    recording = samples.read(*request.param)
    dialect = Dialect("kong", recording.router, (3, 9))
    return recording, dialect, translate(recording.manifests, [*recording.flags, "--matching=kic"], dialect)


def test_routes_have_kics_names_and_ids(estate):
    recording, _, built = estate
    kics = {
        each["name"]: each["id"] for service in recording.config["services"] for each in service["routes"]
    }
    ours = {
        each["name"]: each["id"]
        for each in json.loads(built.body())["routes"]
        if "beacon" not in each["name"]
    }
    assert {name: id for name, id in ours.items() if name in kics} == kics
    split = [name.partition("~")[0] for name in ours if name not in kics]
    assert split == SPLIT.get((recording.name, recording.router), [])


def test_explain_names_kics_route_or_says_that_it_is_unsure(estate):
    recording, dialect, built = estate
    entities, sure = list(built.all_series["default"].entities()), 0
    for probe, answers in recording.probes.items():
        if probe.sni in (None, probe.host):
            path, _, query = probe.path.partition("?")
            scheme, port = ("https", 443) if probe.tls else ("http", 80)
            request = Request(scheme, probe.host, port, path, query, probe.method, probe.headers)
            choice = driver_of(dialect).explain(dialect, entities, request)
            sure += not choice.doubt
            assert choice.doubt or (choice.winner and choice.winner.name) in [
                each.route for each in answers
            ], probe
    assert sure >= 10


def test_the_bytes_do_not_depend_on_the_order_of_changes(estate):
    _, dialect, built = estate
    entities = list(built.all_series["default"].entities())
    rng, renderer = random.Random(13), driver_of(dialect).renderer(dialect)
    renderer.update((), entities)
    routes = [each for each in entities if isinstance(each, Route)]
    for _ in range(5):
        gone = rng.sample(routes, len(routes) // 2)
        renderer.update(gone, ())
        renderer.render()
        renderer.update((), gone)
        assert renderer.render().body == built.body()
