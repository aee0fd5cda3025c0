"""`fleetgate diff`"""

import json
import sys
from collections.abc import Iterable, Iterator

import click
from rich.text import Text

from controlplane.admin.v1 import history_pb2 as pb
from controlplane.admin.v1.history_pb2_grpc import HistoryServiceStub
from controlplane.cli.operator.connection import MISTAKE, NO, Failure, Server, with_server
from controlplane.cli.operator.history import LONG_TIMEOUT, headline, loss_lines
from controlplane.cli.operator.output import as_json, count, name_of, output_option, plain, show, show_json

# What the admin API takes in one request, less the framing.
MAX_MANIFEST_BYTES = 15 * 2**20
_STYLES = {"+": "green", "-": "red", "@": "dim"}


@click.command()
@click.argument("revisions", metavar="[A [B]]", nargs=-1)
@click.option(
    "-f", "--filename", "paths", metavar="PATH", multiple=True,
    help="Preview the manifests in a file, a folder, or - for standard input.",
)  # fmt: skip
@click.option("-n", "--namespace", metavar="NS", help="For objects that name none; by default the context's.")
@output_option()
@with_server
def command(
    server: Server, revisions: tuple[str, ...], paths: tuple[str, ...], namespace: str | None, output: str
) -> None:
    """Show what changed from revision A to B, by object.

    Without B, up to the cluster's objects now. Without either, what is held back, or else the last change.
    With -f, what applying manifests would do; it then exits with 1 if they would break an object.
    """
    if len(revisions) > (0 if paths else 2):
        raise click.UsageError("Give up to two revisions, or -f before each path.")
    if paths:
        _preview(server, paths, namespace or server.namespace, output)
        return
    first, second, *_ = *revisions, "", ""
    with server.channel() as channel:
        request = pb.DiffRequest(from_revision=first, to_revision=second)
        reply = HistoryServiceStub(channel).Diff(request, timeout=LONG_TIMEOUT)
    if output == "json":
        show_json(as_json(reply))
    else:
        title = f"From {reply.from_id} to {reply.to_id}: {count(len(reply.changes), 'change')}."
        show([plain(title, "bold"), *_lines(reply.changes)])


def _preview(server: Server, paths: tuple[str, ...], namespace: str, output: str) -> None:
    manifests, caveats = _read(paths, namespace)
    with server.channel() as channel:
        reply = HistoryServiceStub(channel).Preview(
            pb.PreviewRequest(manifests=manifests), timeout=LONG_TIMEOUT
        )
    reply.caveats.extend(caveats)
    if output == "json":
        show_json(as_json(reply))
    else:
        findings = [
            plain(
                f"{'error' if it.breaks else 'warning'}: {name_of(it.ref)}: {it.cause}",
                "red" if it.breaks else "",
            )
            for it in reply.problems
        ]
        findings += [*loss_lines(reply.plugin_losses), *(plain(each, "dim") for each in reply.caveats)]
        title = plain(f"Applying this would make {count(len(reply.changes), 'change')}.", "bold")
        show([title, *_lines(reply.changes), *([Text(), *findings] if findings else [])])
    if any(each.breaks for each in reply.problems):
        sys.exit(NO)


def _read(paths: tuple[str, ...], namespace: str) -> tuple[list[str], list[str]]:
    # The models are slow to import, and only -f needs them.
    from controlplane.cli.manifests import ManifestError, read_manifests
    from controlplane.resources.base import Unreadable
    from controlplane.resources.kinds import BY_NAME, manifest_of

    try:
        found = read_manifests(paths, namespace)
    except ManifestError as error:
        raise Failure(str(error), MISTAKE) from None
    manifests, caveats = [], []
    for key, resource in found.resources.items():
        if isinstance(resource, Unreadable):
            raise Failure(f"{found.files[key]}: {key} cannot be read: {resource.cause}.", MISTAKE)
        if BY_NAME[key.kind].on_demand:
            caveats.append(f"{key} was not sent, so the preview goes by what the cluster has.")
        else:
            manifests.append(json.dumps(manifest_of(resource)))
    if sum(map(len, manifests)) > MAX_MANIFEST_BYTES:
        raise Failure(
            f"The manifests come to over {MAX_MANIFEST_BYTES >> 20} MiB. Preview fewer at once.", MISTAKE
        )
    return manifests, caveats


def _lines(changes: Iterable[pb.ObjectChange]) -> Iterator[Text]:
    for change in changes:
        if change.diff:
            yield Text()
        yield headline(change)
        yield from (plain(f"  {line}", _STYLES.get(line[:1], "")) for line in change.diff.splitlines())
