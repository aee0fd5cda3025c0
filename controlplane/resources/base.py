"""What every resource shares.

Models leave out `resourceVersion`, most foreign annotations and (Services aside) `status`, so an update
that touches only those compares equal and causes no translation.
"""

from dataclasses import field, replace
from functools import cached_property, lru_cache
from typing import Annotated, Any, NamedTuple, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter
from pydantic.alias_generators import to_camel
from pydantic.dataclasses import dataclass

from controlplane.resources.foreign import reduced

OUR_ANNOTATIONS = (
    "konghq.com/",
    "fleetgate.io/",
    "ingress.kubernetes.io/",
    "ingressclass.kubernetes.io/",
    "kubernetes.io/ingress.class",
)

# Three bytes of `{},` become a model of 600.
MAX_ITEMS = 100_000

T = TypeVar("T")


def _listed(items: Any) -> Any:
    # As a `max_length` here, this would replace the lower one that a field has of its own.
    if isinstance(items, list) and len(items) > MAX_ITEMS:
        raise ValueError(f"a list may have at most {MAX_ITEMS} items")
    return () if items is None else items  # Go writes an empty list as null.


# One faulty item is enough to name: an error weighs a kilobyte.
Items = Annotated[tuple[T, ...], Field(fail_fast=True), BeforeValidator(_listed)]
# For a hashable part that most objects have alike. Equal ones are then held once.
Shared = Annotated[T, AfterValidator(lru_cache(maxsize=1024)(lambda part: part))]


class Key(NamedTuple):
    """Names one object. Cluster-scoped objects have an empty namespace."""

    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


_READING = ConfigDict(alias_generator=to_camel, populate_by_name=True, hide_input_in_errors=True)


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True) | _READING


def _only_ours(annotations: Any) -> Any:
    # Besides saving memory, this drops kubectl's copy of a Secret's values.
    if isinstance(annotations, dict):
        ours = {name: text for name, text in annotations.items() if str(name).startswith(OUR_ANNOTATIONS)}
        others = ((name, text) for name, text in annotations.items() if name not in ours)
        return ours | {name: mark for name, text in others if (mark := reduced(str(name), text))}
    return annotations or {}


# Every object has one, and a model is four times its size.
@dataclass(frozen=True, slots=True, config=_READING)
class Metadata:
    name: str
    namespace: Shared[str] = ""
    uid: str = ""
    generation: int = 0
    creation_timestamp: Annotated[Shared[str], BeforeValidator(lambda time: time or "")] = ""
    labels: Annotated[dict[str, str], BeforeValidator(lambda labels: labels or {})] = field(
        default_factory=dict
    )
    annotations: Annotated[dict[str, str], BeforeValidator(_only_ours)] = field(default_factory=dict)


read_metadata = TypeAdapter(Metadata).validate_python


class Resource(Frozen):
    """A subclass is named exactly as its kind."""

    metadata: Metadata

    @cached_property
    def key(self) -> Key:
        """One for all that name the object. A copy keeps it, and so must keep the name and namespace."""
        return Key(type(self).__name__, self.metadata.namespace, self.metadata.name)

    @property
    def seniority(self) -> tuple[str, str, str]:
        """Sorts claimants so that the winner is first: the older, then by namespace and name."""
        return self.metadata.creation_timestamp, self.metadata.namespace, self.metadata.name

    def with_metadata(self, **changes: Any) -> Self:
        return self.model_copy(update={"metadata": replace(self.metadata, **changes)})


class OnDemand(Resource):
    """A kind that is watched as metadata, and whose content is fetched once something refers to it."""

    # The resourceVersion of the content. Empty while only the metadata is held.
    loaded_version: str = ""


class Unreadable(Resource):
    """Stands in for an object that does not fit its model. Lookups treat it as absent."""

    kind: str
    cause: str

    @cached_property
    def key(self) -> Key:
        return Key(self.kind, self.metadata.namespace, self.metadata.name)
