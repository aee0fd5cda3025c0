"""Flags whose effect no other test of a whole replica shows."""

import json
import os
import signal

from tests.support.sandbox import manifests as m
from tests.support.sandbox.waiting import eventually


async def test_a_replica_obeys_its_flags_for_waiting_addresses_events_logs_and_stopping(
    kube, fleet, kongs, start_fleetgate
):
    unconfirmable, dead = kongs
    await unconfirmable.proxy_server.stop()
    await dead.kill()
    await fleet.publish(dead, ready=False)
    await kube.apply(m.httproute("r", "web"), m.ingress("troubled", "missing"))
    gate = await start_fleetgate(
        *fleet.flags,
        "--confirm-serving=off",
        "--excuse-unready-after=1500ms",
        "--publish-status-address=lb.test",
        "--emit-kubernetes-events=false",
        "--log-format=json",
        "--term-delay=1h",
    )
    await kube.wait_for("HTTPRoute", "r", "Programmed")
    await kube.wait_for("Gateway", "gw", "Programmed")
    status = (await kube.get("Gateway", "gw"))["status"]
    assert status["addresses"] == [{"type": "Hostname", "value": "lb.test"}]

    os.kill(gate.pid, signal.SIGTERM)
    await kube.apply(m.httproute("later", "web", path="/later"))
    await kube.wait_for("HTTPRoute", "later", "Programmed")
    await eventually(lambda: unconfirmable.serves("/later"))
    os.kill(gate.pid, signal.SIGINT)
    assert await gate.wait() == 0

    assert kube.audit.writes(resource="events") == []
    messages = {json.loads(line)["msg"] for line in gate.logs.splitlines()}
    assert {"An object has a problem", "no longer waiting for proxy", "Released the Lease"} <= messages
