"""The whole config, joined from cached parts. Keys are written in sorted order, as Caddy reads them back."""

from collections import Counter
from collections.abc import Collection, Iterator

from controlplane.model.backends import Service, Upstream
from controlplane.model.entity import Entity
from controlplane.model.plugins import Plugin
from controlplane.model.routes import Route
from controlplane.model.tls import CaCertificate, Certificate, HttpsHost, Listener, Sni
from controlplane.proxies.caddy.render import conditions, handlers, paths, support
from controlplane.proxies.caddy.render.backends import Backend, Backends
from controlplane.proxies.caddy.render.misdirected import misdirection_routes
from controlplane.proxies.caddy.render.syntax import Chunks, encode, respond, route, separated
from controlplane.proxies.caddy.render.table import Entry, Table
from controlplane.proxies.caddy.render.tls import Certificates
from controlplane.proxies.renderer import Rendered
from dataplane_client.caddy_config import sealed

# Kong's ports, for a fleet whose Service does not say.
_DEFAULT_LISTENERS = frozenset({Listener(8000, "http"), Listener(8443, "https")})
_NORMALISE = encode(paths.normalising_routes())[1:-1]
_NOT_FOUND = encode(route({}, respond(404)))
_CLOSED = encode(route({}, respond(500)))


class CaddyRenderer:
    """It fails closed by itself, whatever it is given: what Caddy cannot honour answers 500."""

    def __init__(self, *, redact: bool) -> None:
        self._table = Table()
        self._entries = Counter[Entry]()
        self._backends = Backends(redact=redact)
        self._certificates = Certificates(redact=redact)
        self._listeners: set[Listener] = set()
        self._https_hosts: set[HttpsHost] = set()
        self._global_plugins = 0

    def update(self, removed: Collection[Entity], added: Collection[Entity]) -> None:
        self._table.update(self._apply(removed, -1), self._apply(added, 1))

    def prepare(self) -> Iterator[None]:
        return iter(())  # `update` has done it all.

    def render(self) -> Rendered:
        listeners = self._listeners or _DEFAULT_LISTENERS
        plain = sorted(listener.port for listener in listeners if listener.protocol == "http")
        verifying = {f"verifying-{each.port}": each for each in listeners if _verifies_clients(each)}
        others = listeners.difference(verifying.values())
        secure = sorted(listener.port for listener in others if listener.protocol == "https")
        # A server with TLS speaks plain HTTP on one port, `http_port`. More such ports cost a second server.
        servers = []
        if secure and len(plain) > 1:
            servers += [
                self._server("plain", plain),
                self._server("secure", secure, self._certificates.policies()),
            ]
        elif others:
            servers.append(
                self._server("all", plain + secure, self._certificates.policies() if secure else None)
            )
        for name, listener in sorted(verifying.items()):
            servers.append(self._server(name, [listener.port], self._certificates.policies(listener)))
        head = b'"http":{"http_port":%d,"servers":{' % (plain[0] if plain else 1)
        body, digest = sealed([head, *separated(servers), b'}},"tls":', self._certificates.app()])
        return Rendered(body, digest, None)

    def _apply(self, entities: Collection[Entity], change: int) -> list[Entry]:
        """Return the entries that the table gains or loses."""
        entries = []
        for entity in entities:
            match entity:
                case Route():
                    entries += self._count(entity, change)
                case Service() | Upstream() | CaCertificate():
                    (self._backends.put if change > 0 else self._backends.remove)(entity)
                case Certificate() | Sni() if isinstance(entity, Certificate) or not support.refusal(entity):
                    (self._certificates.put if change > 0 else self._certificates.remove)(entity)
                case Listener():
                    (self._listeners.add if change > 0 else self._listeners.discard)(entity)
                case HttpsHost():
                    (self._https_hosts.add if change > 0 else self._https_hosts.discard)(entity)
                case Plugin() if entity.enabled:
                    self._global_plugins += change
        return entries

    def _count(self, served: Route, change: int) -> list[Entry]:
        if support.refusal(served):
            if any(support.match_refusals(served.match)):
                return []
            served = served.closed()
        backend = Backend.of(served)
        if backend:
            self._backends.count(backend, change)
        steps = handlers.of_route(served, backend.name if backend else None)
        entry = Entry.of(served, encode(route(conditions.of_route(served), *steps)))
        before = self._entries[entry]
        self._entries[entry] = after = before + change
        if not after:
            del self._entries[entry]
        return [] if before and after else [entry]

    def _server(self, name: str, ports: list[int], tls_policies: bytes | None = None) -> Chunks:
        misdirected = [[encode(each)] for each in misdirection_routes(self._https_hosts, ports)]
        routes = [*misdirected, [_NORMALISE], self._table.chunks(), [_NOT_FOUND]]
        return [
            b'"%b":{"automatic_https":{"disable":true},' % name.encode(),
            b'"listen":%b,"named_routes":{' % encode([f":{port}" for port in ports]),
            self._backends.named_routes(),
            b'},"protocols":["h1","h2","h2c"],"read_header_timeout":"60s","routes":[',
            *([_CLOSED] if self._global_plugins else separated(filter(None, routes))),
            # A port asks the same of every client, so the Host need not be the server name.
            b'],"strict_sni_host":false,"tls_connection_policies":[%b]}' % tls_policies
            if tls_policies
            else b"]}",
        ]


def _verifies_clients(listener: Listener) -> bool:
    return listener.protocol == "https" and bool(listener.client_authorities)
