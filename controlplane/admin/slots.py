"""Limits calls at once by their sort, so that watchers and readers can never lock out a rollback."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from controlplane.admin.calls import Context, Method, Refusal, Service, methods_of

STREAMS, READS, CHANGES = "streams", "reads", "changes"
LIMITS = {STREAMS: 256, READS: 128, CHANGES: 32}


class Slots(grpc.aio.ServerInterceptor):
    """gRPC's own limit is one for all methods. This one covers its health and reflection services too."""

    def __init__(self, services: Iterable[Service]) -> None:
        self._changing = {each.path for service in services for each in methods_of(service) if each.changes}
        self._taken = Counter[str]()

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        if (handler := await continuation(handler_call_details)) is None:
            return None
        is_change = handler_call_details.method in self._changing
        sort = CHANGES if is_change else STREAMS if handler.response_streaming else READS
        try:
            self._take(sort)
        except Refusal as refusal:
            return _refusing(str(refusal))
        # gRPC gives each call a task, which ends with it.
        task = asyncio.current_task()
        assert task is not None
        task.add_done_callback(lambda _: self._taken.subtract([sort]))
        return handler

    @contextmanager
    def holding(self, method: Method) -> Iterator[None]:
        """For a call that does not come by gRPC's server."""
        sort = CHANGES if method.changes else STREAMS if method.descriptor.server_streaming else READS
        self._take(sort)
        try:
            yield
        finally:
            self._taken[sort] -= 1

    def _take(self, sort: str) -> None:
        if self._taken[sort] >= LIMITS[sort]:
            message = f"There are {LIMITS[sort]} {sort} under way, which is the limit. Call again."
            raise Refusal(grpc.StatusCode.RESOURCE_EXHAUSTED, message)
        self._taken[sort] += 1


def _refusing(message: str) -> Any:
    async def refuse(_requests: object, context: Context) -> None:
        await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, message)

    # As a stream it answers a method of any shape, and waits for no request.
    return grpc.stream_stream_rpc_method_handler(refuse)
