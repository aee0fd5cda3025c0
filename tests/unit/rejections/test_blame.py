"""Who is blamed for a rejection, with a builder and a proxy that the test plays."""

import json

import pytest

from controlplane.model.dialect import Dialect
from controlplane.proxies.drivers import ASSUMED
from controlplane.resources.base import Key
from dataplane_client.errors import ConfigRejected, ProxyServerError
from tests.support.rejecting_replica import Replica
from tests.support.rejections import KONG_API, ingress, kong_plugin, regex_ingress
from tests.support.sandbox import manifests as m


async def test_a_refused_service_breaks_its_users_until_the_service_is_fixed():
    replica = Replica()
    replica.apply(
        m.service("odd", annotations={"konghq.com/path": "/odd"}), ingress("a", "odd"), ingress("b", "odd")
    )
    await replica.reject(replica.naming("services", "/odd"))
    assert replica.broken().keys() == {"a", "b"}
    assert b"/odd" not in replica.config.body and len(replica.rejections.record()) == 1

    replica.apply(m.service("odd"))
    assert (replica.broken(), replica.rejections.record()) == ({}, {})


async def test_a_refused_endpoint_breaks_its_users_until_it_is_gone():
    replica = Replica()
    replica.apply(*m.backend("odd", "192.0.2.66"), ingress("a", "odd"))
    await replica.reject(replica.naming("targets", "192.0.2.66"))
    assert replica.broken().keys() == {"a"}
    replica.apply(*m.backend("odd", "192.0.2.67"))
    assert replica.broken() == {}


@pytest.mark.parametrize("router", ["expressions", "traditional"])
async def test_a_refused_route_is_closed_then_dropped_and_its_namesakes_stay(router):
    replica = Replica(Dialect("kong", router, (3, 9)))
    both = regex_ingress("two", "/odd.*")
    paths = both["spec"]["rules"][0]["http"]["paths"]
    paths.append(paths[0] | {"path": "/fine", "pathType": "Prefix"})
    replica.apply(both)
    for _ in range(2):
        await replica.reject(replica.naming("routes", "/odd"))
    assert b"/odd" not in replica.config.body
    assert all("service" in each for each in json.loads(replica.config.body)["routes"] if "tags" in each)
    assert b"/fine" in replica.config.body


async def test_a_late_rejection_does_not_blame_the_fix():
    replica = Replica()
    replica.apply(kong_plugin("p", "cors", {"max_age": "odd"}), ingress("a", plugins="p"))
    refused, error = replica.config, replica.naming("plugins", "odd")
    replica.apply(kong_plugin("p", "cors", {"max_age": 1}))
    await replica.reject(error, refused)
    assert replica.broken() == {}


async def test_a_refused_fallback_is_given_up():
    replica = Replica()
    replica.apply(kong_plugin("p", "cors", {"origins": ["one"]}), ingress("a", plugins="p"))
    replica.accept()
    replica.apply(kong_plugin("p", "cors", {"origins": ["two"]}))
    for version in ("two", "one"):
        await replica.reject(replica.naming("plugins", f'"{version}"'))
    assert b'"cors"' not in replica.config.body
    assert replica.broken().keys() == {"p", "a"}


async def test_field_names_from_a_secret_are_not_repeated():
    replica = Replica()
    source = {"secretKeyRef": {"name": "s", "key": "k"}}
    plugin = m.resource(KONG_API, "KongPlugin", "p", plugin="http-log", configFrom=source)
    replica.apply(m.secret("s", {"k": "headers: {hidden: 1}"}), plugin, ingress("a", plugins="p"))
    await replica.reject(replica.naming("plugins", "hidden", "config.headers.hidden"))
    assert [fault.message for fault in replica.broken()["p"].faults] == [
        "Kong rejected it: config.headers: bad"
    ]


async def test_a_kong_that_fails_on_everything_blames_no_one():
    class Sick:
        async def validate(self, *_):
            raise ProxyServerError("500")

    replica = Replica()
    replica.accept()
    replica.apply(kong_plugin("p", "cors"), ingress("a", plugins="p"))
    await replica.reject(ProxyServerError("500"), client=Sick())
    assert replica.broken() == {}


async def test_caddys_rejection_is_traced_by_what_it_quotes_or_to_the_only_change():
    replica = Replica(ASSUMED["caddy"])
    replica.apply(regex_ingress("quoted", "/odd/[0-9]+"), ingress("bystander"))
    await replica.reject(ConfigRejected("compiling regexp ^(?:/odd/[0-9]+): too clever"))
    assert replica.broken().keys() == {"quoted"}

    replica.accept()
    replica.apply(ingress("good", path="/edited"))
    await replica.reject(ConfigRejected("no reason"))
    assert replica.broken()["good"].fallback is not None

    replica.accept()
    replica.apply(ingress("one"), ingress("two"))
    await replica.reject(ConfigRejected("no reason"))
    assert replica.broken().keys() == {"quoted", "good"}


def test_the_last_accepted_version_survives_an_upgrade_and_reaches_a_standby():
    leader, standby = Replica(), Replica(leads=False)
    leader.apply(regex_ingress("edited", "/first"))
    leader.accept()
    for replica in (leader, standby):
        replica.apply(regex_ingress("edited", "/(unclosed"))
    standby.rejections.adopt(leader.rejections.record())
    standby.apply()
    assert standby.config.body == leader.config.body and b"/first" in leader.config.body

    leader.member.dialect = Dialect("kong", "traditional", (3, 9))
    leader.apply()
    assert b"/first" in leader.config.body
    assert {slot.key for slot in leader.rejections.record()} == {Key("Ingress", "ns", "edited")}
