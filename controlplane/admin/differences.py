"""Changes to objects, as messages."""

import difflib
from collections.abc import Iterable, Iterator, Mapping

import orjson
import yaml

from controlplane.admin.explain import reference
from controlplane.admin.v1 import history_pb2 as pb
from controlplane.history.versions import Change, StoredObject
from controlplane.release.losses import PluginLoss
from controlplane.release.rollback_check import Finding
from controlplane.resources.base import Key
from controlplane.util.tasks import exhaust

MAX_DIFFS = 1000
# Comparing lines is quadratic at worst.
MAX_LINES = 3000


def summary(key: Key, change: Change) -> pb.ObjectChange:
    changed = pb.CHANGE_TYPE_CHANGED if change.after else pb.CHANGE_TYPE_REMOVED
    return pb.ObjectChange(ref=reference(key), type=changed if change.before else pb.CHANGE_TYPE_ADDED)


async def described(changes: Mapping[Key, Change], diffs: int = MAX_DIFFS) -> list[pb.ObjectChange]:
    messages: list[pb.ObjectChange] = []

    def describe() -> Iterator[None]:
        for key in sorted(changes):
            messages.append(summary(key, changes[key]))
            if len(messages) <= diffs:
                messages[-1].diff = _diff(changes[key])
            yield

    await exhaust(describe())
    return messages


def losses(found: Iterable[PluginLoss]) -> list[pb.PluginLoss]:
    return [pb.PluginLoss(route=reference(each.route), plugin=each.plugin) for each in found]


def findings(found: Iterable[Finding]) -> list[pb.Finding]:
    return [pb.Finding(ref=reference(each.key), breaks=each.breaks, cause=each.cause) for each in found]


def _diff(change: Change) -> str:
    before, after = (_lines(version, with_identity=all(change)) for version in change)
    if max(len(before), len(after)) > MAX_LINES:
        return f"@@ over {MAX_LINES:,} lines, so not compared @@"
    return "\n".join(list(difflib.unified_diff(before, after, lineterm=""))[2:])


def _lines(version: StoredObject | None, *, with_identity: bool) -> list[str]:
    if version is None:
        return []
    manifest = orjson.loads(version.text)
    del manifest["apiVersion"], manifest["kind"]
    # An object that was deleted and made anew may differ in nothing but its identity.
    for field in ("name", "namespace", *(() if with_identity else ("uid", "creationTimestamp"))):
        manifest["metadata"].pop(field, None)
    shown = {name: value for name, value in manifest.items() if value != {}}
    return yaml.dump(shown, Dumper=yaml.CSafeDumper, allow_unicode=True).splitlines() if shown else []
