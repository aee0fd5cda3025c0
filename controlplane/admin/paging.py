"""Pages that go on from the last item's sort key, so that changes in between skip and repeat nothing."""

import base64
from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar

import orjson
from grpc import StatusCode

from controlplane.admin.calls import Refusal

DEFAULT_SIZE, MAX_SIZE = 500, 1000

T = TypeVar("T")


class PageRequest(Protocol):
    page_size: int
    page_token: str


def start_of(request: PageRequest) -> tuple[str, ...]:
    """The page holds the items whose sort key is greater than this."""
    if request.page_size < 0:
        raise Refusal(StatusCode.INVALID_ARGUMENT, "page_size is negative.")
    try:
        last = orjson.loads(base64.urlsafe_b64decode(request.page_token)) if request.page_token else []
    except ValueError:
        last = None
    if not isinstance(last, list) or not all(isinstance(part, str) for part in last):
        raise Refusal(StatusCode.INVALID_ARGUMENT, "page_token is not one that this API gave out.")
    return tuple(last)


def size_of(request: PageRequest) -> int:
    return min(request.page_size or DEFAULT_SIZE, MAX_SIZE)


def token_after(last: tuple[str, ...]) -> str:
    return base64.urlsafe_b64encode(orjson.dumps(list(last))).decode()


def page(
    request: PageRequest, items: Iterable[T], key: Callable[[T], tuple[str, ...]]
) -> tuple[list[T], str]:
    start, size = start_of(request), size_of(request)
    rest = sorted((item for item in items if key(item) > start), key=key)
    return rest[:size], token_after(key(rest[size - 1])) if len(rest) > size else ""
