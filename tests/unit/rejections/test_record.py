"""The stored record of broken objects. Each format's fixture stays as it is, and must always open."""

import pytest

from controlplane.rejections import record
from controlplane.rejections.record import RecordKey
from controlplane.resources.base import Key
from controlplane.resources.kinds import BY_NAME, parse
from controlplane.translate.core.facts import LastAccepted, RefusedParts, Rejection
from tests.support.history import SAMPLES
from tests.support.sandbox import manifests as m

DIALECT = "kong-3.9-traditional-1a2b3c"


def accepted(manifest):
    manifest["metadata"] |= {"namespace": "shop", "uid": "u-1", "generation": 3}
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


def test_a_newer_format_is_told_from_damage():
    with pytest.raises(record.NewerFormat):
        record.decode('{"format": 2}')
    for damaged in ("", "[]", '{"format": "1"}', '{"format": 1, "rejections": [{}]}'):
        with pytest.raises(ValueError):
            record.decode(damaged)
