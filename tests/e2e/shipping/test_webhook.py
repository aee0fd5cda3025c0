"""The API server calling the webhook, registered as Kong's chart does it."""

import base64
import json

import httpx
import pytest
import trustme

from tests.support.proxy_client import AWKWARD_SECRET, fragments_in
from tests.support.sandbox import manifests as m
from tests.support.sandbox import network, pki, process
from tests.support.sandbox.fleet import Fleet
from tests.support.sandbox.fleetgate import Fleetgate
from tests.support.sandbox.kong import Kong
from tests.support.sandbox.waiting import eventually
from tests.tenancy import rows

pytestmark = pytest.mark.kong

KONG = "configuration.konghq.com/v1"
OURS = {"kubernetes.io/ingress.class": "kong"}
KEY_AUTH = {"konghq.com/credential": "key-auth"}
MARKER = "hunter2hunter2"


def plugin(name, type_name, **fields):
    return m.resource(KONG, "KongPlugin", name, plugin=type_name, **fields)


def consumer(name, username, *credentials):
    return m.resource(
        KONG, "KongConsumer", name, annotations=OURS, username=username, credentials=credentials
    )


def from_secret(name, secret):
    return plugin(name, "rate-limiting", configFrom={"secretKeyRef": {"name": secret, "key": "config"}})


def mismatched(name):
    data = {"tls.crt": pki.issue("shop.test").cert_pem, "tls.key": pki.issue("shop.test").key_pem}
    return m.secret(name, data, "kubernetes.io/tls")


def regex_route(name, regex):
    match = {"path": {"type": "RegularExpression", "value": regex}}
    return m.httproute(name, rules=[{"matches": [match], "backendRefs": [{"name": "web", "port": 80}]}])


class Webhook:
    def __init__(self, kube, kong):
        self.kube, self.kong = kube, kong
        self.address = network.address()
        self.url = f"https://{self.address}:8080"
        self.folder = process.workdir("webhook")
        self.write_certificate(pki.issue(self.address))

    def write_certificate(self, identity):
        (self.folder / "tls.crt").write_text(identity.cert_pem)
        (self.folder / "tls.key").write_text(identity.key_pem)

    def registration(self):
        resources = [
            "kongplugins",
            "kongconsumers",
            "ingresses",
            "gateways",
            "httproutes",
            "secrets",
            "services",
        ]
        hook = {
            "name": "validations.kong.konghq.com",
            "admissionReviewVersions": ["v1beta1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
            "timeoutSeconds": 30,
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.kube.namespace}},
            "clientConfig": {
                "url": self.url,
                "caBundle": base64.b64encode(pki.ca_file().read_bytes()).decode(),
            },
            "rules": [
                {
                    "apiGroups": ["*"],
                    "apiVersions": ["*"],
                    "operations": ["CREATE", "UPDATE"],
                    "resources": resources,
                }
            ],
        }
        return m.resource(
            "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "kong", webhooks=[hook]
        )

    async def tried(self, manifest):
        """What kubectl would print for a dry run: "refused: ...", "warned: ..." or "admitted"."""
        cluster, name = self.kube.cluster, manifest["metadata"]["name"]
        stored = await self.kube.find(manifest["kind"], name)
        if stored:
            manifest = manifest | {"metadata": stored["metadata"] | manifest["metadata"]}
        async with httpx.AsyncClient(verify=pki.client_context(), timeout=60) as client:
            response = await client.request(
                "PUT" if stored else "POST",
                cluster.url + self.kube.path(manifest["kind"], name if stored else None),
                params={"dryRun": "All"},
                headers={"Authorization": f"Bearer {cluster.token}"},
                json=manifest,
            )
        if response.is_error:
            return f"refused: {response.json()['message']}"
        return f"warned: {response.headers['Warning']}" if "Warning" in response.headers else "admitted"


