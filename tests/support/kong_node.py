"""Stands in for a node that runs the pods of Kong's charts: real Kong, real KIC and Fleetgate.

Each pod has a network of its own, so the programs use the ports and the loopback that the charts give them.
"""

import asyncio
import contextlib
import socket
from collections import Counter

import aiohttp

from tests.support.sandbox import fleetgate, kic, network, pki
from tests.support.sandbox import manifests as m
from tests.support.sandbox.keeper import keep_each
from tests.support.sandbox.namespace import REPOSITORY
from tests.support.sandbox.pod_network import PodNetwork
from tests.support.sandbox.process import Process
from tests.support.sandbox.waiting import eventually

NODE = "sandbox"
PROBE_EVERY = 1  # The charts say 10 s.


class Node:
    def __init__(self, kube, is_in_use):
        """`is_in_use` tells whether an address still gets requests, which a Kong's preStop hook waits out."""
        self.pods = {}
        self.started = []  # Every container so far.
        self._kube, self._is_in_use = kube, is_in_use

    async def run(self):
        await self._kube.apply(m.resource("v1", "Node", NODE))
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as http:
            await keep_each(self._kube, "Pod", lambda followed: self._live(followed, http))

    async def _live(self, followed, http):
        kube, pod = self._kube, Pod(self._kube, followed, self.started)
        binding = m.resource("v1", "Binding", pod.name, target={"name": NODE})
        await kube.request("POST", kube.path("Pod", pod.name, pod.namespace) + "/binding", binding)
        self.pods[pod.name], reported = pod, None
        try:
            while not followed.is_going:
                is_ready = await pod.has_its_images() and await pod.passes_probes(http)
                if is_ready != reported:
                    reported = is_ready
                    await kube.patch("Pod", pod.name, pod.status(is_ready), pod.namespace, "status")
                await asyncio.sleep(PROBE_EVERY)
            if controller := pod.containers.get("ingress-controller"):
                await controller.terminate()
            await eventually(lambda: not self._is_in_use(pod.address))
        finally:
            del self.pods[pod.name]
            await pod.stop()
        await kube.delete("Pod", pod.name, pod.namespace)


class Pod:
    def __init__(self, kube, followed, started):
        metadata = followed.latest["metadata"]
        self.name, self.namespace = metadata["name"], metadata["namespace"]
        self.labels = metadata.get("labels", {})
        self.address = network.address()
        self.containers = {}
        self._kube, self._followed, self._started = kube, followed, started
        self._network = PodNetwork(self.address)
        self._successes = Counter()  # In a row, by container.

    @property
    def is_going(self):
        return self._followed.is_going

    async def has_its_images(self):
        """If not, start the containers that are new and restart those whose image has changed."""
        had_them = True
        for spec in self._followed.latest["spec"]["containers"]:
            running = self.containers.get(spec["name"])
            if running and running.image == spec["image"]:
                await running.until(lambda: True)  # No container of these is meant to exit.
                continue
            had_them = False
            if running:
                await running.terminate()
            self.containers[spec["name"]] = await (await self._container(spec)).start()
            self._started.append(self.containers[spec["name"]])
        return had_them

    async def passes_probes(self, http):
        passed = []
        for spec in self._followed.latest["spec"]["containers"]:
            if probe := spec.get("readinessProbe"):
                container, target = self.containers[spec["name"]], probe["httpGet"]
                named = {each.get("name"): each["containerPort"] for each in spec.get("ports", ())}
                url = f"http://{self.address}:{named.get(target['port'], target['port'])}{target['path']}"
                try:
                    async with http.get(url, raise_for_status=True):
                        self._successes[container] += 1
                except aiohttp.ClientError:
                    self._successes[container] = 0
                passed.append(self._successes[container] >= probe["successThreshold"])
        return all(passed)

    def status(self, is_ready):
        conditions = [{"type": "Ready", "status": str(is_ready)}]
        addresses = {"podIP": self.address, "podIPs": [{"ip": self.address}]}
        return {"status": {"phase": "Running", "conditions": conditions, **addresses}}

    async def execute(self, *arguments):
        """Run one of Fleetgate's commands in the pod. Returns its exit code and what it printed."""
        argv, env = [*fleetgate.COMMAND, *arguments], fleetgate.no_kubeconfig()
        command = Process("exec", argv, env=env, pod_network=self._network, cwd=REPOSITORY)
        async with command:
            return await command.wait(), command.logs

    async def forward(self, port):
        """Serve a port of the pod's loopback on ours. Returns the server."""

        async def relay(reader, writer):
            with contextlib.closing(writer), contextlib.suppress(OSError):
                while data := await reader.read(65536):
                    writer.write(data)
                    await writer.drain()

        async def connect(reader, writer):
            with self._network.entered():
                inside = socket.create_connection(("127.0.0.1", port))
            pods_reader, pods_writer = await asyncio.open_connection(sock=inside)
            await asyncio.gather(relay(reader, pods_writer), relay(pods_reader, writer))

        return await asyncio.start_server(connect, "127.0.0.1", port)

    async def stop(self):
        for container in self.containers.values():
            await container.stop()
        self._network.close()

    async def _container(self, spec):
        image, identity = spec["image"], pki.issue(self.address)
        if image.startswith("kong:"):
            container = Process("kong", ["kong", "start"], pod_network=self._network)
            stand_ins = {
                "KONG_PREFIX": container.folder / "prefix",
                "KONG_ANONYMOUS_REPORTS": "off",
                "KONG_ADMIN_GUI_LISTEN": "off",
                "KONG_PROXY_ERROR_LOG": container.log_file,
                # Given a certificate, Kong does not spend its start on making RSA keys.
                **dict.fromkeys(("KONG_SSL_CERT", "KONG_ADMIN_SSL_CERT"), identity.cert_file),
                **dict.fromkeys(("KONG_SSL_CERT_KEY", "KONG_ADMIN_SSL_CERT_KEY"), identity.key_file),
            }
        else:
            is_kic = image.startswith("kong/")
            program = [kic.PROGRAM] if is_kic else [*fleetgate.COMMAND, "run"]
            argv, name = [*program, *spec.get("args", ())], "kic" if is_kic else "fleetgate"
            container = Process(name, argv, pod_network=self._network, cwd=REPOSITORY)
            token = await self._kube.token(
                self._followed.latest["spec"]["serviceAccountName"], self.namespace
            )
            # For the files that a pod has at fixed paths, and its name in /etc/hosts.
            stand_ins = {
                "CONTROLLER_KUBECONFIG": self._kube.cluster.kubeconfig_for(token=token),
                "CONTROLLER_ELECTION_NAMESPACE": self.namespace,
                "CONTROLLER_ADMISSION_WEBHOOK_CERT_FILE": identity.cert_file,
                "CONTROLLER_ADMISSION_WEBHOOK_KEY_FILE": identity.key_file,
                "CONTROLLER_ANONYMOUS_REPORTS": "false",
                "POD_IP": self.address,
            }
        container.image = image
        container.env = {each["name"]: self._value(each) for each in spec["env"]} | stand_ins
        return container

    def _value(self, variable):
        if "valueFrom" not in variable:
            return variable["value"]
        section, field = variable["valueFrom"]["fieldRef"]["fieldPath"].split(".")
        return self._followed.latest[section][field]
