"""An object past a limit is broken in the usual way, and told the figure, the limit and the flag."""

import pytest

from controlplane.model.routes import Route
from controlplane.translate.costs.limits import Limits
from tests.support import objects as o
from tests.support.gateway_api import validating_clients
from tests.support.sandbox import manifests as m
from tests.support.world import World
from tests.tenancy.authorities import authority
from tests.tenancy.dry_run import DIALECTS, all_variants, dry_run, with_plugin
from tests.tenancy.rows import PLUGIN_ROWS, ROWS, ingress, large_plugin, numbered
from tests.tenancy.specimens import FOR_PLUGIN

WEB = m.backend("web", "192.0.2.1")
GUARD = o.plugin("guard", "key-auth")
GATEWAY = [m.gateway_class(), m.gateway()]


def closed(world):
    routes = world.entities(Route)
    assert not any(route.service for route in routes)
    return {(route.match.host.name, route.match.path.value) for route in routes}


def is_covered(world, host, path):
    return any(host == name and path.startswith(start) for name, start in closed(world))


@pytest.mark.parametrize(
    ("row", "target", "figure", "limit"),
    [
        ("long-regexes", "caddy", "42,207 KiB", "4,096 KiB (--max-regex-kibibytes)"),
        ("plugin-on-hosts", "expressions", "10,556 KiB", "4,096 KiB (--max-object-kibibytes)"),
        ("header-values", "expressions", "50,000 items", "2,048 (--max-list-items)"),
        ("backtracking", "traditional", "/aaaa", "100,000 steps"),
        ("refused-list", "expressions", "24,001 values", "20,000 (--max-plugin-values)"),
        ("letter-regexes", "traditional_compatible", "29,324 KiB", "4,096 KiB (--max-regex-kibibytes)"),
        ("letter-regexes", "caddy", "at least 55 MiB", "48 MiB (--max-namespace-regex-mebibytes)"),
        ("aliases-by-paths", "expressions", "40,200 routes", "2,048 (--max-object-routes)"),
        ("overlapping-routes", "traditional", "50,400 pairs", "50,000 (--max-object-overlaps)"),
        ("patches", "expressions", "27,344 KiB", "1,024 KiB (--max-plugin-kibibytes)"),
    ],
)
def test_what_once_stopped_everyone_is_refused_and_adds_next_to_nothing(row, target, figure, limit):
    run = dry_run(ROWS[row](), DIALECTS[target])
    assert figure in run.faults[0] and limit in run.faults[0]
    assert run.config_bytes < 10_000


def test_no_list_or_string_grown_far_brings_on_a_bug_or_a_large_config():
    for number, variant in enumerate(all_variants()[::19]):
        manifests = variant.scaled(3000 if len(variant.axes) == 1 else 60) or variant.scaled(20)
        limits = Limits(list_items=50, object_routes=50, object_kibibytes=100)
        dialect = list(DIALECTS.values())[number % len(DIALECTS)]
        dialect = with_plugin(dialect) if variant.specimen in FOR_PLUGIN else dialect
        run = dry_run(manifests, dialect, limits=limits)
        assert not any("Fleetgate failed" in each for each in run.faults), str(variant)
        assert run.config_bytes < 200_000, str(variant)


@pytest.mark.parametrize(
    "edit",
    [
        ingress(numbered("/p@", 11)),
        ingress(**{"headers.x-id": ",".join(numbered("@", 21))}),
        ingress([r"/~/\pL{400}"]),
    ],
    ids=["routes", "list", "regex"],
)
def test_an_edit_past_a_limit_leaves_the_last_accepted_version(edit):
    world = World(WEB, ingress(["/kept"]), limits=Limits(list_items=20, object_routes=10)).accept()
    world.apply(edit)
    assert "(--max-" in world.problems("subject")
    assert world.route.match.path.value == "/kept" and not world.is_closed


def test_an_object_at_its_limits_is_served():
    subject = ingress(numbered("/p@", 5), host_aliases="a.test", methods=",".join("ABCDEFGHIJ"))
    world = World(WEB, subject, limits=Limits(list_items=10, object_routes=10, object_entities=18))
    assert not world.problems("subject")
    assert len(world.entities(Route)) == 10


