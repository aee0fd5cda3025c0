"""What every method of the admin API shares: who is calling, who answers, and how a refusal is sent.

A service is an object with a `descriptor` and, for each method, a coroutine (or for a stream an async
generator) named in snake case that takes the request alone and raises `Refusal`.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import grpc
import structlog
from google.protobuf import text_format
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.descriptor_pb2 import MethodOptions
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from prometheus_client import Counter
from pydantic.alias_generators import to_snake

log = structlog.get_logger()

CALLS = Counter("fleetgate_admin_calls", "Calls to the admin API that have ended.", ["method", "code"])
LEADER_CHECK_INTERVAL = 0.25
# Who asked, within a method that changes something.
CALLER = ContextVar[str]("caller")

Context = grpc.aio.ServicerContext[Message, Message]
Replies = AsyncGenerator[Message, None]


class Refusal(Exception):
    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class Service(Protocol):
    descriptor: ClassVar[ServiceDescriptor]


@dataclass(frozen=True)
class Method:
    descriptor: MethodDescriptor
    implementation: Callable[[Message], Any]

    @property
    def name(self) -> str:
        return str(self.descriptor.name)

    @property
    def path(self) -> str:
        return f"/{self.descriptor.containing_service.full_name}/{self.name}"

    @property
    def changes(self) -> bool:
        """True unless the proto says otherwise, so that a new method starts out guarded."""
        return bool(self.descriptor.GetOptions().idempotency_level != MethodOptions.NO_SIDE_EFFECTS)

    async def answer(self, request: Message, caller: str) -> Replies:
        if self.changes:
            CALLER.set(caller)
            asked = text_format.MessageToString(request, as_one_line=True)
            log.info("Change requested", method=self.name, caller=caller, request=asked)
        if self.descriptor.server_streaming:
            async with aclosing(self.implementation(request)) as replies:
                async for reply in replies:
                    yield reply
        else:
            yield await self.implementation(request)


def methods_of(service: Service) -> list[Method]:
    return [Method(each, getattr(service, to_snake(each.name))) for each in service.descriptor.methods]


@dataclass(frozen=True)
class Door:
    """One listener's way with calls."""

    admit: Callable[[Method, Context], Awaitable[str]]  # Names the caller, or refuses.
    answer: Callable[[Method, Message, str], Replies]
    leadership: Callable[[], object]  # A call ends when this changes, as its answers would be stale.

    def handlers(self, services: Iterable[Service]) -> list[grpc.GenericRpcHandler]:
        return [
            grpc.method_handlers_generic_handler(
                service.descriptor.full_name,
                {method.name: self._handler(method) for method in methods_of(service)},
            )
            for service in services
        ]

    async def conduct(
        self, method: Method, work: Awaitable[Message | None], has_left: Callable[[], bool]
    ) -> Message | None:
        """See one call through, and count it. Raises nothing but a `Refusal` that is fit to send."""
        code = grpc.StatusCode.CANCELLED
        try:
            reply = await self._while_leadership_holds(work)
            code = grpc.StatusCode.OK
            return reply
        except Refusal as refusal:
            code, message = refusal.code, str(refusal)
        except Exception:
            if has_left():
                return None  # A write to a caller that has left.
            log.exception("Admin call failed", method=method.name)
            # gRPC would send the exception's text, which nobody has checked for Secret values.
            code, message = grpc.StatusCode.INTERNAL, "Fleetgate failed to answer. Its log says why."
        finally:
            CALLS.labels(method.name, code.name).inc()
        raise Refusal(code, message[:2000])

    def _handler(self, method: Method) -> "grpc.RpcMethodHandler[Any, Any]":
        async def handle(request: Message, context: Context) -> Message | None:
            work = self._serve(method, request, context)
            try:
                return await self.conduct(method, work, lambda: context.done() or context.cancelled())
            except Refusal as refusal:
                await context.abort(refusal.code, str(refusal))

        streams = method.descriptor.server_streaming
        wrap = grpc.unary_stream_rpc_method_handler if streams else grpc.unary_unary_rpc_method_handler
        return wrap(
            handle,
            GetMessageClass(method.descriptor.input_type).FromString,
            GetMessageClass(method.descriptor.output_type).SerializeToString,
        )

    async def _serve(self, method: Method, request: Message, context: Context) -> Message | None:
        caller = await self.admit(method, context)
        async with aclosing(self.answer(method, request, caller)) as replies:
            async for reply in replies:
                if not method.descriptor.server_streaming:
                    return reply
                # This waits while the reader's window is full, so nothing piles up behind a slow one.
                await context.write(reply)
        return None

    async def _while_leadership_holds(self, work: Awaitable[Message | None]) -> Message | None:
        at_start, task = self.leadership(), asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=LEADER_CHECK_INTERVAL))[0]:
                if self.leadership() != at_start:
                    raise Refusal(grpc.StatusCode.UNAVAILABLE, "The leader has changed. Call again.")
            return task.result()
        finally:
            task.cancel()


def header(context: Context, name: str) -> str:
    value = next((value for key, value in context.invocation_metadata() or () if key == name), "")
    return value.decode(errors="replace") if isinstance(value, bytes) else value
