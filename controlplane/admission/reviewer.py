"""Judges one proposed object against the cluster, with the code that would translate it."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any

from controlplane.admission.findings import Findings, findings_of
from controlplane.admission.overlay import ProposedCluster
from controlplane.admission.schemas import Schemas
from controlplane.engine.engine import Engine
from controlplane.kube.client import Api
from controlplane.kube.discovery import collection_path
from controlplane.model.dialect import Dialect
from controlplane.model.entity import Entity
from controlplane.model.fleets import EVERY_FLEET
from controlplane.resources.base import Key, Resource, Unreadable
from controlplane.resources.core import Secret
from controlplane.resources.documents import as_fetched
from controlplane.resources.kinds import BY_NAME, parse
from controlplane.resources.kong import KongClusterPlugin, KongConsumer, KongPlugin, PluginResource
from controlplane.translate.core.outcome import Invalid, Outcome
from controlplane.translate.core.view import Call, Index, NotYetKnown, Raised, View
from controlplane.translate.judge import TRANSLATORS, judge
from controlplane.translate.kong_crds.credentials import TYPE_LABEL, read_credential
from controlplane.translate.kong_crds.plugin_objects import usable_plugin
from controlplane.translate.translator import Translator
from controlplane.util.tasks import exhaust

# Later than any real object's creation.
YOUNGEST = "9999"
MAX_SECRET_USERS = 20


class Reviewer:
    def __init__(self, engine: Engine, api: Api, schemas: Schemas) -> None:
        self._engine, self._api, self._schemas = engine, api, schemas

    async def review(self, proposed: Resource, stored: Resource | None) -> Findings:
        """An error that the stored version has too is only a warning, so that it blocks no other edit."""
        key, scope = proposed.key, self._engine.scope
        if key.kind not in TRANSLATORS or key.kind in scope.unwatched_kinds:
            return Findings()
        if key.namespace and not scope.has_namespace(key.namespace):
            return Findings()
        if not self._engine.role.synced.is_set():
            return Findings(warnings=["it is not checked, since Fleetgate is still starting"])
        findings = await self._with_users(proposed)
        if findings.errors and stored:
            findings.excuse((await self._with_users(stored)).errors)
        return findings

    async def _with_users(self, resource: Resource) -> Findings:
        if isinstance(resource, Unreadable):
            return Findings([f"it cannot be read: {resource.cause}"])
        resource = as_fetched(resource)
        findings = await self._judge(resource, {})
        for user in self._users_of(resource)[:MAX_SECRET_USERS] if isinstance(resource, Secret) else ():
            errors = (await self._judge(user, {resource.key: resource})).errors
            new = [each for each in errors if not any(own in each for own in findings.errors)]
            old = (await self._judge(user, {})).errors if new else []
            findings.add(Findings([each for each in new if each not in old]), f"{user.key}: ")
        return findings

    def _users_of(self, secret: Secret) -> list[Resource]:
        keys = {
            key
            for translator in self._engine.builder.translators.values()
            for index in _SECRET_USERS
            for key in translator.view.keys(index, secret.key)
        }
        return list(filter(None, map(self._engine.store.objects.get, sorted(keys))))

    async def _judge(self, subject: Resource, changed: Mapping[Key, Resource]) -> Findings:
        """It is refused only if no dialect that would serve it can, since each is judged apart."""
        # As the youngest it loses every contest, so that an edit cannot take another object's name or key.
        subject = subject.with_metadata(creation_timestamp=YOUNGEST)
        translators = self._engine.builder.translators.values()
        refusals, fetched = [], dict[Key, Resource | None]()
        for live in sorted(translators, key=lambda each: not each.view.capabilities.runs_plugins):
            dialect = live.view.dialect
            view, outcome = await self._translate(live, subject, changed, fetched)
            if outcome is None or not self._is_served_in(dialect, outcome):
                findings = _credential_findings(view, subject)
                if not findings.errors:
                    continue
            else:
                findings = findings_of(outcome, view)
                findings.warnings += filter(None, [live.crowds.warning_for(outcome)])
                if not findings.errors:
                    findings.add(await self._schemas.check(subject.key, _entities(view, outcome), dialect))
            if not findings.errors:
                return findings
            refusals.append(findings)
        return next(iter(refusals), Findings())

    async def _translate(
        self,
        live: Translator,
        subject: Resource,
        changed: Mapping[Key, Resource],
        fetched: dict[Key, Resource | None],
    ) -> tuple[ProposedCluster, Outcome | None]:
        """The store has the content of a Secret only once something uses it, so others are fetched here."""
        objects = ChainMap[Key, Resource | None](fetched, self._engine.store.objects)  # type: ignore[arg-type]
        while True:
            view = ProposedCluster(live, objects, {**changed, subject.key: subject})
            results: dict[Call, Outcome | Raised | None] = {}
            view.observe((judge, subject.key), results.__setitem__)
            await exhaust(view.settle())
            (result,) = results.values()
            if not isinstance(result, Raised):
                return view, result
            if result.type is not NotYetKnown:
                raise RuntimeError(f"judging {subject.key} raised {result}")
            fetched[result.args[0]] = await self._fetch(result.args[0])

    async def _fetch(self, key: Key) -> Resource | None:
        kind = BY_NAME[key.kind]
        path = collection_path(kind, kind.versions[0], key.namespace)
        reply = await self._api.request("GET", path, params={"fieldSelector": f"metadata.name={key.name}"})
        return next((as_fetched(parse(kind, manifest)) for manifest in reply["items"]), None)

    def _is_served_in(self, dialect: Dialect, outcome: Outcome) -> bool:
        fleets = {placement.fleet for placement in outcome.placements}
        if not fleets or EVERY_FLEET in fleets or isinstance(outcome.resource, PluginResource):
            return True
        return any(dialect in self._engine.sources.dialects(fleet) for fleet in fleets)


def _entities(view: View, outcome: Outcome) -> set[Entity]:
    if isinstance(outcome.resource, PluginResource):
        plugin = usable_plugin(view, outcome.resource.key).value
        return {plugin} if plugin else set()
    return {entity for placement in outcome.placements[:1] for entity in placement.entities}


def _credential_findings(view: View, subject: Resource) -> Findings:
    """A credential is checked before any consumer names it."""
    if isinstance(subject, Secret) and TYPE_LABEL in subject.metadata.labels:
        try:
            read_credential(view, subject.metadata.namespace, subject.metadata.name)
        except Invalid as error:
            return Findings([str(error)])
    return Findings()


def _config_secrets(_view: View, plugin: PluginResource) -> Iterator[Key]:
    for source in filter(None, (plugin.config_from, *(each.value_from for each in plugin.config_patches))):
        ref = source.secret_key_ref
        yield Key("Secret", plugin.metadata.namespace or ref.namespace, ref.name)


def _credential_secrets(_view: View, consumer: KongConsumer) -> Iterator[Key]:
    return (Key("Secret", consumer.metadata.namespace, name) for name in consumer.credentials)


_SECRET_USERS: tuple[Index[Any], ...] = (
    Index(KongPlugin, _config_secrets),
    Index(KongClusterPlugin, _config_secrets),
    Index(KongConsumer, _credential_secrets),
)
