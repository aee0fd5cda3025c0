"""What gRPC's stubs need of a channel, for calls that go through the API server.

The user's own credentials go to the API server alone. Fleetgate is sent a short-lived token of one of its two
service accounts, so the right to have that token made is the right to read, or to change.
"""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote

import click
import httpx
from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import MethodOptions
from grpc import StatusCode

from controlplane.admin import relay_protocol as protocol
from controlplane.admin.relay_protocol import CallFailed
from controlplane.cli.operator.installation import API_TIMEOUT, Installation, ask, refusal, unreachable

TOKEN_SECONDS = 600  # The least that an API server gives.
# Ready replicas first, since an unready one may be on a dead node. But if none is ready, any can say why.
ATTEMPTS = (True, True, False, False)
# A stream with a deadline reports progress, so one that is this quiet has lost its replica.
SILENCE = 15.0


class Replies:
    def __init__(self, contents: Generator[bytes, None, None], read: Callable[[bytes], Any]) -> None:
        self._contents, self._read = contents, read

    def __iter__(self) -> Iterator[Any]:
        return map(self._read, self._contents)

    def cancel(self) -> None:
        self._contents.close()


class RelayedChannel:
    def __init__(self, api: httpx.Client, installation: Installation, context: str) -> None:
        self._api, self._installation, self._context = api, installation, context
        self._tokens: dict[str, tuple[str, float]] = {}

    def unary_unary(self, path: str, **codecs: Any) -> Callable[..., Any]:
        def call(request: Any, timeout: float | None = None) -> Any:
            (reply,) = self._replies(path, codecs, request, timeout, streams=False)
            return reply

        return call

    def unary_stream(self, path: str, **codecs: Any) -> Callable[..., Replies]:
        return partial(self._replies, path, codecs, streams=True)

    def _replies(
        self, path: str, codecs: Any, request: Any, timeout: float | None = None, *, streams: bool
    ) -> Replies:
        body = protocol.frame(protocol.MESSAGE, codecs["request_serializer"](request))
        return Replies(self._call(path, body, timeout, streams), codecs["response_deserializer"])

    def _call(
        self, path: str, body: bytes, timeout: float | None, streams: bool
    ) -> Generator[bytes, None, None]:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        late = CallFailed(
            StatusCode.DEADLINE_EXCEEDED, f"Fleetgate {self._installation} did not answer in time."
        )
        patience = max(min(timeout, SILENCE), 0.001) if streams and timeout is not None else timeout
        try:
            with closing(self._send(path, body, httpx.Timeout(API_TIMEOUT, read=patience))) as response:
                for sort, content in protocol.frames(response.iter_bytes()):
                    if sort == protocol.ENDING:
                        code, message = protocol.read_ending(content)
                        if code is StatusCode.OK:
                            return
                        raise CallFailed(code, message)
                    yield content
                    if streams and time.monotonic() > deadline:
                        raise late
        except httpx.HTTPError as error:
            raise (late if time.monotonic() >= deadline else unreachable(self._api, error)) from None
        raise CallFailed(StatusCode.UNAVAILABLE, f"Fleetgate {self._installation} broke off its answer.")

    def _send(self, path: str, body: bytes, timeout: httpx.Timeout) -> httpx.Response:
        changes = _changes(path)
        headers = {
            "Content-Type": protocol.CONTENT_TYPE,
            protocol.TOKEN_HEADER: self._token("operator" if changes else "viewer"),
            protocol.USER_HEADER: quote(self._user),
        }
        if changes:
            click.echo(f"Fleetgate {self._installation}, in the context {self._context}:", err=True)
        for ready_only in ATTEMPTS:
            url = self._installation.proxy_path(ready_only=ready_only) + path
            request = self._api.build_request("POST", url, content=body, headers=headers, timeout=timeout)
            response = self._api.send(request, stream=True)
            if response.is_success:
                return response
            response.read()
            failure = refusal(response)
            # A change is sent again only if it cannot have arrived.
            is_unsent = any(words in failure.details() for words in ("no endpoints available", "dial tcp"))
            if response.status_code != 503 or (changes and not is_unsent):
                break
        if response.status_code == 404 and "json" not in response.headers.get("Content-Type", ""):
            raise CallFailed(StatusCode.UNIMPLEMENTED, f"Fleetgate {self._installation} lacks this command.")
        raise failure

    @cached_property
    def _user(self) -> str:
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        reply = ask(self._api, "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", json=review)
        return str(reply["status"]["userInfo"]["username"])

    def _token(self, role: str) -> str:
        if role not in self._tokens or time.time() > self._tokens[role][1]:
            spec = {"audiences": [protocol.audience_for(self._user)], "expirationSeconds": TOKEN_SECONDS}
            try:
                reply = ask(self._api, "POST", self._installation.token_path(role), json={"spec": spec})
            except CallFailed as error:
                if error.code() is not StatusCode.PERMISSION_DENIED:
                    raise
                namespace, name = self._installation
                needs = f"This needs the Role {name}-{role} in the namespace {namespace}."
                raise CallFailed(error.code(), f"{needs} {error.details()}") from None
            self._tokens[role] = reply["status"]["token"], time.time() + TOKEN_SECONDS / 2
        return self._tokens[role][0]


def _changes(path: str) -> bool:
    method = descriptor_pool.Default().FindMethodByName(path[1:].replace("/", "."))
    return bool(method.GetOptions().idempotency_level != MethodOptions.NO_SIDE_EFFECTS)
