"""Fleetgate with a planted bug: its sync loop raises on meeting an object named "poison"."""

from controlplane.building.builder import Builder
from controlplane.cli.main import main

apply = Builder.apply


def apply_or_raise(builder, changes):
    if any(key.name == "poison" for key in changes):
        raise RuntimeError("planted")
    return apply(builder, changes)


if __name__ == "__main__":
    Builder.apply = apply_or_raise
    main()
