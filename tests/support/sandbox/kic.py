"""The real Kong Ingress Controller, from PATH, at an address of its own."""

import shutil

from tests.support.sandbox import network
from tests.support.sandbox.fleetgate import HEALTH_PORT, METRICS_PORT, Controller

PROGRAM = "kong-ingress-controller"
QUICK = {"CONTROLLER_PROXY_SYNC_SECONDS": "0.25", "CONTROLLER_INIT_CACHE_SYNC_DURATION": "1s"}


def is_installed():
    return shutil.which(PROGRAM) is not None


class Kic(Controller):
    """Takes what `Fleetgate` takes. With discovery it needs admin EndpointSlices that a Service owns."""

    def __init__(self, kube, *flags, env=None, kubeconfig=None, ready=True):
        super().__init__("kic", [PROGRAM, *flags])
        self.address = network.address()
        self.env = {
            "POD_NAME": self.name,
            "POD_NAMESPACE": kube.namespace,
            "CONTROLLER_KUBECONFIG": kubeconfig or kube.cluster.controller_kubeconfig,
            "CONTROLLER_ELECTION_NAMESPACE": kube.namespace,
            "CONTROLLER_HEALTH_PROBE_BIND_ADDRESS": f"{self.address}:{HEALTH_PORT}",
            "CONTROLLER_METRICS_BIND_ADDRESS": f"{self.address}:{METRICS_PORT}",
            **QUICK,
            **(env or {}),
            "CONTROLLER_ANONYMOUS_REPORTS": "false",
        }
        self._starts_ready = ready

    async def start(self):
        await super().start()
        if self._starts_ready:
            await self.until(self.is_ready)
        return self

    async def is_ready(self):
        return (await self._get(HEALTH_PORT, "/readyz")).is_success