@pytest.fixture(scope="module")
async def webhook(cluster):
    async with cluster.scope() as kube, Kong("expressions") as kong:
        hook, fleet = Webhook(kube, kong), Fleet(kube)
        await fleet.publish(kong)
        await kube.apply(
            m.gateway_class(),
            m.gateway(),
            m.backend("web", "192.0.2.7"),
            m.backend("odd", "192.0.2.8", annotations={"konghq.com/protocol": "htps"}),
            m.secret("alices", {"key": "alice"}, labels=KEY_AUTH),
            m.secret("bobs", {"key": "bob"}, labels=KEY_AUTH),
            m.secret("copy", {"key": "bob"}, labels=KEY_AUTH),
            m.secret("sound", {"config": "minute: 5"}),
            m.secret("unsound", {"config": json.dumps({MARKER: MARKER, "minute": 5})}),
            m.secret(
                "awkward",
                {
                    "config": json.dumps({"allow": [AWKWARD_SECRET]}),
                    "header": json.dumps({"add": {"headers": [f"{AWKWARD_SECRET}:x"]}}),
                },
            ),
            consumer("alice", "alice", "alices"),
            consumer("bob", "bob", "bobs"),
            from_secret("limit", "sound"),
            plugin("legacy", "no-such-plugin"),
            m.tls_secret("shop-tls", "shop.test"),
            m.ingress("shop", "web", "shop.test", tls_secret="shop-tls"),
            m.ingress("blog", "web", "blog.test", tls_secret="blog-tls"),
            m.httproute("web", "web"),
        )
        await kube.apply(consumer("second-bob", "bob", "awaited"))  # Afterwards, so that it is the younger.
        flags = [
            f"--admission-webhook-listen={hook.address}:8080",
            f"--admission-webhook-cert-file={hook.folder}/tls.crt",
            f"--admission-webhook-key-file={hook.folder}/tls.key",
        ]
        async with Fleetgate(kube, *fleet.flags, *flags) as hook.gate:
            await kube.wait_for("HTTPRoute", "web", "Programmed", timeout=120)
            await kube.apply(hook.registration())

            async def is_called():
                return await hook.tried(plugin("probe", "no-such-plugin")) != "admitted"

            await eventually(is_called)
            yield hook


def annotated(**annotations):
    return m.ingress(
        "i", "web", annotations={f"konghq.com/{name}": text for name, text in annotations.items()}
    )


CASES = {
    "a good plugin": (plugin("p", "rate-limiting", config={"minute": 5}), "admitted", ""),
    "a bad config": (
        plugin("p", "rate-limiting", config={"minuet": 5}),
        "refused",
        "config.minuet: unknown field",
    ),
    "an unknown plugin": (plugin("p", "rate-limitting"), "refused", "not installed"),
    "a config that crashes the validator": (
        plugin("p", "request-transformer", config={"add": {"querystring": [":x"]}}),
        "refused",
        "internal error",
    ),
    "a config from a Secret": (from_secret("p", "sound"), "admitted", ""),
    "a bad config from a Secret": (from_secret("p", "unsound"), "refused", "config: "),
    "a bad value from a Secret": (
        plugin("p", "ip-restriction", configFrom={"secretKeyRef": {"name": "awkward", "key": "config"}}),
        "refused",
        "config.allow: invalid ip or cidr range: '***'",
    ),
    "a part of a value from a Secret": (
        plugin("p", "request-transformer", configFrom={"secretKeyRef": {"name": "awkward", "key": "header"}}),
        "refused",
        "*** is not a valid header",
    ),
    "a bad inline value": (plugin("p", "ip-restriction", config={"allow": ["10.1"]}), "refused", "'10.1'"),
    "a Secret yet to come": (from_secret("p", "later"), "warned", "/later does not exist"),
    "an edit that breaks a Secret's user": (
        m.secret("sound", {"config": "minute: x"}),
        "refused",
        "/limit: Kong",
    ),
    "a rotation": (m.tls_secret("shop-tls", "shop.test"), "admitted", ""),
    "a botched rotation": (mismatched("shop-tls"), "refused", "is not the key of the first certificate"),
    "a bad pair that is waited for": (mismatched("blog-tls"), "refused", "is not the key of"),
    # The warnings of these two are the API server's own.
    "a certificate yet to be issued": (
        m.secret("blog-tls", {"tls.crt": "", "tls.key": ""}, "kubernetes.io/tls"),
        "warned",
        "tls: failed to find",
    ),
    "a bad pair of someone else's": (mismatched("other-tls"), "warned", "tls: private key"),
    "an unrelated Secret": (m.secret("other", {"a": "b"}), "admitted", ""),
    "a credential with no key": (
        m.secret("c", {"kye": "x"}, labels=KEY_AUTH),
        "refused",
        "no value for key 'key'",
    ),
    "an edit that takes a key": (m.secret("alices", {"key": "bob"}, labels=KEY_AUTH), "refused", "in use by"),
    "a good key for a faulty consumer": (
        m.secret("awaited", {"key": "new"}, labels=KEY_AUTH),
        "admitted",
        "",
    ),
    "a new consumer": (consumer("carol", "carol"), "admitted", ""),
    "a username in use": (consumer("aaron", "bob"), "refused", "belongs to KongConsumer"),
    "an edit that takes a username": (consumer("alice", "bob"), "refused", "belongs to KongConsumer"),
    "a key in use": (consumer("carol", "carol", "copy"), "refused", "in use by KongConsumer"),
    "a credential yet to come": (consumer("carol", "carol", "later"), "warned", "/later does not exist"),
    "a good Ingress": (annotated(plugins="limit"), "admitted", ""),
    "a bad annotation": (annotated(protocols="htps"), "refused", "konghq.com/protocols"),
    "a plugin yet to come": (annotated(plugins="later"), "warned", "/later does not exist"),
    "another's broken plugin": (annotated(plugins="legacy"), "warned", "/legacy cannot be used"),
    "a Service's fault": (m.ingress("i", "odd"), "warned", "konghq.com/protocol of Service"),
    "another class": (m.ingress("i", "web", path="/(", class_name="nginx"), "admitted", ""),
    "a backend yet to come": (m.httproute("r", "later"), "warned", "/later does not exist"),
    "a good regex": (regex_route("r", "/a+"), "admitted", ""),
    "a bad regex": (regex_route("r", "/a("), "refused", "is not valid"),
    "a good Gateway": (m.gateway("second"), "admitted", ""),
    "a Service": (m.service("s", ports=[m.port("http", 80, 8080)]), "admitted", ""),
    "an old fault": (plugin("legacy", "no-such-plugin", config={"a": 1}), "warned", "not installed"),
}


