import pytest

from controlplane.history.versions import Snapshot, StoredObject
from controlplane.release import state
from tests.support.history import SAMPLES, key


def test_format_1_is_read_whole():
    pinned, staged = (state.decode((SAMPLES / f"{it}-1.json").read_text()) for it in ("pin", "rollout"))
    assert (pinned.pin.by, pinned.pin.date) == ("ann", "2026-01-01T00:00:00Z")
    assert (staged.rollout.step, staged.rollout.proxies) == (2, ("uid-1", "uid-2"))
    assert staged.undone[0].digests[key("b")] == ""

    snapshot = state.unpack((SAMPLES / "revision-1.gz").read_bytes(), pinned.base)
    assert snapshot.objects.keys() == {key("a"), key("b")}
    assert snapshot.objects[key("a")].resource().spec.rules[0].http.paths[0].path == "/first"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "damaged"),
        ("[]", "damaged"),
        ('{"format":1,"pin":3}', "damaged"),
        ('{"format":1,"pin":{"by":"ann","time":1e300}}', "damaged"),
        ('{"format":2}', "format is 2"),
    ],
)
def test_a_record_that_cannot_be_read_is_never_taken_for_no_pin(text, cause):
    with pytest.raises(state.Unreadable, match=cause):
        state.decode(text)


def test_a_revision_that_lacks_its_end_is_refused():
    id = state.decode((SAMPLES / "pin-1.json").read_text()).base
    with pytest.raises(state.Unreadable, match="damaged"):
        state.unpack((SAMPLES / "revision-1.gz").read_bytes()[:-20], id)


@pytest.mark.parametrize(
    "text",
    [
        b'{"kind":"FutureRoute","metadata":{"name":"a"}}',
        b'{"kind":"Ingress","metadata":{"name":"a","uid":1}}',
    ],
)
def test_a_revision_with_an_object_that_cannot_be_read_is_refused(text):
    snapshot = Snapshot.of({key("a"): StoredObject.of_text(text)})
    with pytest.raises(state.Unreadable, match="damaged"):
        state.unpack(state.pack(snapshot), snapshot.id)
