"""Translation over time with no cluster: objects come and go, and proxies accept or reject them."""

from collections import Counter

from controlplane.building.builder import Builder
from controlplane.cli.manifests import resource_of
from controlplane.model.routes import Route
from controlplane.proxies.drivers import ASSUMED, DRIVERS
from controlplane.resources.base import Key
from controlplane.translate.core.facts import LastAccepted, Rejection
from controlplane.translate.core.options import Options
from tests.support.sandbox import manifests as m


def key(name, kind="Ingress"):
    return Key(kind, "" if kind in ("KongClusterPlugin", "KongVault") else "default", name)


class World:
    def __init__(self, *manifests, dialect=ASSUMED["kong"], **options):
        self._builder = Builder(Options(**options), DRIVERS)
        self._builder.require({("default", dialect)})
        self._dialect = dialect
        self.translator = self._builder.translators[dialect]
        self._writes = Counter()
        self.apply(manifests)

    def apply(self, *manifests):
        """Returns how many steps the build took."""
        changes = {}
        for resource in map(resource_of, m.documents(manifests)):
            self._writes[resource.key] += 1
            fetched = {"loaded_version": str(self._writes[resource.key])}
            changes[resource.key] = resource.model_copy(update=fetched if hasattr(resource, "data") else {})
        self._builder.apply(changes)
        return self._build()

    def delete(self, name, kind):
        self._builder.apply({key(name, kind): None})
        self._build()

    def accept(self):
        for outcome in list(self.translator.outcomes.values()):
            if not outcome.faults:
                self.translator.view.set_fact(
                    LastAccepted, outcome.resource.key, LastAccepted(outcome.resource)
                )
        self._build()
        return self

    def reject(self, name, kind):
        rejection = Rejection(self.outcome(name, kind).version, "the proxy said no")
        self.translator.view.set_fact(Rejection, key(name, kind), rejection)
        self._build()

    def outcome(self, name="web", kind="Ingress"):
        return self.translator.outcomes.get(key(name, kind))

    def problems(self, name="web", kind="Ingress"):
        return "\n".join(f"{each.effect.value}: {each.message}" for each in self.outcome(name, kind).problems)

    def entities(self, type_):
        return [each for each in self.series.entities() if isinstance(each, type_)]

    @property
    def series(self):
        return self._builder.all_series["default", self._dialect]

    @property
    def route(self):
        (route,) = self.entities(Route)
        return route

    @property
    def is_closed(self):
        return self.route.service is None

    def _build(self):
        return sum(1 for _ in self._builder.build())
