"""The stored record of broken objects. Each format's fixture stays as it is, and must always open."""

import json
from dataclasses import make_dataclass

import pytest

from controlplane.model.dialect import Dialect
from controlplane.rejections import record
from controlplane.rejections.record import RecordKey
from controlplane.resources.base import Key
from controlplane.resources.kinds import BY_NAME, parse
from controlplane.translate.core.facts import LastAccepted, RefusedParts, Rejection
from controlplane.translate.core.marks import mark_of
from tests.support.history import SAMPLES
from tests.support.rejecting_replica import Replica
from tests.support.sandbox import manifests as m

DIALECT = "kong-3.9-traditional-1a2b3c"


def accepted(manifest, namespace="shop"):
    manifest["metadata"] |= {"namespace": namespace, "uid": "u-1", "generation": 3}
    resource = parse(BY_NAME[manifest["kind"]], manifest)
    return {RecordKey(DIALECT, LastAccepted, resource.key): LastAccepted(resource)}


def plugin(name, **config):
    return m.resource("configuration.konghq.com/v1", "KongPlugin", name, plugin="cors", config=config)


FORMAT_1 = {
    RecordKey(DIALECT, Rejection, Key("KongPlugin", "shop", "cors")): Rejection(
        "5d41402abc4b", "Kong rejected it"
    ),
    RecordKey(DIALECT, RefusedParts, Key("KongVault", "", "env")): RefusedParts(
        (("0a", "one"), ("0b", "two"))
    ),
    **accepted(plugin("cors", origins=["*"], max_age=None)),
    **accepted(m.ingress("web", "web", host="a.test", annotations={"konghq.com/plugins": "cors"})),
    **accepted(m.httproute("web", "web", hostnames=["a.test"])),
}


def test_format_1_opens_whole():
    assert record.decode((SAMPLES / "record-format-1.json").read_text()) == FORMAT_1


def test_it_reads_back_what_it_writes_whatever_the_order():
    text, left_out = record.encode(FORMAT_1)
    assert (record.decode(text), left_out) == (FORMAT_1, 0)
    assert record.encode(dict(reversed(FORMAT_1.items())))[0] == text


def test_a_large_object_does_not_crowd_out_the_others():
    text, left_out = record.encode(FORMAT_1 | accepted(plugin("large", origins=["x" * record.MAX_BYTES])))
    assert (record.decode(text), left_out) == (FORMAT_1, 1)


def test_three_hundred_broken_plugins_cost_another_namespace_nothing():
    crowd = {}
    for number in range(300):
        crowd |= accepted(plugin(f"p{number}", origins=["x" * 4000]), "crowd")
    neighbour = FORMAT_1 | accepted(plugin("larger", origins=["x" * 100_000]))
    text, left_out = record.encode(crowd | neighbour)
    assert left_out > 0 and record.MAX_BYTES - 5000 < len(text) <= record.MAX_BYTES
    assert neighbour.items() <= record.decode(text).items()


@pytest.mark.parametrize("proxy", ["kong", "caddy"])
def test_what_the_first_release_refused_is_still_recognised(proxy):
    """The sample holds a cluster's objects, that release's record, and what it reported as broken."""
    sample = json.loads((SAMPLES / "record-in-use-1.json").read_text())[proxy]
    stored = record.decode(json.dumps(sample["record"]))
    dialect = Dialect("kong", "expressions", (3, 9)) if proxy == "kong" else Dialect("caddy")
    replica = Replica(dialect, leads=False)
    replica.rejections.adopt(stored)
    replica.apply(*sample["objects"])
    assert sample["broken"] == {
        name: {
            "causes": sorted(each.message for each in outcome.faults),
            "falls_back": bool(outcome.fallback),
        }
        for name, outcome in replica.broken().items()
    }
    assert b"/first" in replica.config.body and b"/second" not in replica.config.body
    assert json.loads(record.encode(replica.rejections.record())[0]) == sample["record"]


def test_a_new_field_changes_a_mark_only_where_it_is_used():
    fields = [("name", str), ("certificate", str)]
    before = make_dataclass("Sni", fields)
    after = make_dataclass("ServerName", [*fields, ("added", int, 0)])
    assert mark_of(before("a", "b")) == mark_of(after("a", "b")) != mark_of(after("a", "b", 1))


def test_a_newer_format_is_told_from_damage():
    with pytest.raises(record.NewerFormat):
        record.decode('{"format": 2}')
    for damaged in ("", "[]", '{"format": "1"}', '{"format": 1, "rejections": [{}]}'):
        with pytest.raises(ValueError):
            record.decode(damaged)
