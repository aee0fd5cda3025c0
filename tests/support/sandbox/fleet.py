"""Publishes proxies as the Services and EndpointSlices that a Deployment of them would have."""

import itertools
from collections import defaultdict

from tests.support.sandbox import manifests, network

SLICE_SIZE = 100  # As the EndpointSlice controller fills them.
ADMIN_PORTS = {"kong": ("admin-tls", 8444), "caddy": ("admin", 2019)}


class Fleet:
    def __init__(self, kube, name="proxy", labels=None, ports=(), namespace=None):
        self.kube, self.name, self.labels = kube, name, labels
        self.namespace = namespace or kube.namespace
        self.address = network.address()
        self.dialect = "kong"
        self.admin_service = f"{self.namespace}/{name}-admin"
        self.publish_service = f"{self.namespace}/{name}"
        self._extra_ports = list(ports)
        self._members = {}
        self._written = {}

    @property
    def proxies(self):
        return [proxy for proxy, _ in self._members.values()]

    @property
    def flags(self):
        flags = [f"--{self.dialect}-admin-svc", self.admin_service]
        if self.dialect == "kong":
            flags.append("--kong-admin-tls-skip-verify")
        return [*flags, "--publish-service", self.publish_service]

    async def publish(self, *proxies, ready=True, terminating=False, dialect=None):
        """Add these proxies, or change their conditions."""
        self.dialect = dialect or self.dialect
        for proxy in proxies:
            self.dialect = getattr(proxy, "dialect", self.dialect)
            pod = {
                "kind": "Pod",
                "namespace": self.namespace,
                "name": getattr(proxy, "name", f"proxy-{proxy.uid}"),
                "uid": proxy.uid,
            }
            endpoint = manifests.endpoint(proxy.address, ready, terminating, targetRef=pod)
            self._members[proxy.uid] = (proxy, endpoint)
        await self._write()

    async def withdraw(self, *proxies):
        for proxy in proxies:
            del self._members[proxy.uid]
        await self._write()

    async def remove(self):
        """Delete the Services and EndpointSlices."""
        while self._written:
            (kind, name), _ = self._written.popitem()
            await self.kube.delete(kind, name, self.namespace)

    async def _write(self):
        wanted = {(o["kind"], o["metadata"]["name"]): o for o in self._objects()}
        for kind in ("Service", "EndpointSlice"):
            await self.kube.apply(
                o for key, o in wanted.items() if key[0] == kind and self._written.get(key) != o
            )
        for kind, name in self._written.keys() - wanted.keys():
            await self.kube.delete(kind, name, self.namespace)
        self._written = wanted

    def _objects(self):
        meta = {"namespace": self.namespace, "labels": self.labels}
        admin_name, admin_port = ADMIN_PORTS[self.dialect]
        yield manifests.service(
            f"{self.name}-admin",
            [manifests.port(admin_name, admin_port)],
            clusterIP="None",
            **meta,
        )
        yield from self._slices(
            f"{self.name}-admin", lambda proxy: [manifests.port(admin_name, proxy.admin_port)]
        )
        if self.proxies or not self._written:
            self._ports = self.traffic_ports(next(iter(self.proxies), None))
        balancer = {"type": "LoadBalancer", "allocateLoadBalancerNodePorts": False}
        yield manifests.service(self.name, self._ports, **balancer, **meta) | {
            "status": {"loadBalancer": {"ingress": [{"ip": self.address}]}}
        }
        yield from self._slices(self.name, self.traffic_ports)

    def traffic_ports(self, proxy):
        return [
            manifests.port("http", 80, getattr(proxy, "http_port", None) or 8000),
            manifests.port("https", 443, getattr(proxy, "https_port", None) or 8443),
            *self._extra_ports,
        ]

    def _slices(self, service, ports_of):
        """A slice holds one address family and one set of ports."""
        groups = defaultdict(list)
        for proxy, endpoint in self._members.values():
            ports = tuple((p["name"], p["targetPort"], p["protocol"]) for p in ports_of(proxy))
            groups["v6" if ":" in proxy.address else "v4", ports].append(endpoint)
        numbers = defaultdict(itertools.count)
        for (family, ports), endpoints in groups.items():
            for start in range(0, len(endpoints), SLICE_SIZE):
                yield manifests.endpoint_slice(
                    service,
                    endpoints[start : start + SLICE_SIZE],
                    name=f"{service}-{family}-{next(numbers[family])}",
                    ports=[{"name": n, "port": port, "protocol": p} for n, port, p in ports],
                    namespace=self.namespace,
                    labels=self.labels,
                )
