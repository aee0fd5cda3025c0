import json

from controlplane.history.log import Limits
from controlplane.history.redis_format import Stored, decode
from tests.support.history import SAMPLES, key


def test_format_1_is_read_whole():
    sample = json.loads((SAMPLES / "redis-1.json").read_text())
    objects, tip = ({k.encode(): v.encode() for k, v in sample[name].items()} for name in ("objects", "tip"))
    log, is_damaged = decode(Stored(objects, tip, [each.encode() for each in sample["log"]]), {}, Limits())

    assert not is_damaged
    assert [(it.id, it.time, it.cause) for it in log.entries] == [
        (it["id"], it["time"], it["cause"]) for it in map(json.loads, sample["log"])
    ]
    assert [set(log.at(index).objects) for index in range(3)] == [{key("a"), key("b")}] * 2 + [{key("a")}]
    assert log.at(0).objects[key("a")].resource().spec.rules[0].http.paths[0].path == "/first"


def test_an_object_under_another_name_is_damage():
    sample = json.loads((SAMPLES / "redis-1.json").read_text().replace("Ingress/shop/a", "Other/shop/a"))
    objects, tip = ({k.encode(): v.encode() for k, v in sample[name].items()} for name in ("objects", "tip"))
    log, is_damaged = decode(Stored(objects, tip, [each.encode() for each in sample["log"]]), {}, Limits())
    assert is_damaged and not log.entries
