"""Helm on our chart, and the part of a kubelet that turns a pod template into a process."""

import base64
import json
import sys
import uuid

import httpx
import yaml

from tests.support.sandbox import manifests as m
from tests.support.sandbox import network, pki, process, tools
from tests.support.sandbox.fleetgate import COMMAND
from tests.support.sandbox.namespace import REPOSITORY
from tests.support.sandbox.pod_network import PodNetwork
from tests.support.sandbox.process import Process

CHART = REPOSITORY / "helm" / "fleetgate"
# What each image runs when its container names no command.
ENTRY_POINTS = {"fleetgate": [sys.executable, "-m", "controlplane", "run"], "kong": ["kong", "start"]}


async def helm(*arguments, values=None, kubeconfig="/dev/null", check=True):
    home = process.workdir("helm")
    env = {"KUBECONFIG": kubeconfig, "KUBECACHEDIR": home}
    env |= {f"HELM_{part}_HOME": home for part in ("CACHE", "CONFIG", "DATA")}
    given = [] if values is None else ["--values", "-"]
    return await process.run(
        tools.path("helm"), *arguments, *given, input=json.dumps(values), env=env, check=check
    )


async def render(values, *options):
    """The objects of a release `fleetgate` in the namespace `edge`, by kind and name."""
    output = await helm("template", "fleetgate", CHART, "--namespace=edge", *options, values=values)
    documents = filter(None, yaml.load_all(output.stdout, yaml.CSafeLoader))
    return {(each["kind"], each["metadata"]["name"]): each for each in documents}


class Pod(Process):
    """Has a network of its own, so that the template's ports stand. Only the paths of its volumes move."""

    def __init__(self, kube, workload):
        self.spec = workload["spec"]["template"]["spec"]
        (self.container,) = self.spec["containers"]
        super().__init__(self.container["name"], cwd=REPOSITORY)
        self.kube, self.address, self.uid = kube, network.address(), str(uuid.uuid4())
        self.ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        self.mounts = {}

    async def start(self):
        for mount in self.container["volumeMounts"]:
            await self._mount(mount)
        for container in self.spec.get("initContainers", ()):
            program, *arguments = container["command"]
            assert program == "fleetgate"
            await process.run(*COMMAND, *map(self._expand, arguments), cwd=REPOSITORY)
        self.env = {each["name"]: await self._value(each) for each in self.container["env"]}
        command = self.container.get("command")
        command = [tools.path(command[0]), *command[1:]] if command else ENTRY_POINTS[self.container["name"]]
        self.argv = [*command, *map(self._expand, self.container.get("args", ()))]
        if account := self.spec.get("serviceAccountName"):
            token = await self.kube.token(account)
            self.env["CONTROLLER_KUBECONFIG"] = self.kube.cluster.kubeconfig_for(token=token)
        if self.container["name"] == "kong":
            # The sandbox has one user and no DNS.
            self.env |= {"KONG_NGINX_MAIN_USER": "root root", "KONG_DNS_RESOLVER": "127.0.0.1"}
        self.pod_network = PodNetwork(self.address)
        return await super().start()

    async def stop(self):
        await super().stop()
        if self.pod_network:
            self.pod_network.close()
            self.pod_network = None

    async def passes(self, probe_name):
        probe = self.container[probe_name]
        action = probe.get("httpGet") or probe["tcpSocket"]
        port = self.ports.get(action["port"], action["port"])
        try:
            response = await self.get(port, action.get("path", "/"))
        except httpx.ConnectError:
            return False
        return "tcpSocket" in probe or response.is_success

    async def get(self, port, path="/", scheme="http", verify=None, **options):
        async with httpx.AsyncClient(verify=verify or pki.unverified_context(), timeout=30) as client:
            return await client.get(f"{scheme}://{self.address}:{port}{path}", **options)

    async def _mount(self, mount):
        if mount["mountPath"] == "/tmp":
            return
        folder = self.mounts[mount["mountPath"]] = process.workdir("volume")
        volume = next(each for each in self.spec["volumes"] if each["name"] == mount["name"])
        if "secret" in volume:
            for name, content in (await self._secret(volume["secret"]["secretName"])).items():
                (folder / name).write_bytes(content)

    async def _secret(self, name):
        data = (await self.kube.get("Secret", name))["data"]
        return {key: base64.b64decode(value) for key, value in data.items()}

    async def _value(self, variable):
        match variable:
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                return (await self._secret(name))[key].decode()
            case {"valueFrom": {"fieldRef": {"fieldPath": field}}}:
                fields = {"metadata.name": self.name, "metadata.namespace": self.kube.namespace}
                return (fields | {"status.podIP": self.address})[field]
        return self._expand(variable["value"])

    def _expand(self, text):
        for name, value in self.env.items():
            text = text.replace(f"$({name})", value)
        mounted = next((path for path in self.mounts if f"{path}/" in f"{text}/"), None)
        return text.replace(mounted, str(self.mounts[mounted])) if mounted else text


async def publish(kube, service_name, *pods):
    """Write the EndpointSlice that the Service's selector and ports would give."""
    service = await kube.get("Service", service_name)
    ports = [
        {"name": port["name"], "port": pods[0].ports.get(port["targetPort"], port["targetPort"])}
        for port in service["spec"]["ports"]
    ]
    endpoints = [
        m.endpoint(pod.address, True, False, targetRef={"kind": "Pod", "name": pod.name, "uid": pod.uid})
        for pod in pods
    ]
    await kube.apply(m.endpoint_slice(service_name, endpoints, ports=ports))


async def admit_to_proxy(kube, service_name, *pods):
    """Write what the API server's proxy goes by: the Service's Endpoints, and the Pods that they name."""
    service = await kube.get("Service", service_name)
    addresses = []
    for pod in pods:
        if not await kube.find("Pod", pod.name):
            stored = m.resource("v1", "Pod", pod.name, spec=pod.spec)
            await kube.apply(stored | {"status": {"podIPs": [{"ip": pod.address}]}})
        if service["spec"].get("publishNotReadyAddresses") or await pod.passes("readinessProbe"):
            target = {"kind": "Pod", "namespace": kube.namespace, "name": pod.name}
            addresses.append({"ip": pod.address, "targetRef": target})
    ports = [{"name": it["name"], "port": pods[0].ports[it["targetPort"]]} for it in service["spec"]["ports"]]
    subsets = [{"addresses": addresses, "ports": ports}] if addresses else []
    await kube.apply(m.resource("v1", "Endpoints", service_name, subsets=subsets))
