"""Reads flags and variables into Settings, and says in one sentence what is wrong with them."""

import csv
import dataclasses
import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from controlplane.admin.address import Address
from controlplane.app.settings.kic_flags import GATES, UNUSED_FLAGS, UNUSED_GATES, Unused
from controlplane.app.settings.settings import Settings
from controlplane.app.settings.syntax import Syntax

PREFIX = "CONTROLLER_"


class BadSettings(Exception):
    pass


class Flag(NamedTuple):
    name: str
    section: str
    syntax: Syntax
    default: str
    help: str
    ours: bool
    secret: bool


class Ignored(NamedTuple):
    setting: str
    reason: str


FLAGS = {
    (name := field.name.replace("_", "-")): Flag(name, **field.metadata)
    for field in dataclasses.fields(Settings)
}


def variable_of(flag: str) -> str:
    return PREFIX + flag.upper().replace("-", "_")


def read_settings(
    arguments: Mapping[str, Sequence[str]], environment: Mapping[str, str]
) -> tuple[Settings, list[Ignored]]:
    """`arguments` has the values of each flag on the command line, which win over its variable."""
    values: dict[str, Any] = {}
    ignored: list[Ignored] = []
    for name, flag in (FLAGS | UNUSED_FLAGS).items():
        if arguments.get(name):
            source, texts = f"--{name}", list(arguments[name])
        elif (variable := variable_of(name)) in environment:
            source, texts = f"{variable} (--{name})", [environment[variable]]
        else:
            continue
        try:
            value = flag.syntax.read(texts)
        except (ValueError, csv.Error) as error:
            if not source.startswith("--") and not texts[0].strip():
                continue  # Charts set empty variables for what is left unset.
            secret = isinstance(flag, Flag) and flag.secret
            shown = "its value" if secret else repr(",".join(texts) if flag.syntax.is_list else texts[-1])
            raise BadSettings(f"{source}: {shown} {error}.") from None
        if isinstance(flag, Unused):
            ignored.append(_unused(source, flag, value))
        else:
            values[name.replace("-", "_")] = value

    settings = Settings(**values)
    ignored += _unused_gates(settings)
    ignored += _misspelt_variables(environment)
    if fault := next(_conflicts(settings, {name for name, value in values.items() if value}), None):
        raise BadSettings(fault)
    return settings, ignored


def _unused(source: str, unused: Unused, value: object) -> Ignored:
    if unused.refused and value:
        raise BadSettings(f"{source} is not supported: {unused.reason}.")
    return Ignored(source, unused.reason)


def _unused_gates(settings: Settings) -> Iterator[Ignored]:
    for name, value in dict(settings.feature_gates).items():
        if name in UNUSED_GATES:
            yield _unused(f"The feature gate {name}", UNUSED_GATES[name], value)
        elif name not in GATES:
            known = ", ".join(sorted(GATES | UNUSED_GATES))
            raise BadSettings(f"--feature-gates: {name!r} is not one of {known}.")


def _misspelt_variables(environment: Mapping[str, str]) -> Iterator[Ignored]:
    """Not an error, since Kubernetes itself sets such variables for a Service named `controller`."""
    known = [variable_of(name) for name in FLAGS | UNUSED_FLAGS]
    for variable in sorted(environment):
        if variable.startswith(PREFIX) and variable not in known:
            close = difflib.get_close_matches(variable, known, n=1, cutoff=0.85)
            yield Ignored(variable, "there is no such flag" + (f"; is it {close[0]}?" if close else ""))


def _conflicts(settings: Settings, fields_given: set[str]) -> Iterator[str]:
    given = {name.replace("_", "-") for name in fields_given}
    for name in FLAGS:
        if {name, f"{name}-file"} <= given:
            yield f"Give --{name} or --{name}-file, not both."
    if len(sources := sorted(given & {"kong-admin-svc", "kong-admin-url", "caddy-admin-svc"})) > 1:
        yield f"Give --{sources[0]} or --{sources[1]}, not both: each says where the proxies are."
    if not (settings.kong_admin_svc or settings.caddy_admin_svc or settings.kong_admin_url):
        yield "Say where the proxies are, with --kong-admin-svc, --caddy-admin-svc or --kong-admin-url."
    if settings.kong_admin_svc and not settings.kong_admin_svc_port_names:
        yield "--kong-admin-svc-port-names is empty, so no proxy could be found."

    for prefix in ("kong-admin-tls-client", "admission-webhook", "admin-tls", "redis-tls-client"):
        cert, key = (given & {f"{prefix}-{part}", f"{prefix}-{part}-file"} for part in ("cert", "key"))
        if bool(cert) != bool(key):
            (present,) = cert or key
            other = present.replace("-cert", "-key") if cert else present.replace("-key", "-cert")
            yield f"--{present} needs --{other} too."

    address = settings.admin_bind_address
    if address and not address.is_loopback and not settings.admin_tls_cert_file:
        yield (
            f"--admin-bind-address {address} is not on loopback, "
            "so it needs --admin-tls-cert-file and --admin-tls-key-file."
        )
    if settings.admin_tls_client_ca_file and not settings.admin_tls_cert_file:
        yield "--admin-tls-client-ca-file needs --admin-tls-cert-file and --admin-tls-key-file."

    yield from _revision_conflicts(settings, given)

    if settings.election_lease_duration <= settings.election_renew_deadline:
        yield "--election-lease-duration must be longer than --election-renew-deadline."
    if settings.election_renew_deadline <= 1.2 * settings.election_retry_period:
        yield "--election-renew-deadline must be longer than 1.2 times --election-retry-period."


def _revision_conflicts(settings: Settings, given: set[str]) -> Iterator[str]:
    for name in sorted(given & {"redis-ca-cert-file", "redis-tls-client-cert-file"}):
        if not (settings.redis_url and settings.redis_url.tls):
            yield f"--{name} needs a --redis-url that begins with rediss."

    low, high = settings.rollout_query_min, settings.rollout_query_max
    parts = [settings.rollout_prometheus_url, settings.rollout_query, low is not None or high is not None]
    if any(parts) and not (all(parts) and settings.rollout_steps):
        yield (
            "A rollout's query needs --rollout-steps, --rollout-prometheus-url, --rollout-query, "
            "and --rollout-query-min or --rollout-query-max."
        )
    if low is not None and high is not None and low > high:
        yield "--rollout-query-min is above --rollout-query-max."
    if settings.rollout_steps and not (settings.kong_admin_svc or settings.caddy_admin_svc):
        hosts = (urlsplit(url).hostname or "" for url in settings.kong_admin_url)
        if any(Address(host, 0).is_loopback for host in hosts):
            yield "--rollout-steps does not work in a sidecar, where each replica has only its own proxy."
