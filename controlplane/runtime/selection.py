"""Which configs the proxies are given. Unless something holds changes back, those of the newest objects."""

from collections.abc import Sequence, Set

from controlplane.fleet.member import Member
from controlplane.resources.base import Key
from controlplane.runtime.builder import Builder, TrackId
from controlplane.translate.reports import Condition


class Selection:
    def __init__(self, newest: Builder) -> None:
        self.newest = newest

    @property
    def serving(self) -> Builder:
        """Of what a proxy that joined now would get."""
        return self.newest

    @property
    def builders(self) -> Sequence[Builder]:
        return (self.newest,)

    @property
    def is_current(self) -> bool:
        """Whether it has heard of all that an earlier leader decided."""
        return True

    @property
    def is_built(self) -> bool:
        return True

    def builder_for(self, member: Member) -> Builder | None:
        """None while it is to be left alone."""
        return self.newest

    def held_back(self, key: Key) -> Condition | None:
        return None

    def leadership_changed(self) -> None:
        pass

    async def follow(self, changed: Set[Key], required: Set[TrackId]) -> set[Key]:
        """Called after each build of the newest objects. Returns those whose status it has affected."""
        return set()
