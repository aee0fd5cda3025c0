"""Where an HTTP route answers: its hosts, schemes and ports, in as few matches as say it exactly."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Literal, NamedTuple

from controlplane.model.dialect import Listen
from controlplane.model.routes import Host, Match
from controlplane.translate.gateway.attachment import Attachment
from controlplane.translate.gateway.hostnames import covers

Scheme = Literal["http", "https"]


class Socket(NamedTuple):
    scheme: Scheme
    port: int
    target: int
    is_verified: bool = False


class Scope(NamedTuple):
    host: Host | None
    except_hosts: tuple[Host, ...]
    sockets: tuple[Socket, ...]
    fleet_ports: frozenset[Listen]

    @property
    def schemes(self) -> tuple[Scheme, ...]:
        return _schemes(self.sockets)

    @property
    def ports(self) -> tuple[tuple[int, int], ...]:
        return _ports(self.sockets, self.fleet_ports)

    def confine(self, match: Match) -> Match:
        return replace(
            match,
            host=self.host,
            schemes=self.schemes,
            ports=self.ports,
            except_hosts=self.except_hosts,
            verified_ports=_verified_ports(self.sockets),
        )


# The routes of a cluster are on a few sets of sockets.
@lru_cache(maxsize=256)
def _schemes(sockets: tuple[Socket, ...]) -> tuple[Scheme, ...]:
    schemes = {socket.scheme for socket in sockets}
    return tuple(schemes) if len(schemes) == 1 else ()


@lru_cache(maxsize=256)
def _verified_ports(sockets: tuple[Socket, ...]) -> tuple[int, ...]:
    return tuple(socket.target for socket in sockets if socket.is_verified)


@lru_cache(maxsize=256)
def _ports(sockets: tuple[Socket, ...], fleet_ports: frozenset[Listen]) -> tuple[tuple[int, int], ...]:
    """Empty where the schemes say it all, since Kong believes whatever port the Host header names."""
    schemes = {socket.scheme for socket in sockets}
    reached = {(socket.target, socket.scheme) for socket in sockets}
    is_everywhere = all(listen in reached for listen in fleet_ports if listen.protocol in schemes)
    # The proxy may listen on ports that its Service leaves out, and those validate nobody.
    if is_everywhere and not _verified_ports(sockets):
        return ()
    return tuple((socket.port, socket.target) for socket in sockets)


def _excepted(narrower: tuple[str, ...], host: str | None) -> tuple[str, ...]:
    """What more specific listeners take of the host."""
    if host and any(covers(name, host) for name in narrower):
        return (host,)
    return tuple(name for name in narrower if covers(host, name))


def scopes_of(attachments: Iterable[Attachment], isolates_listeners: bool) -> list[Scope]:
    """A proxy that cannot isolate listeners gets one scope for each host, with what any socket leaves out."""
    served: list[tuple[Socket, str | None, tuple[str, ...]]] = []
    fleet_ports: frozenset[Listen] = frozenset()
    for attachment in attachments:
        fleet_ports |= attachment.parent.web_ports
        for door, hosts in attachment.serving:
            scheme: Scheme = "https" if door.protocol == "HTTPS" else "http"
            socket = Socket(scheme, door.port, door.target, door.is_verified)
            for host in hosts:
                served.append((socket, host, _excepted(door.narrower, host) if door.narrower else ()))
    held = {(socket, host) for socket, host, excepted in served if host not in excepted}
    ceded: dict[str | None, set[str]] = defaultdict(set)
    for socket, host, excepted in served:
        for name in excepted:
            if (socket, name) not in held:
                ceded[host].add(name)
    sockets: dict[tuple[str | None, tuple[str, ...]], set[Socket]] = defaultdict(set)
    for socket, host, excepted in served:
        if not isolates_listeners:
            sockets[host, tuple(sorted(ceded[host]))].add(socket)
        elif host not in excepted:
            sockets[host, excepted].add(socket)
    return [
        Scope(Host(host) if host else None, tuple(map(Host, excepted)), tuple(sorted(found)), fleet_ports)
        for (host, excepted), found in sockets.items()
    ]
