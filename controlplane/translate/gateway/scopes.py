"""Where an HTTP route answers: its hosts, schemes and ports, in as few matches as say it exactly."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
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


class Scope(NamedTuple):
    host: Host | None
    except_hosts: tuple[Host, ...]
    sockets: tuple[Socket, ...]
    fleet_ports: frozenset[Listen]

    @property
    def schemes(self) -> tuple[Scheme, ...]:
        schemes = {socket.scheme for socket in self.sockets}
        return tuple(schemes) if len(schemes) == 1 else ()

    @property
    def ports(self) -> tuple[tuple[int, int], ...]:
        """Empty where the schemes say it all, since Kong believes whatever port the Host header names."""
        schemes = {socket.scheme for socket in self.sockets}
        reached = {(socket.target, socket.scheme) for socket in self.sockets}
        if all(listen in reached for listen in self.fleet_ports if listen.protocol in schemes):
            return ()
        return tuple((socket.port, socket.target) for socket in self.sockets)

    def confine(self, match: Match) -> Match:
        return replace(
            match, host=self.host, schemes=self.schemes, ports=self.ports, except_hosts=self.except_hosts
        )


def scopes_of(attachments: Iterable[Attachment], tell_ports_apart: bool) -> list[Scope]:
    sockets: dict[tuple[str | None, tuple[str, ...]], set[Socket]] = defaultdict(set)
    fleet_ports: frozenset[Listen] = frozenset()
    for attachment in attachments:
        if tell_ports_apart:
            fleet_ports |= attachment.parent.web_ports
        for door, hosts in attachment.serving:
            socket = Socket("https" if door.protocol == "HTTPS" else "http", door.port, door.target)
            for host in hosts:
                if not any(covers(narrower, host) for narrower in door.narrower):
                    sockets[host, tuple(name for name in door.narrower if covers(host, name))].add(socket)
    return [
        Scope(Host(host) if host else None, tuple(map(Host, excepted)), tuple(sorted(found)), fleet_ports)
        for (host, excepted), found in sockets.items()
    ]
