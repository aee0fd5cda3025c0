"""What every resource shares.

Models leave out `resourceVersion`, most foreign annotations and (Services aside) `status`, so an update
that touches only those compares equal and causes no translation.
"""

from functools import lru_cache
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator
from pydantic.alias_generators import to_camel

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


class Frozen(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        alias_generator=to_camel,
        populate_by_name=True,
        hide_input_in_errors=True,
        defer_build=True,
    )


class Metadata(Frozen):
    name: str
    namespace: Shared[str] = ""
    uid: str = ""
    generation: int = 0
    creation_timestamp: Shared[str] = ""
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)

    @field_validator("creation_timestamp", mode="before")
    @classmethod
    def _unset_time(cls, value: Any) -> Any:
        return value or ""

    @field_validator("labels", mode="before")
    @classmethod
    def _unset_labels(cls, value: Any) -> Any:
        return value or {}

    @field_validator("annotations", mode="before")
    @classmethod
    def _only_ours(cls, value: Any) -> Any:
        # Besides saving memory, this drops kubectl's copy of a Secret's values.
        if isinstance(value, dict):
            ours = {name: text for name, text in value.items() if str(name).startswith(OUR_ANNOTATIONS)}
            others = ((name, text) for name, text in value.items() if name not in ours)
            return ours | {name: mark for name, text in others if (mark := reduced(str(name), text))}
        return value or {}


class Resource(Frozen):
    """A subclass is named exactly as its kind."""

    metadata: Metadata

    @property
    def key(self) -> Key:
        return Key(type(self).__name__, self.metadata.namespace, self.metadata.name)

    @property
    def seniority(self) -> tuple[str, str, str]:
        """Sorts claimants so that the winner is first: the older, then by namespace and name."""
        return self.metadata.creation_timestamp, self.metadata.namespace, self.metadata.name


class OnDemand(Resource):
    """A kind that is watched as metadata, and whose content is fetched once something refers to it."""

    # The resourceVersion of the content. Empty while only the metadata is held.
    loaded_version: str = ""


class Unreadable(Resource):
    """Stands in for an object that does not fit its model. Lookups treat it as absent."""

    kind: str
    cause: str

    @property
    def key(self) -> Key:
        return Key(self.kind, self.metadata.namespace, self.metadata.name)
