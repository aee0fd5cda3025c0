"""The flags of `fleetgate run`: `--foo-bar`, or `CONTROLLER_FOO_BAR`, is the field `foo_bar`.

To add a flag, add a field, and run `python -m controlplane.cli.flags_page > docs/reference/flags.md`.
"""

# Each call in a default below returns a dataclasses.field.
# ruff: noqa: RUF009

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from controlplane.admin.address import Address
from controlplane.app.settings.syntax import (
    BOOLEAN,
    BOUND,
    COUNT,
    DURATION,
    FILE,
    GATE,
    HEADER,
    LISTEN,
    NAMESPACE,
    NUMBER,
    PEM,
    PERIOD,
    SHARE,
    TEXT,
    URL,
    Syntax,
    list_of,
    one_of,
    optional,
    reference_to,
)
from controlplane.history.redis_options import RedisUrl
from controlplane.release.options import Step
from controlplane.resources.base import Key
from controlplane.translate.core.options import Matching
from controlplane.translate.costs.limits import Limits

SERVICE = reference_to("Service")


@dataclass(frozen=True)
class Section:
    """A heading in the reference. Calling it declares a flag under that heading."""

    title: str

    def __call__(
        self, syntax: Syntax, default: str, help: str, *, ours: bool = False, secret: bool = False
    ) -> Any:
        """`ours` marks a flag that KIC lacks. A `secret` value is never quoted."""
        flag = {"section": self.title, "syntax": syntax, "default": default, "help": help}
        return field(
            default=syntax.read([default]), repr=not secret, metadata=flag | {"ours": ours, "secret": secret}
        )


proxies = Section("Proxies")
kong_access = Section("Access to Kong's admin API")
routing = Section("What is served")
costs = Section("What one object or namespace may cost")
status = Section("Status")
switching = Section("Switching from KIC")
history = Section("History")
rollout = Section("Staged rollout")
deletions = Section("Mass deletions")
election = Section("Leader election")
cluster = Section("Access to the cluster")
admin = Section("Fleetgate's admin API")
webhook = Section("Admission webhook")
process = Section("Probes, metrics and logs")
kinds = Section("Kinds that are watched")


def switch(what: str, default: str = "true", *, ours: bool = False) -> Any:
    return kinds(BOOLEAN, default, f"Watch {what}.", ours=ours)


def limit(name: str, what: str) -> Any:
    return costs(COUNT, str(getattr(Limits(), name)), f"The most {what}.", ours=True)


