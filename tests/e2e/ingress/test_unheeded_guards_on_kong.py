"""Guards that are written for something else, by real requests."""

from tests.support.ingress_cases import given
from tests.support.objects import backend, consumer, credential, ingress, plugin

NGINX = "nginx.ingress.kubernetes.io/"
REFERENCE = "{vault://env/logs-url}"


@given(
    backend(),
    backend("b"),
    ingress("root", to="b"),
    ingress("office", "/office", **{NGINX + "whitelist-source-range": "198.51.100.0/24"}),
    ingress("solver", "/office/token", "Exact", **{NGINX + "whitelist-source-range": "0.0.0.0/0,::/0"}),
    ingress("a-canary", **{NGINX + "canary": "true"}),
)
async def test_another_controllers_guard_closes_and_its_canary_takes_nothing(case):
    assert [await case.answer(path) for path in ("/office", "/office/token", "/")] == [500, "a", "b"]


@given(
    backend(),
    plugin("login", "basic-auth"),
    ingress(plugins="login"),
    credential("referring", "basic-auth", username="referring", password=REFERENCE),
    credential("plain", "basic-auth", username="plain", password="right"),
    consumer("kim", "referring", "plain"),
    credential("theirs", "basic-auth", username="theirs", password="right"),
    consumer("theirs", "theirs", spec={"controlPlaneRef": {"type": "konnectID", "konnectID": "cloud"}}),
)
async def test_neither_a_vault_references_text_nor_another_control_planes_consumer_logs_in(case):
    logins = [("plain", "right"), ("referring", REFERENCE), ("theirs", "right")]
    assert [await case.answer(auth=each) for each in logins] == ["a", 401, 401]
