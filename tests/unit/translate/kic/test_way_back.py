"""`fleetgate validate --for-kic`."""

import json

import pytest
import yaml
from click.testing import CliRunner

from controlplane.cli.main import main
from tests.support import gateway_api as g
from tests.support import kic_faults as faults
from tests.support.objects import backend, consumer, credential, ingress
from tests.support.sandbox import manifests as m


def found(manifests, *options, router="traditional"):
    text = yaml.safe_dump_all(m.documents([m.gateway_class(), m.gateway(), manifests]))
    arguments = ["validate", "-f", "-", "-o", "json", f"--dialect=kong-3.9-{router}", *options]
    result = CliRunner().invoke(main, arguments, input=text, catch_exceptions=False)
    return [f"{each['severity']}: {each['cause']}" for each in json.loads(result.stdout)]


def errors(manifests, *options, **dialect):
    return [each for each in found(manifests, *options, **dialect) if each.startswith("error")]


@pytest.mark.parametrize(("word", "manifests"), faults.STOPPING.values(), ids=faults.STOPPING)
def test_what_would_stop_kic_is_an_error_only_when_asked(word, manifests):
    assert errors(manifests) == []
    (error,) = errors(manifests, "--for-kic")
    assert "Kong would refuse KIC's whole config" in error and word in error


@pytest.mark.parametrize("manifests", faults.HARMLESS.values(), ids=faults.HARMLESS)
def test_what_only_looks_like_it_is_not_listed(manifests):
    assert found(manifests, "--for-kic") == []


@pytest.mark.parametrize("case", ["a bracket in a path", "an anchored regex"])
def test_kic_takes_any_path_on_the_expressions_router(case):
    assert errors(faults.STOPPING[case][1], "--for-kic", router="expressions") == []


@pytest.mark.parametrize(
    ("words", "manifests"),
    [
        ("only one of them runs", faults.TWIN_OF_A_FILTER),
        ("has a CORS filter", [backend(), faults.route(g.to("a", filters=[{"type": "CORS", "cors": {}}]))]),
        ("differ in konghq.com/tags", [backend(tags="new"), backend("b"), faults.route(g.to("a", "b"))]),
        ("timeouts.request", [backend(), faults.route(g.to("a", timeouts={"request": "1s"}))]),
        ("sends plain text", [backend(), faults.route(g.to("a")), g.backend_tls_policy("p")]),
        ("would send plain text", [m.service("a", [m.port("web", 80, app_protocol="https")]), ingress()]),
        ("no key 'algorithm'", [consumer("kim", "jwt"), credential("jwt", "jwt", key="a", secret="b")]),
        ("with no guard", [backend(), ingress(**{"nginx.ingress.kubernetes.io/auth-type": "basic"})]),
        ("programs none of its Gateways", [m.gateway_class("bare", annotations={})]),
    ],
)
def test_what_costs_only_its_object_is_a_warning(words, manifests):
    (added,) = (each for each in found(manifests, "--for-kic") if words in each)
    assert added.startswith("warning") and added not in found(manifests)
