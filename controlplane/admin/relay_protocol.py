"""What both ends of a call through the API server agree on.

The calls are gRPC-Web, which unlike gRPC passes through whatever stands before an API server: it needs
neither HTTP/2 nor trailers.
"""

import struct
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote

from grpc import RpcError, StatusCode

CONTENT_TYPE = "application/grpc-web+proto"
# The API server removes `Authorization`, so the token has a header of its own.
TOKEN_HEADER, USER_HEADER = "Fleetgate-Token", "Fleetgate-User"

MESSAGE, ENDING = 0, 0x80
_PREFIX = struct.Struct(">BI")
_CODES = {str(code.value[0]): code for code in StatusCode}


class CallFailed(RpcError):
    """Of a call through the API server. To a command it is like gRPC's own."""

    def __init__(self, code: StatusCode, details: str) -> None:
        self._code, self._details = code, details

    def code(self) -> StatusCode:
        return self._code

    def details(self) -> str:
        return self._details


def audience_for(user: str) -> str:
    """No API server takes a token for this audience, and the chart's policy gives it to that user alone."""
    return f"fleetgate.io/user/{user}"


def frame(sort: int, content: bytes) -> bytes:
    return _PREFIX.pack(sort, len(content)) + content


def frames(chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each one's sort and content. One that is cut short is left out."""
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        while len(buffer) >= _PREFIX.size:
            sort, length = _PREFIX.unpack_from(buffer)
            if len(buffer) < (end := _PREFIX.size + length):
                break
            yield sort, bytes(buffer[_PREFIX.size : end])
            del buffer[:end]


def ending(code: StatusCode, message: str) -> bytes:
    return frame(ENDING, f"grpc-status: {code.value[0]}\r\ngrpc-message: {quote(message)}\r\n".encode())


def read_ending(content: bytes) -> tuple[StatusCode, str]:
    lines = (line.partition(":") for line in content.decode(errors="replace").splitlines())
    fields = {name: value.strip() for name, _, value in lines}
    code = _CODES.get(fields.get("grpc-status", ""), StatusCode.UNKNOWN)
    return code, unquote(fields.get("grpc-message", ""))
