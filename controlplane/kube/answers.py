"""What we rely on in the API server's answers. Something in between may answer in its place.

An answer of another shape is a failure to read, and so is retried. It is never "empty".
"""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from controlplane.kube.client import Manifest
from controlplane.kube.errors import ApiUnreachable


class _Shape(BaseModel):
    model_config = ConfigDict(strict=True, alias_generator=to_camel, defer_build=True)


class _Versioned(_Shape):
    resource_version: str


class _Metadata(_Versioned):
    name: str
    namespace: str = ""
    uid: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class Object(_Shape):
    metadata: _Metadata


class _ListMetadata(_Versioned):
    continue_: str | None = Field(None, alias="continue")
    remaining_item_count: int = Field(0, ge=0)


class Page(_Shape):
    metadata: _ListMetadata
    items: list[object] | None  # Each is checked as it is used, so that other tasks get their turns.


class Event(_Shape):
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]
    object: dict[str, object]


class Bookmark(_Shape):
    metadata: _Versioned


class _LeaseSpec(_Shape):
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    lease_transitions: int = 0


class Lease(Object):
    spec: _LeaseSpec = _LeaseSpec()


class ConfigMap(Object):
    data: dict[str, str] | None = None
    binary_data: dict[str, str] | None = None


class _Version(_Shape):
    group_version: str


class _Group(_Shape):
    versions: list[_Version]


class Groups(_Shape):
    groups: list[_Group]


class _Resource(_Shape):
    name: str


class Resources(_Shape):
    resources: list[_Resource] | None


def expect(shape: type[_Shape], answer: Manifest) -> Manifest:
    try:
        shape.model_validate(answer)
    except ValidationError as error:
        # Deeper names may be a Secret's.
        field = ".".join(map(str, error.errors()[0]["loc"][:1]))
        raise ApiUnreachable(f"the answer is not an API server's (see its `{field}`)") from None
    return answer


def items_of(answer: Manifest, shape: type[Object] = Object) -> list[Manifest]:
    return [expect(shape, item) for item in expect(Page, answer)["items"] or ()]
