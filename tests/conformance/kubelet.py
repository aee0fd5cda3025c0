"""Stands in for the scheduler and the kubelet: each pod is a process with an address of its own."""

import asyncio
import base64
import contextlib
from datetime import datetime
from pathlib import Path

from aiohttp import web

from tests.conformance import build
from tests.support.sandbox import manifests, network, pki
from tests.support.sandbox.api import NotFound
from tests.support.sandbox.keeper import keep_each
from tests.support.sandbox.pod_network import PodNetwork
from tests.support.sandbox.process import Process
from tests.support.sandbox.waiting import eventually

NODE = "sandbox"
PORT = 10250


async def run(kube):
    address, logs = network.address(), {}
    reached_at = {
        "addresses": [{"type": "InternalIP", "address": address}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": PORT}},
    }
    await kube.apply(manifests.resource("v1", "Node", NODE))
    await kube.patch("Node", NODE, {"status": reached_at}, subresource="status")
    async with _serving(logs, address):
        await keep_each(kube, "Pod", lambda pod: _live(kube, pod, logs))


class _Log:
    """A process's output. Its lines bear no time, so the file's length is noted as it grows."""

    def __init__(self, file):
        self._file = file
        self._lengths = [(0.0, 0)]

    def note(self):
        status = self._file.stat()
        if status.st_size > self._lengths[-1][1]:
            self._lengths.append((status.st_mtime, status.st_size))

    def since(self, moment):
        self.note()
        return self._file.read_bytes()[max(length for at, length in self._lengths if at <= moment) :]


@contextlib.asynccontextmanager
async def _serving(logs, address):
    """What the API server asks of a kubelet for `kubectl logs`."""

    async def answer(request):
        if (log := logs.get((request.match_info["namespace"], request.match_info["pod"]))) is None:
            raise web.HTTPNotFound
        since = request.query.get("sinceTime")
        return web.Response(body=log.since(datetime.fromisoformat(since).timestamp() if since else 0))

    async def follow():
        while True:
            for log in logs.values():
                log.note()
            await asyncio.sleep(0.1)

    application = web.Application()
    application.router.add_get("/containerLogs/{namespace}/{pod}/{container}", answer)
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, address, PORT, ssl_context=pki.issue(address).server_context()).start()
    following = asyncio.create_task(follow())
    try:
        yield
    finally:
        following.cancel()
        await runner.cleanup()


async def _live(kube, pod, logs):
    name, namespace = pod.latest["metadata"]["name"], pod.latest["metadata"]["namespace"]
    (container,) = pod.latest["spec"]["containers"]
    address = network.address()
    binding = manifests.resource("v1", "Binding", name, target={"name": NODE})
    with contextlib.suppress(NotFound):  # A short test may delete its pod at any step.
        await kube.request("POST", kube.path("Pod", name, namespace) + "/binding", binding)
        is_dns = "coredns" in container["image"]
        async with _dns(address) if is_dns else _echo(kube, pod.latest, container, address, logs):
            await kube.patch("Pod", name, _running_at(address), namespace, subresource="status")
            while not pod.is_going:
                await pod.changed()
        await kube.delete("Pod", name, namespace)


def _running_at(address):
    return {
        "status": {
            "phase": "Running",
            "podIP": address,
            "podIPs": [{"ip": address}],
            "conditions": [{"type": "Ready", "status": "True"}],
        }
    }


@contextlib.asynccontextmanager
async def _echo(kube, pod, container, address, logs):
    with contextlib.closing(PodNetwork(address)) as pod_network:
        echo = Process(f"pod-{pod['metadata']['name']}", [build.ECHO], pod_network=pod_network)
        volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", ())}
        mounts = {mount["mountPath"]: mount["name"] for mount in container.get("volumeMounts", ())}
        for path, volume in mounts.items():
            files = await _files(kube, pod["metadata"]["namespace"], volumes[volume])
            _write(echo.folder / path.lstrip("/"), files)
        for variable in container.get("env", ()):
            value = _value(variable, pod)
            # There is no container, so a path into a volume is moved to where its files are.
            echo.env[variable["name"]] = f"{echo.folder}{value}" if value.startswith(tuple(mounts)) else value
        async with echo:
            await echo.until(lambda: _has_socket(echo.pid))
            logs[pod["metadata"]["namespace"], pod["metadata"]["name"]] = _Log(echo.log_file)
            yield


def _has_socket(pid):
    """Whether the process's own network has a socket: each table begins with a line of headings."""
    tables = (Path(f"/proc/{pid}/net/{name}") for name in ("tcp", "tcp6", "udp", "udp6"))
    return any(table.read_text().count("\n") > 1 for table in tables if table.exists())


def _value(variable, pod):
    if "valueFrom" not in variable:
        return variable.get("value", "")
    section, field = variable["valueFrom"]["fieldRef"]["fieldPath"].split(".")
    return pod[section][field]


async def _files(kube, namespace, volume):
    """Like the kubelet, wait for a volume's source to exist."""
    if source := volume.get("secret"):
        secret = await eventually(lambda: kube.get("Secret", source["secretName"], namespace), 300)
        data = {key: base64.b64decode(value) for key, value in secret["data"].items()}
    else:
        source = volume["configMap"]
        config_map = await eventually(lambda: kube.get("ConfigMap", source["name"], namespace), 300)
        data = {key: value.encode() for key, value in config_map["data"].items()}
    return {item["path"]: data[item["key"]] for item in source["items"]} if "items" in source else data


def _write(folder, files):
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


class _EmptyAnswers(asyncio.DatagramProtocol):
    """In place of CoreDNS, of which the suite asks only that a query gets a reply."""

    IS_REPLY = 0x80

    def connection_made(self, transport):
        self._transport = transport

    def datagram_received(self, query, sender):
        if len(query) > 2:
            self._transport.sendto(query[:2] + bytes([query[2] | self.IS_REPLY]) + query[3:], sender)


@contextlib.asynccontextmanager
async def _dns(address):
    loop = asyncio.get_running_loop()
    transport, _ = await loop.create_datagram_endpoint(_EmptyAnswers, local_addr=(address, 53))
    with contextlib.closing(transport):
        yield
