"""Writes the chart's Grafana dashboards: python helm/dashboards.py"""

from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models

FOLDER = Path(__file__).parent / "fleetgate" / "dashboards"
SOURCE = models.DataSourceRef("prometheus", "${datasource}")
RELEASE = 'namespace=~"$namespace",job="$job"'
FLEET = 'fleet=~"$fleet"'


def series(name: str, *matchers: str) -> str:
    return f"fleetgate_{name}{{{','.join((RELEASE, *matchers))}}}"


def leaders(name: str, *matchers: str) -> str:
    """Standbys report the same things, so sums over all replicas would count them twice."""
    return f"({series(name, *matchers)} and on (instance) {series('leader')} == 1)"


def rate(name: str, by: str, *matchers: str) -> str:
    return f"sum by ({by}) (rate({series(name, *matchers)}[$__rate_interval]))"


def quantiles(name: str, *matchers: str) -> dict[str, str]:
    buckets = rate(f"{name}_bucket", "le", *matchers)
    return {f"p{rank}": f"histogram_quantile({rank / 100}, {buckets})" for rank in (50, 99)}


def figure(title: str, query: str, unit: str = "none", bad_from: float = 1) -> stat.Panel:
    return _stat(title, query, unit, {None: "green", bad_from: "red"})


def _stat(title: str, query: str, unit: str, colours: dict[float | None, str]) -> stat.Panel:
    steps = [models.Threshold(value, colour) for value, colour in colours.items()]
    return (
        stat.Panel()
        .title(title)
        .datasource(SOURCE)
        .with_target(prometheus.Dataquery().ref_id("A").expr(query).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
        .unit(unit)
        .span(4)
        .height(4)
    )


def graph(title: str, unit: str, queries: dict[str, str], description: str = "") -> timeseries.Panel:
    """`queries` are by their legends."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(styles.LegendDisplayMode.LIST)
    panel = timeseries.Panel().title(title).description(description).datasource(SOURCE).unit(unit)
    for ref, (name, query) in zip("ABCD", queries.items(), strict=False):
        panel.with_target(prometheus.Dataquery().ref_id(ref).expr(query).legend_format(name))
    return panel.legend(legend.placement(styles.LegendPlacement.BOTTOM)).min(0).span(8).height(8)


def variable(label: str, selector: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .datasource(SOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )


def board(uid: str, title: str, panels: list[stat.Panel | timeseries.Panel]) -> dashboard.Dashboard:
    built = (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags(["fleetgate"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(variable("namespace", "fleetgate_build_info"))
        .with_variable(variable("job", 'fleetgate_build_info{namespace=~"$namespace"}'))
    )
    for number, panel in enumerate(panels, 1):
        built.with_panel(panel.id(number))
    return built


def fleet() -> dashboard.Dashboard:
    synced = leaders("proxies", FLEET, 'state="synced"')
    failing = leaders("proxies", FLEET, 'state=~"rejected|unreachable|incompatible"')
    lag = leaders("proxy_lag_seconds", FLEET)
    broken, pending = (leaders("objects", f'state="{state}"') for state in ("broken", "pending"))
    routes, lost, held = (leaders(name, FLEET) for name in ("routes", "routes_lost", "routes_held"))
    warned, expiry = leaders("objects_with_warnings"), leaders("certificate_expiry_timestamp_seconds", FLEET)
    time_left = f"min by (object_namespace, name) {expiry} - time()"
    panels = [
        _stat("Proxies in sync", f"sum{synced}", "none", {None: "red", 1: "green"}),
        figure("Proxies failing", f"sum{failing}"),
        figure("Longest lag", f"max{lag}", "s", bad_from=30),
        figure("Broken objects", f"max{broken}"),
        _stat("Pending objects", f"max{pending}", "none", {None: "green", 1: "yellow"}),
        _stat("Pinned for", f"max({series('pin_age_seconds')})", "s", {None: "green", 1: "yellow"}),
        _stat("Routes served", f"sum{routes}", "none", {None: "red", 1: "green"}),
        figure("Routes lost", f"sum{lost}"),
        figure("Routes held", f"sum{held}"),
        _stat("Objects with warnings", f"max{warned}", "none", {None: "green", 1: "yellow"}),
        _stat("Certificates", f"count{expiry}", "none", {None: "green"}).no_value("0"),
        _stat("Next expiry", f"min{expiry} - time()", "s", {None: "red", 14 * 86400: "green"}),
        graph("Proxies", "none", {"{{state}}": f"sum by (state) {leaders('proxies', FLEET)}"}),
        graph("Lag of the ten furthest behind", "s", {"{{proxy}}": f"topk(10, max by (proxy) {lag})"}),
        graph(
            "From change to convergence",
            "s",
            quantiles("convergence_duration_seconds"),
            "From seeing a new version of an object to every proxy serving it.",
        ),
        graph("Pushes", "ops", {"{{outcome}}": rate("pushes_total", "outcome", FLEET)}),
        graph("Push duration", "s", quantiles("push_duration_seconds", FLEET)),
        graph(
            "Mean push size",
            "bytes",
            {
                "{{fleet}}": " / ".join(
                    rate(f"push_size_bytes_{part}", "fleet", FLEET) for part in ("sum", "count")
                )
            },
        ),
        graph(
            "Live proxies",
            "none",
            {"{{mode}}": f"sum by (mode) {leaders('proxy_modes', FLEET)}"},
            "Live ones take deltas. `fleetgate status` says why a plugin stands aside.",
        ),
        graph("Deltas", "ops", {"{{outcome}}": rate("deltas_total", "outcome", FLEET)}),
        graph("Delta duration", "s", quantiles("delta_duration_seconds", FLEET)),
        graph(
            "Why whole configs were pushed",
            "ops",
            {"{{cause}}": rate("whole_pushes_total", "cause", FLEET)},
            "Each that is accepted makes a proxy reload.",
        ),
        graph(
            "Repairs",
            "ops",
            {"{{cause}}": rate("repairs_total", "cause", FLEET)},
            "Pushes to a proxy that was new, had restarted, or had been changed by another hand.",
        ),
        graph(
            "Objects",
            "none",
            {"{{state}}": f"max by (state) {leaders('objects')}", "warnings": f"max{warned}"},
        ),
        graph(
            "Routes",
            "none",
            {"{{fleet}}": f"max by (fleet) {routes}", "{{fleet}} held": f"max by (fleet) {held}"},
            "Combinations of host and match that are served, and those of them that only a hold keeps.",
        ),
        graph(
            "The ten certificates that expire first",
            "s",
            {"{{object_namespace}}/{{name}}": f"bottomk(10, {time_left})"},
            "The time that each has left.",
        ),
        graph(
            "Rollout",
            "none",
            {name: f"max{leaders(f'rollout_{name}')}" for name in ("step", "halted")},
            "The step that a change has reached, and 1 while a failed one is held back.",
        ),
    ]
    fleets = variable("fleet", series("proxies")).multi(True).include_all(True).all_value(".*")
    return board("fleetgate-fleet", "Fleetgate / Fleet", panels).with_variable(fleets)


def control_plane() -> dashboard.Dashboard:
    staleness = series("watch_staleness_seconds")
    loop_lag = rate("event_loop_lag_seconds_bucket", "le, instance")
    panels = [
        _stat("Leaders", f"sum({series('leader')})", "none", {None: "red", 1: "green", 2: "red"}),
        _stat("Replicas", f"sum({series('build_info')})", "none", {None: "red", 1: "yellow", 2: "green"}),
        figure(
            "Elections in an hour", f"sum(increase({series('leader_acquisitions_total')}[1h]))", bad_from=4
        ),
        figure("Stalest watch", f"max({staleness})", "s", bad_from=60),
        figure("Status backlog", f"max{leaders('status_backlog')}", bad_from=1000),
        _stat("Redis up", f"min({series('redis_up')})", "bool", {None: "red", 1: "green"}).no_value(
            "Not used"
        ),
        graph("Leadership", "none", {"{{instance}}": series("leader")}),
        graph(
            "Event loop lag, p99",
            "s",
            {"{{instance}}": f"histogram_quantile(0.99, {loop_lag})"},
            "Probes, Lease renewals and pushes all wait this long. If it stays high, give the pod more CPU.",
        ),
        graph("Translation time", "s", quantiles("translation_duration_seconds")),
        graph(
            "Watch staleness",
            "s",
            {"{{instance}}": f"max by (instance) ({staleness})"},
            "On a quiet cluster it climbs to the watch timeout, 30 s by default, and starts again.",
        ),
        graph("Calls to the API server", "ops", {"{{code}}": rate("apiserver_requests_total", "code")}),
        graph("Status writes", "ops", {"{{outcome}}": rate("status_writes_total", "outcome")}),
        graph("Admission reviews", "ops", {"{{outcome}}": rate("admission_reviews_total", "outcome")}),
        graph(
            "CPU",
            "percentunit",
            {"{{instance}}": f"rate(process_cpu_seconds_total{{{RELEASE}}}[$__rate_interval])"},
            "A replica can use one core.",
        ),
        graph("Memory", "bytes", {"{{instance}}": f"process_resident_memory_bytes{{{RELEASE}}}"}),
        graph("History", "none", {"{{instance}}": series("history_revisions")}, "Revisions that are kept."),
    ]
    return board("fleetgate-control-plane", "Fleetgate / Control plane", panels)


def files() -> dict[str, str]:
    encoder = JSONEncoder(sort_keys=True, indent=2)
    built = (each().build() for each in (fleet, control_plane))
    return {f"{each.uid}.json": encoder.encode(each) + "\n" for each in built}


if __name__ == "__main__":
    for name, text in files().items():
        (FOLDER / name).write_text(text)
