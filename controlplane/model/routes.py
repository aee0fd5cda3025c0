"""Routes: which requests, and what happens to them."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from controlplane.model.origin import Origin
from controlplane.model.plugins import Plugin


class Host(NamedTuple):
    name: str  # Lower case; a wildcard starts with `*.`.
    one_label: bool = False  # An Ingress wildcard covers one label, a Gateway API one any number.

    @property
    def is_wildcard(self) -> bool:
        return self.name.startswith("*.")


class Path(NamedTuple):
    """`prefix` matches whole segments and has no trailing slash (the root is `/`); `starts_with` matches
    any text; `regex` is anchored at the start only."""

    type: Literal["exact", "prefix", "starts_with", "regex"]
    value: str


class FieldMatch(NamedTuple):
    """A header (named in lower case) or query parameter that has any of the values."""

    name: str
    values: tuple[str, ...]
    regex: bool = False  # Unanchored.


@dataclass(frozen=True, slots=True)
class Match:
    """Every part must hold. An empty part holds for any request."""

    host: Host | None = None
    path: Path = Path("prefix", "/")  # noqa: RUF009
    methods: tuple[str, ...] = ()
    headers: tuple[FieldMatch, ...] = ()
    query: tuple[FieldMatch, ...] = ()
    snis: tuple[str, ...] = ()
    schemes: tuple[Literal["http", "https"], ...] = ()
    # Pairs of the port that clients dial and the port that the proxy listens on.
    ports: tuple[tuple[int, int], ...] = ()
    # Hosts that belong to a more specific listener.
    except_hosts: tuple[Host, ...] = ()
    # Of the ports that the proxy listens on, those where the client must have been validated.
    verified_ports: tuple[int, ...] = ()

    @property
    def bulk(self) -> int:
        """How many times longer than usual it takes to compare, for its lists."""
        listed = len(self.methods) + len(self.snis)
        for header in self.headers:
            listed += 4 + len(header.values)
        return 1 + listed // 64


class HeaderChanges(NamedTuple):
    set: tuple[tuple[str, str], ...] = ()
    add: tuple[tuple[str, str], ...] = ()
    remove: tuple[str, ...] = ()


class PathChange(NamedTuple):
    """`full` replaces the path and `prefix` the matched prefix, both with literal text. `template` is the
    rewrite annotation's: literal text, and numbers that stand for the path regex's groups."""

    type: Literal["full", "prefix", "template"]
    parts: tuple[str | int, ...]


class Redirect(NamedTuple):
    """A part that is None is the request's own. A port that is the scheme's default is left out."""

    status: int
    scheme: str | None = None
    host: str | None = None
    port: int | None = None
    path: PathChange | None = None


class Cors(NamedTuple):
    origins: tuple[str, ...] = ()  # `*`, an origin, or an origin whose host starts with `*.`.
    methods: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    expose_headers: tuple[str, ...] = ()
    credentials: bool = False
    max_age: int = 5


class Retry(NamedTuple):
    """After a connection error, a timeout, or one of the statuses."""

    attempts: int  # Besides the first.
    codes: tuple[int, ...] = ()
    backoff_ms: int = 0


@dataclass(frozen=True, slots=True)
class Handling:
    """What is done to a matched request besides choosing its backend."""

    request_headers: HeaderChanges | None = None
    response_headers: HeaderChanges | None = None
    rewrite_host: str | None = None
    rewrite_path: PathChange | None = None
    redirect: Redirect | None = None
    cors: Cors | None = None
    timeout_ms: int | None = None  # For the whole request.
    # The answer to plain HTTP on a route for HTTPS only. With None such a request does not match.
    https_redirect_status: int | None = None
    strip_path: bool = False
    preserve_host: bool = True
    request_buffering: bool | None = None
    response_buffering: bool | None = None
    path_handling: str | None = None
    retry: Retry | None = None


class Mirror(NamedTuple):
    service: str
    share: float = 1.0  # Of requests.


class Choice(NamedTuple):
    """One of the services among which a route chooses. Its handling comes after the route's."""

    service: str
    weight: int = 1
    handling: Handling = Handling()
    mirrors: tuple[Mirror, ...] = ()


