"""What the proxies have accepted and refused, fed back into translation."""

from collections.abc import Callable

from controlplane.fleet.member import Config, Member
from controlplane.model.dialect import Dialect
from controlplane.resources.base import Key
from controlplane.runtime.builder import Builder
from controlplane.runtime.track import Track
from controlplane.translate.facts import LastAccepted
from controlplane.translate.view import View


class Faults:
    def __init__(self) -> None:
        self._accepted: dict[Dialect, dict[Key, LastAccepted]] = {}

    def attach(self, builder: Builder, rebuild: Callable[[], None]) -> None:
        self._builder = builder
        self._rebuild = rebuild

    def prime(self, view: View) -> None:
        for key, accepted in self._accepted.get(view.dialect, {}).items():
            view.set_fact(LastAccepted, key, accepted)

    def held(self, member: Member) -> None:
        """Whatever one proxy serves is accepted for its dialect."""
        if member.held is None or not isinstance(track := member.held.series, Track):
            return
        for outcome in track.prove(member.held):
            if not outcome.faults:
                self._set(track.dialect, outcome.resource.key, LastAccepted(outcome.resource))

    def forget(self, key: Key) -> None:
        """The object has been deleted."""
        for dialect in self._accepted:
            self._set(dialect, key, None)

    async def rejected(self, member: Member, config: Config, client: object, error: Exception) -> None:
        pass

    def _set(self, dialect: Dialect, key: Key, accepted: LastAccepted | None) -> None:
        known = self._accepted.setdefault(dialect, {})
        if accepted is None:
            known.pop(key, None)
        else:
            known[key] = accepted
        if translator := self._builder.translators.get(dialect):
            translator.view.set_fact(LastAccepted, key, accepted)
            if translator.view.stale:
                self._rebuild()
