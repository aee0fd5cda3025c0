"""`fleetgate config`"""

import json

import click

from controlplane.admin.v1 import fleet_pb2 as pb
from controlplane.admin.v1.fleet_pb2_grpc import FleetServiceStub
from controlplane.cli.operator import listing
from controlplane.cli.operator.connection import CALL_TIMEOUT, Server, with_server
from controlplane.cli.operator.output import show_json


@click.command()
@listing.fleet_option("A Gateway's own fleet, as NS/NAME, rather than the default one.")
@click.option(
    "--dialect", default="", metavar="NAME", shell_complete=listing.complete_dialect,
    help="Which config, while the fleet mixes versions or routers.",
)  # fmt: skip
@click.option("-o", "--output", type=click.Choice(["json", "yaml"]), default="json", help="The format.")
@with_server
def command(server: Server, fleet: str, dialect: str, output: str) -> None:
    """Print the config that the proxies should hold, with Secret values masked."""
    with server.channel() as channel:
        request = pb.GetConfigRequest(fleet=fleet, dialect=dialect)
        config = json.loads(FleetServiceStub(channel).GetConfig(request, timeout=4 * CALL_TIMEOUT).config)
    if output == "json":
        show_json(config)
    else:
        import yaml

        click.echo(yaml.safe_dump(config, sort_keys=False), nl=False)
