"""Reaches the admin API, and turns a failed call into advice and an exit code."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import click
import grpc
from grpc import StatusCode

from controlplane.admin.address import Address
from controlplane.cli.operator.output import printable

DEFAULT_ADDRESS = "127.0.0.1:10257"
CALL_TIMEOUT = 30.0
CONNECT_TIMEOUT = 5.0

# Exit codes. 2, for a mistake in the command, is also click's.
NO, MISTAKE, NO_ANSWER, REFUSED = 1, 2, 3, 4

_EXIT_CODES = {
    StatusCode.NOT_FOUND: NO,
    StatusCode.FAILED_PRECONDITION: NO,
    StatusCode.INVALID_ARGUMENT: MISTAKE,
    StatusCode.UNAUTHENTICATED: REFUSED,
    StatusCode.PERMISSION_DENIED: REFUSED,
}

_HOW_TO_REACH = """\
To reach one in a cluster, leave this running in another terminal:

    kubectl port-forward -n NAMESPACE deployment/NAME 10257

Or name another with --address HOST:PORT. One that serves TLS needs --ca-file too."""


class Failure(click.ClickException):
    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.exit_code = exit_code  # type: ignore[misc]


class AddressType(click.ParamType[Address]):
    name = "host:port"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Address:
        try:
            host, port = value if isinstance(value, Address) else Address.parse(value)
        except ValueError as error:
            self.fail(f"{value!r} {error}.")
        return Address(host or "127.0.0.1", port)


_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OPTIONS: dict[str, dict[str, Any]] = {
    "address": {"type": AddressType(), "default": DEFAULT_ADDRESS, "help": "Any replica's admin API."},
    "ca_file": {"type": _FILE, "help": "The CA that signed its certificate. Turns TLS on."},
    "server_name": {"metavar": "NAME", "help": "The name in that certificate, if not the address's."},
    "token": {"metavar": "TOKEN", "help": "A Kubernetes token, as from `kubectl create token`."},
    "cert_file": {"type": _FILE, "help": "A client certificate."},
    "key_file": {"type": _FILE, "help": "Its private key."},
}


@dataclass(frozen=True)
class Server:
    address: Address
    ca_file: Path | None
    server_name: str | None
    token: str | None
    cert_file: Path | None
    key_file: Path | None

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> "Server":
        return cls(**{name: parameters[name] for name in _OPTIONS})

    @contextmanager
    def channel(self) -> Iterator[grpc.Channel]:
        with self._open() as channel:
            try:
                yield channel
            except grpc.RpcError as error:
                raise self.failure(error) from None

    def failure(self, error: grpc.RpcError) -> Failure:
        code, details = code_of(error), printable(cast(grpc.Call, error).details() or "")
        if is_unreachable(error):
            cause = details.rpartition("last error: ")[2]
            cause = "connection refused" if "Connection refused" in cause else cause
            return Failure(f"No Fleetgate answers at {self.address} ({cause}).\n\n{_HOW_TO_REACH}", NO_ANSWER)
        if code is StatusCode.DEADLINE_EXCEEDED:
            return Failure(f"Fleetgate at {self.address} did not answer in time.", NO_ANSWER)
        if code is StatusCode.UNIMPLEMENTED:
            return Failure(
                f"What answers at {self.address} is not a Fleetgate that has this command.", NO_ANSWER
            )
        if code is StatusCode.UNAUTHENTICATED:
            details += " Give one with --token or FLEETGATE_TOKEN."
        return Failure(details, _EXIT_CODES.get(code, NO_ANSWER))

    def _open(self) -> grpc.Channel:
        target = f"dns:///{self.address}"
        options: list[tuple[str, Any]] = [
            ("grpc.max_receive_message_length", -1),
            ("grpc.min_reconnect_backoff_ms", int(CONNECT_TIMEOUT * 1000)),  # Also the time to connect.
            ("grpc.max_reconnect_backoff_ms", 1000),
            ("grpc.enable_http_proxy", not self.address.is_loopback),
        ]
        if self.address.is_loopback and not (self.ca_file or self.server_name or self.cert_file):
            return grpc.insecure_channel(target, options)
        if bool(self.cert_file) != bool(self.key_file):
            raise click.UsageError("--cert-file and --key-file go together.")
        files = (self.ca_file, self.key_file, self.cert_file)
        credentials = grpc.ssl_channel_credentials(*(file.read_bytes() if file else None for file in files))
        if self.token:
            token = grpc.access_token_call_credentials(self.token.strip())
            credentials = grpc.composite_channel_credentials(credentials, token)
        if self.server_name:
            options.append(("grpc.ssl_target_name_override", self.server_name))
        return grpc.secure_channel(target, credentials, options)


def code_of(error: grpc.RpcError) -> StatusCode:
    return cast(grpc.Call, error).code()


def is_unreachable(error: grpc.RpcError) -> bool:
    """gRPC reports a failure to connect with the code that a server may send too, so only the text tells."""
    details = (cast(grpc.Call, error).details() or "").lower()
    ours = details.startswith(
        ("failed to connect", "errors resolving", "dns resolution", "empty address list")
    )
    return code_of(error) is StatusCode.UNAVAILABLE and ours


def with_server(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that say how to connect, and passes them as the argument `server`."""

    @functools.wraps(command)
    def connected(*arguments: Any, **parameters: Any) -> None:
        own = {name: value for name, value in parameters.items() if name not in _OPTIONS}
        command(*arguments, server=Server.of(parameters), **own)

    for name, settings in reversed(_OPTIONS.items()):
        flag, variable = f"--{name.replace('_', '-')}", f"FLEETGATE_{name.upper()}"
        click.option(flag, envvar=variable, show_envvar=True, show_default=True, **settings)(connected)
    return connected
