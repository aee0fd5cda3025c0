"""The listener for calls that the API server relays, by a Service's `proxy` subresource.

The API server shows no certificate there and says nothing of its caller, so any pod could pose as it. Nothing
is therefore taken from the fact that a call has arrived: each one carries a token, which `Guard` checks.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from functools import partial
from urllib.parse import unquote

from aiohttp import web
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode

from controlplane.admin import relay_protocol as protocol
from controlplane.admin.calls import Door, Method, Refusal, Service, methods_of
from controlplane.admin.slots import Slots


class Relay:
    def __init__(
        self, door: Door, admit: Callable[[Method, str, str], Awaitable[str]], services: Sequence[Service]
    ) -> None:
        """`admit` takes the token and the user that it is said to be for, in place of the door's own."""
        self._door, self._admit, self._slots = door, admit, Slots(services)
        methods = (method for service in services for method in methods_of(service))
        self.routes = [web.post(method.path, partial(self._handle, method)) for method in methods]

    async def _handle(self, method: Method, request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": protocol.CONTENT_TYPE})
        code, message = StatusCode.OK, ""
        try:
            await self._door.conduct(
                method,
                self._serve(method, request, response),
                has_left=lambda: request.transport is None or request.transport.is_closing(),
            )
        except Refusal as refusal:
            code, message = refusal.code, str(refusal)
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(protocol.ending(code, message))
        return response

    async def _serve(self, method: Method, request: web.Request, response: web.StreamResponse) -> None:
        # First, so that a stranger holds no slot and has no body read.
        user = unquote(request.headers.get(protocol.USER_HEADER, ""))
        caller = await self._admit(method, request.headers.get(protocol.TOKEN_HEADER, ""), user)
        with self._slots.holding(method):
            asked = await _message(method, request)
            async with aclosing(self._door.answer(method, asked, caller)) as replies:
                async for reply in replies:
                    await response.prepare(request)
                    await response.write(protocol.frame(protocol.MESSAGE, reply.SerializeToString()))


async def _message(method: Method, request: web.Request) -> Message:
    try:
        ((_, content),) = protocol.frames([await request.read()])
        message: Message = GetMessageClass(method.descriptor.input_type).FromString(content)
    except web.HTTPRequestEntityTooLarge:
        raise Refusal(StatusCode.RESOURCE_EXHAUSTED, "The request is too large.") from None
    except (ValueError, DecodeError):
        name = method.descriptor.input_type.name
        raise Refusal(StatusCode.INVALID_ARGUMENT, f"The body is not one {name} in gRPC-Web.") from None
    return message
