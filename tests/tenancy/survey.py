"""Finds the variants that cost most while they are within the limits, or once they are refused."""

from functools import partial
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from tests.tenancy import dry_run
from tests.tenancy.specimens import FOR_PLUGIN
from tests.tenancy.variants import Variant

KEPT = 30
# Most of them owe nothing to Fleetgate's own estimate, which is what is being checked.
MEASURES = ("entities", "weight", "seconds", "regex_bytes", "config_bytes", "longest_step")
_SMALL = 6


class Heavy(NamedTuple):
    variant: Variant
    is_refused: bool
    size: int
    most: int  # That the API server takes.

    def size_for(self, dialect):
        """Just under the limits is another size for another proxy, or once a limit has changed."""
        if self.is_refused:
            return self.size
        return self.variant.largest_sound(partial(dry_run.is_sound, dialect=dialect), self.most, self.size)


def recorded(*, for_plugin):
    """The heaviest first."""
    by_name = {str(each): each for each in dry_run.all_variants()}
    lines = (line.split(" ", 3) for line in _record(for_plugin).read_text().splitlines())
    return [
        Heavy(by_name[name], state == "refused", int(size), int(most)) for state, size, most, name in lines
    ]


def survey(dialect, is_accepted):
    """Yields each variant that is tried at full size, with its run, and then records the heaviest."""
    runs = {}
    for variant in _unalike(dialect):
        sizes = variant.sizes(partial(dry_run.is_sound, dialect=dialect), is_accepted)
        for size in sizes:
            run = dry_run.dry_run(variant.scaled(size), dialect)
            runs[f"{'refused' if run.faults or run.warnings else 'served'} {size} {sizes[-1]} {variant}"] = (
                run
            )
            yield f"{variant} = {size:,}", run
    _record(dialect.is_live).write_text("".join(f"{line}\n" for line in heaviest(runs)))


def heaviest(runs):
    """The first by each measure, then the second by each, and so on."""
    ranks = (
        sorted(runs, key=lambda name, measure=attrgetter(each): -measure(runs[name])) for each in MEASURES
    )
    return list(islice(dict.fromkeys(chain.from_iterable(zip(*ranks, strict=True))), KEPT))


def _record(for_plugin):
    return Path(__file__).with_name("heaviest-forwarding.txt" if for_plugin else "heaviest.txt")


def _unalike(dialect):
    """Of the variants that grow alike while they are small, the one that grows most."""
    found, bases = {}, {}
    for variant in dry_run.all_variants():
        if (variant.specimen in FOR_PLUGIN) != dialect.is_live:
            continue
        if variant.specimen not in bases:
            bases[variant.specimen] = dry_run.dry_run(variant.scaled(1), dialect)
        base = bases[variant.specimen]
        if base.faults:
            continue
        run = dry_run.dry_run(variant.scaled(_SMALL), dialect)
        entities, plugins, regexes, text = (
            max(getattr(run, each) - getattr(base, each), 0)
            for each in ("entities", "plugins", "regex_bytes", "config_bytes")
        )
        kinds = frozenset(variant.manifests[axis.place[0]]["kind"] for axis in variant.axes)
        shape = (kinds, *(each.bit_length() for each in (entities, plugins)))
        shape += (regexes.bit_length() // 3, text.bit_length() // 2)
        shape += (variant.specimen,) * dialect.is_live  # They are few, and Kong treats each differently.
        found.setdefault(shape, []).append((run.weight, text, variant))
    return [max(alike, key=lambda each: each[:2])[2] for alike in found.values()]
