"""The fleet's one way to the network, so that a simulation can put another in its place."""

from typing import Protocol

from controlplane.model.fleets import FleetSpec
from controlplane.proxies.drivers import DRIVERS
from dataplane_client import probe
from dataplane_client.client import BeaconAddress, ProxyClient
from dataplane_client.options import ClientOptions


class Connector(Protocol):
    def client(self, spec: FleetSpec, url: str) -> ProxyClient:
        """A client of its own for one member, who closes it."""

    async def confirm(
        self, address: BeaconAddress, digest: str, workers: int = 1, load_time: float | None = None
    ) -> bool:
        """Ask the beacon of a proxy whose admin API is out of reach."""


class NetworkConnector:
    def __init__(self, options: ClientOptions) -> None:
        self._options = options

    def client(self, spec: FleetSpec, url: str) -> ProxyClient:
        return DRIVERS[spec.proxy].client(spec, url, self._options)

    async def confirm(
        self, address: BeaconAddress, digest: str, workers: int = 1, load_time: float | None = None
    ) -> bool:
        return await probe.confirm(
            address, digest, workers=workers, load_time=load_time, timeout=self._options.timeout
        )
