"""A builder and its record of faults, with a proxy that the test plays."""

import json

from controlplane.building.builder import Builder
from controlplane.fleet.member import Member
from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.proxies.drivers import ASSUMED, DRIVERS
from controlplane.rejections.tracker import RejectionTracker
from controlplane.resources.documents import as_fetched
from controlplane.resources.kinds import BY_NAME, parse
from controlplane.translate.core.options import Options
from dataplane_client.errors import BlamedEntity, ConfigRejected, FieldError
from tests.support.rejections import ingress
from tests.support.sandbox import manifests as m


class Replica:
    def __init__(self, dialect=ASSUMED["kong"], leads=True):
        self.rejections = RejectionTracker(lambda: leads)
        self.builder = Builder(Options(), DRIVERS, self.rejections.prime)
        self.rejections.attach(self.builder)
        self.member = Member(DEFAULT_FLEET, "id", "proxy", "192.0.2.1", dialect=dialect)
        self.apply(m.ingress_class(), *m.backend("web", "192.0.2.10"), ingress("good"))

    @property
    def config(self):
        return self.builder.all_series[DEFAULT_FLEET, self.member.dialect].config

    def apply(self, *manifests):
        for manifest in manifests:
            manifest["metadata"] |= {"uid": "uid"} | (
                {"namespace": manifest["metadata"].get("namespace", "ns")}
                if BY_NAME[manifest["kind"]].namespaced
                else {}
            )
        resources = [as_fetched(parse(BY_NAME[each["kind"]], each)) for each in manifests]
        self.builder.apply({each.key: each for each in resources})
        self.builder.require({(DEFAULT_FLEET, self.member.dialect)})
        for _ in range(3):
            list(self.builder.build())
            self.rejections.review(self.builder.changed)
            self.builder.changed.clear()

    def accept(self):
        self.member.held = self.config.version
        self.rejections.held(self.member)

    async def reject(self, error, config=None, client=None):
        await self.rejections.rejected(self.member, config or self.config, client, error)
        self.apply()

    def naming(self, section, text, field="field"):
        """Kong's reply when it objects to the entities that hold the text."""
        entities = [each for each in json.loads(self.config.body)[section] if text in json.dumps(each)]
        assert entities
        return ConfigRejected(
            "no", [BlamedEntity(section, each["id"], errors=(FieldError(field, "bad"),)) for each in entities]
        )

    def broken(self):
        outcomes = self.builder.translators[self.member.dialect].outcomes
        return {key.name: outcome for key, outcome in outcomes.items() if outcome.faults}
