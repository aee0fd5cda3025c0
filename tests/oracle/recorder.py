"""Shows estates to real KIC, one after another in one cluster, and records how real Kong then answers."""

import asyncio
import contextlib
import json
import time
from datetime import datetime

from tests.oracle import estates, furniture, ties
from tests.oracle.bench import Rejected
from tests.oracle.probes import derive
from tests.oracle.recording import Recording
from tests.oracle.tap import Tap
from tests.support.sandbox import manifests as m
from tests.support.sandbox.kic import Kic
from tests.support.sandbox.process import Running

SENTINEL = "oracle-sentinel"
TICKS_WATCHED = 3
TICKS_AFTER_NEW_FURNITURE = 12
# Two KICs share the cluster, and would fight over Programmed.
QUIET = ("--update-status=false", "--emit-kubernetes-events=false", "--log-level=error")


class Recorder(Running):
    """KIC only asks whether the router is `expressions`, so one KIC serves both of the others."""

    def __init__(self, kube, benches, flags=furniture.FLAGS):
        self._kube, self._flags = kube, list(flags)
        by_family = {bench.router == "expressions": bench for bench in reversed(benches)}
        taps = {family: Tap(bench) for family, bench in by_family.items()}
        self._tap_of = {bench: taps[bench.router == "expressions"] for bench in benches}
        self._taps = list(taps.values())
        self._kics = []
        self._applied = {}
        self._open = contextlib.AsyncExitStack()

    async def start(self):
        await self._furnish([*furniture.installation(), *_sentinels_furniture()])
        for tap in self._taps:
            await self._open.enter_async_context(tap)
            kic = Kic(self._kube, f"--kong-admin-url={tap.url}", *QUIET, *self._flags, ready=False)
            self._kics.append(await self._open.enter_async_context(kic))
        await self._until(lambda tap: tap.pushes)
        return self

    async def stop(self):
        await self._open.aclose()

    async def record(self, all_estates):
        """Yield a recording for each estate and router. KIC works on one while Kong answers for the last."""
        answering = None
        for estate in all_estates:
            manifests, configs = await self.translate(estate)
            for recording in await answering if answering else ():
                yield recording
            answering = asyncio.gather(
                *(self._answer(bench, estate, manifests, found) for bench, found in configs.items())
            )
        for recording in await answering if answering else ():
            yield recording

    async def translate(self, estate):
        """The objects as stored, and for each bench the configs that KIC makes of exactly those."""
        routes = estates.routing(estate.manifests)
        others = [each for each in estate.manifests if each not in routes]
        is_new = await self._furnish([*others, *_sentinels_furniture()])
        created = await self._create_by_age(routes)
        # KIC takes each kind's events in order. Once it has seen a later object of each kind come and go,
        # it has seen the estate, and the end of the one before.
        sentinels = _sentinels()
        uids = [each["metadata"]["uid"] for each in await self._kube.apply(sentinels)]
        await self._until(lambda tap: all(uid in tap.latest for uid in uids))
        await self._delete(sentinels)
        await self._until(lambda tap: SENTINEL not in tap.latest)
        if is_new:
            await self._ticks(TICKS_AFTER_NEW_FURNITURE)
        for tap in self._taps:
            del tap.pushes[:-1]
        await self._ticks(TICKS_WATCHED)
        configs = {
            bench: list(map(json.loads, dict.fromkeys(tap.pushes))) for bench, tap in self._tap_of.items()
        }
        await self._delete(routes)
        stored = [self._applied[_key(each)][1] for each in others]
        return [_tidy(each) for each in (*stored, *created)], configs

    async def _furnish(self, wanted):
        """Make the cluster hold these objects and no earlier ones. Returns whether that changed anything."""
        wanted = {_key(each): each for each in wanted}
        stale = [
            key for key, (old, _) in self._applied.items() if wanted.get(key) != old and key[0] != "Namespace"
        ]
        await self._delete([self._applied.pop(key)[0] for key in stale])
        new = [each for key, each in wanted.items() if key not in self._applied]
        for each, stored in zip(new, await self._kube.apply(new), strict=True):
            self._applied[_key(each)] = each, stored
        if self._kics:
            for kind, name, namespace in wanted:
                if kind == "Gateway" and new:
                    await self._kube.wait_for(kind, name, "Programmed", namespace=namespace)
        return bool(stale or new)

    async def _create_by_age(self, objects):
        """The API server sets creationTimestamp, in whole seconds, so the newer objects have to wait."""
        created = []
        for age in sorted({_age(each) for each in objects}):
            if created:
                latest = datetime.fromisoformat(max(map(_age, created))).timestamp()
                await asyncio.sleep(latest + 1 - time.time())
            created += await self._kube.apply(each for each in objects if _age(each) == age)
        return created

    async def _delete(self, objects):
        await asyncio.gather(*(self._kube.delete(*_key(each)) for each in objects))

    async def _ticks(self, count):
        before = {tap: tap.ticks for tap in self._taps}
        await self._until(lambda tap: tap.ticks >= before[tap] + count)

    async def _until(self, check):
        for tap, kic in zip(self._taps, self._kics, strict=True):
            await kic.until(lambda tap=tap: check(tap))

    async def _answer(self, bench, estate, manifests, configs):
        recording = Recording(estate.name, bench.router, self._flags, manifests, config=configs[0])
        probes = derive(estate.manifests, estate.name)
        found = {probe: {} for probe in probes}
        for config in configs:
            try:
                await bench.load(config)
            except Rejected as error:
                recording.rejected = error.args[0]
                return recording
            recording.listed = recording.listed or await bench.listed()
            answers = dict(zip(probes, await bench.ask_all(probes, manifests), strict=True))
            others = await ties.other_answers(bench, config, answers, manifests)
            for probe, answer in answers.items():
                found[probe] |= dict.fromkeys((answer, *others.get(probe, ())))
        recording.probes = {probe: list(answers) for probe, answers in found.items()}
        return recording


def _sentinels_furniture():
    return [
        m.resource("v1", "Namespace", SENTINEL),
        *m.backend("sentinel", "192.0.2.251", namespace=SENTINEL),
        m.gateway("sentinel", namespace=SENTINEL),
    ]


def _sentinels():
    route = m.httproute("sentinel", "sentinel", "sentinel", ["sentinel.test"], namespace=SENTINEL)
    rules = [{"backendRefs": [{"name": "sentinel", "port": 80}]}]
    return [
        m.ingress("sentinel", "sentinel", "sentinel.test", namespace=SENTINEL),
        route,
        route | {"kind": "GRPCRoute", "spec": route["spec"] | {"rules": rules}},
    ]


def _key(manifest):
    return manifest["kind"], manifest["metadata"]["name"], manifest["metadata"].get("namespace")


def _age(manifest):
    return manifest["metadata"].get("creationTimestamp") or ""


def _tidy(stored):
    metadata = {k: v for k, v in stored["metadata"].items() if k not in ("managedFields", "resourceVersion")}
    tidied = stored | {"metadata": metadata}
    return {k: v for k, v in tidied.items() if k != "status" or stored["kind"] == "Service"}
