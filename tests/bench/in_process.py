"""Translation and rendering alone, in CPU time: no API server, no proxy and no status."""

import cProfile
import gc
import json
import statistics
import sys
import time
import uuid
from collections import deque

from controlplane.model.dialect import Dialect
from controlplane.model.fleets import DEFAULT_FLEET
from controlplane.render.kong.document import Document
from controlplane.resources.kinds import BY_NAME, parse
from controlplane.runtime import offline
from controlplane.runtime.builder import Builder
from controlplane.translate.options import Options
from tests.bench import workload
from tests.sandbox import manifests as m
from tests.sandbox import process
from tests.sandbox.namespace import REPOSITORY

DIALECT = Dialect("kong", "traditional_compatible", (3, 9))
SIZES = (1000, 5000, 20_000, 50_000)
CHANGES = 30


def resources(routes, backends):
    yield from map(_parsed, workload.surroundings())
    yield from map(_parsed, m.documents(map(workload.backend, range(backends))))
    yield from (_parsed(workload.route(number, number % backends)) for number in range(routes))


def config(routes, backends, **options):
    return offline.build(resources(routes, backends), Options(**options), DIALECT).body()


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
    joining, bodies = [], deque(maxlen=2)
    profile, is_counting = cProfile.Profile(), False
    join = Document.rendered

    def timed_join(document):
        profile.disable()
        began = time.process_time()
        rendered = join(document)
        # Freeing a config is a cost of its bytes too, so the last reference to each is dropped here.
        bodies.append(rendered.body)
        joining.append(time.process_time() - began)
        if is_counting:
            profile.enable()
        return rendered

    def build(changes):
        began = time.process_time()
        builder.apply({each.key: each for each in changes})
        for _ in builder.build():
            pass
        return time.process_time() - began - joining[-1]

    Document.rendered = timed_join
    builder = Builder(Options())
    builder.require({(DEFAULT_FLEET, DIALECT)})
    figures, routes = {}, 0
    for size in sizes:
        added = [(workload.route(number), workload.backend(number)) for number in range(routes, size)]
        build(list(map(_parsed, m.documents([workload.surroundings(), added]))))
        routes = size
        joining.clear()
        work = [build([_changed(number, routes)]) for number in range(2 * CHANGES)]
        assert len(joining) == len(work), "a change did not reach the config"
        figures[size] = {
            "HTTPRoute": statistics.median(work[::2]),
            "EndpointSlice": statistics.median(work[1::2]),
            "join_and_hash": statistics.mean(joining),
            "bytes": len(bodies[-1]),
        }
        is_counting = True
        for change in [_changed(number, routes) for number in (2 * CHANGES, 2 * CHANGES + 1)]:
            with profile:
                build([change])
        figures[size]["calls"] = sum(entry.callcount for entry in profile.getstats())
        profile, is_counting = cProfile.Profile(), False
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
