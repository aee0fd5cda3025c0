from pathlib import Path

from controlplane.history.log import Limits, Log
from controlplane.history.versions import version_of
from controlplane.resources.base import Key
from controlplane.resources.kinds import BY_NAME, parse
from tests.support.sandbox import manifests as m

# What released versions stored. Every later one must read them, so they are never regenerated.
SAMPLES = Path(__file__).parent / "stored"


def key(name):
    return Key("Ingress", "shop", name)


def version(name, path):
    return version_of(parse(BY_NAME["Ingress"], m.ingress(name, "web", path=path, namespace="shop")))


def edit(log, time, **paths):
    """A path of None deletes the Ingress."""
    log.record({key(name): path and version(name, path) for name, path in paths.items()}, time, f"at {time}")


def log_of(*edits, limits=None, start=1000):
    log = Log(limits or Limits())
    for number, paths in enumerate(edits):
        edit(log, start + number, **paths)
    return log


def contents(log):
    return [(entry.id, log.at(index).objects) for index, entry in enumerate(log.entries)]
