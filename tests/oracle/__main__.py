"""Records KIC's answers, and replays them against Fleetgate."""

import asyncio
import contextlib
import json
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import click
import yaml

from tests.oracle import estates, samples, takeovers
from tests.oracle.bench import ROUTERS, Bench, Rejected
from tests.oracle.recording import Recording
from tests.oracle.replay import replay
from tests.support.sandbox import namespace


def _seeds(_context, _parameter, text):
    spans = [span.partition("-") for span in text.split(",") if span]
    return [seed for first, _, last in spans for seed in range(int(first), int(last or first) + 1)]


FOLDER = click.Path(file_okay=False, path_type=Path)
seeds_option = click.option("--seeds", default="0-199", callback=_seeds, help="Such as 0-9,17.")
routers_option = click.option(
    "--router", "routers", type=click.Choice(ROUTERS), multiple=True, default=ROUTERS
)


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("folder", type=FOLDER)
@seeds_option
@routers_option
@click.option("--examples", type=FOLDER, help="Also record each manifest file of this folder.")
def record(folder, seeds, routers, examples):
    """Write what real KIC answers into FOLDER."""
    namespace.enter()
    asyncio.run(_record(folder, seeds, routers, examples))


async def _record(folder, seeds, routers, examples_folder):
    from tests.oracle import examples
    from tests.oracle.recorder import Recorder
    from tests.support.sandbox.cluster import Cluster

    wanted = [*map(estates.generate, seeds), *(examples.read(examples_folder) if examples_folder else ())]
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        cluster, *benches = await asyncio.gather(enter(Cluster()), *(enter(Bench(each)) for each in routers))
        recorder = await enter(Recorder(await enter(cluster.scope()), benches))
        async for recording in recorder.record(wanted):
            recording.write(folder)
            tied = sum(len(answers) > 1 for answers in recording.probes.values())
            result = f"{len(recording.probes)} probes, {tied} left to chance"
            if recording.rejected:
                result = f"Kong rejects KIC's config: {recording.rejected['message']}"
            print(f"{recording.router}/{recording.name}: {result}", flush=True)


@main.command("replay")
@click.argument("folder", type=FOLDER)
@click.argument("flags", nargs=-1)
@seeds_option
@routers_option
@click.option("--examples", is_flag=True, help="Also replay the recorded examples.")
@click.option("--quiet", is_flag=True, help="Only count the differences.")
@click.option("--json", "report", type=click.Path(path_type=Path), help="Save the differences to this file.")
def replay_command(folder, flags, seeds, routers, examples, quiet, report):
    """Compare Fleetgate, given the FLAGS after --, with the recordings in FOLDER."""
    namespace.enter()
    patterns = [f"seed-{seed:03}.json" for seed in seeds] + ["example-*.json"] * examples
    found = []
    for router in routers:
        paths = [path for pattern in patterns for path in sorted((folder / router).glob(pattern))]
        if not paths:
            raise click.UsageError(f"{folder / router} has none of these recordings.")
        found += asyncio.run(_replay(router, paths, flags, quiet))
    if report:
        report.write_text(json.dumps(found, indent=1))
    sys.exit(bool(found))


async def _replay(router, paths, flags, quiet):
    found, counts = [], Counter()
    async with Bench(router) as bench:
        for recording in map(Recording.read, paths):
            if recording.rejected:
                counts["estates that KIC could not serve"] += 1
                continue
            counts.update(estates=1, probes=len(recording.probes))
            where = {"router": router, "estate": recording.name}
            try:
                differences = await replay(bench, recording, flags)
            except Rejected as error:
                print(f"{router}/{recording.name}: Kong rejects our config: {error.args[0]['message']}")
                found.append(where | {"kind": "rejected"})
                continue
            for difference in differences:
                found.append(where | asdict(difference))
                if not quiet:
                    print(f"{router}/{recording.name} {difference}", flush=True)
    counts.update(each["kind"] for each in found)
    print(f"{router}: {len(found)} differences;", ", ".join(f"{name} {n}" for name, n in counts.items()))
    return found


@main.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--all", "everything", is_flag=True, help="With the Services, plugins and Gateways.")
def show(file, everything):
    """Print a recording's Ingresses and routes."""
    manifests = Recording.read(file).manifests
    print(
        yaml.safe_dump_all(manifests if everything else estates.routing(manifests), default_flow_style=None)
    )


@main.command()
@click.argument("folder", type=FOLDER)
@click.argument("seeds", callback=_seeds)
def sample(folder, seeds):
    """Copy these SEEDS of the recordings in FOLDER into the sample that the tests replay."""
    for seed in seeds:
        samples.write(folder, f"seed-{seed:03}")


@main.command("takeovers")
@click.argument("folder", type=FOLDER)
@seeds_option
@routers_option
@click.option(
    "--mode", "modes", type=click.Choice(takeovers.MODES), multiple=True, default=list(takeovers.MODES)
)
@click.option("--quiet", is_flag=True, help="Only count the faults.")
def takeovers_command(folder, seeds, routers, modes, quiet):
    """Check `fleetgate compare` and the hold against real Kong, on the recordings in FOLDER."""
    takeovers.run(folder, seeds, routers, modes, quiet)


main()
