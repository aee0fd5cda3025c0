"""Finds the variants that cost most while they are within the limits, or once they are refused."""

from functools import partial
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path

from tests.tenancy import dry_run

RECORD = Path(__file__).with_name("heaviest.txt")
KEPT = 30
# Most of them owe nothing to Fleetgate's own estimate, which is what is being checked.
MEASURES = ("entities", "weight", "seconds", "regex_bytes", "config_bytes", "longest_step")
_SMALL = 6


def recorded(count):
    """The heaviest first, each with whether it was so when refused."""
    by_name = {str(each): each for each in dry_run.all_variants()}
    lines = (line.partition(" ") for line in RECORD.read_text().splitlines()[:count])
    return [(by_name[name], state == "refused") for state, _, name in lines]


def survey(dialect, is_accepted):
    """Yields each variant that is tried at full size, with its run, and then records the heaviest."""
    runs = {}
    for variant in _unalike(dialect):
        for size in variant.sizes(partial(dry_run.is_sound, dialect=dialect), is_accepted):
            run = dry_run.dry_run(variant.scaled(size), dialect)
            runs[f"{'refused' if run.faults else 'served'} {variant}"] = run
            yield f"{variant} = {size:,}", run
    RECORD.write_text("".join(f"{line}\n" for line in heaviest(runs)))


def heaviest(runs):
    """The first by each measure, then the second by each, and so on."""
    ranks = (
        sorted(runs, key=lambda name, measure=attrgetter(each): -measure(runs[name])) for each in MEASURES
    )
    return list(islice(dict.fromkeys(chain.from_iterable(zip(*ranks, strict=True))), KEPT))


def _unalike(dialect):
    """Of the variants that grow alike while they are small, the one that grows most."""
    found, bases = {}, {}
    for variant in dry_run.all_variants():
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
        found.setdefault(shape, []).append((run.weight, text, variant))
    return [max(alike, key=lambda each: each[:2])[2] for alike in found.values()]
