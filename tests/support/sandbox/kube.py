"""An administrator's client that works in plain dicts and remembers what it made."""

import asyncio
import contextlib
import itertools

from tests.support.sandbox import manifests
from tests.support.sandbox.api import ApiError, NotFound
from tests.support.sandbox.audit import Audit
from tests.support.sandbox.waiting import eventually

CONCURRENT_WRITES = 16
APPLIED_FIRST = {"Namespace", "CustomResourceDefinition"}
# What helm, kubectl, the controllers or Fleetgate may leave in a namespace, besides custom kinds.
SWEPT = (
    *("Deployment", "ReplicaSet", "Pod", "Service", "EndpointSlice", "Ingress", "Secret"),
    *("ConfigMap", "Lease", "Event", "ServiceAccount", "Role", "RoleBinding"),
)
_namespace_numbers = itertools.count(1)


class Kube:
    def __init__(self, cluster, namespace="default"):
        self.cluster = cluster
        self.namespace = namespace
        self.audit = Audit(cluster.audit_log)
        self.request = cluster.api.request
        self._created = set()

    def path(self, kind, name=None, namespace=None, api_version=None):
        return self.cluster.api.path(kind, name, namespace or self.namespace, api_version)

    async def apply(self, *sources):
        """Create or replace objects, with their status if they have one. Returns them in order."""
        objects = list(manifests.documents(sources))
        stored = {}

        async def write(indexes):
            for index in indexes:
                stored[index] = await self._apply(objects[index])

        for first in (True, False):
            batch = (n for n, o in enumerate(objects) if (o["kind"] in APPLIED_FIRST) is first)
            await _all(write(batch) for _ in range(CONCURRENT_WRITES))
        return [stored[index] for index in range(len(objects))]

    async def get(self, kind, name, namespace=None):
        return await self.request("GET", self.path(kind, name, namespace))

    async def find(self, kind, name, namespace=None):
        with contextlib.suppress(NotFound):
            return await self.get(kind, name, namespace)

    async def list(self, kind, namespace=None, labels=""):
        path = self.path(kind, None, namespace)
        return (await self.request("GET", path, params={"labelSelector": labels}))["items"]

    async def patch(self, kind, name, patch, namespace=None, subresource=None):
        path = self.path(kind, name, namespace) + (f"/{subresource}" if subresource else "")
        style = "merge" if isinstance(patch, dict) else "json"
        headers = {"Content-Type": f"application/{style}-patch+json"}
        return await self.request("PATCH", path, patch, headers=headers)

    async def delete(self, kind, name, namespace=None):
        """Delete one object, or with no name all of a kind."""
        return await self.request("DELETE", self.path(kind, name, namespace), {"gracePeriodSeconds": 0})

    async def watch(self, kind, namespace=None, name=None):
        """Yield an ADDED event for what exists, then every change."""
        # Unasked, the API server ends a watch within the hour, and a shell may stay open longer.
        params = {"resourceVersion": "0", "timeoutSeconds": str(365 * 86400)}
        if name:
            params["fieldSelector"] = f"metadata.name={name}"
        events = self.cluster.api.watch(self.path(kind, None, namespace), params)
        async with contextlib.aclosing(events):
            async for event in events:
                yield event

    async def condition(self, kind, name, condition_type, namespace=None):
        return next(_conditions(await self.get(kind, name, namespace), condition_type), None)

    async def wait_for(
        self, kind, name, condition_type, status="True", reason=None, namespace=None, timeout=60
    ):
        """Return a condition the moment the object has it for its current generation."""
        latest = None
        try:
            async with asyncio.timeout(timeout):
                async with contextlib.aclosing(self._versions(kind, name, namespace)) as versions:
                    async for latest in versions:
                        generation = latest["metadata"].get("generation")
                        for found in _conditions(latest, condition_type):
                            if (
                                found["status"] == status
                                and reason in (None, found.get("reason"))
                                and found.get("observedGeneration", generation) == generation
                            ):
                                return found
        except TimeoutError:
            seen = f"its status is {latest.get('status')}" if latest else "it does not exist"
            wanted = f"{condition_type}={status}" + (f" ({reason})" if reason else "")
            raise AssertionError(f"{kind} {name} is not {wanted} in {timeout} s: {seen}") from None

    async def wait_until_gone(self, kind, name, namespace=None):
        async def is_gone():
            return await self.find(kind, name, namespace) is None

        await eventually(is_gone)

    async def new_namespace(self, name=None, labels=None):
        name = name or f"test-{next(_namespace_numbers)}"
        await self.apply(manifests.resource("v1", "Namespace", name, labels=labels))
        return name

    async def token(self, service_account, namespace=None):
        path = self.path("ServiceAccount", service_account, namespace) + "/token"
        reply = await self.request("POST", path, {"spec": {"expirationSeconds": 86400}})
        return reply["status"]["token"]

    async def service_account(self, name, rules=(), cluster_rules=(), server=None):
        """Make or change a service account with only these rights, and return a kubeconfig."""
        await self.apply(
            manifests.resource("v1", "ServiceAccount", name),
            manifests.grant("Role", name, rules, name, self.namespace),
            manifests.grant("ClusterRole", f"{self.namespace}-{name}", cluster_rules, name, self.namespace),
        )
        return self.cluster.kubeconfig_for(
            token=await self.token(name), server=server, namespace=self.namespace
        )

    async def clean_up(self):
        namespaces = {name for kind, name, _ in self._created if kind == "Namespace"}
        kinds = {*SWEPT, *(kind for kind, _, _ in self._created)} | {
            kind
            for kind, served in self.cluster.api.kinds.items()
            if served.api_version.startswith(("gateway.", "configuration.konghq.com"))
        }
        served = self.cluster.api.kinds
        doomed = [
            (kind, name, namespace)
            for kind, name, namespace in self._created
            if kind in served and kind != "Namespace" and namespace not in namespaces
        ]
        doomed += [
            (kind, None, namespace)
            for kind in kinds
            for namespace in namespaces
            if kind in served and served[kind].namespaced
        ]
        await _all(_unless_gone(self.delete(*target)) for target in doomed)
        await _all(_unless_gone(self._remove_namespace(name)) for name in namespaces)
        self._created.clear()

    async def _remove_namespace(self, name):
        """Do the namespace controller's last step, which spares every test running it."""
        await self.delete("Namespace", name)
        finalized = await self.get("Namespace", name) | {"spec": {"finalizers": []}}
        await self.request("PUT", self.path("Namespace", name) + "/finalize", finalized)

    async def _apply(self, wanted):
        kind, name = wanted["kind"], wanted["metadata"]["name"]
        if kind not in self.cluster.api.kinds:
            await self.cluster.api.discover()
        namespace = wanted["metadata"].get("namespace")
        collection = self.path(kind, None, namespace, wanted["apiVersion"])
        try:
            stored = await self.request("POST", collection, wanted)
            self._created.add((kind, name, stored["metadata"].get("namespace")))
        except ApiError as error:
            if error.status != 409:
                raise
            stored = await self._replace(f"{collection}/{name}", wanted)
        if wanted.get("status"):
            stored = await self._replace(f"{collection}/{name}/status", stored | {"status": wanted["status"]})
        return stored

    async def _replace(self, path, wanted):
        while True:
            version = (await self.request("GET", path))["metadata"]["resourceVersion"]
            metadata = wanted["metadata"] | {"resourceVersion": version}
            try:
                return await self.request("PUT", path, wanted | {"metadata": metadata})
            except ApiError as error:
                if "the object has been modified" not in error.message:
                    raise

    async def _versions(self, kind, name, namespace):
        """Yield an object as it is now, never an older copy from a cache, then as it changes."""
        path = self.path(kind, None, namespace)
        selector = {"fieldSelector": f"metadata.name={name}"}
        while True:
            listing = await self.request("GET", path, params=selector)
            for item in listing["items"]:
                yield item
            since = {"resourceVersion": listing["metadata"]["resourceVersion"]}
            async with contextlib.aclosing(self.cluster.api.watch(path, selector | since)) as events:
                async for event in events:
                    if event["type"] in ("ADDED", "MODIFIED"):
                        yield event["object"]


def _conditions(stored, condition_type):
    status = stored.get("status") or {}
    for holder in (status, *(status.get("parents") or ()), *(status.get("ancestors") or ())):
        yield from (c for c in holder.get("conditions") or () if c["type"] == condition_type)


async def _unless_gone(deletion):
    with contextlib.suppress(NotFound):
        await deletion


async def _all(awaitables):
    """Let every one finish, so that none writes after its test, then raise the first error."""
    for result in await asyncio.gather(*awaitables, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
