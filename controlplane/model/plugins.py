"""Kong plugins and what they authenticate against."""

from dataclasses import dataclass

from controlplane.model.origin import Origin, Sensitive

OWN_PLUGIN = "fleetgate"
# The bundled plugins that only log, transform or cache. Any other may refuse a request.
HARMLESS_PLUGINS = frozenset(
    (
        *("datadog", "file-log", "http-log", "loggly", "statsd", "syslog", "tcp-log", "udp-log"),
        *("correlation-id", "opentelemetry", "prometheus", "zipkin"),
        *("cors", "grpc-gateway", "grpc-web", "request-transformer", "response-transformer", "proxy-cache"),
    )
)


@dataclass(frozen=True, slots=True)
class Plugin:
    """Part of a route, service or consumer. On its own, as an entity, it is global."""

    name: str
    origin: Origin
    config: Sensitive  # JSON with sorted keys.
    public_config: str  # The same, with what came from Secrets masked.
    protocols: tuple[str, ...] = ()
    enabled: bool = True
    instance_name: str = ""
    consumer: str = ""  # The `Consumer.name` that it is limited to.

    @property
    def is_guard(self) -> bool:
        return self.enabled and self.name not in HARMLESS_PLUGINS


@dataclass(frozen=True, slots=True)
class Credential:
    type: str  # As in the konghq.com/credential label.
    origin: Origin
    fields: Sensitive  # JSON with sorted keys, in Kong's field names.


@dataclass(frozen=True, slots=True)
class Consumer:
    name: str  # See `consumer_name`.
    origin: Origin
    username: str = ""
    custom_id: str = ""
    credentials: tuple[Credential, ...] = ()
    plugins: tuple[Plugin, ...] = ()


def consumer_name(username: str, custom_id: str) -> str:
    """What a consumer's id is derived from: its username, as in KIC. None gives the name of a custom id."""
    if not username:
        return f"custom_id={custom_id}"
    return f"username={username}" if username.startswith(("custom_id=", "username=")) else username


@dataclass(frozen=True, slots=True)
class Vault:
    name: str  # The prefix.
    origin: Origin
    backend: str
    config: str  # JSON with sorted keys.
    description: str = ""
