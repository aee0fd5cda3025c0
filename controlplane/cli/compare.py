"""`fleetgate compare`"""

import asyncio
import copy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click
from rich.text import Text

from controlplane.admin.comparison import comparison
from controlplane.admin.v1 import fleet_pb2 as pb
from controlplane.admin.v1.fleet_pb2_grpc import FleetServiceStub
from controlplane.app import logs
from controlplane.app.comparison import Objects, Proxy, as_watched, compare, read_cluster, read_proxy
from controlplane.app.settings.settings import Settings
from controlplane.cli import run_command
from controlplane.cli.offline_options import UnreadableInput, parse_dialect, settings_of, watched_manifests
from controlplane.cli.operator.connection import CALL_TIMEOUT, NO, NO_ANSWER, Server, with_server
from controlplane.cli.operator.output import (
    as_json,
    columns,
    count,
    name_of,
    output_option,
    plain,
    printable,
    show,
    show_json,
)
from controlplane.kube.client import ClusterUnavailable
from controlplane.proxies.comparison import Example, UnreadableConfig
from controlplane.proxies.drivers import driver_of
from controlplane.release.takeover.verdict import Verdict
from controlplane.util.bugs import describe_bug
from dataplane_client.errors import ProxyError

HELD = 5
_EXIT_CODES = {
    pb.CompareResponse.VERDICT_SAME: 0,
    pb.CompareResponse.VERDICT_CHANGES: NO,
    pb.CompareResponse.VERDICT_HELD: HELD,
}
_SHOWN_FLAGS = {
    "kong_admin_url": "The Admin API of one Kong that KIC has configured.",
    **dict.fromkeys(("kong_admin_tls_skip_verify", "matching", "ingress_class", "publish_service"), ""),
}


def _run_options() -> Iterator[click.Parameter]:
    for option in map(copy.copy, run_command.OPTIONS):
        assert isinstance(option, click.Option)
        if option.name == "kubeconfig":
            continue  # Every command that connects has that one.
        option.hidden = option.name not in _SHOWN_FLAGS
        option.help = _SHOWN_FLAGS.get(str(option.name)) or option.help
        yield option


@click.command(params=list(_run_options()))
@click.option(
    "-f", "--filename", "paths", metavar="PATH", multiple=True, help="Manifests, in place of a cluster."
)
@click.option("-n", "--namespace", default="default", show_default=True, help="For manifests that name none.")
@click.option(
    "--kong-config", type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A saved config, in place of a running Kong.",
)  # fmt: skip
@click.option("--dialect", metavar="NAME", help="Of the Kong that held it: kong-3.9-traditional_compatible.")
@click.option(
    "--timeout", type=click.FloatRange(0, min_open=True), default=60, show_default=True, metavar="SECONDS",
    help="For reading the cluster.",
)  # fmt: skip
@output_option()
@with_server
def command(
    server: Server,
    paths: tuple[str, ...],
    namespace: str,
    kong_config: Path | None,
    dialect: str | None,
    timeout: float,
    output: str,
    **flags: Any,
) -> None:
    """Show the requests whose answers would change if Fleetgate took over from KIC.

    Give --kubeconfig or -f, with --kong-admin-url or --kong-config, and the flags that `fleetgate run` would
    get. With none of these, or only a kubeconfig, it asks a running Fleetgate.

    Exits with 0 if no answer would change, 1 if some would, 5 if a takeover would be held, and 3 if that
    cannot be found out.
    """
    given = {name.replace("_", "-"): values for name, values in flags.items() if values}
    if not (given or paths or kong_config or dialect):
        with server.channel() as channel:
            reply = FleetServiceStub(channel).Compare(pb.CompareRequest(), timeout=CALL_TIMEOUT)
    else:
        if server.context:
            raise click.UsageError("--context is only for asking a running Fleetgate.")
        if server.kubeconfig:
            given["kubeconfig"] = (str(server.kubeconfig),)
        settings = settings_of(given)
        if bool(paths) == bool(settings.kubeconfig or settings.apiserver_host):
            raise click.UsageError("Give either --kubeconfig or -f. A running shadow is asked with no flags.")
        if bool(kong_config) == ("kong-admin-url" in given) or len(settings.kong_admin_url) != 1:
            raise click.UsageError("Give either one --kong-admin-url or --kong-config.")
        if bool(kong_config) != bool(dialect):
            raise click.UsageError(
                "--kong-config and --dialect go together: a config does not say its router."
            )
        logs.configure("error", "text")
        try:
            saved = _saved(kong_config, dialect) if kong_config and dialect else None
            manifests = watched_manifests(paths, namespace, settings) if paths else None
            objects = as_watched(manifests.with_namespaces(), settings) if manifests else None
            reply = comparison(_verdict(settings, saved, objects, timeout))
        except click.ClickException:
            raise
        except Exception as error:  # Python would exit with 1, which says that a takeover would go ahead.
            reply = comparison(Verdict(unknown=[f"cannot compare: {describe_bug(error)}"]))
    if output == "json":
        show_json(as_json(reply))
    else:
        show(_lines(reply))
    sys.exit(_EXIT_CODES.get(reply.verdict, NO_ANSWER))


