from random import Random

import pytest

from controlplane.building.builder import Builder
from controlplane.history.log import Limits, Log
from controlplane.history.versions import Snapshot, version_of
from controlplane.proxies.drivers import DRIVERS
from controlplane.release.current_revision import CurrentRevision
from controlplane.release.overlay import Overlay
from controlplane.resources.base import Metadata
from controlplane.resources.core import Secret
from controlplane.resources.documents import as_fetched
from tests.goldens.harness import CASES, read_case
from tests.support.history import contents, edit, key, log_of, version


@pytest.mark.parametrize("limits", [Limits(revisions=20), Limits(bytes=5000)])
def test_under_churn_it_stays_bounded_and_every_kept_revision_is_whole(limits):
    random, log, objects, seen = Random(1), Log(limits), {}, {}
    for time in range(400):
        name, path = random.choice("abcde"), random.choice([None, "/x", "/y", f"/{time}"])
        edit(log, time, **{name: path})
        objects = {k: v for k, v in (objects | {key(name): path and version(name, path)}).items() if v}
        seen[Snapshot.of(objects).id] = objects
        assert len(log.entries) <= limits.revisions and log.size <= limits.bytes
    assert 5 < len(log.entries) <= 20
    assert all(seen[id] == found for id, found in contents(log))
    replaced = {before.digest for it in log.entries for before, _ in it.changes.values() if before}
    assert log.past.keys() == replaced


def test_the_revision_before_a_change_that_is_over_the_limit_is_kept():
    log = log_of({"a": "/", "b": "/"}, {"a": None, "b": None}, limits=Limits(bytes=1))
    assert [len(objects) for _, objects in contents(log)] == [2, 0]


def test_merging_repeats_nothing_that_both_saw_though_clocks_differ():
    edits = [{"a": f"/{number}"} for number in range(5)]
    ours, theirs = log_of(*edits), log_of(*edits[1:3], start=1010)
    ours.merge(theirs)
    assert contents(ours) == contents(log_of(*edits))


def test_a_secret_has_no_version():
    with pytest.raises(ValueError, match="never stored"):
        version_of(Secret(metadata=Metadata(name="key")))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_a_revision_gives_the_same_bytes_once_its_objects_are_deleted(case):
    offline = read_case(case.read_text())
    built, builder = offline.build(), Builder(offline.options, DRIVERS)
    required = {(fleet, offline.dialect) for fleet in built.all_series}
    builder.apply({each.key: as_fetched(each) for each in offline.manifests.with_namespaces()})
    builder.require(required)
    list(builder.build())
    current_revision = CurrentRevision(builder)
    current_revision.note(builder.objects)
    list(current_revision.refresh())
    revision = current_revision.snapshot

    builder.apply({each: None for each in revision.objects if each.kind != "Service"})
    overlay = Overlay(builder, Snapshot(), lambda view: None)
    overlay.aim(revision)
    list(overlay.build(required))
    assert overlay.revision == revision.id
    for (fleet, _), series in overlay.builder.all_series.items():
        assert series.config.body == built.body(fleet)
