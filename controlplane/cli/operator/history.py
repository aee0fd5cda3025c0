"""`fleetgate history`, `rollback` and `resume`"""

import getpass
import socket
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
@click.option("--force", is_flag=True, help="Go ahead even if routes lose plugins or would have no backend.")
@click.option("--dry-run", is_flag=True, help="Only say what it would do. Exit with 1 if it needs --force.")
@output_option()
@with_server
def rollback(server: Server, revision: str, force: bool, dry_run: bool, output: str) -> None:
    """Serve a revision's objects, with today's endpoints, Secrets and grants, until `fleetgate resume`.

    No object in the cluster is changed. With `served` for ID it holds things as they are.
    """
    with server.channel() as channel:
        api = HistoryServiceStub(channel)
        if dry_run:
            reply = api.CheckRollback(
                pb.CheckRollbackRequest(revision=revision), timeout=LONG_TIMEOUT
            ).rollback
        else:
            request = pb.RollbackRequest(
                revision=revision, force=force, reads_no_backend=True, claimed_caller=_local_user()
            )
            reply = api.Rollback(request, timeout=LONG_TIMEOUT)
    changed = count(len(reply.changes), "object")
    if output == "json":
        show_json(as_json(reply))
    elif reply.pinned:
        title = plain(f"Pinned to revision {reply.id}, which changes {changed}.")
        last = plain("Changes to routing are held back, for every team, until `fleetgate resume`.")
        show([title, *_change_lines(reply), *_finding_lines(reply), last])
    elif dry_run:
        title = plain(f"Rolling back to revision {reply.id} would change {changed}.")
        show([title, *_change_lines(reply), *_finding_lines(reply)])
    else:
        show(_finding_lines(reply), stderr=True)
    harms = ["take plugins off routes"] * bool(reply.plugin_losses)
    if stranded := {name_of(each.ref) for each in reply.no_backend if each.breaks}:
        harms.append(f"leave {count(len(stranded), 'route')} with no backend")
    if harms and not (reply.pinned or force):
        raise Failure(f"Revision {reply.id} would {' and '.join(harms)}. To go ahead, add --force.", NO)


@click.command()
@output_option()
@with_server
def resume(server: Server, output: str) -> None:
    """Serve the cluster's objects again, after a rollback, a rollout that was undone, or a held deletion.

    It ends all of them at once. `fleetgate status` shows which there are, and `fleetgate diff` what a
    rollback or a rollout holds back.
    """
    with server.channel() as channel:
        reply = HistoryServiceStub(channel).Resume(
            pb.ResumeRequest(claimed_caller=_local_user()), timeout=CALL_TIMEOUT
        )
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


def _change_lines(reply: pb.RollbackResponse) -> list[Text]:
    lines = [Text("  ").append_text(headline(each)) for each in reply.changes[:NAMED_IN_ROLLBACK]]
    if more := len(reply.changes[NAMED_IN_ROLLBACK:]):
        lines.append(plain(f"  and {more:,} more", "dim"))
    return lines


def _finding_lines(reply: pb.RollbackResponse) -> list[Text]:
    lines = [plain(f"warning: {name_of(each.ref)}: {each.cause}") for each in reply.problems]
    for each in reply.no_backend:
        lack = "has no backend" if reply.pinned else "would have no backend"
        lines.append(
            plain(f"{name_of(each.ref)} {lack}{', as now' * (not each.breaks)}: {each.cause}", "red")
        )
    if reply.no_backend:
        advice = f"A rollback restores no Service. `fleetgate export {reply.id}` prints the routes to apply."
        lines.append(plain(advice, "dim"))
    return lines + loss_lines(reply.plugin_losses)


def _local_user() -> str:
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):  # A container's user may have no name.
        return socket.gethostname()


def _row(entry: pb.HistoryEntry) -> list[str | Text]:
    changes = Text(", ").join(map(headline, entry.changes[:NAMED_IN_HISTORY]))
    if entry.change_count > NAMED_IN_HISTORY:
        changes.append(f" and {entry.change_count - NAMED_IN_HISTORY:,} more")
    mark = plain("pinned", "yellow") if entry.pinned else plain("served" * entry.served, "green")
    age = span(time.time() - entry.time.ToMilliseconds() / 1000)
    return [entry.id, mark, age, f"{entry.objects:,}", entry.cause, changes]