def test_entities_count_by_what_they_cost_kong():
    hosts, limits = numbered("h@.test", 10), Limits(object_entities=30)
    plugins = [GUARD, o.plugin("limit", "rate-limiting", {"minute": 5})]
    assert not World(WEB, plugins, ingress(hosts=hosts, plugins="guard"), limits=limits).problems("subject")
    world = World(WEB, plugins, ingress(hosts=hosts, plugins="limit"), limits=limits)
    assert "22 entities" in world.problems("subject") and "weigh 34" in world.problems("subject")


def test_the_largest_route_that_the_crds_allow_is_served():
    assert not dry_run(ROWS["largest-route"](), DIALECTS["expressions"], render=False).faults


def test_each_route_is_charged_for_its_copy_of_a_rules_backends_and_mirrors():
    run = dry_run(PLUGIN_ROWS["largest-rules"](), with_plugin(DIALECTS["expressions"]), render=False)
    assert "38,170 KiB" in run.faults[0]


@pytest.mark.parametrize(("count", "reason"), [(400, "Accepted"), (601, "!NoValidCACertificate")])
def test_a_listener_with_too_many_client_cas_serves_nothing(count, reason):
    bundle = m.resource("v1", "ConfigMap", "many", data={"ca.crt": "".join(map(authority, range(count)))})
    result = validating_clients(bundle, ca="many")
    assert result.reasons("Gateway", "gw", "shut")["Accepted"] == reason
    assert bool(result.outcome("HTTPRoute", "r").placements) == (reason == "Accepted")
    assert ("--max-object-entities" in str(result.outcome("Gateway", "gw").problems)) == (count > 600)


def test_each_listener_is_charged_for_its_copy_of_the_client_cas():
    runs = {
        name: dry_run(PLUGIN_ROWS[f"client-cas-{name}"](), DIALECTS["caddy"])
        for name in ("within-limits", "by-listeners")
    }
    assert runs["by-listeners"].config_bytes < 10_000 < runs["within-limits"].config_bytes < 4 * 2**20


def test_the_owner_of_a_backend_policy_with_too_many_cas_is_told():
    (variant,) = (
        each for each in all_variants() if str(each) == "backend-tls: Secret stringData.ca.crt[text]"
    )
    run = dry_run(variant.scaled(3), DIALECTS["expressions"], limits=Limits(object_entities=10))
    assert "at least 3 CA certificates weigh 15" in run.warnings[0]


def test_too_many_cas_on_a_service_close_the_routes_to_it():
    verified = o.annotated({"protocol": "https", "tls_verify": "true", "ca_certificates_secrets": "a,b"})
    bundles = [m.secret(name, {"ca.crt": authority(number)}) for number, name in enumerate("ab")]
    service = m.backend("web", "192.0.2.1", annotations=verified)
    world = World(service, bundles, ingress(), limits=Limits(object_entities=9))
    assert world.is_closed and "at least 2 CA certificates weigh 10" in world.problems("subject")


