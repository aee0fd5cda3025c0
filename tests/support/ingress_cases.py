"""Many cases in one Kong: each test of a module brings its manifests, and gets a namespace and a host."""

import hashlib
import json

import pytest

from controlplane.cli.manifests import resource_of
from tests.support.objects import HOST
from tests.support.sandbox import manifests as m

NAMESPACE = "case-namespace"  # Stands for the case's own, as HOST does for its host.


def given(*manifests):
    def mark(test):
        test.manifests = manifests
        return pytest.mark.kong(test)

    return mark


def namespace_of(test):
    return "case-" + hashlib.sha256(test.__name__.encode()).hexdigest()[:8]


def resources_of(test):
    namespace = namespace_of(test)
    text = json.dumps(list(m.documents(test.manifests)))
    text = text.replace(HOST, f"{namespace}.test").replace(NAMESPACE, namespace)
    return [resource_of(manifest, namespace) for manifest in json.loads(text)]


class Case:
    def __init__(self, test, kong, built):
        self.kong = kong
        self.namespace = namespace_of(test)
        self.host = f"{self.namespace}.test"
        self._outcomes = built.outcomes

    async def request(self, path="/", host=HOST, **options):
        return await self.kong.request(path, host=host.replace(HOST, self.host), **options)

    async def answer(self, path="/", **options):
        """The name of the backend that was reached, or else the proxy's status code."""
        response = await self.request(path, **options)
        return response.json()["name"] if response.status_code == 200 else response.status_code

    async def seen(self, path="/", **options):
        """The request as the backend got it."""
        return (await self.request(path, **options)).raise_for_status().json()

    async def entity(self, path):
        return (await self.kong.admin.get(path)).raise_for_status().json()

    def problems(self, name, kind="Ingress"):
        outcome = self._outcomes[kind, self.namespace, name]
        return "\n".join(problem.message for problem in outcome.problems)