@pytest.mark.parametrize("case", CASES)
async def test_the_api_server_gives_the_verdict_and_its_cause(webhook, case):
    manifest, verdict, cause = CASES[case]
    answer = await webhook.tried(manifest)
    assert answer.startswith(verdict), answer
    assert cause in answer
    assert MARKER not in answer + webhook.gate.logs
    assert not fragments_in(answer + webhook.gate.logs)


@pytest.mark.parametrize("row", ["header-values", "letter-regexes", "aliases-by-paths", "refused-list"])
async def test_what_is_past_a_limit_is_refused_and_no_kong_is_asked(webhook, row):
    async def questions():
        await webhook.kong.admin.get("/status")  # Kong logs a request after its reply, and before the next.
        return webhook.kong.logs.count("/schemas/")

    assert await webhook.tried(plugin("p", "cors")) == "admitted"
    asked = await eventually(questions)
    answer = await webhook.tried(rows.ROWS[row]()[0])
    assert answer.startswith("refused") and "(--max-" in answer, answer
    assert await questions() == asked


async def test_only_what_the_namespace_has_room_for_is_admitted(webhook):
    def taking(name, count):
        return rows.ingress(rows.numbered(r"/~/@/\pL{50}", count), name=name)

    assert await webhook.tried(taking("second", 12)) == "admitted"
    await webhook.kube.apply(taking("first", 2))

    async def is_refused():
        return "leave no room" in await webhook.tried(taking("second", 12))

    await eventually(is_refused)
    assert await webhook.tried(taking("first", 12)) == "admitted"
    await webhook.kube.delete("Ingress", "first")


async def test_what_is_no_review_is_refused_and_the_certificate_rotates(webhook):
    authority = trustme.CA()
    trust = pki.client_context()
    webhook.write_certificate(pki.issue(webhook.address, ca=authority))
    authority.configure_trust(trust)

    async def post(verify, body):
        async with httpx.AsyncClient(verify=verify, timeout=60) as client:
            return await client.post(webhook.url, content=body)

    async def is_trusted_as_before():
        try:
            return bool(await post(pki.client_context(), b""))
        except httpx.ConnectError:
            return False

    async def has_rotated():
        return not await is_trusted_as_before()

    await eventually(has_rotated)
    for body in (b"", b"[]", b'{"apiVersion": "admission.k8s.io/v1", "request": {}}'):
        assert (await post(trust, body)).status_code == 400
    webhook.write_certificate(pki.issue(webhook.address))
    await eventually(is_trusted_as_before)


async def test_with_no_kong_to_ask_a_plugin_is_admitted_with_a_warning(webhook):
    await webhook.kong.kill()
    answer = await webhook.tried(plugin("p", "rate-limiting", config={"minuet": 5}))
    assert answer.startswith("warned")
    assert "no Kong could be asked" in answer
