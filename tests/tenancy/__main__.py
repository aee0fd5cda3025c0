"""python -m tests.tenancy --help"""

import asyncio
import math
import re
import sys
import time
from functools import partial

import click

from tests.support.sandbox import kong, namespace
from tests.support.sandbox.cluster import Cluster
from tests.tenancy import dry_run, survey
from tests.tenancy.inputs import Choice
from tests.tenancy.report import Report
from tests.tenancy.site import Seen, Site, allow_retries, is_accepted
from tests.tenancy.stories import STORIES

_SHARE_WITHOUT_PLUGIN = 0.75  # Of a proxy's time.


def dry(report, choice):
    stock = dry_run.DIALECTS[report.target]
    for dialect, for_plugin in ((stock, False), (dry_run.with_plugin(stock), True)):
        for group, name, make in choice.inputs(dialect, bool, for_plugin=for_plugin):
            for label, manifests in make():
                report.add(group, name + label, dry_run.dry_run(manifests, dialect))


async def surveyed(report, *, has_plugin):
    stock = dry_run.DIALECTS[report.target]
    async with Cluster() as cluster, cluster.scope() as kube:
        dialect = dry_run.with_plugin(stock) if has_plugin else stock
        for name, run in survey.survey(dialect, partial(is_accepted, kube)):
            report.add("surveyed", name, run)


async def survived(attempt):
    try:
        return await attempt
    except Exception as error:  # The other inputs still have something to tell.
        return Seen(wrongs=[repr(error)[:300]])


async def try_inputs(site, report, inputs, deadline):
    for group, name, make in inputs:
        if group != "row" and time.monotonic() > deadline:
            report.left_out[group] += 1
            continue
        for label, manifests in make():
            run = dry_run.dry_run(manifests, site.dialect)
            seen = (
                None if dry_run.has_own_fleet(manifests) else await survived(site.try_input(manifests, run))
            )
            report.add(group, name + label, run, seen)


async def try_proxy(cluster, report, choice, began, seconds, *, has_plugin):
    """A Kong runs twice, the second time with the plugin and the inputs that need it."""
    for for_plugin, share in ((False, _SHARE_WITHOUT_PLUGIN), (True, 1)):
        async with cluster.scope() as kube:
            site = Site(kube, report.target, has_plugin=has_plugin or for_plugin)
            stories = [] if for_plugin else [each for each in STORIES.items() if choice.only.search(each[0])]
            inputs = choice.inputs(site.dialect, partial(is_accepted, kube), for_plugin=for_plugin)
            if not (stories or inputs):
                continue
            async with site.running():
                title = report.target + " with the plugin" * site.dialect.is_live
                click.echo(f"     {title}: a new route usually takes {site.usual:.2f} s")
                for name, story in stories:
                    report.add("row", name, seen=await survived(story(site)))
                await try_inputs(site, report, inputs, began + share * seconds)


async def live(reports, choice, seconds, *, has_plugin):
    began = time.monotonic()
    async with Cluster() as cluster:
        await allow_retries(cluster)
        for report in reports:
            try:
                await try_proxy(cluster, report, choice, began, seconds, has_plugin=has_plugin)
            except Exception as error:
                report.add("row", "starting and stopping", seen=Seen(wrongs=[repr(error)[:2000]]))
            began = time.monotonic()


@click.command()
@click.option(
    "--proxy", "targets", multiple=True, type=click.Choice(dry_run.DIALECTS), help="By default, all."
)
@click.option("--plugin", "has_plugin", is_flag=True, help="Give Kong the plugin for every input.")
@click.option("--heaviest", default=survey.KEPT, show_default=True, help="How many of the recorded variants.")
@click.option("--variants", "seeded", default=10, show_default=True, help="How many seeded ones besides.")
@click.option("--seed", default=1, show_default=True)
@click.option("--seconds", default=math.inf, help="Start no more variants on a proxy after so long.")
@click.option("--only", default="", type=re.compile, help="A regular expression for the inputs' names.")
@click.option("--dry", "is_dry", is_flag=True, help="Start nothing, and only time each step of the build.")
@click.option("--survey", "is_survey", is_flag=True, help="Find the heaviest variants, and record them.")
def main(targets, has_plugin, seconds, is_dry, is_survey, **chosen):
    """Check that one team's objects, just under the limits and far over, cannot hurt another team."""
    reports, choice = [Report(each) for each in targets or dry_run.DIALECTS], Choice(**chosen)
    if is_survey:
        namespace.enter()
        reports = reports if len(reports) == 1 else [Report("traditional_compatible")]
        asyncio.run(surveyed(reports[0], has_plugin=has_plugin))
    elif is_dry:
        for report in reports:
            dry(report, choice)
    else:
        if not kong.is_installed() and any(each.target in dry_run.ROUTERS for each in reports):
            raise click.UsageError("kong is not on PATH: pass --proxy caddy")
        namespace.enter()
        asyncio.run(live(reports, choice, seconds, has_plugin=has_plugin))
    for report in reports:
        click.echo("\n" + "\n".join(report.summary()))
    sys.exit(not all(each.has_passed for each in reports))


main()
