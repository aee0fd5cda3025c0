"""`fleetgate explain`"""

import sys

import click
from click.core import ParameterSource
from rich.text import Text

from controlplane.admin.explain import BadRequest, explain, reference, request_of
from controlplane.admin.unserved import Survey
from controlplane.admin.v1 import fleet_pb2 as pb
from controlplane.admin.v1.fleet_pb2_grpc import FleetServiceStub
from controlplane.cli.offline_options import Offline, offline_options
from controlplane.cli.operator import listing
from controlplane.cli.operator.connection import CALL_TIMEOUT, NO, Server, with_server
from controlplane.cli.operator.output import (
    as_json,
    columns,
    count,
    lagging_lines,
    name_of,
    output_option,
    plain,
    show,
    show_json,
)
from controlplane.translate.core.outcome import Effect, Outcome

SHOWN = 5


def _headers(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> list[pb.Header]:
    for text in texts:
        if ":" not in text:
            raise click.BadParameter(f"{text!r} is not 'NAME: VALUE'.")
    return [pb.Header(name=text.partition(":")[0], value=text.partition(":")[2]) for text in texts]


@click.command()
@click.argument("url")
@click.option("-X", "--request", "method", default="GET", metavar="METHOD", help="The request's method.")
@click.option(
    "-H", "--header", "headers", multiple=True, metavar="'NAME: VALUE'", callback=_headers, help="A header."
)
@listing.fleet_option("Ask about this fleet alone.")
@output_option()
@offline_options
@with_server
def command(
    offline: Offline, server: Server, url: str, method: str, headers: list[pb.Header], fleet: str, output: str
) -> None:
    """Say which rule wins a request, which it beats, and where the request then goes.

    With -f it reads manifests and needs no cluster. Exits with 1 if no rule matches.

    \b
    Example:
      fleetgate explain https://shop.example.com/cart -X POST -H 'X-Canary: 1'
    """
    request = pb.ExplainRequest(url=url, method=method, headers=headers, fleet=fleet)
    is_offline = bool(click.get_current_context().params["filename"])
    reply = _from_files(offline, request) if is_offline else _from_server(server, request)
    if output == "json":
        show_json(as_json(reply))
    else:
        for index, explanation in enumerate(reply.explanations):
            titled = len(reply.explanations) > 1 or explanation.fleet != "default"
            title = plain(f"Fleet {explanation.fleet}, {explanation.dialect}", "bold underline")
            show([Text()] * bool(index) + [title] * titled + _lines(explanation, reply, is_offline))
    if not any(explanation.HasField("winner") for explanation in reply.explanations):
        sys.exit(NO)


# Elsewhere -f is a must. Here leaving it out means the running Fleetgate.
next(parameter for parameter in command.params if parameter.name == "filename").required = False


def _from_server(server: Server, request: pb.ExplainRequest) -> pb.ExplainResponse:
    context = click.get_current_context()
    for name in ("more", "dialect", "plugins", "ingress_class", "feature_gates"):
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE and context.params[name]:
            given = "A path" if name == "more" else f"--{name.replace('_', '-')}"
            raise click.UsageError(
                f"{given} needs -f: a running Fleetgate has objects and settings of its own."
            )
    with server.channel() as channel:
        reply: pb.ExplainResponse = FleetServiceStub(channel).Explain(request, timeout=CALL_TIMEOUT)
        return reply


def _from_files(offline: Offline, request: pb.ExplainRequest) -> pb.ExplainResponse:
    try:
        asked = request_of(request)
    except BadRequest as error:
        raise click.UsageError(str(error)) from None
    built = offline.build()
    if request.fleet and request.fleet not in built.all_series:
        raise click.UsageError(
            f"--fleet: {request.fleet!r} is not one of {', '.join(sorted(built.all_series))}."
        )
    if broken := sum(bool(outcome.faults) for outcome in built.outcomes.values()):
        warning = (
            f"Warning: these manifests have {count(broken, 'broken object')}; `fleetgate validate` says why."
        )
        show([plain(warning, "yellow")], stderr=True)
    return explain(
        asked,
        [series for name, series in sorted(built.all_series.items()) if request.fleet in ("", name)],
        outcome_of=lambda series, key: built.outcomes.get(key),
        resource_of=lambda series, key: _as_written(built.outcomes[key]),
        survey=Survey(
            offline.manifests.resources,
            built.outcomes.get,
            offline.options,
            absence="is not in the manifests",
        ),
    )


def _as_written(outcome: Outcome) -> pb.Resource:
    return pb.Resource(
        ref=reference(outcome.resource.key),
        verdict=pb.VERDICT_BROKEN if outcome.faults else pb.VERDICT_UNSPECIFIED,
        reasons=[fault.message for fault in outcome.faults],
        warnings=[problem.message for problem in outcome.problems if problem.effect is Effect.WARNING],
    )


def _lines(explanation: pb.Explanation, reply: pb.ExplainResponse, is_offline: bool) -> list[Text]:
    winner, resource = explanation.winner, explanation.resource
    parts: dict[str, list[Text]] = {"Winner": [plain("No rule matches, so the proxy answers 404.", "red")]}
    if explanation.HasField("winner"):
        parts = {
            "Winner": [plain(_rule(winner), "green")],
            "Matches": [plain(winner.match)],
            "Route": [plain(winner.route)],
            "Plugins": _first(columns(map(_plugin, explanation.plugins)), limit=4 * SHOWN),
            "Then": [plain(action) for action in explanation.actions],
            "Backends": columns(map(_backend, explanation.backends)),
            "Endpoints": _first([plain(endpoint.address) for endpoint in explanation.endpoints]),
            "Served": [] if is_offline else _served(resource),
            "Broken": [plain(it, "red") for it in resource.reasons if resource.verdict == pb.VERDICT_BROKEN],
            "Warning": [plain(warning, "yellow") for warning in resource.warnings],
            "Beats": _losers(list(explanation.beaten), explanation.beaten_count),
        }
    parts["Not served"] = _unserved(reply)
    parts["Misses"] = _losers(list(explanation.missed), min(len(explanation.missed), SHOWN))
    parts["Caveat"] = [plain(explanation.caveat, "yellow")] if explanation.caveat else []
    return [
        plain(f"{'' if index else label:<11}", "bold").append_text(line)
        for label, lines in parts.items()
        for index, line in enumerate(lines)
    ]


def _rule(rule: pb.Rule) -> str:
    return f"{name_of(rule.ref)}, rule {rule.index}"


def _plugin(plugin: pb.Plugin) -> tuple[str, ...]:
    scope = "global" if plugin.scope == "global" else f"on the {plugin.scope}"
    return (
        plugin.name,
        name_of(plugin.ref),
        scope + (f", for {plugin.consumer} only" if plugin.consumer else ""),
    )


def _backend(backend: pb.Backend) -> tuple[str, ...]:
    return f"{name_of(backend.ref)}:{backend.port}", f"weight {backend.weight}" * backend.HasField("weight")


def _served(resource: pb.Resource) -> list[Text]:
    if not resource.proxies:
        return [plain("no: the fleet has no proxies", "red")]
    serving = (
        f"by {resource.proxies - resource.lagging_proxies:,} of {count(resource.proxies, 'proxy', 'proxies')}"
    )
    return [plain(serving, "yellow" if resource.lagging else "green"), *lagging_lines(resource)]


def _unserved(reply: pb.ExplainResponse) -> list[Text]:
    lines = []
    for each in reply.unserved[:SHOWN]:
        lines += [plain(name_of(each.ref), "yellow"), *(plain(f"  {reason}") for reason in each.reasons)]
    return lines + [plain(f"and {reply.unserved_count - SHOWN:,} more", "dim")] * (
        reply.unserved_count > SHOWN
    )


def _losers(rules: list[pb.Rule], total: int) -> list[Text]:
    lines = []
    for rule in rules[:SHOWN]:
        lines += [plain(_rule(rule)).append_text(plain(f" ({rule.match})", "dim")), plain(f"  {rule.reason}")]
    return lines + [plain(f"and {total - SHOWN:,} more", "dim")] * (total > SHOWN)


def _first(lines: list[Text], limit: int = SHOWN) -> list[Text]:
    return lines[:limit] + [plain(f"and {len(lines) - limit:,} more", "dim")] * (len(lines) > limit)
