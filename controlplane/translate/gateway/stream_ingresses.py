"""Kong's TCPIngress and UDPIngress. Their ports are the ones that Kong listens on."""

from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.model.routes import StreamRoute
from controlplane.resources.kong_stream import StreamRule, TCPIngress, UDPIngress
from controlplane.resources.networking import Ingress
from controlplane.translate.backends.ports import resolve_backend
from controlplane.translate.backends.services import add_service
from controlplane.translate.core.classes import has_our_class
from controlplane.translate.core.draft import OutcomeDraft
from controlplane.translate.core.origins import check_tags, origin_of
from controlplane.translate.core.outcome import Invalid, Outcome
from controlplane.translate.core.reports import AddressReport
from controlplane.translate.core.values import Annotations, list_of, one_of, wildcard_hostname
from controlplane.translate.core.view import Index, Steps, View
from controlplane.translate.costs.sizes import route_excess
from controlplane.translate.gateway.backend_refs import upstream_name
from controlplane.translate.gateway.stream_routes import StreamProtocol, add_dead_end, stream_precedence
from controlplane.translate.ingress.tls import add_tls
from controlplane.translate.kong_crds.plugins import attach_plugins

StreamIngress = TCPIngress | UDPIngress

_TCP_PROTOCOL = one_of("tcp", "tls", "tls_passthrough")
_INGRESSES = Index(Ingress, lambda _view, ingress: _services_of(ingress))


def translate_stream_ingress(view: View, ingress: StreamIngress) -> Steps[Outcome | None]:
    if not has_our_class(view, ingress):
        return None
    draft = OutcomeDraft()
    udp = isinstance(ingress, UDPIngress)
    check_tags(draft, ingress)
    yield from add_tls(view, draft, ingress, ingress.spec.tls)
    given, guards = Annotations(ingress), OutcomeDraft()
    asked = given.read("protocols", list_of(one_of("udp") if udp else _TCP_PROTOCOL), guards.broken) or ()
    snis = given.read("snis", list_of(wildcard_hostname), guards.broken) or ()
    draft.problems += guards.problems
    plugins = attach_plugins(view, draft, ingress)

    _, namespace, name = ingress.key
    if cause := route_excess(view.options.limits, len(ingress.spec.rules) * max(len(snis), 1)):
        draft.too_costly(cause)
    for index, rule in enumerate(() if cause else ingress.spec.rules):
        yield
        try:
            hosts = snis or ((wildcard_hostname(rule.host),) if rule.host else ())
        except ValueError as error:
            draft.broken(f"rules[{index}]: host must be {error}")
            continue
        protocol = "udp" if udp else _tcp_protocol(view, rule, asked, bool(hosts))
        listen = (rule.port, protocol.removesuffix("_passthrough"))
        if view.dialect.listens is not None and listen not in view.dialect.listens:
            proxy = view.capabilities.title
            draft.broken(
                f"rules[{index}]: {proxy} does not listen for {listen[1].upper()} on port {rule.port}"
            )
            continue
        service = None if plugins is None or guards.problems else _add_backend(view, draft, ingress, rule)
        draft.entities += [
            StreamRoute(
                f"{namespace}.{name}.{index}{'.udp' if udp else ''}",
                origin_of(ingress),
                protocol,
                stream_precedence(host, ingress, index),
                service or add_dead_end(draft, ingress, protocol),
                (rule.port,),
                (host,) if host else (),
                plugins or (),
            )
            for host in hosts or (None,)
        ]
    return draft.outcome(ingress, (draft.placement(DEFAULT_FLEET),), AddressReport(udp))


def _tcp_protocol(view: View, rule: StreamRule, asked: tuple[str, ...], named: bool) -> StreamProtocol:
    if "tls_passthrough" in asked:
        return "tls_passthrough"
    if named or asked == ("tls",):
        return "tls"
    return "tls" if asked != ("tcp",) and (rule.port, "tls") in (view.dialect.listens or ()) else "tcp"


def _add_backend(view: View, draft: OutcomeDraft, ingress: StreamIngress, rule: StreamRule) -> str | None:
    transport = "UDP" if isinstance(ingress, UDPIngress) else "TCP"
    namespace, wanted = ingress.metadata.namespace, rule.backend
    try:
        backend = resolve_backend(
            view, namespace, wanted.service_name, wanted.service_port, protocol=transport
        )
    except Invalid as error:
        draft.no_backend(str(error))
        return None
    name = f"{namespace}.{backend.service}.{backend.port}"
    if transport == "UDP":
        name += ".udp"
    elif view.keys(_INGRESSES, (namespace, backend.service, backend.port)):
        # KIC's name is that of the Ingress's service too, and one service cannot speak both protocols.
        name += ".tcp"
    backends = (backend,)
    service = add_service(
        view,
        draft,
        name=name,
        upstream=upstream_name(backends),
        backends=backends,
        owner=ingress,
        protocol=transport.lower(),
    )
    return service.name if service else None


def _services_of(ingress: Ingress) -> list[tuple[str, str, int | None]]:
    backends = [path.backend for rule in ingress.spec.rules if rule.http for path in rule.http.paths]
    services = [each.service for each in (*backends, ingress.spec.default_backend) if each]
    return [(ingress.metadata.namespace, each.name, each.port.number) for each in services if each]
