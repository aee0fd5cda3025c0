"""python -m tests.tenancy --help"""

import asyncio
import random
import re
import sys
from functools import partial
from itertools import islice

import click

from tests.support.sandbox import kong, namespace
from tests.support.sandbox.cluster import Cluster
from tests.tenancy import dry_run, survey
from tests.tenancy.rows import ROWS
from tests.tenancy.site import Seen, Site, is_accepted
from tests.tenancy.stories import STORIES

LONGEST_STEP = 0.1


def inputs(target, is_accepted=bool, *, heaviest, count, seed, only):
    """Each proxy gets a sample of its own, so that a run covers more."""
    yield from ((name, make()) for name, make in ROWS.items() if only.search(name))
    is_sound = partial(dry_run.is_sound, dialect=dry_run.DIALECTS[target])
    for variant, is_refused in survey.recorded(heaviest):
        if only.search(str(variant)) and is_sound(variant.scaled(1)):
            for size in variant.sizes(is_sound, is_accepted)[:: -1 if is_refused else 1][:1]:
                yield f"{variant} = {size:,}", variant.scaled(size)
    variants = [each for each in dry_run.all_variants() if only.search(str(each))]
    random.Random(f"{seed}/{target}").shuffle(variants)
    sized = ((each, each.sizes(is_sound, is_accepted)) for each in variants if is_sound(each.scaled(1)))
    for variant, sizes in islice((each for each in sized if each[1]), count):
        for size in sizes:
            yield f"{variant} = {size:,}", variant.scaled(size)


def report(target, name, figures, told, misses):
    click.echo(f"{'MISS' if misses else 'ok  '} {target} {name}\n       {figures}")
    for line in filter(None, (told and f"told: {told[:200]}", *misses)):
        click.echo(f"       {line}")
    return not misses


def judged(target, name, run):
    figures = (
        f"{run.seconds:.2f} s, longest step {run.longest_step * 1000:.0f} ms, {run.config_bytes:,} bytes, "
        f"{run.entities:,} entities, weight {run.weight:,}, {run.regex_bytes:,} bytes of regexes"
    )
    misses = ["a step is too long"] * (run.longest_step > LONGEST_STEP)
    misses += [each for each in run.faults if "Fleetgate failed" in each][:1]
    return report(target, name, figures, next(iter(run.faults), ""), misses)


def dry(target, chosen):
    for name, manifests in chosen:
        yield judged(target, name, dry_run.dry_run(manifests, dry_run.DIALECTS[target]))


async def surveyed(target):
    async with Cluster() as cluster, cluster.scope() as kube:
        runs = survey.survey(dry_run.DIALECTS[target], partial(is_accepted, kube))
        return [judged(target, *each) for each in runs]


def shown(target, name, seen):
    figures = (
        f"late {seen.delay:.2f} s (CPU {seen.cpu[0]:.2f} s ours, {seen.cpu[1]:.2f} s the proxy's), "
        f"{len(seen.failed)}/{seen.requests} failed, "
        f"grew {seen.growth:.0f} MB, probe {seen.probe:.2f} s (CPU {seen.probe_cpu:.2f} s), "
        f"review {seen.review:.2f} s"
    )
    return report(target, name, figures, seen.told, seen.misses)


async def survived(attempt):
    try:
        return await attempt
    except AssertionError as error:
        return Seen(wrongs=[str(error)[:300]])


async def live(targets, choose, only):
    results = []
    async with Cluster() as cluster:
        for target in targets:
            async with cluster.scope() as kube, Site(kube, target).running() as site:
                click.echo(f"     {target}: a new route usually takes {site.usual:.2f} s")
                for name, story in STORIES.items():
                    if only.search(name):
                        results.append(shown(target, name, await survived(story(site))))
                for name, manifests in choose(target, partial(is_accepted, kube)):
                    results.append(shown(target, name, await survived(site.try_input(manifests))))
    return results


@click.command()
@click.option(
    "--proxy", "targets", multiple=True, type=click.Choice(dry_run.DIALECTS), help="By default, all."
)
@click.option("--heaviest", default=14, show_default=True, help="How many of the recorded variants.")
@click.option("--variants", "count", default=0, show_default=True, help="How many seeded ones besides.")
@click.option("--seed", default=1, show_default=True)
@click.option("--only", default="", type=re.compile, help="A regular expression for the inputs' names.")
@click.option("--dry", "is_dry", is_flag=True, help="Start nothing, and time each step of the build instead.")
@click.option("--survey", "is_survey", is_flag=True, help="Find the heaviest variants, and record them.")
def main(targets, heaviest, count, seed, only, is_dry, is_survey):
    """Check that one team's objects, just under the limits and far over, cannot hurt another team."""
    targets = targets or tuple(dry_run.DIALECTS)
    choose = partial(inputs, heaviest=heaviest, count=count, seed=seed, only=only)
    if is_survey:
        namespace.enter()
        results = asyncio.run(surveyed(targets[0] if len(targets) == 1 else "traditional_compatible"))
    elif is_dry:
        results = [result for target in targets for result in dry(target, choose(target))]
    else:
        if not kong.is_installed() and set(targets) & set(dry_run.ROUTERS):
            raise click.UsageError("kong is not on PATH: pass --proxy caddy")
        namespace.enter()
        results = asyncio.run(live(targets, choose, only))
    click.echo(f"{sum(results)} of {len(results)} passed")
    sys.exit(not all(results))


main()
