"""Prints each input's figures as they come, and sums them up."""

from collections import Counter
from typing import NamedTuple

import click

from tests.tenancy.site import MOST_DELAY, MOST_GROWTH, PROBE_TIMEOUT, Seen

LONGEST_STEP = 0.1


class Result(NamedTuple):
    group: str
    name: str
    seen: Seen | None  # On a real proxy.
    step: float
    misses: list


class Report:
    def __init__(self, target):
        self.target, self.results, self.left_out = target, [], Counter()

    @property
    def has_passed(self):
        return bool(self.results) and not any(each.misses for each in self.results)

    def add(self, group, name, run=None, seen=None):
        """`run` is the build in this process."""
        lines, misses = [], list(seen.misses) if seen else []
        if run:
            lines.append(
                f"built in {run.seconds:.2f} s, longest step {run.longest_step * 1000:.0f} ms, "
                f"{run.config_bytes:,} bytes, {run.entities:,} entities, weight {run.weight:,}, "
                f"{run.regex_bytes:,} bytes of regexes"
            )
            misses += [f"a step took {run.longest_step * 1000:.0f} ms"] * (run.longest_step > LONGEST_STEP)
            misses += [each for each in run.faults if "Fleetgate failed" in each][:1]
        if seen:
            lines.append(
                f"late {seen.delay:.2f} s (CPU {seen.cpu[0]:.2f} s ours, {seen.cpu[1]:.2f} s the proxy's), "
                f"{len(seen.failed)}/{seen.requests} failed, grew {seen.growth:.0f} MB, "
                f"probe {seen.probe:.2f} s (CPU {seen.probe_cpu:.2f} s), review {seen.review:.2f} s"
            )
        if told := seen.told if seen else next(iter(run.faults + run.warnings), ""):
            lines.append(f"told: {told[:200]}")
        click.echo(f"{'MISS' if misses else 'ok  '} {self.target} {name}")
        for line in (*lines, *misses):
            click.echo(f"       {line}")
        self.results.append(Result(group, name, seen, run.longest_step if run else 0.0, misses))

    def summary(self):
        yield f"{self.target}: {self._passed(self.results)}"
        for group in dict.fromkeys([*(each.group for each in self.results), *self.left_out]):
            skipped = f", and {self.left_out[group]} not run for lack of time" if self.left_out[group] else ""
            yield f"  {group:<9} {self._passed([it for it in self.results if it.group == group])}{skipped}"
        if served := [each for each in self.results if each.seen]:
            failed = sum(len(each.seen.failed) for each in served)
            yield f"  requests  {failed} of {sum(each.seen.requests for each in served):,} failed"
            yield _worst("late", served, lambda each: each.seen.delay * 1000, MOST_DELAY * 1000, "ms")
            yield _worst("growth", served, lambda each: each.seen.growth, MOST_GROWTH, "MB")
            yield _worst("probe", served, lambda each: each.seen.probe * 1000, PROBE_TIMEOUT * 1000, "ms")
        if self.results:
            yield _worst("step", self.results, lambda each: each.step * 1000, LONGEST_STEP * 1000, "ms")
        for each in self.results:
            yield from (f"  MISS      {each.name}: {miss}" for miss in each.misses)

    @staticmethod
    def _passed(results):
        return f"{sum(not each.misses for each in results)} of {len(results)} passed"


def _worst(title, results, measure, limit, unit):
    worst = max(results, key=measure)
    return f"  {title:<9} at most {measure(worst):,.0f} of {limit:,.0f} {unit}: {worst.name}"
