"""Which inputs a proxy gets, and in which order."""

import random
import re
from collections.abc import Callable
from functools import cache, partial
from itertools import islice, zip_longest
from typing import NamedTuple

from tests.tenancy import dry_run, survey
from tests.tenancy.rows import PLUGIN_ROWS, ROWS
from tests.tenancy.specimens import FOR_PLUGIN

_HEAVY_FOR_EACH_SEEDED = 3


class Input(NamedTuple):
    group: str  # row, heaviest or seeded.
    name: str
    make: Callable  # Gives each size's label and manifests. Finding the sizes takes seconds.


class Choice(NamedTuple):
    heaviest: int
    seeded: int
    seed: int
    only: re.Pattern

    def inputs(self, dialect, is_accepted, *, for_plugin):
        """Rows come first. The other two groups take turns, so that a run that is cut short has both."""
        rows = (PLUGIN_ROWS if for_plugin else ROWS).items()
        found = [Input("row", name, partial(_row, make)) for name, make in rows if self.only.search(name)]

        def suits(variant):
            is_chosen = (variant.specimen in FOR_PLUGIN) == for_plugin and self.only.search(str(variant))
            return is_chosen and variant.specimen in _served_specimens(dialect)

        share = 2 if for_plugin else 1
        recorded = (each for each in survey.recorded(for_plugin=for_plugin) if suits(each.variant))
        heavy = [
            Input("heaviest", str(each.variant), partial(_heavy, each, dialect))
            for each in islice(recorded, -(-self.heaviest // share))
        ]
        variants = list(filter(suits, dry_run.all_variants()))
        # Each proxy gets a sample of its own, so that a run covers more.
        random.Random(f"{self.seed}/{dialect.name}").shuffle(variants)
        seeded = [
            Input("seeded", str(each), partial(_seeded, each, dialect, is_accepted))
            for each in variants[: -(-self.seeded // share)]
        ]
        turns = zip_longest(*[iter(heavy)] * _HEAVY_FOR_EACH_SEEDED, seeded)
        return found + [each for turn in turns for each in turn if each]


@cache
def _served_specimens(dialect):
    samples = {each.specimen: each for each in dry_run.all_variants()}
    return {name for name, each in samples.items() if dry_run.is_sound(each.scaled(1), dialect)}


def _row(make):
    return [("", make())]


def _heavy(heavy, dialect):
    return _sized(heavy.variant, [heavy.size_for(dialect)])


def _seeded(variant, dialect, is_accepted):
    return _sized(variant, variant.sizes(partial(dry_run.is_sound, dialect=dialect), is_accepted))


def _sized(variant, sizes):
    return [(f" = {size:,}", variant.scaled(size)) for size in sizes]
