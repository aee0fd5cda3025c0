"""What must hold, judged from the proxies' and the API server's side alone."""

import asyncio

import orjson

from tests.simulation.proxies import TIMEOUT, markers_in

# The longest that a change to a proxy can go unseen: a poll's interval, then a call's timeout or two.
BLIND_TIME = 1.0 + 2 * TIMEOUT + 1.0
ROUTE_KINDS = ("HTTPRoute", "Ingress")


class Violation(Exception):
    pass


class FalseStatus(Violation):
    pass


class Flap(Violation):
    pass


class NoConvergence(Violation):
    pass


def markers_of(manifest):
    return markers_in(orjson.dumps([manifest["spec"], manifest["metadata"].get("annotations")]))


def claim_in(manifest):
    """What a status claims to be served, if anything. An Ingress claims it by having an address."""
    status = manifest.get("status", {})
    if manifest["kind"] == "Ingress":
        return "address" if status.get("loadBalancer", {}).get("ingress") else None
    for parent in status.get("parents", []):
        for condition in parent["conditions"]:
            if condition["type"] == "Programmed" and condition["status"] == "True":
                return condition["observedGeneration"], condition["message"]
    return None


def _is_held_back(manifest):
    conditions = (it for parent in manifest["status"].get("parents", []) for it in parent["conditions"])
    return any(each["reason"] in ("Pinned", "RollingOut", "RolloutUndone") for each in conditions)


class Checks:
    def __init__(self, server, proxies):
        self.violations = []
        self.claims_checked = 0
        self._server, self._proxies = server, proxies
        self._claimed_for = {}

    def sending(self, key, body, members):
        """`members` names the pods that the sender has been told of."""
        stored = self._server.objects.get(key)
        if key.kind not in ROUTE_KINDS or not stored:
            return
        will_land = stored["metadata"]["resourceVersion"] == body["metadata"]["resourceVersion"]
        if not will_land or claim_in(stored | {"status": body["status"]}) in (None, claim_in(stored)):
            return
        self.claims_checked += 1
        lacking = [name for name in members if not self._has_had(self._proxies[name], markers_of(stored))]
        if lacking or not members:
            self.violations.append(
                FalseStatus(f"{key} is Programmed, and is lacked by {lacking or 'no proxy'}")
            )

    def landed(self, key, before, after):
        if key.kind not in ROUTE_KINDS:
            return
        metadata = after["metadata"]
        version = metadata["uid"], metadata["generation"], metadata.get("annotations")
        if claim_in(after):
            self._claimed_for[key] = version
        elif _is_held_back(after):
            self._claimed_for.pop(key, None)
        elif claim_in(before) and (key.kind == "Ingress" or self._claimed_for.get(key) == version):
            self.violations.append(Flap(f"{key} stopped being Programmed with no edit"))

    def unconverged(self, live_proxies):
        routes = {key: each for key, each in self._server.objects.items() if key.kind in ROUTE_KINDS}
        wanted = set().union(*map(markers_of, routes.values()))
        stale = [each.name for each in live_proxies if markers_in(each.serving) != wanted or not each.serving]
        unclaimed = [
            str(key)
            for key, manifest in routes.items()
            if not (claim := claim_in(manifest))
            or (key.kind == "HTTPRoute" and claim[0] != manifest["metadata"]["generation"])
        ]
        return stale + unclaimed

    def _has_had(self, proxy, markers):
        # A pod that is gone takes no traffic. Until the leader hears of that, its address stands for it.
        if proxy.successor and self._has_had(proxy.successor, markers):
            return True
        now = asyncio.get_running_loop().time()
        missing = markers - markers_in(proxy.serving)
        return all(now - proxy.taken_away.get(marker, -BLIND_TIME) < BLIND_TIME for marker in missing)
