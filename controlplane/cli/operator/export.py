"""`fleetgate export`"""

import json

import click
import yaml

from controlplane.admin.v1 import history_pb2 as pb
from controlplane.admin.v1.history_pb2_grpc import HistoryServiceStub
from controlplane.cli.operator.connection import Server, with_server
from controlplane.cli.operator.history import LONG_TIMEOUT
from controlplane.cli.operator.output import printable, show_json


@click.command()
@click.argument("revision", metavar="ID")
@click.option("-n", "--namespace", default="", metavar="NS", help="Print only this namespace's objects.")
@click.option("-o", "--output", type=click.Choice(["yaml", "json"]), default="yaml", help="The format.")
@with_server
def command(server: Server, revision: str, namespace: str, output: str) -> None:
    """Print a revision's routing objects as manifests, for `kubectl apply -f`.

    They have no Secret and no Service. Comments, or with -o json standard error, say what is left out.
    """
    with server.channel() as channel:
        request = pb.ExportRequest(revision=revision, namespace=namespace)
        reply = HistoryServiceStub(channel).Export(request, timeout=LONG_TIMEOUT)
    manifests = [json.loads(each) for each in reply.manifests]
    for line in (f"Revision {reply.id}.", *reply.caveats):
        click.echo(f"# {printable(line)}", err=output == "json")
    if output == "json":
        show_json({"apiVersion": "v1", "kind": "List", "items": manifests})
    else:
        click.echo(yaml.dump_all(manifests, Dumper=_Dumper, explicit_start=True), nl=False)


class _Dumper(yaml.CSafeDumper):
    """Quotes each string that kubectl, whose YAML is not Python's, could take for a number or a boolean."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        is_doubtful = text.lower() in ("y", "n") or text.startswith(tuple("+-.0123456789"))
        return self.represent_scalar("tag:yaml.org,2002:str", text, style='"' if is_doubtful else None)


_Dumper.add_representer(str, _Dumper.represent_text)
