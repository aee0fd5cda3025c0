"""`fleetgate resync`"""

import click

from controlplane.admin.v1 import fleet_pb2 as pb
from controlplane.admin.v1.fleet_pb2_grpc import FleetServiceStub
from controlplane.cli.operator import listing
from controlplane.cli.operator.connection import CALL_TIMEOUT, Server, with_server
from controlplane.cli.operator.output import as_json, output_option, plain, show, show_json

NAMED_PODS = 3


@click.command()
@click.argument("pod", required=False, shell_complete=listing.complete_pod)
@listing.fleet_option("Only this fleet's proxies.")
@output_option()
@with_server
def command(server: Server, pod: str | None, fleet: str, output: str) -> None:
    """Push the config again, to one proxy or to all, whatever hash they report.

    This is rarely needed: a proxy that restarts or drifts is repaired without it.
    """
    name = (pod or "").removeprefix("pod/")
    if pod is not None and not name:
        raise click.UsageError("POD is empty. Leave it out to push to every proxy.")
    with server.channel() as channel:
        reply = FleetServiceStub(channel).Resync(
            pb.ResyncRequest(fleet=fleet, pod=name), timeout=CALL_TIMEOUT
        )
    if output == "json":
        show_json(as_json(reply))
    else:
        whom = ", ".join(reply.pods) if len(reply.pods) <= NAMED_PODS else f"{len(reply.pods):,} proxies"
        show([plain(f"Pushing again to {whom}. `fleetgate status --watch` follows it.")])
