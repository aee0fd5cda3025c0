"""The routes that the live rows share. They are written straight into etcd, while no controller runs."""

import contextlib

from tests.bench import copies, workload
from tests.support import objects
from tests.support.sandbox import manifests as m

GUARD, MARK, CERTIFICATE, KEY = "guard", "mark", "certificate", "key"
LONE, LONE_ADDRESS, LONE_PORT = "lone", "10.7.0.1", 8081


def host(name):
    return f"{name}.example.test"


def route(name, service=None, plugins=None):
    annotations = objects.annotated({"plugins": plugins}) if plugins else None
    return m.httproute(name, service or workload.name(0), hostnames=[host(name)], annotations=annotations)


class Estate:
    def __init__(self, site):
        self.site = site
        self._model = None
        self._guarded = 0  # How many routes have a plugin. None after something else has edited them.

    @contextlib.asynccontextmanager
    async def of(self, routes, *, guarded=False, spoils=False):
        """With `guarded`, half have a plugin. With `spoils`, the caller may edit routes or their status."""
        site, count = self.site, self.site.scaled(routes, least=6)
        await copies.grow_by_copying(site, count)
        self._model = self._model or await site.kube.get("HTTPRoute", workload.name(0))
        wanted = count // 2 if guarded else 0
        stale = range(count if self._guarded is None else max(wanted, self._guarded))
        if wanted != self._guarded:
            await copies.store(site, [self._route(number, number < wanted) for number in stale])
        self._guarded = None if spoils else wanted
        added = await site.kube.apply(self._extras(guarded))
        try:
            yield site
        finally:
            for each in added:
                await site.kube.delete(each["kind"], each["metadata"]["name"])

    def _route(self, number, is_guarded):
        copy = copies.copy_of(self._model, number)
        if is_guarded:
            copy["metadata"]["annotations"] = objects.annotated({"plugins": GUARD})
        return copy

    def _extras(self, guarded):
        if not guarded:
            return [m.backend(LONE, LONE_ADDRESS, target_port=LONE_PORT), route(LONE, LONE)]
        return [
            objects.plugin(GUARD, "key-auth"),
            objects.plugin(MARK, "response-transformer"),
            route(MARK, plugins=MARK),
            objects.credential(KEY, "key-auth", key="first"),
            objects.consumer("user", KEY),
            m.tls_secret(CERTIFICATE, host(CERTIFICATE)),
            m.ingress(CERTIFICATE, workload.name(0), host(CERTIFICATE), tls_secret=CERTIFICATE),
        ]
