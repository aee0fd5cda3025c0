"""Reaches the admin API, and turns a failed call into advice and an exit code."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click
import grpc
from grpc import StatusCode

from controlplane.admin.address import Address
from controlplane.admin.relay_protocol import CallFailed
from controlplane.cli.main import PLUGIN_NAME
from controlplane.cli.operator.output import printable

if TYPE_CHECKING:
    from controlplane.cli.operator.kubeconfig import KubeContext

DEFAULT_ADDRESS = "127.0.0.1:10257"
CALL_TIMEOUT = 30.0
CONNECT_TIMEOUT = 5.0
_HEALTH_CHECK = "/grpc.health.v1.Health/Check"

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
To reach one in a cluster, give --kubeconfig, or leave this running in another terminal:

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
_DIRECT: dict[str, dict[str, Any]] = {
    "address": {"type": AddressType(), "help": f"Any replica's admin API, such as {DEFAULT_ADDRESS}."},
    "ca_file": {"type": _FILE, "help": "The CA that signed its certificate. Turns TLS on."},
    "server_name": {"metavar": "NAME", "help": "The name in that certificate, if not the address's."},
    "token": {"metavar": "TOKEN", "help": "A Kubernetes token, as from `kubectl create token`."},
    "cert_file": {"type": _FILE, "help": "A client certificate."},
    "key_file": {"type": _FILE, "help": "Its private key."},
}
_BY_CLUSTER: dict[str, dict[str, Any]] = {
    "kubeconfig": {"type": _FILE, "envvar": None, "help": "In place of $KUBECONFIG or ~/.kube/config."},
    "context": {"metavar": "NAME", "envvar": None, "help": "In place of its current context."},
    "installation": {"metavar": "NS[/NAME]", "help": "Where in that cluster Fleetgate is."},
}
_OPTIONS = _BY_CLUSTER | _DIRECT


class Server:
    """The first of: a given address, a given kubeconfig, the default address, the usual kubeconfig."""

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self._given = {name: value for name in _OPTIONS if (value := parameters.get(name)) is not None}
        self._objects_namespace: str | None = parameters.get("namespace")
        self.address: Address = self._given.get("address") or Address.parse(DEFAULT_ADDRESS)
        self.kubeconfig: Path | None = self._given.get("kubeconfig")
        self.context: str | None = self._given.get("context")

    @property
    def namespace(self) -> str:
        """For objects that are named without one."""
        with self._failing():
            return self._kube_context.namespace if self._kube_context else "default"

    @contextmanager
    def channel(self) -> Iterator[grpc.Channel]:
        with self._failing(), self._relayed(self._kube_context) if self._kube_context else self._open() as it:
            yield it

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            raise self.failure(error) from None

    @functools.cached_property
    def _kube_context(self) -> "KubeContext | None":
        """None where the admin API is called directly."""
        if direct := [name for name in _DIRECT if name in self._given]:
            if self.kubeconfig or self.context:
                name = direct[0]
                winner = f"--{name.replace('_', '-')} or FLEETGATE_{name.upper()}"
                click.echo(f"Warning: {winner} is set, so the kubeconfig is not used.", err=True)
            return None
        files = [str(self.kubeconfig)] if self.kubeconfig else _usual_kubeconfigs()
        command = click.get_current_context(silent=True)
        if not (self._given or (command and command.find_root().info_name == PLUGIN_NAME)):
            if not files or self._answers():
                return None
        elif not files:
            raise click.UsageError("There is no kubeconfig in $KUBECONFIG or ~/.kube. Give --kubeconfig.")
        # The Kubernetes client is slow to import, and a direct call needs none of it.
        from controlplane.cli.operator.kubeconfig import KubeContext

        return KubeContext(files, self.context)

    def _answers(self) -> bool:
        # By a whole call: `kubectl port-forward` may end when a connection is merely opened and dropped.
        with self._open() as channel:
            check: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_HEALTH_CHECK)
            try:
                check(b"", timeout=2 * CONNECT_TIMEOUT)
            except grpc.RpcError as error:
                return not is_unreachable(error)
        return True

    @contextmanager
    def _relayed(self, context: "KubeContext") -> Iterator[grpc.Channel]:
        from controlplane.cli.operator.installation import find
        from controlplane.cli.operator.relayed_channel import RelayedChannel

        likely = [self._objects_namespace or context.namespace, context.namespace]
        with context.client() as api:
            installation = find(api, self._given.get("installation"), likely)
            yield cast(grpc.Channel, RelayedChannel(api, installation, context.name))

    def failure(self, error: grpc.RpcError) -> Failure:
        code, details = code_of(error), printable(cast(grpc.Call, error).details() or "")
        if isinstance(error, CallFailed):
            return Failure(details, _EXIT_CODES.get(code, NO_ANSWER))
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
        ca_file, key_file, cert_file, server_name, token = map(
            self._given.get, ("ca_file", "key_file", "cert_file", "server_name", "token")
        )
        if self.address.is_loopback and not (ca_file or server_name or cert_file):
            return grpc.insecure_channel(target, options)
        if bool(cert_file) != bool(key_file):
            raise click.UsageError("--cert-file and --key-file go together.")
        files = (ca_file, key_file, cert_file)
        credentials = grpc.ssl_channel_credentials(*(file.read_bytes() if file else None for file in files))
        if token:
            bearer = grpc.access_token_call_credentials(token.strip())
            credentials = grpc.composite_channel_credentials(credentials, bearer)
        if server_name:
            options.append(("grpc.ssl_target_name_override", server_name))
        return grpc.secure_channel(target, credentials, options)


def _usual_kubeconfigs() -> list[str]:
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    # Unlike pathlib, these do not raise where there is no home, or none that may be read.
    files = map(os.path.expanduser, listed.split(os.pathsep))
    return [file for file in filter(os.path.isfile, files) if Path(file).stat().st_size]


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
        command(*arguments, server=Server(parameters), **own)

    for name, settings in reversed(_OPTIONS.items()):
        usual: dict[str, Any] = {"envvar": f"FLEETGATE_{name.upper()}", "show_envvar": True}
        click.option(f"--{name.replace('_', '-')}", **usual | settings)(connected)
    return connected
