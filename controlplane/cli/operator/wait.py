"""`fleetgate wait`"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click
import grpc
from grpc import StatusCode
from rich.live import Live
from rich.text import Text

from controlplane.admin.v1 import fleet_pb2 as pb
from controlplane.admin.v1.fleet_pb2_grpc import FleetServiceStub
from controlplane.app.settings.syntax import DURATION
from controlplane.cli.operator import listing
from controlplane.cli.operator.connection import NO, Server, code_of, is_unreachable, with_server
from controlplane.cli.operator.output import (
    as_json,
    bar,
    console,
    count,
    lagging_lines,
    name_of,
    output_option,
    plain,
    show,
    show_json,
    span,
)

RETRY_INTERVAL = 0.5
# With less time than this left, an object could be reported as late without having been looked at.
FIRST_LOOK = 10.0
# Progress in a log is worth a line this often.
LOG_INTERVAL = 2.0

Progress = Callable[[pb.Resource], None]


def _seconds(ctx: click.Context, param: click.Parameter, text: str) -> float:
    try:
        return float(DURATION.read([text]))
    except ValueError as error:
        raise click.BadParameter(f"{text!r} {error}.") from None


@click.command()
@click.argument(
    "objects", nargs=-1, required=True, metavar="KIND/NAME...", shell_complete=listing.complete_object
)
@click.option(
    "-n", "--namespace", metavar="NS",
    shell_complete=listing.complete_namespace, help="The objects' namespace; by default the context's.",
)  # fmt: skip
@click.option(
    "--timeout", default="60s", metavar="DURATION", show_default=True, callback=_seconds,
    help="For all the objects together. 0s looks once.",
)  # fmt: skip
@output_option()
@with_server
def command(
    server: Server, objects: tuple[str, ...], namespace: str | None, timeout: float, output: str
) -> None:
    """Wait until every proxy serves the objects as they now stand in the cluster.

    Exits with 0 once they do, and with 1 on timeout, naming the proxies that lag and why.

    \b
    Example:
      kubectl apply -n app -f shop.yaml && fleetgate wait httproute/shop -n app
    """
    started = time.monotonic()
    results = []
    with server.channel() as channel:
        for ref in _references(objects, namespace or server.namespace):
            with _progress(quiet=output == "json") as progress:
                results.append(_wait(FleetServiceStub(channel), ref, started + timeout, progress))
            if output != "json":
                _report(results[-1], time.monotonic() - started)
    if output == "json":
        show_json([as_json(resource) for resource in results])
    if any(resource.verdict != pb.VERDICT_SERVED for resource in results):
        sys.exit(NO)


def _references(words: tuple[str, ...], namespace: str) -> list[pb.ResourceRef]:
    if len(words) > 1 and not any("/" in word for word in words):
        words = tuple(f"{words[0]}/{name}" for name in words[1:])
    for word in words:
        if word.count("/") != 1 or not all(word.split("/")):
            raise click.UsageError(
                f"{word!r} is not KIND/NAME, such as httproute/shop. The namespace goes in -n."
            )
    return [
        pb.ResourceRef(kind=word.split("/")[0], namespace=namespace, name=word.split("/")[1])
        for word in words
    ]


def _wait(api: FleetServiceStub, ref: pb.ResourceRef, deadline: float, progress: Progress) -> pb.Resource:
    """The last that was heard of the object. It carries on through a change of leader."""
    request, last = pb.WaitForResourceRequest(ref=ref), None
    while True:
        left = deadline - time.monotonic()
        call = api.WaitForResource(request, timeout=left if left > 0 or last else FIRST_LOOK)
        try:
            for reply in call:
                last = reply.resource
                if last.verdict == pb.VERDICT_SERVED or time.monotonic() >= deadline:
                    return last
                progress(last)
        except grpc.RpcError as error:
            passing = code_of(error) in (
                StatusCode.UNAVAILABLE,
                StatusCode.CANCELLED,
                StatusCode.DEADLINE_EXCEEDED,
            )
            if not passing or (last is None and is_unreachable(error)):
                raise
            if last and code_of(error) is StatusCode.DEADLINE_EXCEEDED:
                return last
            if left <= 0 or (last and deadline - time.monotonic() < RETRY_INTERVAL):
                raise
            time.sleep(RETRY_INTERVAL)
        finally:
            call.cancel()


@contextmanager
def _progress(quiet: bool) -> Iterator[Progress]:
    screen = console(stderr=True)
    if quiet:
        yield lambda resource: None
    elif screen.is_terminal:
        screen.soft_wrap = False
        with Live(console=screen, auto_refresh=False, transient=True) as live:
            lines = Text("\n", no_wrap=True, overflow="ellipsis")
            yield lambda resource: live.update(lines.join(_progress_lines(resource)), refresh=True)
    else:
        said, said_at = "", float("-inf")

        def log(resource: pb.Resource) -> None:
            nonlocal said, said_at
            line = f"Waiting for {name_of(resource.ref)}: {' '.join(resource.reasons)}"
            if line != said and time.monotonic() > said_at + LOG_INTERVAL:
                said, said_at = line, time.monotonic()
                screen.print(plain(line))

        yield log


def _progress_lines(resource: pb.Resource) -> list[Text]:
    head = plain(name_of(resource.ref), "bold")
    if not resource.lagging or resource.verdict != pb.VERDICT_PENDING:
        return [head, *(plain(f"  {reason}", "yellow") for reason in resource.reasons)]
    serving = resource.proxies - resource.lagging_proxies
    head.append("  ").append_text(bar(serving, resource.proxies)).append(
        f"  {serving:,}/{resource.proxies:,}"
    )
    return [head, *lagging_lines(resource)]


def _report(resource: pb.Resource, waited: float) -> None:
    name = name_of(resource.ref)
    if resource.verdict == pb.VERDICT_SERVED:
        proxies = (
            "the one proxy" if resource.proxies == 1 else f"all {count(resource.proxies, 'proxy', 'proxies')}"
        )
        show([plain(f"{name} is served by {proxies}.", "green")])
    else:
        state = "is broken" if resource.verdict == pb.VERDICT_BROKEN else "is not served"
        head = plain(f"Timed out after {span(waited)}: {name} {state}.", "red")
        why = [plain(reason) for reason in resource.reasons]
        if resource.verdict == pb.VERDICT_PENDING and resource.lagging:
            proxies = count(resource.proxies, "proxy", "proxies")
            why = [
                plain(f"Still waiting for {resource.lagging_proxies:,} of {proxies}:"),
                *lagging_lines(resource),
            ]
        show([head, *why], stderr=True)
    if resource.warnings:
        show((plain(f"Warning: {warning}", "yellow") for warning in resource.warnings), stderr=True)
