"""How our config differs from what a proxy holds. No I/O."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from controlplane.proxies.kong.render.reading import model_name
from controlplane.release.takeover.inventory import Behaviour, Inventory
from controlplane.resources.base import Key
from controlplane.translate.core.outcome import Outcome


class Difference(NamedTuple):
    change: str  # added, removed, changed or split.
    what: str
    object: str
    detail: str = ""


class Loss(NamedTuple):
    object: Key
    what: str
    cause: str


def differences(held: Inventory, ours: Inventory) -> Iterator[Difference]:
    for name in sorted(held.routes.keys() | ours.routes.keys()):
        key, _ = ours.routes.get(name) or held.routes[name]
        what, owner = f"route {name}", str(key or "")
        if name not in ours.routes:
            yield Difference("removed", what, owner)
        elif name not in held.routes:
            yield Difference("split" if model_name(name) in held.routes else "added", what, owner)
        elif changes := _changes(held.routes[name][1], ours.routes[name][1]):
            yield Difference("changed", what, owner, changes)
    for change, one, other in (("removed", held, ours), ("added", ours, held)):
        yield from (Difference(change, what, str(key)) for what, key in _only_in(one, other))


def losses(
    held: Inventory,
    ours: Inventory,
    outcome_of: Callable[[Key], Outcome | None],
    is_deleted: Callable[[Key], bool],
) -> Iterator[Loss]:
    """What would stop being served although its object is still there.

    A sound object that is served under other route names has merely been edited, or is named differently.
    """
    served = {key for key, _ in ours.routes.values()}
    # Some of a route's paths may be closed, under a name with a suffix.
    closed = {model_name(name) for name, (_, behaviour) in ours.routes.items() if behaviour.is_closed}
    gone = set(_only_in(held, ours))
    for name, (key, behaviour) in held.routes.items():
        if key is None or behaviour.is_closed:
            continue
        outcome = outcome_of(key)
        kept = name in ours.routes and name not in closed
        if not kept and (outcome is None or outcome.faults or key not in served):
            gone.add((f"route {name}", key))
    for what, key in held.others:
        # It may have lost a credential.
        if key.kind == "KongConsumer" and (outcome := outcome_of(key)) and outcome.faults:
            gone.add((what, key))
    for what, key in sorted(gone, key=lambda each: (each[1], each[0])):
        if not is_deleted(key):
            yield Loss(key, what, _cause(outcome_of(key)))


def _only_in(one: Inventory, other: Inventory) -> list[tuple[str, Key]]:
    # Copies of one certificate are merged, and which of them lends its tags is of no account.
    names = {what for what, key in other.others if key.kind == "Secret"}
    return sorted((what, key) for what, key in one.others - other.others if what not in names)


def _changes(before: Behaviour, after: Behaviour) -> str:
    pairs = zip(Behaviour._fields, before, after, strict=True)
    return "; ".join(f"{field}: {_shown(old)} -> {_shown(new)}" for field, old, new in pairs if old != new)


def _shown(value: object) -> str:
    return ",".join(value) or "none" if isinstance(value, tuple) else str(value).lower()


def _cause(outcome: Outcome | None) -> str:
    problems = (outcome.faults or outcome.problems) if outcome else ()
    return "; ".join(problem.message for problem in problems) or "nothing that Fleetgate serves includes it"
