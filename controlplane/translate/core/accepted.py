"""For an object that is served as part of others, such as a plugin: which version of it they get."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from controlplane.resources.base import Key, Resource
from controlplane.translate.backends.secrets import absence
from controlplane.translate.core.facts import LastAccepted, Rejection, Withheld
from controlplane.translate.core.outcome import Invalid
from controlplane.translate.core.view import View
from controlplane.translate.costs.lists import list_excess

R = TypeVar("R", bound=Resource)
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Part(Generic[T]):
    """With both a value and a fault, the value is that of the last accepted version."""

    version: str
    value: T | None
    fault: str = ""


def accepted_part(view: View, model: type[R], key: Key, build: Callable[[View, R], Part[T]]) -> Part[T]:
    """A revocation needs no case of its own: what is gone is gone for the last accepted version too."""
    resource = view.peek(key)
    if isinstance(resource, model):
        current = _unless_rejected(view, key, build(view, resource))
    else:
        current = Part("", None, absence(view, key))
    if not current.fault or resource is None:
        return current
    accepted = view.fact(LastAccepted, key)
    if (
        accepted
        and isinstance(accepted.resource, model)
        and accepted.resource.metadata.uid == resource.metadata.uid
    ):
        earlier = _unless_rejected(view, key, build(view, accepted.resource))
        if not earlier.fault:
            return Part(earlier.version, earlier.value, current.fault)
    return current


def check_lists(view: View, resource: Resource) -> None:
    """For a `build` to call first. Raises `Invalid`."""
    if cause := list_excess(view.options.limits, resource):
        raise Invalid(cause)


def _unless_rejected(view: View, key: Key, part: Part[T]) -> Part[T]:
    for refusal in (view.fact(Rejection, key), view.fact(Withheld, key)):
        if refusal and refusal.version == part.version:
            return Part(part.version, None, refusal.cause)
    return part
