"""What the demo and the shell both start: a cluster, three proxies, Fleetgate and the examples."""

import argparse
import asyncio
import contextlib
import itertools
import shutil
import sys
import textwrap

from tests.support.sandbox import kong, manifests, namespace, network, tools
from tests.support.sandbox.api import NotFound
from tests.support.sandbox.caddy import Caddy
from tests.support.sandbox.cluster import Cluster
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.fleet import Fleet
from tests.support.sandbox.fleetgate import Fleetgate
from tests.support.sandbox.keeper import keep_each
from tests.support.sandbox.kube import Kube
from tests.support.sandbox.process import Exited, Running

EXAMPLES = sorted((namespace.REPOSITORY / "examples").glob("*.yaml"))


class CannotStart(Exception):
    """The text is for the person at the terminal."""


class Playground(Running):
    def __init__(self, dialect):
        self.dialect = dialect
        self._stack = contextlib.AsyncExitStack()
        self._numbers = itertools.count(1)

    async def start(self):
        cluster = await self._stack.enter_async_context(Cluster())
        self.kube = Kube(cluster)
        self.fleet = Fleet(self.kube, namespace=await self.kube.new_namespace("fleetgate"))
        for _ in range(3):
            await self.add_proxy()
        backends = asyncio.create_task(keep_each(self.kube, "Service", self._answer_for))
        self._stack.callback(backends.cancel)
        flags = (*self.fleet.flags, "--hold-deletions=50%")
        self.fleetgate = await self._stack.enter_async_context(Fleetgate(self.kube, *flags))
        await self.kube.apply(EXAMPLES)
        return self

    async def stop(self):
        await self._stack.aclose()

    async def add_proxy(self):
        proxy = kong.Kong("expressions", live=True) if self.dialect == "kong" else Caddy()
        proxy.name = f"{self.dialect}-{next(self._numbers)}"
        network.add_host(proxy.name, proxy.address)
        try:
            await self._stack.enter_async_context(proxy)
        except (Exited, OSError, AssertionError) as error:
            said = (proxy.last_lines(10) if proxy.log_file.exists() else "") or str(error)
            advice = "\nTo use Caddy instead, pass --proxy caddy." if self.dialect == "kong" else ""
            program = shutil.which(proxy.argv[0])
            raise CannotStart(f"{program} did not start:\n{textwrap.indent(said, '  ')}{advice}") from None
        await self.fleet.publish(proxy)
        return proxy

    async def _answer_for(self, service):
        """Put an echo server behind a Service that selects pods, as there are none."""
        metadata, spec = service.latest["metadata"], service.latest["spec"]
        if not spec.get("selector"):
            return
        name, where = metadata["name"], metadata["namespace"]
        async with Echo(name) as echo:
            while not service.is_going:
                named = service.latest["spec"].get("ports", ())
                ports = [{"name": port.get("name", ""), "port": echo.port} for port in named]
                await self.kube.apply(manifests.endpoint_slice(name, [echo], ports=ports, namespace=where))
                await service.changed()
        with contextlib.suppress(NotFound):
            await self.kube.delete("EndpointSlice", name, where)


def main(play, description):
    """Run `play` with a started Playground, in a new sandbox, and exit with what it returns."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--proxy", choices=("kong", "caddy"), help="default: kong if it is on PATH")
    dialect = parser.parse_args().proxy or ("kong" if kong.is_installed() else "caddy")
    if dialect == "kong" and not kong.is_installed():
        parser.error("--proxy kong: kong is not on PATH")
    namespace.enter([*tools.FOR_A_CLUSTER, "curl"])

    async def start_and_play():
        print(f"Starting etcd, the API server, three of {dialect.title()}, and Fleetgate...", flush=True)
        async with Playground(dialect) as playground:
            return await play(playground)

    try:
        sys.exit(asyncio.run(start_and_play()))
    except CannotStart as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
