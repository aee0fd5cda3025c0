"""What a delta does to a config, for the Kongs that are only simulated."""

import functools

import orjson

REFERENCES = ("route", "service", "consumer", "upstream", "certificate")


@functools.lru_cache(maxsize=8)
def applied(body, delta):
    """The new config's JSON, or None if a reference would dangle. Cached, so that many proxies share it."""
    change, sections = orjson.loads(delta), entities_by_id(body)
    for section, ids in change["deletes"].items():
        for id_ in ids:
            del sections[section][id_]
    for section, entities in change["upserts"].items():
        sections.setdefault(section, {}).update((each["id"], each) for each in entities)
    for entities in sections.values():
        for entity in entities.values():
            if any(entity[name] not in sections.get(f"{name}s", ()) for name in REFERENCES if name in entity):
                return None
    listed = {section: list(entities.values()) for section, entities in sections.items() if entities}
    return orjson.dumps({"_format_version": "3.0", **listed})


def entities_by_id(body):
    sections = orjson.loads(body)
    del sections["_format_version"]
    return {section: {each["id"]: each for each in entities} for section, entities in sections.items()}
