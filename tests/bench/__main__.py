"""Run the benchmarks, add their figures to a JSON file, and print the table."""

import argparse
import asyncio
import fnmatch
import json
import logging
import os
import platform
import re
import resource
import shutil
import sys
import time
import traceback
from functools import partial
from pathlib import Path

import psutil

from tests.bench import (
    changes,
    cold_start,
    failover,
    in_process,
    proxies,
    real_proxies,
    report,
    request_path,
    secret_costs,
)
from tests.bench.live.estate import Estate
from tests.bench.live.rows import ROWS as LIVE_ROWS
from tests.bench.site import empty_site
from tests.support.sandbox import kic, kong, namespace

# In the order of the routes that they need.
ROWS = {
    "attach": changes.attach,
    "kong-1000": partial(real_proxies.served, routes=1000, rounds=5),
    "kong-traffic": partial(real_proxies.traffic, dialect="kong"),
    "caddy-traffic": partial(real_proxies.traffic, dialect="caddy"),
    "kong-sharing": real_proxies.shared_backends,
    "translation": in_process.translation,
    "fleet": proxies.fleet,
    "cold-start": cold_start.cold_start,
    "kong-5000": partial(real_proxies.served, routes=5000, rounds=3),
    "change": changes.change,
    "new-proxy": changes.new_proxy,
    "fleet-memory": proxies.fleet_memory,
    "churn": changes.churn,
}
ROWS_WITH_OWN_SITE = {"large-start": cold_start.large_start}
ROWS_WITH_OWN_CLUSTER = {"failover": failover.measure, "secrets": secret_costs.measure}
ROWS_WITH_NO_CLUSTER = {"kong-throughput": request_path.throughput}
NAMES = [*ROWS, *ROWS_WITH_OWN_SITE, *ROWS_WITH_OWN_CLUSTER, *ROWS_WITH_NO_CLUSTER, *LIVE_ROWS]


def _arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help=f"names or patterns; all by default: {', '.join(NAMES)}"
    )
    parser.add_argument("--results", type=Path, default=namespace.REPOSITORY / "build" / "bench.json")
    parser.add_argument("--scale", type=float, default=1, help="shrink every size, to try the harness")
    parser.add_argument("--publish", action="store_true", help="run nothing; write the results into docs/")
    arguments = parser.parse_args()
    if unknown := [each for each in arguments.rows if not fnmatch.filter(NAMES, each)]:
        parser.error(f"there is no row named {', '.join(sorted(unknown))}")
    return arguments


async def _run(names, scale, file):
    """Returns the rows that could not be measured."""
    failed = []

    async def record(name, measure):
        results = report.load(file)
        results.pop(name, None)
        began, load = time.monotonic(), os.getloadavg()[0]
        try:
            figures = await measure()
            taken = {"seconds": time.monotonic() - began, "load": load, "scale": scale, "machine": _machine()}
            results[name] = {"figures": figures, "run": taken}
        except Exception:
            traceback.print_exc()
            failed.append(name)
        print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr, flush=True)
        file.write_text(json.dumps(results, indent=1) + "\n")

    for rows in (ROWS, ROWS_WITH_OWN_SITE):
        if chosen := [name for name in rows if name in names]:
            async with empty_site(scale) as site:
                for name in chosen:
                    await record(name, partial(rows[name], site))
    for name, measure in ROWS_WITH_OWN_CLUSTER.items():
        if name in names:
            await record(name, measure)
    for name, measure in ROWS_WITH_NO_CLUSTER.items():
        if name in names:
            await record(name, partial(measure, scale))
    if chosen := [name for name in LIVE_ROWS if name in names]:
        async with empty_site(scale) as site:
            estate = Estate(site)
            for name in chosen:
                await record(name, partial(LIVE_ROWS[name], estate))
    return failed


def _machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    memory = round(psutil.virtual_memory().total / 2**30)
    return f"{os.cpu_count()} cores ({processor}), {memory} GiB, Python {platform.python_version()}"


def main():
    arguments = _arguments()
    if arguments.publish:
        report.publish(report.load(arguments.results))
        return 0
    namespace.enter()
    # It warns each time that a simulated proxy's reply is dropped unread.
    logging.getLogger("asyncio").setLevel(logging.ERROR)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    names = [name for each in arguments.rows or "*" for name in fnmatch.filter(NAMES, each)]
    if not kong.is_installed():
        print("There is no kong on PATH, so the rows that need it are not measured.", file=sys.stderr)
        names = [name for name in names if name == "live-idle" or not name.startswith(("kong-", "live-"))]
    if not kic.is_installed():
        print(f"There is no {kic.PROGRAM} on PATH, so it is not measured.", file=sys.stderr)
        names = [name for name in names if not name.startswith("live-kic-")]
    if "kong-throughput" in names and not shutil.which(request_path.LOAD_GENERATOR):
        print(
            f"There is no {request_path.LOAD_GENERATOR} on PATH, so kong-throughput is not measured.",
            file=sys.stderr,
        )
        names.remove("kong-throughput")
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    failed = asyncio.run(_run(names, arguments.scale, arguments.results))
    print(*report.tables(report.load(arguments.results)).values(), sep="\n\n")
    return 1 if failed else 0


sys.exit(main())