# fmt: off
@dataclass(frozen=True)
class Settings:
    kong_admin_svc: Key | None = proxies(
        SERVICE, "", "The Service whose EndpointSlices list the Kong proxies.")
    kong_admin_svc_port_names: tuple[str, ...] = proxies(
        list_of(TEXT), "admin-tls,kong-admin-tls", "The names that its admin port may have.")
    kong_admin_url: tuple[str, ...] = proxies(
        list_of(URL), "http://localhost:8001",
        "A fixed list of Kong proxies, used when no admin Service is named. On loopback it means a sidecar.")
    caddy_admin_svc: Key | None = proxies(
        SERVICE, "", "The Service whose EndpointSlices list the Caddy proxies, on a port named `admin`.",
        ours=True)
    gateway_fleet_namespaces: tuple[str, ...] = proxies(
        list_of(NAMESPACE), "", "Namespaces whose Gateways may have a fleet of their own.", ours=True)
    proxy_timeout_seconds: float = proxies(NUMBER, "30", "How long a proxy has to load a config.")
    gateway_discovery_readiness_check_timeout: float = proxies(
        PERIOD, "5s", "How long a proxy has to say what it is and which config it holds.")
    proxy_poll_interval: float = proxies(
        PERIOD, "1s", "How often each proxy's hash is read. A large fleet is read less often.",
        ours=True)
    min_push_interval: float = proxies(
        DURATION, "200ms", "The shortest rest between two pushes to one proxy.", ours=True)
    max_concurrent_pushes: int = proxies(COUNT, "64", "The most pushes in flight at once.", ours=True)
    confirm_serving: str = proxies(
        one_of("on", "off"), "on",
        "Count a Kong as holding a config only once it routes by it. With `off` the hash alone counts.",
        ours=True)
    excuse_unready_after: float = proxies(
        DURATION, "0s",
        "Stop waiting for a proxy that has been both unreachable and unready this long. 0s waits for ever.",
        ours=True)

    kong_admin_tls_skip_verify: bool = kong_access(BOOLEAN, "false", "Trust any certificate.")
    kong_admin_tls_server_name: str = kong_access(TEXT, "", "The name to expect in Kong's certificate.")
    kong_admin_ca_cert: str = kong_access(PEM, "", "The CA that signed Kong's certificate.", secret=True)
    kong_admin_ca_cert_file: Path | None = kong_access(FILE, "", "The same, from a file.")
    kong_admin_tls_client_cert: str = kong_access(PEM, "", "The certificate to present.", secret=True)
    kong_admin_tls_client_cert_file: Path | None = kong_access(FILE, "", "The same, from a file.")
    kong_admin_tls_client_key: str = kong_access(PEM, "", "Its private key.", secret=True)
    kong_admin_tls_client_key_file: Path | None = kong_access(FILE, "", "The same, from a file.")
    kong_admin_header: tuple[tuple[str, str], ...] = kong_access(
        list_of(HEADER), "", "Headers to send with every request.", secret=True)
    kong_admin_token: str = kong_access(TEXT, "", "Sent as the header `Kong-Admin-Token`.", secret=True)
    kong_admin_token_file: Path | None = kong_access(FILE, "", "The same, from a file that is read at start.")

    ingress_class: str = routing(TEXT, "kong", "The class of the Ingresses and Kong objects to serve.")
    matching: Matching = routing(
        one_of("spec", "kic"), "spec",
        "Match and order requests as the Kubernetes specs say, or make the Kong routes that KIC would make.",
        ours=True)
    gateway_api_controller_name: str = routing(
        TEXT, "konghq.com/kic-gateway-controller", "The `controllerName` of the GatewayClasses to serve.")
    gateway_to_reconcile: Key | None = routing(reference_to("Gateway"), "", "Serve this Gateway alone.")
    watch_namespace: tuple[str, ...] = routing(
        list_of(NAMESPACE), "", "Watch these namespaces, rather than all.")
    secret_label_selector: str = routing(
        TEXT, "", "See only the Secrets on which this label is `true`.")
    configmap_label_selector: str = routing(
        TEXT, "konghq.com/configmap", "See only the ConfigMaps on which this label is `true`.")
    cluster_domain: str = routing(TEXT, "", "The suffix for backends that are reached by a Service's name.")
    combined_services_from_different_httproutes: bool = routing(
        BOOLEAN, "false", "Give HTTPRoutes with the same backends one Kong service.")
    enable_drain_support: bool = routing(BOOLEAN, "false", "Keep terminating backends, at weight 0.")
    deny_plugins: tuple[str, ...] = routing(
        list_of(TEXT), "", "Plugins that nobody may use, such as `pre-function,post-function`.", ours=True)
    feature_gates: tuple[tuple[str, bool], ...] = routing(list_of(GATE), "", "KIC's feature gates.")

    max_list_items: int = limit("list_items", "items in one field or annotation of an object")
    max_object_routes: int = limit("object_routes", "combinations of host and match in one object")
    max_object_overlaps: int = limit("object_overlaps", "pairs of overlapping routes in one object")
    max_object_entities: int = limit("object_entities", "entities, by weight, that one object makes")
    max_object_kibibytes: int = limit("object_kibibytes", "config that one object makes")
    max_plugin_kibibytes: int = limit("plugin_kibibytes", "config that one plugin or vault has")
    max_plugin_values: int = limit("plugin_values", "values in the config of one plugin or vault")
    max_regex_kibibytes: int = limit("regex_kibibytes", "memory that one compiled regex takes")
    max_namespace_regex_mebibytes: int = limit(
        "namespace_regex_mebibytes", "memory that the compiled regexes of one namespace take")
    max_namespace_consumer_plugins: int = limit(
        "namespace_consumer_plugins", "plugins, by weight, that one namespace has for consumers on routes")
    max_namespace_overlaps: int = limit("namespace_overlaps", "pairs of overlapping routes in one namespace")
    max_namespace_targets: int = limit("namespace_targets", "targets that one namespace's upstreams repeat")

    publish_service: Key | None = status(
        SERVICE, "", "The Service in front of the proxies. Its addresses go into status.")
    publish_service_udp: Key | None = status(SERVICE, "", "The same for UDP.")
    publish_status_address: tuple[str, ...] = status(
        list_of(TEXT), "", "Addresses to publish in place of that Service's.")
    publish_status_address_udp: tuple[str, ...] = status(list_of(TEXT), "", "The same for UDP.")
    update_status: bool = status(BOOLEAN, "true", "Write the status of objects.")
    emit_kubernetes_events: bool = status(BOOLEAN, "true", "Write Events.")

    shadow: bool = switching(
        BOOLEAN, "false", "Never lead, push or write, and report which of the proxies' answers would change.",
        ours=True)
    allow_lossy_takeover: bool = switching(
        BOOLEAN, "false", "Take over from KIC even if an object, a guard or TLS would, or might, be lost.",
        ours=True)

    history_revisions: int = history(COUNT, "500", "The most revisions that are kept.", ours=True)
    history_mebibytes: int = history(
        COUNT, "64", "The most that is kept beyond the newest revision.", ours=True)
    redis_url: RedisUrl | None = history(
        optional(Syntax("URL", RedisUrl.parse)), "",
        "Keep the history there too: `redis://HOST`, `rediss://HOST` or `redis+sentinel://HOST,HOST/MASTER`.",
        ours=True, secret=True)
    redis_key_prefix: str = history(
        TEXT, "", "In place of `fleetgate:NAMESPACE:ELECTION_ID`, where clusters share a Redis.", ours=True)
    redis_password_file: Path | None = history(FILE, "", "In place of a password in the URL.", ours=True)
    redis_sentinel_password_file: Path | None = history(FILE, "", "The Sentinels' own password.", ours=True)
    redis_ca_cert_file: Path | None = history(FILE, "", "The CA that signed Redis's certificate.", ours=True)
    redis_tls_client_cert_file: Path | None = history(FILE, "", "The certificate to present.", ours=True)
    redis_tls_client_key_file: Path | None = history(FILE, "", "Its private key.", ours=True)

    rollout_steps: tuple[Step, ...] = rollout(
        list_of(Syntax("N[%]", Step.parse)), "",
        "Give each change to this many proxies in turn, such as `1,25%,100%`.", ours=True)
    rollout_pause: float = rollout(
        DURATION, "30s", "How long a step's proxies are watched once they hold the change.", ours=True)
    rollout_timeout: float = rollout(
        PERIOD, "2m", "How long a step waits for its proxies, or for an answer to the query.", ours=True)
    rollout_prometheus_url: str | None = rollout(
        optional(URL), "", "The Prometheus to ask during each pause.", ours=True, secret=True)
    rollout_query: str = rollout(
        TEXT, "", "What to ask it. `$pods` becomes a regex for the proxies that have the change.", ours=True)
    rollout_query_min: float | None = rollout(BOUND, "", "A lower answer undoes the rollout.", ours=True)
    rollout_query_max: float | None = rollout(BOUND, "", "A higher answer undoes the rollout.", ours=True)

    hold_deletions: float | None = deletions(
        SHARE, "off",
        "Go on serving a fleet's routes, until `fleetgate resume`, if it would lose more than this share of "
        "them, and at least 20, within five minutes. `50%` is recommended.", ours=True)

    election_id: str = election(TEXT, "5b374a9e.konghq.com", "The name of the Lease.")
    election_namespace: str | None = election(
        optional(NAMESPACE), "", "The namespace of the Lease, if not the pod's own.")
    force_leader_election: str | None = election(
        optional(one_of("enabled", "disabled")), "",
        "The election is on unless this is `disabled`, which is safe with one replica only.")
    election_lease_duration: float = election(
        PERIOD, "15s", "How long standbys wait after the last renewal.", ours=True)
    election_renew_deadline: float = election(
        PERIOD, "10s", "How long the leader goes on without a renewal.", ours=True)
    election_retry_period: float = election(PERIOD, "2s", "The time between renewals.", ours=True)

    kubeconfig: Path | None = cluster(
        FILE, "", "Without it, the pod's service account. `KUBECONFIG` and `~/.kube/config` are never read.")
    apiserver_host: str = cluster(TEXT, "", "The API server's URL, in place of the configured one.")
    apiserver_qps: float = cluster(NUMBER, "100", "The most writes in a second, on average.")
    apiserver_burst: int = cluster(COUNT, "300", "The most writes at once.")
    apiserver_page_size: int = cluster(
        COUNT, "500", "How many objects to list at a time. The default grows with a long list, up to 5,000.",
        ours=True)
    apiserver_watch_timeout: float = cluster(
        PERIOD, "30s", "How long a watch may be silent before it is opened again.", ours=True)

    admin_bind_address: Address | None = admin(
        LISTEN, "127.0.0.1:10257",
        "Where the gRPC API listens, or `off`. Anywhere but on loopback it needs TLS and checks callers.",
        ours=True)
    admin_tls_cert_file: Path | None = admin(FILE, "", "The API's certificate.", ours=True)
    admin_tls_key_file: Path | None = admin(FILE, "", "Its private key.", ours=True)
    admin_tls_client_ca_file: Path | None = admin(
        FILE, "", "Know callers by certificates from this CA, rather than by Kubernetes tokens.", ours=True)
    admin_peer_bind_address: Address | None = admin(
        LISTEN, ":10258", "Where standbys pass calls on to the leader, over TLS, or `off`.", ours=True)
    admin_relay_bind_address: Address | None = admin(
        LISTEN, "off", "Where commands arrive through the API server, over TLS and with a token.", ours=True)

    admission_webhook_listen: Address | None = webhook(
        LISTEN, "off", "Where the webhook listens. A shadow has none.")
    admission_webhook_cert: str = webhook(PEM, "", "Its certificate.", secret=True)
    admission_webhook_cert_file: Path | None = webhook(
        FILE, "", "The same, from a file. With neither: `/admission-webhook/tls.crt`.")
    admission_webhook_key: str = webhook(PEM, "", "Its private key.", secret=True)
    admission_webhook_key_file: Path | None = webhook(
        FILE, "", "The same, from a file. With neither: `/admission-webhook/tls.key`.")

    health_probe_bind_address: Address | None = process(
        LISTEN, ":10254", "Where `/healthz` and `/readyz` are served, or `0`.")
    metrics_bind_address: Address | None = process(LISTEN, ":10255", "Where `/metrics` is served, or `0`.")
    metrics_access_filter: str = process(
        one_of("off", "rbac"), "off", "With `rbac`, scrapers need a token that may `get` the URL `/metrics`.")
    log_level: str = process(one_of("trace", "debug", "info", "error"), "info", "The least that is logged.")
    log_format: str = process(one_of("text", "json"), "text", "How it is written.")
    term_delay: float = process(DURATION, "0s", "How long to go on working after SIGTERM.")

    enable_controller_service: bool = switch("Services")
    enable_controller_configmap: bool = switch("ConfigMaps, for the CAs that they hold", ours=True)
    enable_controller_ingress_networkingv1: bool = switch("Ingresses")
    enable_controller_ingress_class_networkingv1: bool = switch("IngressClasses")
    enable_controller_ingress_class_parameters: bool = switch("IngressClassParameters")
    enable_controller_gwapi_gateway: bool = switch("Gateways and GatewayClasses")
    enable_controller_gwapi_httproute: bool = switch("HTTPRoutes")
    enable_controller_gwapi_grpcroute: bool = switch("GRPCRoutes")
    enable_controller_gwapi_reference_grant: bool = switch("ReferenceGrants")
    enable_controller_gwapi_tlsroute: bool = switch("TLSRoutes", ours=True)
    enable_controller_gwapi_tcproute: bool = switch("TCPRoutes", ours=True)
    enable_controller_gwapi_udproute: bool = switch("UDPRoutes", ours=True)
    enable_controller_gwapi_backendtlspolicy: bool = switch("BackendTLSPolicies", ours=True)
    enable_controller_gwapi_listenerset: bool = switch(
        "ListenerSets, which the role in Kong's charts does not cover", "false", ours=True)
    enable_controller_kongplugin: bool = switch("KongPlugins")
    enable_controller_kongclusterplugin: bool = switch("KongClusterPlugins")
    enable_controller_kongconsumer: bool = switch("KongConsumers, and KongConsumerGroups to report them")
    enable_controller_kong_upstream_policy: bool = switch("KongUpstreamPolicies")
    enable_controller_kong_vault: bool = switch("KongVaults")
    enable_controller_tcpingress: bool = switch("TCPIngresses")
    enable_controller_udpingress: bool = switch("UDPIngresses")
    enable_controller_kongingress: bool = switch("KongIngresses, to report that they are not served")
    enable_controller_kong_custom_entity: bool = switch("KongCustomEntities, to report the same")
    enable_controller_kong_license: bool = switch("KongLicenses, to report the same")
    # fmt: on

    def gate(self, name: str) -> bool:
        """For the feature gates that change what we do, which are all off by default."""
        return dict(self.feature_gates).get(name, False)

    def watches(self, switch: str) -> bool:
        """Takes the `switch` of a kind."""
        return not switch or bool(getattr(self, f"enable_controller_{switch.replace('-', '_')}"))

    def kong_admin_headers(self) -> dict[str, str]:
        file = self.kong_admin_token_file
        token = file.read_text(encoding="utf-8-sig").strip() if file else self.kong_admin_token
        return dict(self.kong_admin_header) | ({"Kong-Admin-Token": token} if token else {})
