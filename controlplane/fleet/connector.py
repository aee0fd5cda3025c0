"""The fleet's one way to the network, so that a simulation can put another in its place."""

import dataclasses
from typing import Protocol

from controlplane.model.fleets import FleetSpec
from dataplane_client import probe
from dataplane_client.client import BeaconAddress, ProxyClient
from dataplane_client.kong import KongClient
from dataplane_client.options import ClientOptions


class Connector(Protocol):
    def client(self, spec: FleetSpec, url: str) -> ProxyClient:
        """A client of its own for one member, who closes it."""

    async def confirm(
        self, address: BeaconAddress, digest: str, workers: int = 1, load_time: float | None = None
    ) -> bool:
        """Ask the beacon of a Kong whose admin API is out of reach."""


class NetworkConnector:
    def __init__(self, kong: ClientOptions) -> None:
        self._kong = kong
        # Kong's credentials are for Kong alone.
        self._caddy = ClientOptions(timeout=kong.timeout, push_timeout=kong.push_timeout)

    def client(self, spec: FleetSpec, url: str) -> ProxyClient:
        if spec.proxy == "caddy":
            from dataplane_client.caddy import CaddyClient

            return CaddyClient(url, self._caddy)
        options = self._kong
        if spec.admin_service and not options.server_name:
            # The name that Kong Ingress Controller verifies, so its certificates keep working.
            name = f"pod.{spec.admin_service.name}.{spec.admin_service.namespace}.svc"
            options = dataclasses.replace(options, server_name=name)
        return KongClient(url, options)

    async def confirm(
        self, address: BeaconAddress, digest: str, workers: int = 1, load_time: float | None = None
    ) -> bool:
        return await probe.confirm(
            address, digest, workers=workers, load_time=load_time, timeout=self._kong.timeout
        )
