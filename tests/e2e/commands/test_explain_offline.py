import json

import pytest
import yaml
from click.testing import CliRunner

from controlplane.cli.main import main
from tests.support.admin_rig import shop
from tests.support.sandbox import manifests as m

CANARY = {
    "matches": [
        {"path": {"value": "/cart"}, "method": "POST", "headers": [{"name": "X-Canary", "value": "1"}]}
    ],
    "filters": [
        {"type": "RequestRedirect", "requestRedirect": {"hostname": "canary.test", "statusCode": 301}}
    ],
}


def explain(*arguments):
    documents = [each for item in shop() for each in (item if isinstance(item, list) else [item])]
    documents.append(m.httproute("canary", hostnames=["shop.test"], rules=[CANARY]))
    return CliRunner().invoke(main, ["explain", *arguments, "-f", "-"], input=yaml.safe_dump_all(documents))


@pytest.mark.parametrize(
    ("arguments", "code", "says"),
    [
        (
            ["shop.test/cart/1"],
            0,
            ["Winner     HTTPRoute default/cart, rule 0", "rate-limiting", "Service default/web:80",
             "its path is shorter", "the method is not POST"],
        ),
        (
            ["http://192.0.2.1/cart", "-X", "post", "-H", "x-canary:1", "-H", "Host: SHOP.test:80"],
            0,
            ["Winner     HTTPRoute default/canary", "redirects with 301, changing", "canary.test"],
        ),
        (["http://orphan.test/"], 0, ["answers 500", "Broken", "missing"]),
        (["http://other.test/"], 1, ["answers 404"]),
        (["ftp://shop.test/"], 2, ["not an http:// or https:// URL"]),
        (["http://shop.test:port/"], 2, ["is not a URL"]),
        (["shop.test", "-H", "no colon"], 2, ["is not 'NAME: VALUE'"]),
    ],
)  # fmt: skip
def test_explain_reads_manifests(arguments, code, says):
    result = explain(*arguments)
    assert result.exit_code == code, result.output
    for text in says:
        assert text in result.output


def route(gateway="edge", host="a.test", **parent):
    return m.httproute("r", "web", gateway={"name": gateway, **parent}, hostnames=[host])


EDGE = m.gateway(
    "edge", [m.listener(), m.listener("own", hostname="own.test"), m.listener("sub", hostname="*.b.test")]
)
THEIRS = [m.gateway_class("theirs", "other.test/controller"), m.gateway("far", class_name="theirs")]
ALIASED = {"konghq.com/host-aliases": "b.test, A.test", "kubernetes.io/ingress.class": "nginx"}


@pytest.mark.parametrize(
    ("host", "objects", "says"),
    [
        ("A.test", [m.ingress("i", "web", host="*.test", class_name=None)], "it names no class"),
        ("a.b.test", [m.ingress("i", "web", host="*.test", class_name=None)], None),
        ("a.test", [m.ingress("i", "web", host="c.test", annotations=ALIASED)], "its class is 'nginx'"),
        ("a.test", [m.ingress("i", "web", host="a.test", path="/else")], None),
        ("a.test", [route("absent")], "Gateway default/absent is not in the manifests"),
        ("a.test", [route(kind="Service", group="")], "is not a Gateway"),
        ("a.test", [route("far"), *THEIRS], "whose controller is 'other.test/controller'"),
        ("a.test", [route("far"), THEIRS[1]], "that GatewayClass is not in the manifests"),
        ("a.test", [m.gateway("far", [m.listener(hostname="a.test")], "typo")], "it has the class 'typo'"),
        ("a.test", [route(sectionName="typo")], "has no listener with that name"),
        ("a.test", [route(namespace="default") | {"metadata": {"name": "r", "namespace": "team"}}],
         "from namespace team"),
        ("a.test", [route(host="*.test", sectionName="sub")], "sub is for *.b.test"),
        ("own.test", [route(host="*.test", sectionName="http")], "belongs to the listener own"),
        ("own.test", [route(host="own.test")], None),
        ("a.test", [route() | {"spec": {"hostnames": ["a.test"]}}], "it has no parentRefs"),
    ],
)  # fmt: skip
def test_explain_names_what_has_the_host_and_is_not_served(host, objects, says):
    documents = yaml.safe_dump_all([m.gateway_class(), EDGE, m.service("web"), *objects])
    result = CliRunner().invoke(main, ["explain", host, "-f", "-", "-o", "json"], input=documents)
    reasons = [" ".join(each["reasons"]) for each in json.loads(result.stdout)["unserved"]]
    assert [says in each for each in reasons] == [True] if says else not reasons, reasons
