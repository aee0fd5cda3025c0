"""From what a proxy objects to, to the objects at fault. No I/O.

A rejection is about a config that may be out of date by now. Only what is still wanted is blamed: if the
rest is at fault too, the next config will be refused in its turn.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from controlplane.building.config import ConfigVersion
from controlplane.building.conflicts import Claim
from controlplane.building.series import ConfigSeries
from controlplane.model.backends import Upstream
from controlplane.model.routes import Route
from controlplane.model.tls import CaCertificate, Certificate
from controlplane.proxies.driver import MAX_CAUSE, Objections, Served
from controlplane.resources.base import Key
from controlplane.translate.core.marks import mark_of
from controlplane.translate.core.outcome import Outcome, UpstreamRef
from controlplane.translate.core.refusals import filed_under
from controlplane.translate.core.values import PREFIX
from controlplane.translate.translator import Translator


class RefusedVersion(NamedTuple):
    """Of a plugin or policy, which is served as part of other objects."""

    key: Key
    version: str
    cause: str


class RefusedPart(NamedTuple):
    key: Key
    mark: str
    cause: str


class RefusedFallback(NamedTuple):
    """The object's last accepted version is accepted no longer."""

    key: Key


Verdict = RefusedVersion | RefusedPart | RefusedFallback


class Blame:
    """To be used between builds, when the series and the translator agree."""

    def __init__(self, series: ConfigSeries, translator: Translator) -> None:
        self._series = series
        self._translator = translator
        self._outcomes = translator.outcomes

    def of_objections(self, objections: Objections) -> Iterator[Verdict]:
        series, title = self._series, self._translator.view.capabilities.title
        assert series.config
        served = Served(series.dialect, series.config.body, list(series.entities()))
        for subject, detail, what, of_endpoints in objections(served):
            cause = f"{title} rejected {what}: {detail}"
            if isinstance(subject, Key):
                yield from self._of_version(subject, cause)
            elif not isinstance(subject, Upstream):
                yield from self._of_part(subject, cause)
            elif not of_endpoints and (policy := self._policy_of(subject)):
                yield from self._of_version(policy, f"{title} rejected it: {detail}")
            else:
                for ref in self._references[subject]:
                    yield from self._of_part(ref, cause, subject if of_endpoints else None)

    def of_message(
        self, message: str, refused: ConfigVersion, held: ConfigVersion | None
    ) -> Iterator[Verdict]:
        """For a reply that names no entity: what it quotes, else the one object that is new to the proxy."""
        news = {
            key: since
            for key, outcome in self._outcomes.items()
            if (since := self._series.since(key, outcome.version)) and (not held or since > held.number)
            if any(self._parts_of(outcome))
        }
        sent = [self._outcomes[key] for key, since in news.items() if since <= refused.number]
        message = message[:MAX_CAUSE]
        quoted = {part for each in sent for part in self._parts_of(each) if _is_quoted(part, message)}
        if quoted:
            for part in quoted:
                yield from self._of_part(part, message)
        elif held and len(sent) == len(news) == 1:
            yield from self._of_whole(sent[0], message)

    @cached_property
    def _references(self) -> Mapping[Upstream, list[UpstreamRef]]:
        references = defaultdict(list)
        for claim in self._series.conflicts.items():
            if isinstance(claim, UpstreamRef):
                references[self._translator.upstreams[claim]].append(claim)
        return references

    def _policy_of(self, upstream: Upstream) -> Key | None:
        """Translation checks the rest of an upstream, so a policy is at fault wherever there is one."""
        for ref in self._references[upstream]:
            for backend in ref.backends if ref.balancing else ():
                service = self._translator.view.peek(Key("Service", backend.namespace, backend.service))
                name = service.metadata.annotations.get(f"{PREFIX}upstream-policy", "") if service else ""
                if (key := Key("KongUpstreamPolicy", backend.namespace, name.strip())) in self._outcomes:
                    return key
        return None

    def _of_version(self, key: Key, cause: str) -> Iterator[Verdict]:
        if outcome := self._outcomes.get(key):
            yield RefusedFallback(key) if outcome.fallback else RefusedVersion(key, outcome.version, cause)

    def _of_part(self, part: Claim, cause: str, content: object = None) -> Iterator[Verdict]:
        for owner in self._series.conflicts.owners(part):
            outcome = self._outcomes[owner]
            mark = mark_of(content or part, outcome.version)
            yield RefusedFallback(owner) if outcome.fallback else _refused(filed_under(part), mark, cause)

    def _of_whole(self, outcome: Outcome, cause: str) -> Iterator[Verdict]:
        key = outcome.resource.key
        if outcome.fallback:
            yield RefusedFallback(key)
        elif outcome.faults:  # Its placements are no longer those that translation yields.
            for part in self._parts_of(outcome):
                if isinstance(part, Route):
                    yield from self._of_part(part, cause)
        else:
            yield _refused(key, mark_of(outcome.placements), cause)

    def _parts_of(self, outcome: Outcome) -> Iterator[Claim]:
        for placement in outcome.placements:
            yield from placement.entities
            yield from placement.upstreams


def _refused(key: Key, mark: str, cause: str) -> RefusedPart:
    """With its mark, a cause is unique, so the problems that objects have show which refusals still apply."""
    return RefusedPart(key, mark, f"{cause} [{mark}]")


def _is_quoted(part: Claim, message: str) -> bool:
    if isinstance(part, Certificate | CaCertificate):
        return part.name in message
    if not isinstance(part, Route):
        return False
    match = part.match
    patterns = [value for field in (*match.headers, *match.query) if field.regex for value in field.values]
    patterns += [match.path.value] if match.path.type == "regex" else []
    # A shorter text could be there by chance.
    return any(len(pattern) >= 8 and pattern in message for pattern in patterns)
