"""A hold that an earlier release stored must outlast an upgrade."""

from controlplane.release.deletions import record
from controlplane.resources.base import Key
from controlplane.translate.held import stated_guards
from tests.support.history import SAMPLES


def test_format_1_still_opens():
    stored, held = record.decode((SAMPLES / "deletions-1.json").read_text()), {}
    list(record.unpack((SAMPLES / "deletions-1.gz").read_bytes(), stored.digest, held, only_held=True))

    assert stored.hold.routes == {"default": 24}
    assert held.keys() == {Key("HTTPRoute", "estate", f"r{number}") for number in range(24)}
    assert all(list(stated_guards(each.resource).values()) == [["key-auth"]] for each in held.values())
