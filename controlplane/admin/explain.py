"""Where a request goes, as messages. It needs no cluster, so the offline command uses it too."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from urllib.parse import urlsplit

from controlplane.admin.address import Address
from controlplane.admin.unserved import Survey
from controlplane.admin.v1 import fleet_pb2 as pb
from controlplane.admin.wording import actions_of, match_in_words
from controlplane.building.series import ConfigSeries
from controlplane.model.backends import Service, Upstream
from controlplane.model.entity import Entity
from controlplane.model.plugins import Consumer, Plugin
from controlplane.model.routes import Route
from controlplane.proxies import matching
from controlplane.proxies.drivers import driver_of
from controlplane.resources.base import Key
from controlplane.translate.core.outcome import Outcome

NAMED_RULES = 20
MAX_REQUEST_CHARACTERS = 65536

_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class BadRequest(Exception):
    pass


def request_of(asked: pb.ExplainRequest) -> matching.Request:
    if asked.ByteSize() > MAX_REQUEST_CHARACTERS:
        raise BadRequest(f"The request is longer than {MAX_REQUEST_CHARACTERS:,} characters.")
    text = asked.url.strip()
    headers = tuple((header.name.strip(), header.value.strip()) for header in asked.headers)
    method = asked.method.strip().upper() or "GET"
    for word in (method, *(name for name, _ in headers)):
        if not _TOKEN.fullmatch(word):
            raise BadRequest(f"{word[:100]!r} cannot be a method or the name of a header.")
    try:
        url = urlsplit(text if re.match(r"\w+://", text) else f"http://{text}")
        # As with curl, a Host header says where the request is for, and the URL where it is sent.
        authority = next((value for name, value in headers if name.lower() == "host"), url.netloc)
        host, port = urlsplit(f"//{authority}").hostname, url.port
    except ValueError as error:
        raise BadRequest(f"{text[:100]!r} is not a URL: {error}.") from None
    if url.scheme not in ("http", "https") or not host or " " in host:
        raise BadRequest(f"{text[:100]!r} is not an http:// or https:// URL with a host.")
    tls = url.scheme == "https"
    return matching.Request(
        "https" if tls else "http",
        host,
        port or (443 if tls else 80),
        url.path or "/",
        url.query,
        method,
        headers,
    )


def explain(
    request: matching.Request,
    all_series: Sequence[ConfigSeries],
    *,
    outcome_of: Callable[[ConfigSeries, Key], Outcome | None],
    resource_of: Callable[[ConfigSeries, Key], pb.Resource],
    survey: Survey,
) -> pb.ExplainResponse:
    explanations, matched = [], set()
    for series in all_series:
        entities = list(series.entities())
        verdict = driver_of(series.dialect).explain(series.dialect, entities, request)
        explanation = pb.Explanation(
            fleet=series.fleet,
            dialect=series.dialect.name,
            beaten=[_rule(*loser) for loser in verdict.beaten[:NAMED_RULES]],
            beaten_count=len(verdict.beaten),
            missed=[_rule(*loser) for loser in verdict.near_misses[:NAMED_RULES]],
            caveat=verdict.doubt or "",
        )
        if route := verdict.winner:
            matched |= {route.origin.key, *(each.route.origin.key for each in verdict.beaten)}
            explanation.winner.CopyFrom(_rule(route))
            explanation.resource.CopyFrom(resource_of(series, route.origin.key))
            _follow(explanation, route, verdict, request, entities, outcome_of(series, route.origin.key))
        explanations.append(explanation)
    telling = {it.fleet for it in explanations if it.HasField("winner") or it.missed} or {all_series[0].fleet}
    unserved = sorted(each for each in survey.unserved(request.host.lower()) if each[0] not in matched)
    return pb.ExplainResponse(
        explanations=[it for it in explanations if it.fleet in telling],
        unserved=[pb.Unserved(ref=reference(key), reasons=why) for key, why in unserved[:NAMED_RULES]],
        unserved_count=len(unserved),
    )


def reference(key: Key) -> pb.ResourceRef:
    return pb.ResourceRef(kind=key.kind, namespace=key.namespace, name=key.name)


def _rule(route: Route, reason: str = "") -> pb.Rule:
    index = route.precedence[-2]  # A precedence ends with the rule's index and the match's.
    return pb.Rule(
        ref=reference(route.origin.key),
        route=route.name,
        index=max(0, int(index)),
        match=match_in_words(route.match),
        reason=reason,
    )


def _follow(
    explanation: pb.Explanation,
    route: Route,
    verdict: matching.RouteChoice,
    request: matching.Request,
    entities: list[Entity],
    outcome: Outcome | None,
) -> None:
    """Add what happens to the request once its route is chosen."""
    if verdict.demands_https:
        status = route.handling.https_redirect_status or 426
        explanation.actions.append(f"answers {status}, as the route is for HTTPS only")
        return
    weights = {each.service: each.weight for each in route.choices}
    wanted = weights or [route.service]
    services = [it for it in entities if isinstance(it, Service) and it.name in wanted]
    names = {each.upstream: weights.get(each.name) for each in services}
    upstreams = [it for it in entities if isinstance(it, Upstream) and it.name in names]
    explanation.actions.extend(actions_of(route, services, upstreams))
    reached: Sequence[Service | None] = services
    for service in reached or [None]:
        found = _plugins(route, service, entities, request.scheme)
        explanation.plugins.extend([each for each in found if each not in explanation.plugins])
    explanation.endpoints.extend(
        pb.Endpoint(address=str(Address(target.host, target.port)), weight=target.weight)
        for upstream in upstreams
        for target in upstream.targets
    )
    references = chain.from_iterable(each.upstreams for each in outcome.placements) if outcome else ()
    backends = {each.name: each.backends for each in references if each.name in names}
    explanation.backends.extend(
        pb.Backend(
            ref=reference(Key("Service", it.namespace, it.service)),
            port=it.port,
            weight=names[name] or it.weight,
        )
        for name, listed in backends.items()
        for it in listed
    )


def _plugins(
    route: Route, service: Service | None, entities: list[Entity], scheme: str
) -> Iterator[pb.Plugin]:
    """Of the plugins of one name, Kong runs the most specific. One for a consumer beats those for all."""
    protocol = scheme.replace("http", "grpc") if route.grpc else scheme
    scopes = (
        ("route", route.plugins),
        ("service", service.plugins if service else ()),
        ("global", [it for it in entities if isinstance(it, Plugin)]),
    )
    chosen: dict[tuple[str, str], tuple[str, Plugin]] = {}
    for scope, plugins in scopes:
        for plugin in plugins:
            if plugin.enabled and (not plugin.protocols or protocol in plugin.protocols):
                chosen.setdefault((plugin.consumer, plugin.name), (scope, plugin))
    if chosen:  # Without a plugin to authenticate it, a request has no consumer.
        for consumer in (it for it in entities if isinstance(it, Consumer)):
            for plugin in (it for it in consumer.plugins if it.enabled):
                chosen.setdefault((consumer.name, plugin.name), ("consumer", plugin))
    for (consumer_name, name), (scope, plugin) in sorted(chosen.items(), key=lambda item: item[0]):
        yield pb.Plugin(name=name, ref=reference(plugin.origin.key), scope=scope, consumer=consumer_name)
