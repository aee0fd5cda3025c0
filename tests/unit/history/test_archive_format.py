import base64
import gzip

import pytest

from controlplane.history import archive_format
from controlplane.history.archive_format import LaterFormat, decode, encode
from controlplane.history.log import Limits
from tests.support.history import SAMPLES, contents, key, log_of


def test_format_1_is_read_whole():
    log, is_damaged = decode((SAMPLES / "history-1.txt").read_text(), {}, Limits())
    assert not is_damaged
    assert [each.cause for each in log.entries] == ["at 1000", "at 1001", "at 1002", "Rolled back by ann"]
    assert [set(log.at(index).objects) for index in range(4)] == [{key("a"), key("b")}] * 2 + [{key("a")}] * 2
    assert log.at(0).objects[key("a")].resource().spec.rules[0].http.paths[0].path == "/first"


def test_the_newest_revisions_that_fit_are_kept(monkeypatch):
    log = log_of(*({"a": f"/{number}"} for number in range(100)))
    monkeypatch.setattr(archive_format, "MAX_CHARACTERS", 3000)
    text, kept = encode(log.tip.objects, list(log.entries))
    assert 2 < kept < 100 and len(text) <= 3000
    assert contents(decode(text, {}, Limits())[0]) == contents(log)[-kept:]

    monkeypatch.setattr(archive_format, "MAX_CHARACTERS", 10)
    assert encode(log.tip.objects, list(log.entries)) == ("", 0)


def packed(text):
    return base64.b64encode(gzip.compress(text, mtime=0)).decode()


@pytest.mark.parametrize("text", ["é", "AAAA", packed(b"[]"), packed(b'{"format":1,"tip":1,"past":0}\n{}')])
def test_damage_is_not_taken_for_history(text):
    log, is_damaged = decode(text, {}, Limits())
    assert is_damaged and not log.entries


def test_a_later_format_is_not_taken_for_damage():
    with pytest.raises(LaterFormat, match="its format is 2"):
        decode(packed(b'{"format":2}'), {}, Limits())


def test_versions_that_are_known_are_not_held_twice():
    text = (SAMPLES / "history-1.txt").read_text()
    known = {each.digest: each for each in decode(text, {}, Limits())[0].versions()}
    read = list(decode(text, known, Limits())[0].versions())
    assert read and all(each is known[each.digest] for each in read)
