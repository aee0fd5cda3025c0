"""How a standby passes a call on to the leader. Both sides trust whoever may write Leases, and nobody else.

- The standby knows the leader by the certificate that the leader put on the election's Lease.
- The leader knows a standby by a token whose digest it finds on a second Lease, `<election id>-peer`.
  A standby writes it there when the leader first turns it away. That is the only write a standby makes.

So nothing needs configuring, reading Leases gives no access, and no Kubernetes credential is sent to an
address that was read from a Lease. Each leader gets another token, so a false one learns nothing of use.
"""

import asyncio
import hashlib
import hmac
import secrets
from collections import deque

import grpc
import structlog
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode

from controlplane.admin.calls import Context, Method, Refusal, Replies, header
from controlplane.admin.peer_identity import SERVER_NAME, Advertisement
from controlplane.kube.client import Api, ApiError, ApiUnreachable

log = structlog.get_logger()

TOKEN, CALLER = "fleetgate-peer-token", "fleetgate-caller-bin"
KNOWN_PEERS = 64
# Standbys share the one Lease, and may overwrite each other before the leader has looked.
INTRODUCTIONS = 4
# However many strangers call, the leader reads that Lease no more often than this.
READ_INTERVAL = 0.1
CONNECT_TIMEOUT = 5.0


class Introductions:
    def __init__(self, api: Api, namespace: str, election_id: str) -> None:
        self._api = api
        self._name = f"{election_id}-peer"
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._known = deque[str](maxlen=KNOWN_PEERS)
        self._reading = asyncio.Lock()
        self._last_read = float("-inf")

    async def introduce(self, token: str) -> None:
        lease = {"metadata": {"name": self._name}, "spec": {"holderIdentity": _digest(token)}}
        try:
            try:
                await self._api.request("PATCH", f"{self._collection}/{self._name}", body=lease)
            except ApiError as error:
                if error.status != 404:
                    raise
                await self._api.request("POST", self._collection, body=lease)
        except (ApiError, ApiUnreachable) as error:
            if not (isinstance(error, ApiError) and error.status == 409):
                message = f"This standby cannot make itself known to the leader: {error}."
                raise Refusal(StatusCode.UNAVAILABLE, message) from None

    async def admit(self, method: Method, context: Context) -> str:
        """The standby has checked the caller's rights, and says who it is."""
        token = header(context, TOKEN)
        if token and _digest(token) not in self._known:
            await self._read()
        if not token or _digest(token) not in self._known:
            raise Refusal(StatusCode.UNAUTHENTICATED, "This port is for Fleetgate's own replicas.")
        return header(context, CALLER)

    async def _read(self) -> None:
        loop = asyncio.get_running_loop()
        asked = loop.time()
        async with self._reading:
            if self._last_read > asked:
                return
            await asyncio.sleep(max(0, self._last_read + READ_INTERVAL - loop.time()))
            self._last_read = loop.time()
            try:
                lease = await self._api.request("GET", f"{self._collection}/{self._name}")
            except (ApiError, ApiUnreachable) as error:
                if isinstance(error, ApiError) and error.status == 404:
                    return
                log.warning("Cannot check a standby", cause=str(error))
                raise Refusal(StatusCode.UNAVAILABLE, "The leader cannot reach the API server.") from None
            digest = lease.get("spec", {}).get("holderIdentity")
            if digest and digest not in self._known:
                self._known.append(digest)


class Forwarder:
    def __init__(self, introductions: Introductions) -> None:
        self._introductions = introductions
        self._secret = secrets.token_bytes(32)

    async def forward(
        self, leader: str, advertised: str, method: Method, request: Message, caller: str
    ) -> Replies:
        pod = leader.rpartition("_")[0] or leader
        try:
            target = Advertisement.parse(advertised)
        except ValueError:
            message = f"The Lease does not say where the leader is in a form we know. Call {pod} itself."
            raise Refusal(StatusCode.UNAVAILABLE, message) from None
        token = hmac.new(self._secret, target.certificate, hashlib.sha256).hexdigest()

        # Calls are rare, so each has a connection of its own and there is no stale one to notice.
        async with _channel(target) as channel:
            # On the wire, a unary method is a stream of one.
            call = channel.unary_stream(
                method.path,
                type(request).SerializeToString,
                GetMessageClass(method.descriptor.output_type).FromString,
            )
            for attempts_left in reversed(range(INTRODUCTIONS + 1)):
                try:
                    async for reply in call(request, metadata=((TOKEN, token), (CALLER, caller.encode()))):
                        yield reply
                    return
                except grpc.aio.AioRpcError as error:
                    code, details = error.code(), error.details() or ""
                if code is StatusCode.UNAUTHENTICATED and attempts_left:
                    await self._introductions.introduce(token)
                elif code in (StatusCode.UNAVAILABLE, StatusCode.UNAUTHENTICATED, StatusCode.CANCELLED):
                    message = (
                        f"This standby got no answer from the leader, {pod} at {target.address}: {details}"
                    )
                    raise Refusal(StatusCode.UNAVAILABLE, message)
                else:
                    raise Refusal(code, details)


def _channel(target: Advertisement) -> grpc.aio.Channel:
    return grpc.aio.secure_channel(
        f"dns:///{target.address}",
        grpc.ssl_channel_credentials(target.certificate_pem),
        options=[
            ("grpc.ssl_target_name_override", SERVER_NAME),
            ("grpc.enable_http_proxy", False),
            ("grpc.max_receive_message_length", -1),
            ("grpc.min_reconnect_backoff_ms", int(CONNECT_TIMEOUT * 1000)),  # Also the time to connect.
            ("grpc.use_local_subchannel_pool", True),
        ],
    )


def _digest(token: str) -> str:
    return "sha256:" + hashlib.sha256(token.encode()).hexdigest()
