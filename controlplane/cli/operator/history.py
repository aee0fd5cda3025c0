"""`fleetgate history`, `rollback` and `resume`"""

import time
from collections.abc import Iterable

import click
from rich.text import Text

from controlplane.admin.v1 import history_pb2 as pb
from controlplane.admin.v1.history_pb2_grpc import HistoryServiceStub
from controlplane.cli.operator.connection import CALL_TIMEOUT, NO, Failure, Server, with_server
from controlplane.cli.operator.output import (
    as_json,
    columns,
    count,
    name_of,
    output_option,
    plain,
    show,
    show_json,
    span,
)

# For calls that translate every object anew.
LONG_TIMEOUT = 600.0
NAMED_IN_HISTORY, NAMED_IN_ROLLBACK = 2, 20
_STYLES = {pb.CHANGE_TYPE_ADDED: "green", pb.CHANGE_TYPE_REMOVED: "red"}


@click.command()
@click.option("--limit", type=click.IntRange(1, 2**31), metavar="N", help="List only the newest N.")
@output_option()
@with_server
def history(server: Server, limit: int | None, output: str) -> None:
    """List the revisions of the routing objects, newest first."""
    with server.channel() as channel:
        request = pb.ListHistoryRequest(limit=limit or 0)
        entries = HistoryServiceStub(channel).ListHistory(request, timeout=CALL_TIMEOUT).entries
    if output == "json":
        show_json([as_json(entry) for entry in entries])
    else:
        show(columns(map(_row, entries), head=("ID", "", "AGE", "OBJECTS", "CAUSE", "CHANGES")))


@click.command()
@click.argument("revision", metavar="ID")
@click.option("--force", is_flag=True, help="Go ahead even if routes lose plugins.")
@output_option()
@with_server
def rollback(server: Server, revision: str, force: bool, output: str) -> None:
    """Serve a revision's objects, with today's endpoints, Secrets and grants, until `fleetgate resume`.

    No object in the cluster is changed. With `served` for ID it holds things as they are.
    """
    with server.channel() as channel:
        request = pb.RollbackRequest(revision=revision, force=force)
        reply = HistoryServiceStub(channel).Rollback(request, timeout=LONG_TIMEOUT)
    if output == "json":
        show_json(as_json(reply))
    elif reply.pinned:
        lines = [
            plain(f"Pinned to revision {reply.id}, which changes {count(len(reply.changes), 'object')}.")
        ]
        lines += [Text("  ").append_text(headline(each)) for each in reply.changes[:NAMED_IN_ROLLBACK]]
        if more := len(reply.changes[NAMED_IN_ROLLBACK:]):
            lines.append(plain(f"  and {more:,} more", "dim"))
        last = plain("Changes to routing are held back, for every team, until `fleetgate resume`.")
        show([*lines, *loss_lines(reply.plugin_losses), last])
    else:
        show(loss_lines(reply.plugin_losses), stderr=True)
    if not reply.pinned:
        raise Failure(f"Revision {reply.id} would take plugins off routes. To go ahead, add --force.", NO)


@click.command()
@output_option()
@with_server
def resume(server: Server, output: str) -> None:
    """Serve the cluster's objects again, after a rollback or a rollout that was undone.

    `fleetgate diff` shows beforehand what this will change.
    """
    with server.channel() as channel:
        reply = HistoryServiceStub(channel).Resume(pb.ResumeRequest(), timeout=CALL_TIMEOUT)
    if output == "json":
        show_json(as_json(reply))
    else:
        resumed = "Resumed. `fleetgate status --watch` follows it."
        show([plain(resumed if reply.resumed else "Nothing was held back.")])


def headline(change: pb.ObjectChange) -> Text:
    verb = pb.ChangeType.Name(change.type).removeprefix("CHANGE_TYPE_").lower()
    return plain(f"{verb} {name_of(change.ref)}", _STYLES.get(change.type, "yellow"))


def loss_lines(losses: Iterable[pb.PluginLoss]) -> list[Text]:
    return [plain(f"{name_of(each.route)} loses the plugin {each.plugin}", "red") for each in losses]


def _row(entry: pb.HistoryEntry) -> list[str | Text]:
    changes = Text(", ").join(map(headline, entry.changes[:NAMED_IN_HISTORY]))
    if entry.change_count > NAMED_IN_HISTORY:
        changes.append(f" and {entry.change_count - NAMED_IN_HISTORY:,} more")
    mark = plain("pinned", "yellow") if entry.pinned else plain("served" * entry.served, "green")
    age = span(time.time() - entry.time.ToMilliseconds() / 1000)
    return [entry.id, mark, age, f"{entry.objects:,}", entry.cause, changes]
