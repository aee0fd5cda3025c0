"""Whole lists from paged methods, and the shell completions that are made of them."""

from collections.abc import Callable, Iterable, Iterator

import click

from controlplane.admin.v1 import fleet_pb2 as pb
from controlplane.admin.v1.fleet_pb2_grpc import FleetServiceStub
from controlplane.cli.operator.connection import CALL_TIMEOUT, Server

COMPLETION_TIMEOUT = 2.0

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def proxies(
    api: FleetServiceStub, request: pb.ListProxiesRequest, timeout: float = CALL_TIMEOUT
) -> Iterator[pb.Proxy]:
    while True:
        reply = api.ListProxies(request, timeout=timeout)
        yield from reply.proxies
        if not reply.next_page_token:
            return
        request.page_token = reply.next_page_token


def resources(
    api: FleetServiceStub, request: pb.ListResourcesRequest, timeout: float = CALL_TIMEOUT
) -> Iterator[pb.Resource]:
    while True:
        reply = api.ListResources(request, timeout=timeout)
        yield from reply.resources
        if not reply.next_page_token:
            return
        request.page_token = reply.next_page_token


def _completer(words: Callable[[FleetServiceStub, click.Context], Iterable[str]]) -> Completer:
    def complete(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
        try:
            with Server(ctx.params).channel() as channel:
                found = set(words(FleetServiceStub(channel), ctx))
        except click.ClickException:
            return []
        return sorted(word for word in found if word.startswith(incomplete))

    return complete


def _fleets(api: FleetServiceStub) -> Iterable[pb.Fleet]:
    return api.GetFleet(pb.GetFleetRequest(), timeout=COMPLETION_TIMEOUT).overview.fleets


@_completer
def complete_fleet(api: FleetServiceStub, ctx: click.Context) -> Iterable[str]:
    return (fleet.name for fleet in _fleets(api))


@_completer
def complete_dialect(api: FleetServiceStub, ctx: click.Context) -> Iterable[str]:
    return (revision.dialect for fleet in _fleets(api) for revision in fleet.revisions)


@_completer
def complete_pod(api: FleetServiceStub, ctx: click.Context) -> Iterable[str]:
    return (proxy.pod for proxy in proxies(api, pb.ListProxiesRequest(), COMPLETION_TIMEOUT))


@_completer
def complete_namespace(api: FleetServiceStub, ctx: click.Context) -> Iterable[str]:
    return filter(
        None, (it.ref.namespace for it in resources(api, pb.ListResourcesRequest(), COMPLETION_TIMEOUT))
    )


@_completer
def complete_object(api: FleetServiceStub, ctx: click.Context) -> Iterable[str]:
    request = pb.ListResourcesRequest(namespace=ctx.params["namespace"] or Server(ctx.params).namespace)
    return (f"{it.ref.kind.lower()}/{it.ref.name}" for it in resources(api, request, COMPLETION_TIMEOUT))


def fleet_option(help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option("--fleet", default="", metavar="NAME", shell_complete=complete_fleet, help=help)
