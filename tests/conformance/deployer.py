"""Stands in for whoever deploys a fleet for each Gateway: one real proxy, on the listeners' ports."""

import asyncio
import ipaddress
import itertools

from tests.support.sandbox import manifests
from tests.support.sandbox.caddy import Caddy
from tests.support.sandbox.fleet import Fleet
from tests.support.sandbox.keeper import events, keep_each
from tests.support.sandbox.kong import Kong

GATEWAY_NAME_LABEL = "gateway.networking.k8s.io/gateway-name"
LONGEST_LABEL = 63
ASSIGNABLE = ipaddress.ip_network("192.0.2.0/24")
PROTOCOLS = {"HTTP", "HTTPS", "TLS", "TCP", "UDP"}
# Fleetgate can confirm that Kong serves a config only on a plain HTTP port.
SPARE_HTTP_PORT = 18000


class Deployer:
    def __init__(self, kube, proxy, router, live):
        self._kube, self._proxy, self._router, self._live = kube, proxy, router, live
        self._gateways = {}
        self._listener_sets = {}
        self._numbers = itertools.count(1)

    async def run(self):
        await asyncio.gather(
            keep_each(self._kube, "Gateway", self._serve, self._gateways), self._follow_listener_sets()
        )

    def make_proxy(self, address=None, ports=frozenset()):
        def numbers(protocol):
            return sorted(number for number, spoken in ports if spoken == protocol)

        if self._proxy == "caddy":
            return Caddy(address)
        return Kong(
            self._router,
            live=self._live,
            address=address,
            http_ports=numbers("HTTP") or [SPARE_HTTP_PORT],
            https_ports=numbers("HTTPS"),
            stream={protocol.lower(): numbers(protocol) for protocol in ("TCP", "TLS", "UDP")},
        )

    async def _follow_listener_sets(self):
        async for event in events(self._kube, "ListenerSet"):
            uid = event["object"]["metadata"]["uid"]
            self._listener_sets[uid] = event["object"]
            if event["type"] == "DELETED":
                del self._listener_sets[uid]
            for gateway in self._gateways.values():
                gateway.touch()

    async def _serve(self, gateway):
        metadata = gateway.latest["metadata"]
        if len(metadata["name"]) > LONGEST_LABEL:
            return  # No Service can name this Gateway.
        labels = {GATEWAY_NAME_LABEL: metadata["name"]}
        fleet = _GatewayFleet(
            self._kube, f"fleet-{next(self._numbers)}", labels, namespace=metadata["namespace"]
        )
        fleet.dialect = self._proxy
        while not gateway.is_going:
            wanted = _requested_address(gateway.latest) or fleet.address, self._ports(gateway.latest)
            if wanted != (fleet.address, fleet.ports):
                await self._deploy(fleet, *wanted)
            await gateway.changed()
        await fleet.remove()
        for proxy in fleet.proxies:
            await proxy.stop()

    async def _deploy(self, fleet, address, ports):
        """Kong's ports are fixed when it starts, so a change replaces the proxy."""
        old = fleet.proxies
        fleet.address, fleet.ports = address, ports
        await fleet.withdraw(*old)
        for proxy in old:
            await proxy.stop()
        proxy = self.make_proxy(address, ports)
        proxy.name += f"-{fleet.labels[GATEWAY_NAME_LABEL]}"
        await fleet.publish(await proxy.start())

    def _ports(self, gateway):
        """Where listeners disagree about a port, the first decides what it speaks."""
        listeners = list(gateway["spec"]["listeners"])
        for listener_set in self._listener_sets.values():
            parent = {"namespace": listener_set["metadata"]["namespace"], **listener_set["spec"]["parentRef"]}
            if all(parent[field] == gateway["metadata"][field] for field in ("namespace", "name")):
                listeners += listener_set["spec"]["listeners"]
        ports = {}
        for listener in listeners:
            number, protocol = listener["port"], listener["protocol"]
            spoken = protocol if protocol in PROTOCOLS else "TCP"
            ports.setdefault((number, spoken == "UDP"), (number, spoken))
        return frozenset(ports.values())


class _GatewayFleet(Fleet):
    """With one proxy, its own address can be the load balancer's."""

    ports = None

    def traffic_ports(self, _proxy):
        return [
            manifests.port(
                f"{protocol.lower()}-{number}", number, protocol="UDP" if protocol == "UDP" else "TCP"
            )
            for number, protocol in sorted(self.ports)
        ]


def _requested_address(gateway):
    assignable = {str(address) for address in ASSIGNABLE.hosts()}
    requested = (address.get("value") for address in gateway["spec"].get("addresses", ()))
    return next((address for address in requested if address in assignable), None)
