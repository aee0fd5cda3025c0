"""Plugins, consumers and credentials, by real requests."""

import base64
import email.utils
import hmac
import json

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support.ingress_cases import NAMESPACE, given
from tests.support.objects import (
    backend,
    cluster_plugin,
    consumer,
    credential,
    from_secret,
    ingress,
    older,
    plugin,
    plugin_grant,
    regex_ingress,
    stamp,
    vault,
)
from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually


async def stamp_of(case, path="/", **options):
    return (await case.seen(path, **options))["headers"].get("x-stamp")


async def caller(case, path="/", **options):
    """The consumer that Kong took the request to be from, or else the status code."""
    response = await case.request(path, **options)
    return response.json()["headers"]["x-consumer-username"] if response.is_success else response.status_code


def guarded_by(type, config=None):
    return [backend(), plugin("guard", type, config), ingress(plugins="guard")]


@given(
    backend(),
    backend("b", plugins="on-service"),
    plugin("on-service", "request-transformer", stamp("service")),
    plugin("both", "request-transformer", stamp("namespaced"), instance_name="mine"),
    cluster_plugin("both", "request-transformer", stamp("hidden")),
    cluster_plugin("shared", "request-transformer", stamp("cluster")),
    plugin("off", "request-transformer", stamp("off"), disabled=True),
    ingress("service", "/service", to="b"),
    ingress("again", "/again", plugins="both"),
    [ingress(name, f"/{name}", plugins=name) for name in ("both", "shared", "off")],
)
async def test_plugins_attach_to_routes_and_services(case):
    stamps = [await stamp_of(case, path) for path in ("/service", "/both", "/again", "/shared", "/off")]
    assert stamps == ["service", "namespaced", "namespaced", "cluster", None]


@given(
    backend(),
    plugin("stamp", "request-transformer", stamp("granted"), namespace="giving"),
    plugin("stamp", "request-transformer", stamp("taken"), namespace="keeping"),
    plugin_grant("giving", "Ingress", "networking.k8s.io", NAMESPACE),
    ingress("granted", plugins="giving:stamp"),
    ingress("taken", "/taken", plugins="keeping:stamp"),
)
async def test_another_namespaces_plugin_needs_a_grant(case):
    assert await stamp_of(case) == "granted"
    assert await case.answer("/taken") == 500
    assert "ReferenceGrant" in case.problems("taken")


@given(
    backend(),
    m.secret("settings", {"all": "add:\n  headers: [X-Stamp:whole]\n", "part": '["X-Stamp:part"]'}),
    plugin("whole", "request-transformer", configFrom=from_secret("settings", "all")),
    plugin(
        "patched",
        "request-transformer",
        {"remove": {"headers": ["X-Trace"]}},
        configPatches=[{"path": "/add/headers", "valueFrom": from_secret("settings", "part")}],
    ),
    cluster_plugin(
        "far", "request-transformer", configFrom=from_secret("settings", "all", namespace=NAMESPACE)
    ),
    [ingress(name, f"/{name}", plugins=name) for name in ("whole", "patched", "far")],
)
async def test_settings_come_from_secrets_whole_or_in_part(case):
    assert [await stamp_of(case, path) for path in ("/whole", "/patched", "/far")] == [
        "whole",
        "part",
        "whole",
    ]
    assert "x-trace" not in (await case.seen("/patched", headers={"X-Trace": "1"}))["headers"]


@given(
    vault("logs", "logs", {"prefix": "LOGS_"}),
    guarded_by("http-log", {"http_endpoint": "{vault://logs/url}"}),
)
async def test_a_vault_resolves_references(case, echoes):
    logged = echoes["c"].hits
    assert await case.answer() == "a"
    await eventually(lambda: echoes["c"].hits > logged)


UNRESOLVED = {
    "absent": "does not exist",
    "secretless": "Secret",
    "garbled": "not valid YAML",
    "unknown": "not installed",
    "lua": "denied",
    "classless": "kubernetes.io/ingress.class",
    "one, two": "are both key-auth",
}


@given(
    backend(),
    backend("b", plugins="absent"),
    ingress("open"),
    m.secret("garbled", {"config": "{key_names: [unclosed"}),
    plugin("secretless", "key-auth", configFrom=from_secret("absent", "config")),
    plugin("garbled", "key-auth", configFrom=from_secret("garbled", "config")),
    plugin("unknown", "no-such-plugin"),
    plugin("lua", "pre-function", {"access": ["return"]}),
    cluster_plugin("classless", "key-auth", annotations=None),
    plugin("one", "key-auth"),
    plugin("two", "key-auth"),
    [ingress(f"bad-{n}", f"/{n}", plugins=names) for n, names in enumerate(UNRESOLVED)],
    ingress("service", "/service", to="b"),
    regex_ingress("regex", "/private/(unclosed", plugins="one"),
)
async def test_a_route_with_an_unresolved_plugin_refuses_requests_and_says_why(case):
    assert await case.answer("/") == "a"
    for number, cause in enumerate(UNRESOLVED.values()):
        assert [await case.answer(f"/{number}"), await case.answer(f"/{number}/x")] == [500, 500], cause
        assert cause in case.problems(f"bad-{number}")
    assert [await case.answer("/service"), await case.answer("/private/x")] == [500, 500]


@given(guarded_by("key-auth"), credential("key", "key-auth", key="kim's key"), consumer("kim", "key"))
async def test_key_auth(case):
    assert [await caller(case, headers={"apikey": key}) for key in ("kim's key", "guess")] == ["kim", 401]


