"""The options of every command that translates files, and the translation that they ask for."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, cast, get_args

import click

from controlplane.app.offline import Build, build
from controlplane.app.settings.flags import FLAGS, BadSettings, read_settings
from controlplane.app.settings.settings import Settings
from controlplane.app.settings.translation import translation_options
from controlplane.cli.manifests import ManifestError, Manifests, read_manifests
from controlplane.model.dialect import Dialect, Router
from controlplane.proxies.drivers import ASSUMED
from controlplane.translate.core.options import Options
from controlplane.translate.costs.limits import Limits
from dataplane_client import live
from dataplane_client.kong import OLDEST_RELEASE

# The flags of `fleetgate run` that translation depends on.
_RUN_FLAGS = (
    "ingress-class",
    "matching",
    "gateway-api-controller-name",
    "gateway-to-reconcile",
    "gateway-fleet-namespaces",
    "publish-service",
    "publish-service-udp",
    "publish-status-address",
    "kong-admin-svc-port-names",
    "secret-label-selector",
    "configmap-label-selector",
    "cluster-domain",
    "combined-services-from-different-httproutes",
    "enable-drain-support",
    "deny-plugins",
    "feature-gates",
    *(f"max-{each.name.replace('_', '-')}" for each in fields(Limits)),
)
_ROUTERS = get_args(Router)
_DIALECT = re.compile(rf"kong(?:-([0-9]+)\.([0-9]+))?(?:-({'|'.join(_ROUTERS)}))?")
# As of Kong 3.9.
_BUNDLED = """
    acl acme ai-prompt-decorator ai-prompt-guard ai-prompt-template ai-proxy ai-request-transformer
    ai-response-transformer aws-lambda azure-functions basic-auth bot-detection correlation-id cors datadog
    file-log grpc-gateway grpc-web hmac-auth http-log ip-restriction jwt key-auth ldap-auth loggly oauth2
    opentelemetry post-function pre-function prometheus proxy-cache rate-limiting redirect
    request-size-limiting request-termination request-transformer response-ratelimiting response-transformer
    session standard-webhooks statsd syslog tcp-log udp-log zipkin
"""


class UnreadableInput(click.ClickException):
    exit_code = 2


@dataclass(frozen=True)
class Offline:
    manifests: Manifests
    options: Options
    dialect: Dialect

    def build(self) -> Build:
        return build(self.manifests.with_namespaces(), self.options, self.dialect)


def offline_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a click command, whose function gets an `Offline` as its first argument."""

    @functools.wraps(function)
    def read(
        filename: tuple[str, ...],
        more: tuple[str, ...],
        namespace: str,
        dialect: str,
        plugins: str,
        **given: Any,
    ) -> None:
        chosen = parse_dialect(dialect, plugins)
        settings = settings_of({name: given.pop(name.replace("-", "_")) for name in _RUN_FLAGS})
        options = translation_options(settings)
        options = replace(options, default_fleet=replace(options.default_fleet, proxy=chosen.proxy))
        manifests = watched_manifests((*filename, *more), namespace, settings)
        function(Offline(manifests, options, chosen), **given)

    decorators = [
        click.option("-f", "--filename", metavar="PATH", multiple=True, required=True,
                     help="A file, a folder, or - for standard input. More may follow."),
        click.argument("more", metavar="[PATH]...", nargs=-1),
        click.option("-n", "--namespace", default="default", show_default=True,
                     help="For objects that name none."),
        click.option("--dialect", default=ASSUMED["kong"].name, show_default=True,
                     help=f"caddy, or kong[-VERSION][-ROUTER] with a router of {', '.join(_ROUTERS)}."),
        click.option("--plugins", metavar="NAME,...", default="",
                     help="What Kong has, as in KONG_PLUGINS: bundled,fleetgate. By default, any but ours."),
        *map(_run_flag, _RUN_FLAGS),
    ]  # fmt: skip
    command: Callable[..., None] = read
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def _run_flag(name: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    flag = FLAGS[name]
    bare: dict[str, Any] = {"is_flag": False, "flag_value": "true"} if flag.default == "false" else {}
    return click.option(f"--{name}", metavar=flag.syntax.metavar, multiple=True, help=flag.help, **bare)


def parse_dialect(name: str, plugins: str = "") -> Dialect:
    if name.lower() == "caddy":
        return ASSUMED["caddy"]
    if not (found := _DIALECT.fullmatch(name.lower())):
        raise click.UsageError(f"--dialect: {name!r} is neither caddy nor like {ASSUMED['kong'].name}.")
    major, minor, router = found.groups()
    installed = set(plugins.replace(",", " ").split())
    dialect = Dialect(
        "kong",
        cast(Router | None, router) or ASSUMED["kong"].router,
        (int(major), int(minor)) if major else ASSUMED["kong"].version,
        frozenset(installed.union(_BUNDLED.split()) if "bundled" in installed else installed) or None,
    )
    if dialect.is_before(*OLDEST_RELEASE):
        raise click.UsageError(
            "--dialect: {!r} is too old: Kong {}.{} or later is needed.".format(name, *OLDEST_RELEASE)
        )
    # The plugin stands aside on any other version.
    is_live = live.PLUGIN in installed and dialect.version == (3, 9)
    return replace(dialect, live_protocol=live.PROTOCOL) if is_live else dialect


def settings_of(arguments: dict[str, tuple[str, ...]]) -> Settings:
    """The environment is not read, so that the same command gives the same answer everywhere."""
    try:
        return read_settings(arguments, {})[0]
    except BadSettings as error:
        raise click.UsageError(str(error)) from None


def watched_manifests(paths: tuple[str, ...], namespace: str, settings: Settings) -> Manifests:
    try:
        manifests = read_manifests(paths, namespace)
    except ManifestError as error:
        raise UnreadableInput(str(error)) from None
    labels = {"Secret": settings.secret_label_selector, "ConfigMap": settings.configmap_label_selector}
    for key, resource in list(manifests.resources.items()):
        if (label := labels.get(key.kind)) and resource.metadata.labels.get(label) != "true":
            del manifests.resources[key]
    return manifests
