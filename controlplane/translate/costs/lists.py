"""The length of an object's lists, which is checked before anything reads them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from controlplane.resources.base import Resource
from controlplane.translate.core.values import PREFIX, quoted
from controlplane.translate.costs.limits import Limits

R = TypeVar("R", bound=Resource)
Field = tuple[str, ...]

_HEADERS = PREFIX + "headers."
_LISTS = tuple(
    PREFIX + name
    for name in ("plugins", "methods", "protocols", "snis", "host-aliases", "headers.", "ca-certificates-")
)
_NO_LISTS = (str, int, dict)  # A plugin's config has limits of its own.
_KEPT = 16


def list_excess(limits: Limits, resource: Resource) -> str | None:
    """A field's items are counted over the whole object, so that lists of lists are bounded too."""
    for name, count in _long_annotations(limits, resource):
        return limits.excess("list_items", count, f"annotation {quoted(name)} has {{}} items")
    for field, count in _long_fields(limits, resource):
        return limits.excess("list_items", count, f"{'.'.join(map(to_camel, field))} has {{}} items")
    return None


def shortened(limits: Limits, resource: R) -> R:
    """With only the start of each long list. It is ours if the object is, and matches no other request."""
    annotations = dict(resource.metadata.annotations)
    for long, _ in _long_annotations(limits, resource):
        names = [name for name in annotations if _list_of(name) == long]
        for position, name in enumerate(names):
            separator, text = _separator(resource, name), annotations.pop(name)
            if position < _KEPT:
                annotations[name] = separator.join(text.split(separator, _KEPT)[:_KEPT])
    resource = resource.with_metadata(annotations=annotations)
    while found := next(_long_fields(limits, resource), None):
        resource = _cut(resource, found[0], [min(_KEPT, limits.list_items)])
    return resource


def _long_annotations(limits: Limits, resource: Resource) -> Iterator[tuple[str, int]]:
    annotations = resource.metadata.annotations
    if sum(map(len, annotations.values())) + len(annotations) <= limits.list_items:
        return
    counts = Counter[str]()
    for name, text in annotations.items():
        if name.startswith(_LISTS):
            counts[_list_of(name)] += text.count(_separator(resource, name)) + 1
    yield from (each for each in sorted(counts.items()) if each[1] > limits.list_items)


def _list_of(annotation: str) -> str:
    return _HEADERS + "*" if annotation.startswith(_HEADERS) else annotation


def _separator(resource: Resource, annotation: str) -> str:
    chosen = resource.metadata.annotations.get(PREFIX + "headers-separator")
    return chosen if chosen and annotation.startswith(_HEADERS) else ","


def _long_fields(limits: Limits, resource: Resource) -> Iterator[tuple[Field, int]]:
    """Nothing is looked at below a list that is too long."""
    # An item takes two characters or more, so most objects are too short to need the walk.
    if len(resource.model_dump_json(exclude={"metadata"})) <= 2 * limits.list_items:
        return
    # Each path of an Ingress is a route, and they have a limit of their own.
    skipped = ("key", "metadata", "rules") if resource.key.kind == "Ingress" else ("key", "metadata")
    waiting: list[tuple[Field, Sequence[BaseModel]]] = [((), [resource])]
    while waiting:
        field, models = waiting.pop()
        found: dict[str, list[Any]] = {}
        for model in models:
            for name, value in model.__dict__.items():
                if value and not isinstance(value, _NO_LISTS) and name not in skipped:
                    found.setdefault(name, []).extend(value if isinstance(value, tuple) else (value,))
        for name, values in found.items():
            if len(values) > limits.list_items:
                yield (*field, name), len(values)
            elif isinstance(values[0], BaseModel):
                waiting.append(((*field, name), values))


def _cut(value: Any, field: Field, left: list[int]) -> Any:
    """Keep the first `left[0]` items of the field, over all the places where it is."""
    if not field:
        kept = value[: left[0]]
        left[0] -= len(kept)
        return kept
    if isinstance(value, tuple):
        return tuple(_cut(each, field, left) for each in value)
    if inner := getattr(value, field[0], None):
        return value.model_copy(update={field[0]: _cut(inner, field[1:], left)})
    return value