@given(
    guarded_by("basic-auth"),
    credential("login", "basic-auth", username="bo", password="pw"),
    consumer("bo", "login"),
)
async def test_basic_auth(case):
    assert [await caller(case, auth=("bo", password)) for password in ("pw", "guess")] == ["bo", 401]


@given(
    guarded_by("hmac-auth"),
    credential("mac", "hmac-auth", username="hal", secret="shh"),
    consumer("hal", "mac"),
)
async def test_hmac_auth(case):
    def signed(secret):
        date = email.utils.formatdate(usegmt=True)
        signature = base64.b64encode(hmac.digest(secret, f"date: {date}".encode(), "sha256")).decode()
        fields = f'username="hal", algorithm="hmac-sha256", headers="date", signature="{signature}"'
        return {"Date": date, "Authorization": f"hmac {fields}"}

    assert [await caller(case, headers=signed(secret)) for secret in (b"shh", b"guess")] == ["hal", 401]


RSA_KEY = rsa.generate_private_key(65537, 2048)
RSA_PEM = RSA_KEY.public_key().public_bytes(
    serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
)


def bearer(issuer, algorithm, sign):
    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    parts = {"alg": algorithm, "typ": "JWT"}, {"iss": issuer}
    text = b".".join(encode(json.dumps(part).encode()) for part in parts)
    return {"Authorization": b"Bearer " + text + b"." + encode(sign(text))}


@given(
    guarded_by("jwt"),
    credential("shared", "jwt", key="hs", algorithm="HS256", secret="shh"),
    credential("public", "jwt", key="rs", algorithm="RS256", rsa_public_key=RSA_PEM.decode()),
    consumer("jo", "shared", "public"),
)
async def test_jwt(case):
    tokens = (
        bearer("hs", "HS256", lambda text: hmac.digest(b"shh", text, "sha256")),
        bearer("rs", "RS256", lambda text: RSA_KEY.sign(text, padding.PKCS1v15(), hashes.SHA256())),
        bearer("hs", "HS256", lambda text: hmac.digest(b"guess", text, "sha256")),
    )
    assert [await caller(case, headers=token) for token in tokens] == ["jo", "jo", 401]


@given(
    guarded_by("oauth2", {"enable_client_credentials": True, "scopes": ["read"]}),
    credential(
        "app", "oauth2", name="app", client_id="id", client_secret="shh", redirect_uris="https://app.test/"
    ),
    consumer("oz", "app"),
)
async def test_oauth2(case):
    """Without a database Kong cannot store a token, so this goes as far as knowing the client."""

    async def error(secret):
        form = {
            "grant_type": "client_credentials",
            "client_id": "id",
            "client_secret": secret,
            "scope": "none",
        }
        return (await case.request("/oauth2/token", method="POST", tls=True, data=form)).json()["error"]

    assert [await error("shh"), await error("guess")] == ["invalid_scope", "invalid_client"]


@given(
    backend(),
    plugin("auth", "key-auth"),
    plugin("staff", "acl", {"allow": ["staff"]}),
    ingress(plugins="auth, staff"),
    credential("staff", "acl", group="staff"),
    [credential(name, "key-auth", key=name) for name in ("ann", "abe", "guest")],
    consumer("ann", "ann", "staff"),
    consumer("abe", "abe", "staff"),
    consumer("guest", "guest"),
)
async def test_acl(case):
    assert [await caller(case, headers={"apikey": key}) for key in ("ann", "abe", "guest")] == [
        "ann",
        "abe",
        403,
    ]


@given(
    backend(),
    plugin("auth", "key-auth"),
    plugin("paired", "request-transformer", stamp("paired")),
    plugin("personal", "request-transformer", stamp("personal")),
    ingress("plain", plugins="auth"),
    ingress("paired", "/paired", plugins="auth, paired"),
    [credential(name, "key-auth", key=name) for name in ("pat", "per", "anyone")],
    consumer("pat", "pat", plugins="paired"),
    consumer("per", "per", plugins="personal"),
    consumer("anyone", "anyone"),
    consumer("unserved", plugins="paired, auth"),
)
async def test_a_plugin_on_a_consumer_and_a_route_runs_for_that_pair_alone(case):
    async def stamps(key):
        return [await stamp_of(case, path, headers={"apikey": key}) for path in ("/", "/paired")]

    assert await stamps("pat") == [None, "paired"]
    assert await stamps("per") == ["personal", "personal"]
    assert await stamps("anyone") == [None, None]
    assert await case.answer("/paired") == 401
    assert "cannot be limited to a consumer" in case.problems("unserved", "KongConsumer")


@given(
    guarded_by("key-auth"),
    [credential(name, "key-auth", key=name) for name in ("first", "usurper", "own", "same-id")],
    credential("copy", "key-auth", key="first"),
    older(consumer("first", "first", custom_id="7")),
    consumer("a-usurper", "usurper", username="first"),
    consumer("a-same-id", "same-id", custom_id="7"),
    consumer("a-copier", "copy", "own", "absent"),
)
async def test_the_older_consumer_keeps_a_name_or_a_key_and_the_other_is_told(case):
    keys = "first", "usurper", "same-id", "own"
    assert [await caller(case, headers={"apikey": key}) for key in keys] == ["first", 401, 401, "a-copier"]
    for loser in ("a-usurper", "a-same-id", "a-copier"):
        assert f"KongConsumer {case.namespace}/first" in case.problems(loser, "KongConsumer")
    assert not case.problems("first", "KongConsumer")
