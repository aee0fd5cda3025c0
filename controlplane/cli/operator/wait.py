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
from controlplane.cli.operator.connection import (
    MISTAKE,
    NO,
    Failure,
    Server,
    code_of,
    is_unreachable,
    with_server,
)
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

# Of the objects in manifests, the first kinds must be served. One of another class may be a typing mistake.
_SERVED = (
    *("Gateway", "ListenerSet", "Ingress", "TCPIngress", "UDPIngress", "KongConsumer", "KongVault"),
    *("HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute"),
)
_SERVED_IF_USED = (
    *("KongPlugin", "KongClusterPlugin", "KongUpstreamPolicy", "BackendTLSPolicy"),
    *("Service", "Secret", "ConfigMap"),
)

Progress = Callable[[pb.Resource], None]
Request = pb.WaitForResourceRequest
Reply = pb.WaitForResourceResponse


def _seconds(ctx: click.Context, param: click.Parameter, text: str) -> float:
    try:
        return float(DURATION.read([text]))
    except ValueError as error:
        raise click.BadParameter(f"{text!r} {error}.") from None


@click.command()
@click.argument("objects", nargs=-1, metavar="[KIND/NAME]...", shell_complete=listing.complete_object)
@click.option(
    "-f", "--filename", "paths", metavar="PATH", multiple=True,
    help="The objects in a file, a folder, or - for standard input.",
)  # fmt: skip
@click.option(
    "-n", "--namespace", metavar="NS", shell_complete=listing.complete_namespace,
    help="For objects that name none; by default the context's.",
)  # fmt: skip
@click.option("--strict", is_flag=True, help="Also wait until there is no warning, and endpoints are ready.")
@click.option(
    "--timeout", default="60s", metavar="DURATION", show_default=True, callback=_seconds,
    help="For all the objects together. 0s looks once.",
)  # fmt: skip
@output_option()
@with_server
def command(
    server: Server,
    objects: tuple[str, ...],
    paths: tuple[str, ...],
    namespace: str | None,
    strict: bool,
    timeout: float,
    output: str,
) -> None:
    """Wait until every proxy serves the objects, and what they use, as they now stand in the cluster.

    Exits with 0 once they do. Exits with 1 on timeout, naming the proxies that lag and why, and at once if a
    rollout was undone.

    \b
    Example:
      kubectl apply -n app -f shop.yaml && fleetgate wait --strict -n app -f shop.yaml
    """
    if not (objects or paths):
        raise click.UsageError("Give KIND/NAME, such as httproute/shop, or -f.")
    started, namespace = time.monotonic(), namespace or server.namespace
    requests = [Request(ref=ref) for ref in _references(objects, namespace)] + _applied(paths, namespace)
    deadline, results, failed = started + timeout, [], False
    with server.channel() as channel:
        for request in requests:
            request.strict = strict
            with _progress(quiet=output == "json") as progress:
                reply = _wait(FleetServiceStub(channel), request, deadline, progress)
            results.append(reply.resource)
            failed |= not _passes(request, reply.resource)
            if output != "json":
                _report(request, reply, time.monotonic() - started)
            if reply.undone:
                break
    if output == "json":
        show_json([as_json(resource) for resource in results])
    if failed:
        sys.exit(NO)


def _applied(paths: tuple[str, ...], namespace: str) -> list[Request]:
    """Only the objects' names are sent."""
    if not paths:
        return []
    # The models are slow to import, and only -f needs them.
    from controlplane.cli.manifests import ManifestError, read_manifests

    try:
        keys = read_manifests(paths, namespace).resources
    except ManifestError as error:
        raise Failure(str(error), MISTAKE) from None
    requests = [
        Request(ref=pb.ResourceRef(**key._asdict()), may_be_unused=key.kind in _SERVED_IF_USED)
        for kinds in (_SERVED, _SERVED_IF_USED)
        for key in keys
        if key.kind in kinds
    ]
    if not requests:
        raise Failure("These manifests have no object that Fleetgate serves or uses.", MISTAKE)
    return requests


def _passes(request: Request, resource: pb.Resource) -> bool:
    if resource.verdict == pb.VERDICT_UNUSED:
        return request.may_be_unused
    return resource.verdict == pb.VERDICT_SERVED and not (request.strict and resource.warnings)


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


def _wait(api: FleetServiceStub, request: Request, deadline: float, progress: Progress) -> Reply:
    """The last that was heard of the object. It carries on through a change of leader."""
    last: Reply | None = None
    while True:
        left = deadline - time.monotonic()
        call = api.WaitForResource(request, timeout=left if left > 0 or last else FIRST_LOOK)
        try:
            for last in call:
                if _passes(request, last.resource) or last.undone or time.monotonic() >= deadline:
                    return last
                progress(last.resource)
            time.sleep(RETRY_INTERVAL)  # A release that knows no --strict ends the call at a warning.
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
            line = f"Waiting for {name_of(resource.ref)}: {' '.join(resource.reasons or resource.warnings)}"
            if line != said and time.monotonic() > said_at + LOG_INTERVAL:
                said, said_at = line, time.monotonic()
                screen.print(plain(line))

        yield log


def _progress_lines(resource: pb.Resource) -> list[Text]:
    head = plain(name_of(resource.ref), "bold")
    if not resource.lagging or resource.verdict != pb.VERDICT_PENDING:
        return [head, *(plain(f"  {reason}", "yellow") for reason in resource.reasons or resource.warnings)]
    serving = resource.proxies - resource.lagging_proxies
    head.append("  ").append_text(bar(serving, resource.proxies)).append(
        f"  {serving:,}/{resource.proxies:,}"
    )
    return [head, *lagging_lines(resource)]


def _report(request: Request, reply: Reply, waited: float) -> None:
    resource, name = reply.resource, name_of(reply.resource.ref)
    if reply.undone:
        show(
            [plain(f"{name} will not be served as it stands.", "red"), *map(plain, resource.reasons)],
            stderr=True,
        )
    elif request.may_be_unused and resource.verdict == pb.VERDICT_UNUSED:
        show([plain(f"{name} gives the proxies nothing.", "dim")])
    elif _passes(request, resource):
        proxies = (
            "the one proxy" if resource.proxies == 1 else f"all {count(resource.proxies, 'proxy', 'proxies')}"
        )
        show([plain(f"{name} is served by {proxies}.", "green")])
    else:
        states = {pb.VERDICT_BROKEN: "is broken", pb.VERDICT_SERVED: "is served with warnings"}
        state = states.get(resource.verdict, "is not served")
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
