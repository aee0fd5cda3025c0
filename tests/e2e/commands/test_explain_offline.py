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
