"""Text from any field is either taken literally or refused, and never costs another route."""

import json
import os
import random
from dataclasses import replace
from urllib.parse import quote, unquote

import pytest

from controlplane.model.backends import Target
from controlplane.model.origin import Sensitive
from controlplane.model.paths import normal_path
from controlplane.model.routes import Cors, FieldMatch, HeaderChanges, Host, Path, PathChange, Redirect
from controlplane.model.tls import Certificate, Sni
from controlplane.proxies.caddy.render import unsupported
from dataplane_client.caddy import CaddyClient
from tests.support.caddy_entities import DIALECT, ORIGIN, ask, backend, route, serve
from tests.support.sandbox import pki

SEEDS = range(int(os.environ.get("FLEETGATE_SEEDS", 2)))
TEXTS_PER_SEED = 20
PIECES = [
    *"{}\\\"'`*$^+?|()[].,;:=&#%<>@!~_- /\t\n\r\0\x7féKx\u2028\U0001f600",
    *(
        "{system.os}",
        r"\{system.os}",
        "{http.request.method}",
        "{{",
        r"\}",
        "$1",
        "${1}",
        "%2F",
        "%7B",
        "%zz",
    ),
    *(
        '"@id":"x",',
        "@id",
        ".*",
        r"\Q",
        r"\C",
        r"\p{Greek}",
        "(?P<é>x)",
        "(?i)",
        "xn--",
        "xn--a",
        "..",
        "unix/",
    ),
]
ISSUED = pki.issue("a.test")


def awkward(rng):
    return "".join(rng.choices(PIECES, k=rng.choice([1, 1, 2, 3, 5])))


def cases(text, host, echo):
    """Yield entities, and a check of what they do when they are not refused."""
    value, path = f"a{text}z", f"/a{text}z"
    sent = quote(normal_path(path), safe="/%!$&'()*+,;=:@")

    def at(*arguments, **fields):
        return route(host(), *arguments, **fields)

    def matches(made, yes, no):
        async def check(caddy):
            name = made.match.host.name
            assert (await ask(caddy, host=name, **({"target": "/"} | yes))).status in (200, 302)
            assert (await ask(caddy, host=name, **({"target": "/"} | no))).status == 404

        return [made], check

    def shows(made, read, expected, *others, **request):
        async def check(caddy):
            assert read(await ask(caddy, "/", made.match.host.name, **request)) == expected

        return [made, *others], check

    for kind in ("exact", "prefix", "starts_with"):
        yield matches(at(Path(kind, path)), {"target": sent}, {"target": "/a"})
    for name, wanted in [("x-a", value), (f"a{text}z".lower(), "1")]:
        header = at(match={"headers": (FieldMatch(name, (wanted,)),)})
        yield matches(header, {"headers": [(name, wanted)]}, {"headers": [(name, "alinuxz")]})
    for name, wanted in [("q", text), (text, "1")]:
        query = at(match={"query": (FieldMatch(name, (wanted,)),)})
        yield matches(query, *({"target": f"/?{quote(name)}={quote(each)}"} for each in (wanted, "linux")))
    yield matches(at(match={"methods": (text,)}, redirect=Redirect(302)), {"method": text}, {})

    for name, wanted in [("x-a", value), (f"a{text}z", "1")]:
        for changes in (HeaderChanges(set=((name, wanted),)), HeaderChanges(add=((name, wanted),))):
            key = name.lower()
            yield shows(at(request_headers=changes), lambda got, key=key: got.json()["headers"][key], wanted)
            yield shows(at(response_headers=changes), lambda got, key=key: got.headers[key], wanted)
    removal = at(request_headers=HeaderChanges(remove=(f"x{text}",)))
    yield shows(removal, lambda got: got.json()["headers"]["x-kept"], "1", headers=[("x-kept", "1")])

    def seen_path(answer):
        return unquote(answer.json()["path"])

    for kind, end in [("full", ""), ("prefix", "/")]:
        yield shows(at(rewrite_path=PathChange(kind, (path,))), seen_path, unquote(path) + end)
    yield shows(at(rewrite_path=PathChange("template", (path, 0))), seen_path, unquote(path) + "/")
    redirect = at(redirect=Redirect(302, "https", "to.test", None, PathChange("full", (path,))))
    yield shows(redirect, lambda got: unquote(got.headers["location"]), f"https://to.test{unquote(path)}")
    yield shows(
        at(redirect=Redirect(302, "https", value)), lambda got: got.headers["location"], f"https://{value}/"
    )
    yield shows(at(rewrite_host=value), lambda got: got.json()["headers"]["host"], value)
    origin = f"https://{value}"
    if "*" not in text:
        allowed = {"headers": [("Origin", origin)]}
        yield shows(
            at(cors=Cors((origin,))),
            lambda got: got.headers["access-control-allow-origin"],
            origin,
            **allowed,
        )
    exposing = at(cors=Cors(("*",), expose_headers=(value,)))
    yield shows(
        exposing, lambda got: got.headers["access-control-expose-headers"], value, headers=[("Origin", "x")]
    )

    name = f"{host()}{text}"
    yield shows(at(service=name), seen_path, unquote(path), *backend(name, echo, path=path))
    name = host()
    named = backend(name, echo, host_header=value)
    yield shows(
        at(service=name, preserve_host=False), lambda got: got.json()["headers"]["host"], value, *named
    )

    # For these it is enough that the config loads. Nothing is sent to them.
    pattern = FieldMatch("x-a", (text,), regex=True)
    yield (
        [at(Path("regex", text), strip_path=True), at(match={"headers": (pattern,), "query": (pattern,)})],
        None,
    )
    yield [route(text), route(f"*.{text}"), route(f"{text}.other"), Sni(f"{host()}{text}", "c")], None
    yield [at(match={"snis": (text,)}), at(match={"except_hosts": (Host(text),)})], None
    name = host()
    probe = {
        "http_path": text,
        "headers": {text: [text]},
        "healthy": {"interval": 999},
        "unhealthy": {"timeouts": 1},
    }
    hashing = {"hash_on": "cookie", "hash_on_cookie": text, "hash_on_cookie_path": text}
    yield (
        [at(service=name), *backend(name, echo, balancing=hashing | {"healthchecks": {"active": probe}})],
        None,
    )
    name = host()
    service, upstream = backend(name, protocol="https", tls_server_name=text)
    yield [at(service=name), service, replace(upstream, targets=(Target(text, 80),))], None


@pytest.mark.parametrize("seed", SEEDS)
async def test_text_is_literal_or_refused(caddy, a, seed):
    rng, numbers = random.Random(seed), iter(range(10**6))
    texts = ["{system.os}", "x", *(awkward(rng) for _ in range(TEXTS_PER_SEED))]
    made = [(text, *case) for text in texts for case in cases(text, lambda: f"n{next(numbers)}.test", a)]
    certificate = Certificate("c", ORIGIN, ISSUED.cert_pem, Sensitive(ISSUED.key_pem))

    # Refused entities go in too, as the renderer must be safe by itself.
    rendered = await serve(
        caddy, route("good.test"), backend("a", a), certificate, *(case[1] for case in made)
    )

    assert (await ask(caddy, "/", "good.test")).status == 200
    async with CaddyClient(caddy.admin_url) as client:
        assert await client.read_hash() == rendered.hash
    for text, entities, check in made:
        is_refused = any(unsupported(DIALECT, entity) for entity in entities)
        assert not (is_refused and text == "x")
        if check and not is_refused:
            try:
                await check(caddy)
            except (AssertionError, KeyError, json.JSONDecodeError) as error:
                raise AssertionError(f"{text!r} in {entities}") from error
