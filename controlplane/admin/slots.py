"""Limits calls at once by their sort, so that watchers and readers can never lock out a rollback."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import grpc

from controlplane.admin.calls import Context, Service, methods_of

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
        if self._taken[sort] >= LIMITS[sort]:
            return _refusing(f"There are {LIMITS[sort]} {sort} under way, which is the limit. Call again.")
        # gRPC gives each call a task, which ends with it.
        task = asyncio.current_task()
        assert task is not None
        self._taken[sort] += 1
        task.add_done_callback(lambda _: self._taken.subtract([sort]))
        return handler


def _refusing(message: str) -> Any:
    async def refuse(_requests: object, context: Context) -> None:
        await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, message)

    # As a stream it answers a method of any shape, and waits for no request.
    return grpc.stream_stream_rpc_method_handler(refuse)
