"""Finds out at start, and not in the middle of an incident, whether a pin could be stored."""

import asyncio
from typing import NoReturn

import structlog

from controlplane.kube.client import Api, ApiError, ApiUnreachable
from controlplane.kube.leadership import Role
from controlplane.release import metrics
from controlplane.resources.base import Key

log = structlog.get_logger()

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
RECHECK_LACKING, RECHECK_GRANTED = 15.0, 600.0


class PinRights:
    def __init__(self, api: Api, record: Key) -> None:
        self.obstacle = ""
        self._api, self._record = api, record

    def notices(self) -> list[str]:
        return [self.obstacle] if self.obstacle else []

    async def run(self, role: Role) -> NoReturn:
        changed = asyncio.Event()
        role.on_change.append(changed.set)
        while True:
            # A review is a POST, and a standby or a shadow only reads.
            while not role.is_leader():
                changed.clear()
                await changed.wait()
            try:
                self._report([verb for verb in _VERBS if not await self._allows(verb)])
                wait = RECHECK_LACKING if self.obstacle else RECHECK_GRANTED
            except (ApiError, ApiUnreachable) as error:
                log.debug("Cannot check the right to store a pin", cause=str(error))
                wait = RECHECK_LACKING
            await asyncio.sleep(wait)

    async def _allows(self, verb: str) -> bool:
        # A role may limit these two to the record. The names of a revision's ConfigMaps cannot be foreseen.
        name = self._record.name if verb in ("watch", "update") else ""
        right = {"resource": "configmaps", "verb": verb, "namespace": self._record.namespace, "name": name}
        reply = await self._api.request("POST", _REVIEWS, body={"spec": {"resourceAttributes": right}})
        return bool(reply.get("status", {}).get("allowed"))

    def _report(self, lacking: list[str]) -> None:
        effect = next((effect for verb, effect in _VERBS.items() if verb in lacking), "")
        obstacle = effect and (
            f"{effect}: Fleetgate's role lacks {', '.join(lacking)} on ConfigMaps "
            f"in the namespace {self._record.namespace}."
        )
        if obstacle and obstacle != self.obstacle:
            log.warning(obstacle)
        elif self.obstacle and not obstacle:
            log.info("Fleetgate's role can now store a pin")
        self.obstacle = obstacle
        metrics.UNSTORABLE.set(bool(obstacle))


# What comes of lacking each, worst first.
_VERBS = {
    **dict.fromkeys(("list", "create", "update"), "`fleetgate rollback` and staged rollouts will not work"),
    "watch": "Standbys will not hear of a pin until they lead",
    "delete": "The ConfigMaps of past pins will not be removed",
}
