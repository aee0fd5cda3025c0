"""`fleetgate status`"""

import contextlib
import itertools
import queue
import sys
import threading
import time
from collections.abc import Iterator

import click
import grpc
from rich.live import Live
from rich.text import Text

from controlplane.admin.v1 import fleet_pb2 as pb
from controlplane.admin.v1.fleet_pb2_grpc import FleetServiceStub
from controlplane.cli.operator import listing
from controlplane.cli.operator.connection import CALL_TIMEOUT, NO, Server, code_of, with_server
from controlplane.cli.operator.output import console, output_option, plain, show, show_json
from controlplane.cli.operator.status_view import Picture, status_lines

REDRAW_INTERVAL = 0.5
RECONNECT_INTERVAL = 1.0
# A watch reads them again with each change, and a cluster can have thousands.
WATCHED_WARNINGS = 50


@click.command()
@click.option("-w", "--watch", is_flag=True, help="Keep the view current, until Ctrl-C.")
@click.option("--all", "everything", is_flag=True, help="List every row, even if the terminal is too short.")
@click.option(
    "--check",
    is_flag=True,
    help="Exit with 1 if a proxy is behind, an object is not served, or many routes have gone.",
)
@click.option(
    "-n", "--namespace", default="", metavar="NS", shell_complete=listing.complete_namespace,
    help="List only this namespace's broken objects and warnings.",
)  # fmt: skip
@listing.fleet_option("Show only this fleet's proxies.")
@output_option("wide")
@with_server
def command(
    server: Server, watch: bool, everything: bool, check: bool, namespace: str, fleet: str, output: str
) -> None:
    """Show the leader, the revision, each proxy, the broken objects and the warnings."""
    if watch and check:
        raise click.UsageError("--check looks once, so it does not go with --watch.")
    with server.channel() as channel:
        api = FleetServiceStub(channel)
        if watch:
            with contextlib.suppress(KeyboardInterrupt):
                _watch(_pictures(api, fleet, namespace), output)
            return
        overview = api.GetFleet(pb.GetFleetRequest(), timeout=CALL_TIMEOUT).overview
        proxies = list(listing.proxies(api, pb.ListProxiesRequest(fleet=fleet)))
        picture = Picture(
            _only(fleet, overview), proxies, _broken(api, namespace), _warned(api, overview, namespace)
        )
    if output == "json":
        show_json(picture.as_json())
    else:
        show(_fitted(picture, output == "wide", everything))
    if check and not picture.is_healthy:
        sys.exit(NO)


def _fitted(picture: Picture, wide: bool, everything: bool) -> list[Text]:
    screen = console()
    if everything or not screen.is_terminal:
        return status_lines(picture, wide=wide, height=None)
    lines = status_lines(picture, wide=wide, height=screen.height - 2)
    wrapped = sum(line.cell_len // screen.width for line in lines)
    return status_lines(picture, wide=wide, height=screen.height - 2 - wrapped)


def _only(fleet: str, overview: pb.Overview) -> pb.Overview:
    kept = [each for each in overview.fleets if fleet in ("", each.name)]
    del overview.fleets[:]
    overview.fleets.extend(kept)
    return overview


def _broken(api: FleetServiceStub, namespace: str) -> list[pb.Resource]:
    return list(
        listing.resources(api, pb.ListResourcesRequest(namespace=namespace, verdicts=[pb.VERDICT_BROKEN]))
    )


def _warned(
    api: FleetServiceStub, overview: pb.Overview, namespace: str, most: int | None = None
) -> list[pb.Resource]:
    if not overview.resources.warned:
        return []
    request = pb.ListResourcesRequest(namespace=namespace, warned=True, page_size=most or 0)
    return list(itertools.islice(listing.resources(api, request), most))


def _pictures(api: FleetServiceStub, fleet: str, namespace: str) -> Iterator[Picture | None]:
    """Each state of the fleet, and None when contact is lost. Once it has had an answer, it keeps trying."""
    answered = False
    while True:
        proxies: dict[tuple[str, str], pb.Proxy] = {}
        try:
            for reply in api.WatchFleet(pb.WatchFleetRequest(fleet=fleet)):
                proxies |= {(proxy.fleet, proxy.id): proxy for proxy in reply.proxies}
                for proxy in reply.departed_proxies:
                    del proxies[proxy.fleet, proxy.id]
                broken = _broken(api, namespace) if reply.overview.resources.broken else []
                warned = _warned(api, reply.overview, namespace, WATCHED_WARNINGS)
                answered = True
                yield Picture(_only(fleet, reply.overview), list(proxies.values()), broken, warned)
        except grpc.RpcError as error:
            if not answered or code_of(error) not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
                raise
        yield None
        time.sleep(RECONNECT_INTERVAL)


def _watch(pictures: Iterator[Picture | None], output: str) -> None:
    if output != "json" and console().is_terminal:
        _watch_live(pictures, output == "wide")
        return
    for picture in pictures:
        if picture is None:
            click.echo("Lost contact with the leader. Trying again.", err=True)
        elif output == "json":
            show_json(_aged(picture).as_json(), one_line=True)
        else:
            show(
                [
                    plain(time.strftime("--- %X")),
                    *status_lines(_aged(picture), wide=output == "wide", height=None),
                ]
            )


def _watch_live(pictures: Iterator[Picture | None], wide: bool) -> None:
    # Lags grow while nothing arrives, so the stream is read apart from the drawing.
    arrivals = queue.Queue[Picture | Exception | None](maxsize=1)

    def read() -> None:
        try:
            for each in pictures:
                arrivals.put(each)
        except Exception as error:
            arrivals.put(error)

    threading.Thread(target=read, daemon=True).start()
    screen, picture, latest = console(), Picture(), arrivals.get()
    screen.soft_wrap = False
    with Live(console=screen, auto_refresh=False, vertical_overflow="crop") as live:
        while not isinstance(latest, Exception):
            picture = latest or picture
            lines = (
                []
                if latest
                else [plain("Lost contact with the leader; this is out of date. Trying again.", "red")]
            )
            lines += status_lines(_aged(picture), wide=wide, height=screen.height - 2)
            live.update(Text("\n", no_wrap=True, overflow="ellipsis").join(lines), refresh=True)
            with contextlib.suppress(queue.Empty):
                latest = arrivals.get(timeout=REDRAW_INTERVAL)
    raise latest


def _aged(picture: Picture) -> Picture:
    for proxy in picture.proxies:
        if proxy.HasField("behind_since"):
            proxy.lag.FromMilliseconds(max(0, int(time.time() * 1000) - proxy.behind_since.ToMilliseconds()))
    return picture
