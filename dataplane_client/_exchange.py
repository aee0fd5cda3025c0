"""One HTTP/1.1 request and its reply, on a stream."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import h11
import orjson

from dataplane_client._stream import Stream
from dataplane_client.errors import ProxyIncompatible

MAX_REPLY_SIZE = 256 * 1024 * 1024


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[bytes, bytes] = field(repr=False)  # By lower-case name.
    body: bytes = field(repr=False)

    def json(self) -> Any:
        """None if it is not JSON."""
        try:
            return orjson.loads(self.body)
        except orjson.JSONDecodeError:
            return None


class Exchange:
    """Raises h11's errors, which can quote headers and the reply, and EOFError if the reply is cut short."""

    def __init__(
        self, method: str, target: str, headers: Sequence[tuple[str, str]], body: bytes | None
    ) -> None:
        fields = [(name.strip(" \t").encode(), value.strip(" \t").encode()) for name, value in headers]
        if body is not None:
            fields.append((b"Content-Length", b"%d" % len(body)))
        self._http = http = h11.Connection(h11.CLIENT)
        self._head = http.send(h11.Request(method=method, target=target, headers=fields))
        # With a length there is no framing, so the body goes out as it is, uncopied.
        http.send_with_data_passthrough(h11.Data(body or b""))
        http.send(h11.EndOfMessage())
        self._unsent = memoryview(body or b"")

    async def run(self, stream: Stream, *, discard_success: bool) -> Reply:
        await stream.send(memoryview(self._head))
        while not isinstance(head := await self._next_event(stream), h11.Response):
            pass
        discard = discard_success and head.status_code // 100 == 2
        content = bytearray()
        while isinstance(event := await self._next_event(stream, wait=not discard), h11.Data):
            content += event.data
            if len(content) > MAX_REPLY_SIZE:
                raise ProxyIncompatible(f"its reply is longer than {MAX_REPLY_SIZE >> 20} MiB")
        return Reply(head.status_code, dict(head.headers), b"" if discard else bytes(content))

    @property
    def leaves_stream_usable(self) -> bool:
        http = self._http
        is_over = http.our_state is http.their_state is h11.DONE
        return is_over and not self._unsent and http.trailing_data == (b"", False)

    async def _next_event(self, stream: Stream, *, wait: bool = True) -> object:
        """Sends the body meanwhile, until the reply begins."""
        ended = False
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA and wait:
                if self._http.their_state is h11.SEND_RESPONSE:
                    self._unsent = await stream.send(self._unsent)
                data = await stream.receive()
                ended = not data
                self._http.receive_data(data)
        except h11.RemoteProtocolError:
            if ended:
                raise EOFError from None
            raise
        return event
