"""`fleetgate run` as a process, at an address of its own."""

import sys

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.sandbox import network, pki, process
from tests.support.sandbox.namespace import REPOSITORY
from tests.support.sandbox.process import Process

COMMAND = (sys.executable, "-m", "controlplane")
HEALTH_PORT, METRICS_PORT, GRPC_PORT, PEER_PORT = 10254, 10255, 10257, 10258


def no_kubeconfig():
    """Variables under which a command that is given no address finds no cluster."""
    return {"HOME": process.workdir("home"), "KUBECONFIG": None}


class Controller(Process):
    """What Fleetgate and KIC both serve."""

    address: str

    async def metrics(self):
        text = (await self._get(METRICS_PORT, "/metrics")).raise_for_status().text
        return [s for family in text_string_to_metric_families(text) for s in family.samples]

    async def metric(self, name, /, **labels):
        """The sum of the series of this name that have these labels."""
        return sum(
            sample.value
            for sample in await self.metrics()
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    async def _get(self, port, path):
        async with httpx.AsyncClient(verify=pki.unverified_context(), timeout=30) as client:
            return await client.get(f"http://{self.address}:{port}{path}")


class Fleetgate(Controller):
    def __init__(self, kube, *flags, env=None, kubeconfig=None, ready=True, command=COMMAND):
        super().__init__("fleetgate", [*command, "run", *flags], cwd=REPOSITORY)
        self.address = network.address()
        # The admin API speaks plain text on loopback only.
        self.grpc_address = f"127.{self.address.partition('.')[2]}:{GRPC_PORT}"
        self.env = {
            "POD_NAME": self.name,
            "POD_NAMESPACE": kube.namespace,
            "POD_IP": self.address,
            "CONTROLLER_KUBECONFIG": kubeconfig or kube.cluster.controller_kubeconfig,
            "CONTROLLER_HEALTH_PROBE_BIND_ADDRESS": f"{self.address}:{HEALTH_PORT}",
            "CONTROLLER_METRICS_BIND_ADDRESS": f"{self.address}:{METRICS_PORT}",
            "CONTROLLER_ADMIN_BIND_ADDRESS": self.grpc_address,
            "CONTROLLER_ADMIN_PEER_BIND_ADDRESS": f"{self.address}:{PEER_PORT}",
            "PYTHONUNBUFFERED": "1",
            **(env or {}),
        }
        self._command = command
        self._starts_ready = ready

    async def start(self):
        await super().start()
        if self._starts_ready:
            await self.wait_ready()
        return self

    async def readyz(self):
        return await self._get(HEALTH_PORT, "/readyz")

    async def healthz(self):
        return await self._get(HEALTH_PORT, "/healthz")

    async def wait_ready(self, timeout=120):
        async def is_ready():
            response = await self.readyz()
            assert response.is_success, response.text
            return True

        await self.until(is_ready, timeout)

    async def cli(self, *arguments, check=True, **options):
        """Run another of Fleetgate's commands against this replica."""
        return await process.run(
            *self._command, *arguments, env=self.client_env, cwd=REPOSITORY, check=check, **options
        )

    @property
    def client_env(self):
        return {"KUBECONFIG": self.env["CONTROLLER_KUBECONFIG"], "FLEETGATE_ADDRESS": self.grpc_address}
