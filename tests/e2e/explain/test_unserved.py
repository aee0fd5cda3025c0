"""Hosts that get 404 from real Kong, and what `explain` says of each, from the cluster and from files."""

import pytest
import yaml

from tests.support.sandbox import manifests as m
from tests.support.sandbox import process


@pytest.mark.kong
async def test_a_404_is_traced_to_the_object_that_names_the_host(kube, fleet, start_kong, start_fleetgate):
    kong, edge, shop = await start_kong("traditional_compatible"), kube.namespace, await kube.new_namespace()
    await fleet.publish(kong)
    listener = m.listener("wild", hostname="*.gw.test", allowedRoutes={"namespaces": {"from": "All"}})
    in_edge = {"name": "edge", "namespace": edge}
    objects = [
        m.gateway_class(),
        m.gateway("edge", [listener], namespace=edge),
        m.service("web", namespace=shop),
        m.ingress("hostless", "web", path="/other", namespace=shop),
        m.ingress("by-class", "web", host="class.test", class_name="kong-internal", namespace=shop),
        m.httproute("by-parent", "web", gateway="edge", hostnames=["parent.gw.test"], namespace=shop),
        m.httproute("by-listener", "web", gateway=in_edge, hostnames=["listener.test"], namespace=shop),
    ]
    await kube.apply(objects)
    file = process.workdir("manifests") / "all.yaml"
    file.write_text(yaml.safe_dump_all(objects))
    gate = await start_fleetgate(*fleet.flags)
    await gate.cli("wait", "ingress/hostless", "-n", shop)

    for host, culprit, cause in (
        ("class.test", f"Ingress {shop}/by-class", "its class is 'kong-internal'"),
        ("parent.gw.test", f"HTTPRoute {shop}/by-parent", f"there is Gateway {edge}/edge"),
        ("listener.test", f"HTTPRoute {shop}/by-listener", "wild is for *.gw.test"),
    ):
        assert (await kong.request("/", host=host)).status_code == 404
        for source in ((), ("-f", file)):
            result = await gate.cli("explain", f"http://{host}/", *source, check=False)
            assert result.returncode == 1
            assert f"Not served {culprit}\n" in result.stdout and cause in result.stdout
            assert result.stdout.count("/by-") == 1