def test_only_the_routes_that_a_plugin_outgrows_keep_its_last_accepted_config():
    def lengths():
        return {
            (each.origin.key.name, len(each.plugins[0].config.value) // 1000)
            for each in world.entities(Route)
        }

    def wide(hosts):
        return ingress(hosts=numbered("h@.test", hosts), name="wide", plugins="large")

    limits = Limits(object_kibibytes=50)
    world = World(WEB, large_plugin(1000), wide(10), ingress(plugins="large"), limits=limits).accept()
    world.apply(large_plugin(9000))
    assert lengths() == {("wide", 1), ("subject", 9)}
    assert "--max-object-kibibytes" in world.problems("wide") and not world.problems("subject")
    assert "takes 1 of the objects" in world.problems("large", "KongPlugin")
    world.accept()
    assert lengths() == {("wide", 1), ("subject", 9)}
    world.apply(wide(2))
    assert lengths() == {("wide", 9), ("subject", 9)} and not world.problems("large", "KongPlugin")


def test_a_plugin_that_is_too_large_to_attach_closes_an_open_route_at_once():
    hosts = numbered("h@.test", 12)
    world = World(WEB, large_plugin(), ingress(hosts=hosts)).accept()
    world.apply(ingress(hosts=hosts, plugins="large"))
    assert closed(world) == {(host, "/") for host in hosts}


def test_a_plugin_past_its_limit_keeps_its_last_accepted_config_or_else_closes_its_routes():
    def allowing(count):
        return o.plugin("guard", "ip-restriction", {"allow": numbered("10.0.0.@", count)})

    limits = Limits(plugin_values=10)
    assert World(WEB, allowing(10), ingress(plugins="guard"), limits=limits).is_closed
    world = World(WEB, allowing(9), ingress(plugins="guard"), limits=limits).accept()
    world.apply(allowing(10))
    assert "11 values" in world.problems("guard", "KongPlugin")
    assert "10.0.0.9" not in world.route.plugins[0].config.value and not world.is_closed


def test_yaml_from_a_secret_is_counted_before_it_is_built():
    plugin = o.plugin("guard", "ip-restriction", configFrom=o.from_secret("list", "text"))
    world = World(
        WEB, plugin, m.secret("list", {"text": "allow:\n" + "- a\n" * 3000}), ingress(plugins="guard")
    )
    assert world.is_closed and "values in YAML" in world.problems("subject")
    world.apply(m.secret("list", {"text": '{"allow": [' + '"a",' * 3000 + '"a"]}'}))
    assert not world.is_closed


@pytest.mark.parametrize("matching", ["spec", "kic"])
@pytest.mark.parametrize("kind", ["Ingress", "HTTPRoute"])
def test_with_too_many_routes_the_guarded_are_closed_by_fewer_and_the_open_left_out(kind, matching):
    hosts, paths = numbered("h@.test", 5), numbered("/admin/@", 15) + numbered("/billing/@", 15)

    def world_with(**annotations):
        subject = ingress(paths, hosts[:1], host_aliases=",".join(hosts[1:]), **annotations)
        if kind == "HTTPRoute":
            matches = [{"path": {"type": "PathPrefix", "value": path}} for path in paths]
            rules = [{"matches": matches, "backendRefs": [{"name": "web", "port": 80}]}]
            subject = m.httproute(
                "subject", hostnames=hosts, rules=rules, annotations=o.annotated(annotations)
            )
        return World(WEB, GATEWAY, GUARD, subject, limits=Limits(object_routes=20), matching=matching)

    world = world_with(plugins="guard")
    assert "150 routes" in world.problems("subject", kind)
    assert len(closed(world)) <= 20
    assert all(is_covered(world, host, path) for host in hosts for path in paths)
    assert not is_covered(world, hosts[0], "/about")
    assert all(bool(route.kic) == (matching == "kic") for route in world.entities(Route))
    assert not world_with().entities(Route)


def test_guarded_routes_that_overlap_too_much_are_closed_by_their_shared_start():
    subject = ingress([*numbered("/~/api/.*@", 10), "/api/v1", "/ops"], methods="GET", plugins="guard")
    limits = Limits(object_overlaps=50)
    assert not World(WEB, GUARD, subject, limits=limits).problems("subject")
    world = World(WEB, GUARD, subject, limits=limits, dialect=DIALECTS["traditional"])
    assert closed(world) == {("tenant.test", "/api/"), ("tenant.test", "/ops")}


def test_a_long_list_on_a_service_closes_the_routes_to_it():
    service = m.backend("web", "192.0.2.1", annotations={"konghq.com/plugins": ",".join(numbered("p@", 11))})
    world = World(service, ingress(), limits=Limits(list_items=10))
    assert world.is_closed and "Service default/web: annotation" in world.problems("subject")


def test_a_route_is_held_to_its_crds_limits_offline_too():
    world = World(GATEWAY, m.httproute("subject", rules=[{}] * 17))
    assert "at most 16 items" in world.problems("subject", "HTTPRoute")


def test_lists_in_lists_are_counted_together():
    subject = ingress()
    subject["spec"]["tls"] = [{"hosts": numbered(f"{n}-@.test", 4), "secretName": "tls"} for n in range(4)]
    world = World(WEB, subject, limits=Limits(list_items=15))
    assert "spec.tls.hosts has 16 items" in world.problems("subject")


def test_another_controllers_object_is_not_ours_however_large():
    subject = ingress(methods=",".join("ABC"))
    subject["spec"]["ingressClassName"] = "other"
    assert World(WEB, subject, limits=Limits(list_items=2)).outcome("subject") is None


def test_a_large_object_is_built_in_many_steps():
    assert World(WEB).apply(ingress(numbered("/p@", 200))) > 3 * 200
