import uuid

from controlplane.model.ids import entity_id

KIC_ROOT = uuid.UUID("fd02801f-0957-4a15-a55a-c8d9606f30b5")


def test_an_id_is_the_version_5_uuid_of_its_key_within_its_section():
    section = uuid.uuid5(KIC_ROOT, "routes")
    for key in ("", "café", *(f"default.app-{number}" for number in range(200))):
        assert entity_id("routes", key) == str(uuid.uuid5(section, key))