class KongPath(NamedTuple):
    """In the operators of Kong's expressions. A regex is anchored at the start only."""

    operator: Literal["==", "^=", "=^", "~"]
    value: str


class KicForm(NamedTuple):
    """How KIC writes a route for Kong. Its `match.path` is then only the nearest that the model can say."""

    paths: tuple[KongPath, ...]  # Any of them. With none, any path.
    priority: int  # On the traditional routers, `regex_priority`.
    guarded: bool
    has_exact_hosts: bool  # Whether the whole Kong route has hosts, and no wildcard among them.


Precedence = tuple[int | str, ...]


@dataclass(frozen=True, slots=True)
class Route:
    """One host and one match. Routes that KIC would have made into one share a name."""

    name: str
    origin: Origin
    match: Match
    # Of the routes that match a request, the one with the lowest value wins. See `precedence`.
    precedence: Precedence
    service: str | None = None  # With none, and no redirect, the route answers 500.
    handling: Handling = Handling()
    # Many routes can share thousands, one for each consumer, and a hash would visit them all each time.
    plugins: tuple[Plugin, ...] = field(default=(), hash=False)
    grpc: bool = False
    failing_share: float = 0.0  # Of requests, answered with 500 because their backend is invalid.
    regex_priority: int = 0
    # Each request draws one number from 0 to 1, and goes on to the next route unless it is below this.
    share: float = 1.0
    # With `--matching=kic`. It follows from the rest, so it is left out of marks.
    kic: KicForm | None = field(default=None, repr=False)
    # With any, `service` is only a front, which has no endpoints and has every guard that one of them has.
    choices: tuple[Choice, ...] = ()
    mirrors: tuple[Mirror, ...] = ()

    def __hash__(self) -> int:
        """Routes are looked up at every stage, and these fields tell nearly all of them apart."""
        return hash((self.name, self.precedence, self.service, self.match.host, self.match.path))

    def closed(self) -> "Route":
        """The same requests, answered with 500, so that they cannot fall through to a broader route."""
        handling = Handling(https_redirect_status=self.handling.https_redirect_status)
        return replace(
            self, service=None, handling=handling, plugins=(), failing_share=0.0, choices=(), mirrors=()
        )

    def with_path(self, path: Path) -> "Route":
        """Ranked as if it had been written with that path."""
        if self.kic:
            form = self.kic._replace(paths=(KongPath("^=", path.value),))
            return replace(self, match=replace(self.match, path=path), kic=form)
        rank = (*self.precedence[:3], _PATH_RANK[path.type], 0, -len(path.value), *self.precedence[6:])
        return replace(self, match=replace(self.match, path=path), precedence=rank)


@dataclass(frozen=True, slots=True)
class StreamRoute:
    name: str
    origin: Origin
    protocol: Literal["tcp", "udp", "tls", "tls_passthrough"]
    precedence: Precedence
    service: str
    ports: tuple[int, ...] = ()  # That the proxy listens on.
    snis: tuple[str, ...] = ()
    plugins: tuple[Plugin, ...] = field(default=(), hash=False)


_PATH_RANK = {"exact": 0, "regex": 1, "prefix": 2, "starts_with": 2}
_KIND_RANK = {"Ingress": 0, "HTTPRoute": 1, "GRPCRoute": 2}


def precedence(
    match: Match,
    kind: str,
    seniority: tuple[str, str, str],
    position: tuple[int, int],
    *,
    regex_priority: int = 0,
    last_resort: bool = False,
) -> Precedence:
    """One order for Ingress and the Gateway API: the more specific match, then the older object, then the
    earlier rule. `position` is the rule's and the match's index; a default backend is the last resort."""
    host = match.host
    return (
        last_resort,
        2 if host is None else int(host.is_wildcard),
        -len(host.name) if host else 0,
        _PATH_RANK[match.path.type],
        -regex_priority if match.path.type == "regex" else 0,
        -len(match.path.value),
        not match.methods,
        -len(match.headers),
        -len(match.query),
        not match.snis,
        _KIND_RANK[kind],
        *seniority,
        *position,
    )
