"""Awkward text in any field is taken literally by a real Kong, or refused for that entity alone."""

import random
from dataclasses import replace
from urllib.parse import quote, unquote

from controlplane.model.plugins import Consumer
from controlplane.model.routes import Cors, FieldMatch, HeaderChanges, PathChange, Redirect
from controlplane.proxies.kong.render import unsupported
from tests.support.kong_entities import PIECES, backend, credential, origin, plugin, route


def awkward_texts(count):
    chance = random.Random(4)
    return [*PIECES, *("".join(chance.choices(PIECES, k=3)) for _ in range(count))]


def is_sendable(text):
    return text == text.strip() and not any(char < " " for char in text)


def url_path(text):
    """A request for the path, which keeps the escapes that it already has."""
    return quote(text, safe="/:@!$&'()*+,;=[]").replace("%2541", "%41")


async def accepted(served, entities):
    """Load those that are not refused, and return their positions."""
    kept = {number: each for number, each in enumerate(entities) if not unsupported(served.dialect, each)}
    assert len(kept) > len(entities) / 2
    await served.load(*kept.values())
    return list(kept)


async def test_in_matches(served):
    texts = awkward_texts(15)

    def matching(number, text):
        query = () if served.is_traditional else (FieldMatch("q", (text,)),)
        headers = (FieldMatch("x", (text if is_sendable(text) else "-",)),)
        kind = ("exact", "prefix", "starts_with")[number % 3]
        return route(f"r{number}", f"h{number}", f"/p{text}p", kind, headers=headers, query=query)

    for number in await accepted(served, [matching(*each) for each in enumerate(texts)]):
        text, host = texts[number], f"h{number}"
        path, query = f"/p{url_path(text)}p", f"?q={quote(text, safe='')}"
        header = {"x": (text if is_sendable(text) else "-").encode()}
        assert await served.winner(path + query, host, header) == f"r{number}", text
        assert await served.winner(f"/pXp{query}", host, header) == 404, text
        assert await served.winner(path + query, host, {"x": "other"}) == 404, text


async def test_in_what_is_done_to_a_request(served):
    texts = awkward_texts(15)

    def handling(number, text):
        changes = HeaderChanges(set=(("x-set", text),), add=(("x-add", f"<{text}>"),))
        path = PathChange(("full", "prefix", "template")[number % 3], (f"/p{text}p",))
        response = changes._replace(set=())
        does = {"request_headers": changes, "response_headers": response, "rewrite_path": path}
        return route(f"r{number}", f"h{number}", "/in", handling=does)

    def redirecting(number, text):
        redirect = Redirect(
            302, "http", "to.test", 80, PathChange(("full", "prefix")[number % 2], (f"/p{text}p",))
        )
        cors = (
            Cors((f"http://{text}",)) if text.isascii() and text.isprintable() and " " not in text else None
        )
        return route(
            f"r{number}", f"h{number}", "/in", service=None, handling={"redirect": redirect, "cors": cors}
        )

    for number in await accepted(served, [handling(*each) for each in enumerate(texts)]):
        text, reply = texts[number], await served.request("/in", host=f"h{number}")
        seen = reply.raise_for_status().json()
        assert seen["headers"].get("x-set", "") == text.strip()
        assert seen["headers"]["x-add"] == reply.headers["x-add"] == f"<{text}>"
        assert unquote(seen["path"]) == unquote(f"/p{text}p")

    for number in await accepted(served, [redirecting(*each) for each in enumerate(texts)]):
        reply = await served.request("/in", host=f"h{number}", headers={"Origin": "http://other"})
        assert unquote(reply.headers["Location"]) == unquote(f"http://to.test/p{texts[number]}p")
        assert "Access-Control-Allow-Origin" not in reply.headers


async def test_nothing_that_is_let_through_makes_kong_refuse_the_config(served):
    def in_every_field(number, text):
        def on_route(field, **fields):
            return route(f"{field}{number}", **{"host": f"h{number}"} | fields)

        service, upstream = backend(f"s{number}", served.echo)
        changes = HeaderChanges(set=((text, "v"),), remove=(text,))
        return (
            route(f"n{number}{text}", f"n{number}"),
            on_route("host", host=f"h{text}".lower()),
            on_route("regex", path=f"/{text}", kind="regex"),
            on_route("bare-regex", path=text, kind="regex"),
            on_route("method", methods=(text,)),
            on_route("sni", snis=(text,)),
            on_route("header", headers=(FieldMatch(text.lower(), ("v",)),)),
            on_route("header-value", headers=(FieldMatch("x", (text, "v")),)),
            on_route("header-regex", headers=(FieldMatch("x", (text,), regex=True),)),
            on_route("query", query=(FieldMatch(text, (text,), regex=True),)),
            on_route("request", handling={"request_headers": changes}),
            on_route("response", handling={"response_headers": changes}),
            on_route("rewrite", handling={"rewrite_host": text}),
            on_route("redirect", handling={"redirect": Redirect(302, "http", text, 80)}),
            on_route("cors", handling={"cors": Cors(("*",), ("GET",), (text,), (text,))}),
            on_route("instance", plugins=(plugin("cors", instance_name=text),)),
            replace(on_route("tag"), origin=origin(tags=(text,))),
            replace(service, path=f"/{text}"),
            replace(upstream, host_header=text),
            Consumer(
                f"c{number}",
                origin(),
                f"{number}{text}",
                "",
                (credential("key-auth", key=f"{number}{text}"),),
            ),
        )

    entities = [entity for each in enumerate(awkward_texts(15)) for entity in in_every_field(*each)]
    kept = [entity for entity in entities if not unsupported(served.dialect, entity)]
    assert 200 < len(kept) < len(entities)
    await served.load(*kept, route("bystander", "bystander", "/x"))
    assert await served.winner("/x", "bystander") == "bystander"
