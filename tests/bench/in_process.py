"""Translation and rendering alone, in CPU time: no API server, no proxy and no status."""

import cProfile
import gc
import json
import statistics
import sys
import time
import uuid
from unittest import mock

from controlplane.app import offline
from controlplane.building.builder import Builder
from controlplane.model.dialect import Dialect
from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.proxies.drivers import DRIVERS
from controlplane.proxies.kong.render.document import Document
from controlplane.proxies.renderer import Rendered
from controlplane.resources.kinds import BY_NAME, parse
from controlplane.translate.core.options import Options
from tests.bench import workload
from tests.support.sandbox import manifests as m
from tests.support.sandbox import process
from tests.support.sandbox.namespace import REPOSITORY

DIALECT = Dialect("kong", "traditional_compatible", (3, 9))
SIZES = (1000, 5000, 20_000, 50_000)
CHANGES = 30


def resources(routes, backends):
    yield from map(_parsed, workload.surroundings())
    yield from map(_parsed, m.documents(map(workload.backend, range(backends))))
    yield from (_parsed(workload.route(number, number % backends)) for number in range(routes))


def config(router, routes, backends, **options):
    dialect = Dialect("kong", router, DIALECT.version)
    return offline.build(resources(routes, backends), Options(**options), dialect).body()


async def translation(site):
    """In a process of its own, whose memory then goes back."""
    sizes = [site.scaled(size) for size in SIZES]
    result = await process.run(sys.executable, "-m", __name__, *sizes, cwd=REPOSITORY, timeout=600)
    return json.loads(result.stdout)


def _parsed(manifest):
    metadata = manifest["metadata"]
    metadata["uid"] = str(uuid.uuid5(uuid.NAMESPACE_URL, manifest["kind"] + metadata["name"]))
    return parse(BY_NAME[manifest["kind"]], manifest)


def _measure(sizes):
    def build(changes):
        began, before = time.process_time(), [series.config for series in builder.all_series.values()]
        builder.apply({each.key: each for each in changes})
        for _ in builder.build():
            pass
        assert before != [series.config for series in builder.all_series.values()], "no new revision"
        builder.changed.clear()
        del before  # Freeing a config is part of its cost.
        return time.process_time() - began

    def change_each_kind_in_turn():
        return [build([_changed(number, routes)]) for number in range(2 * CHANGES)]

    builder = Builder(Options(), DRIVERS)
    builder.require({(DEFAULT_FLEET, DIALECT)})
    figures, routes = {}, 0
    for size in sizes:
        added = [(workload.route(number), workload.backend(number)) for number in range(routes, size)]
        build(list(map(_parsed, m.documents([workload.surroundings(), added]))))
        routes = size
        whole = change_each_kind_in_turn()
        length = len(builder.all_series[DEFAULT_FLEET, DIALECT].config.body)
        with mock.patch.object(Document, "rendered", lambda *_: Rendered(b"", uuid.uuid4().hex, None)):
            work = change_each_kind_in_turn()
            profile = cProfile.Profile()
            for number in range(2):
                profile.runcall(build, [_changed(number, routes)])
        began = time.process_time()
        gc.collect()
        figures[size] = {
            "collection": time.process_time() - began,
            "HTTPRoute": statistics.median(work[::2]),
            "EndpointSlice": statistics.median(work[1::2]),
            "calls": sum(entry.callcount for entry in profile.getstats()),
            "join_and_hash": statistics.mean(whole) - statistics.mean(work),
            "bytes": length,
        }
    return figures


def _changed(number, routes):
    target = number * 37 % routes
    manifest = workload.backend(target)[1] if number % 2 else workload.route(target)
    patch, _ = workload.edit(manifest["kind"])
    if "spec" in patch:
        patch["spec"] = manifest["spec"] | patch["spec"]
    return _parsed(manifest | patch)


if __name__ == "__main__":
    gc.disable()  # It would slow the setting up, and no median would show it.
    print(json.dumps(_measure(map(int, sys.argv[1:]))))