def _saved(file: Path, dialect_name: str) -> Proxy:
    dialect = parse_dialect(dialect_name)
    if not (reader := driver_of(dialect).config_reader) or not dialect_name.lower().endswith(
        str(dialect.router)
    ):
        raise click.UsageError("--dialect must name a Kong's router, as in kong-3.9-traditional_compatible.")
    try:
        return Proxy(str(file), dialect, reader.load(file.read_bytes()))
    except (UnreadableConfig, OSError) as error:
        raise UnreadableInput(f"{file}: {error.strerror if isinstance(error, OSError) else error}") from None


def _verdict(settings: Settings, proxy: Proxy | None, objects: Objects | None, timeout: float) -> Verdict:
    (url,) = settings.kong_admin_url
    name = urlsplit(url).netloc.rpartition("@")[2]
    try:
        proxy = proxy or asyncio.run(read_proxy(settings, url, name))
    except (ProxyError, UnreadableConfig) as error:
        return Verdict(unknown=[f"cannot read what {name} holds: {error}"])
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    if proxy.caveat:
        click.echo(f"Warning: {printable(proxy.caveat)}.", err=True)
    try:
        return compare(proxy, objects or asyncio.run(read_cluster(settings, proxy.dialect, timeout)))
    except ClusterUnavailable as error:
        return Verdict(unknown=[str(error).removesuffix(".")])


def _lines(reply: pb.CompareResponse) -> Iterator[Text]:
    holding = [each for each in reply.changes if each.holds_takeover]
    if holding or reply.losses:
        yield plain("HOLDS A TAKEOVER", "bold red")
    for loss in reply.losses:
        yield plain(f"lost  {loss.what}", "bold")
        yield from (*columns([("objects", name_of(loss.ref)), ("cause", loss.cause)], indent=2), Text())
    for change in holding:
        yield from _change_lines(change)
    if others := [each for each in reply.changes if not each.holds_takeover]:
        yield plain("CHANGES", "bold")
    for change in others:
        yield from _change_lines(change)
    yield from (plain(f"Unknown: {cause}.", "yellow") for cause in reply.unknown)
    objects = {name_of(ref) for change in reply.changes for ref in change.objects}
    objects |= {name_of(loss.ref) for loss in reply.losses}
    tried = f"in {count(reply.requests_tried, 'request')} tried."
    changes = count(len(reply.changes) + len(reply.losses), "change")
    tally = f"{changes} to {count(len(objects), 'object')}, {tried}"
    summaries = {
        pb.CompareResponse.VERDICT_SAME: f"No answer would change, {tried}",
        pb.CompareResponse.VERDICT_CHANGES: f"A takeover would go ahead: {tally}",
        pb.CompareResponse.VERDICT_HELD: f"A takeover would be held: {tally}",
    }
    yield plain(summaries.get(reply.verdict, "What a takeover would change is not known."), "bold")


def _change_lines(change: pb.AnswerChange) -> Iterator[Text]:
    request = change.request
    example = Example(request.method, request.url, tuple(request.headers), request.server_name)
    yield plain(f"{change.aspect}  {example}".rstrip(), "bold")
    rows = {
        "now": change.now,
        "then": change.then,
        "objects": ", ".join(map(name_of, change.objects)),
        "cure": change.cure,
    }
    yield from (*columns([row for row in rows.items() if row[1]], indent=2), Text())
