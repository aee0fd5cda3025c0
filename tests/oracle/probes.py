"""Requests derived from an estate's matches: one that meets each, and near misses."""

import random
from dataclasses import dataclass, replace

from tests.oracle import estates, furniture

COUNT = 60
STRANGER = "unknown.test"


@dataclass(frozen=True)
class Probe:
    host: str
    path: str = "/"  # With its query.
    method: str = "GET"
    headers: tuple = ()
    tls: bool = False
    sni: str | None = None
    grpc: bool = False

    def __str__(self):
        scheme = ("grpc" if self.grpc else "http") + ("s" if self.tls else "")
        notes = [f"{name}: {value}" for name, value in self.headers]
        notes += [f"SNI {self.sni}"] if self.tls and self.sni != self.host else []
        return " ".join([self.method, f"{scheme}://{self.host}{self.path}", *(f"[{note}]" for note in notes)])


def derive(manifests, seed, count=COUNT):
    rng = random.Random(f"probes {seed}")
    readers = {"Ingress": _of_ingress, "HTTPRoute": _of_httproute, "GRPCRoute": _of_grpcroute}
    hits = [hit for each in estates.routing(manifests) for hit in readers[each["kind"]](each, rng)]
    if not hits:
        return [Probe(STRANGER)]
    rng.shuffle(hits)
    found = dict.fromkeys(_over(hit, rng.random() < 0.4 or hit.tls) for hit in hits[: count // 2])
    for _ in range(count * 5):
        if len(found) < count:
            probe = rng.choice(hits)
            for _ in range(rng.randint(1, 2)):
                probe = _near(probe, rng.choice(hits), rng)
            found[probe] = None
    return list(found)


def _over(probe, tls):
    return replace(probe, tls=tls, sni=(probe.sni or probe.host) if tls else None)


def _near(probe, other, rng):
    path, mark, query = probe.path.partition("?")
    stem = path.rstrip("/")

    def at(new_path):
        return replace(probe, path="/" + new_path.removeprefix("/") + mark + query)

    def on(host):
        return replace(probe, host=host, sni=host if probe.tls else None)

    def having(headers):
        return replace(probe, headers=tuple(sorted((dict(probe.headers) | dict(headers)).items())))

    parent_domain = probe.host.partition(".")[2] or STRANGER
    choices = [
        *(
            at(each)
            for each in (f"{stem}/", f"{stem}/x", f"{stem}/x/y", f"{stem}x", stem, stem.rpartition("/")[0])
        ),
        at(rng.choice((path.upper(), f"/x{path}"))),
        at(other.path.partition("?")[0]),
        replace(probe, path=path if query else f"{path}?colour=blue"),
        *(on(other.host),) * 2,
        on(rng.choice((f"x.{probe.host}", parent_domain, STRANGER))),
        *(_over(probe, not probe.tls),) * 3,
        replace(probe, tls=True, sni=rng.choice((other.host, furniture.OTHER_HOST))),
        # A request that meets the conditions of one match and the path of another.
        *(replace(having(other.headers), method=probe.method if probe.grpc else other.method),) * 3,
        replace(probe, headers=probe.headers[1:]),
        replace(probe, headers=tuple((name, rng.choice((v.upper(), f"x{v}x"))) for name, v in probe.headers)),
        *(having({"apikey": furniture.API_KEY}),) * 2,
        replace(probe, grpc=False, method=rng.choice(estates.METHODS)),
    ]
    return rng.choice([each for each in choices if each != probe])


def _host(pattern, rng):
    if not pattern:
        return rng.choice((furniture.HOST, furniture.HOST, furniture.DEEP_HOST, STRANGER))
    return pattern.replace("*", rng.choice(("a", "b", "w", "a.b")))


def _path(written, rng):
    pattern = written.removeprefix("/~")
    if pattern in estates.REGEXES:
        return rng.choice(estates.REGEXES[pattern])
    return rng.choice((written, *estates.REGEX_LIKE.get(written, ())))


def _value(written):
    return "blue" if written.endswith(estates.VALUE_REGEX) else written


def _pairs(matches):
    return tuple(sorted((each["name"].lower(), _value(each["value"])) for each in matches or ()))


def _annotated(manifest, probe, rng):
    annotations = manifest["metadata"].get("annotations") or {}
    listed = {
        name.removeprefix("konghq.com/"): rng.choice(text.split(",")) for name, text in annotations.items()
    }
    headers = {n.removeprefix("headers."): _value(v) for n, v in listed.items() if n.startswith("headers.")}
    host = listed["host-aliases"] if "host-aliases" in listed and rng.random() < 0.4 else probe.host
    tls = "snis" in listed
    return replace(
        probe,
        host=host,
        method=listed.get("methods", probe.method),
        headers=tuple(sorted((dict(probe.headers) | headers).items())),
        tls=tls,
        sni=listed.get("snis"),
    )


def _of_ingress(ingress, rng):
    if "defaultBackend" in ingress["spec"]:
        yield _annotated(ingress, Probe(_host(None, rng), "/zzz"), rng)
    for rule in ingress["spec"].get("rules", ()):
        for path in rule.get("http", {}).get("paths", ()):
            yield _annotated(
                ingress, Probe(_host(rule.get("host"), rng), _path(path.get("path", "/"), rng)), rng
            )


def _matches(route, rng):
    for rule in route["spec"].get("rules", ()):
        for match in rule.get("matches") or [{}]:
            yield _host(rng.choice(route["spec"].get("hostnames") or [None]), rng), match


def _of_httproute(route, rng):
    for host, match in _matches(route, rng):
        path = _path(match.get("path", {}).get("value", "/"), rng)
        if query := "&".join(map("=".join, _pairs(match.get("queryParams")))):
            path += f"?{query}"
        yield _annotated(
            route, Probe(host, path, match.get("method", "GET"), _pairs(match.get("headers"))), rng
        )


def _of_grpcroute(route, rng):
    for host, match in _matches(route, rng):
        method = match.get("method", {})
        if method.get("type") == "RegularExpression":
            method = {}
        path = f"/{method.get('service', 'shop.Cart')}/{method.get('method', 'Add')}"
        yield Probe(host, path, "POST", _pairs(match.get("headers")), grpc=True)
