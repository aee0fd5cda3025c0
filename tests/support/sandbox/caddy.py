"""A real Caddy that starts with no config."""

import ipaddress
import json

from tests.support.sandbox import network, pki, tools
from tests.support.sandbox.pod_network import PodNetwork
from tests.support.sandbox.proxy import Proxy


class Caddy(Proxy):
    dialect = "caddy"
    admin_port = 2019

    def __init__(self, address=None, http_ports=(8000,), https_ports=(8443,), env=None):
        super().__init__(address, http_ports, https_ports)
        self.argv = [tools.path("caddy"), "run"]
        self.env = {
            "CADDY_ADMIN": network.authority(self.address, self.admin_port),
            "XDG_CONFIG_HOME": self.folder,
            "XDG_DATA_HOME": self.folder,
            **(env or {}),
        }
        self._open_admin("http", pki.unverified_context())

    async def start(self):
        # A config listens on every address. A sidecar, on loopback, shares the caller's network.
        if not self.pod_network and not ipaddress.ip_address(self.address).is_loopback:
            self.pod_network = PodNetwork(self.address)
        await super().start()
        await self.until(lambda: self.admin.get("/config/"))
        return self

    async def kill(self):
        await super().kill()
        if self.pod_network:
            self.pod_network.close()
            self.pod_network = None

    async def load(self, config):
        body = json.dumps(config) if isinstance(config, dict) else config
        headers = {"Content-Type": "application/json"}
        return await self.admin.post("/load", content=body, headers=headers)
