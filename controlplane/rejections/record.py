"""What is known of broken objects, and the text that it is stored as.

Format 1 is one JSON object: `format`, and three lists whose entries name a dialect and an object.
`rejections` have a `version` and `parts` a `mark`, each with a `cause`; `accepted` have a `manifest`.
A fourth list, `withheld`, is there only while it has entries. They have the fields of `Withheld`.
"""

import hashlib
from collections import Counter
from dataclasses import asdict
from typing import Any, NamedTuple

import orjson
from pydantic import TypeAdapter

from controlplane.model.dialect import Dialect
from controlplane.resources.base import Key
from controlplane.resources.kinds import BY_NAME, manifest_of, parse
from controlplane.translate.core.facts import LastAccepted, RefusedParts, Rejection, Withheld

FORMAT = 1
# A ConfigMap holds 1 MiB.
MAX_BYTES = 900_000

Fact = Rejection | RefusedParts | LastAccepted | Withheld


class RecordKey(NamedTuple):
    dialect: str
    type: type[Fact]
    key: Key


Record = dict[RecordKey, Fact]


class NewerFormat(Exception):
    """A later release wrote it."""


def label_of(dialect: Dialect) -> str:
    """Proxies with one label accept the same entities, whatever ports they listen on."""
    if dialect.plugins is None:
        return dialect.name
    abilities = ",".join([*sorted(dialect.plugins), str(dialect.runs_lua)])
    abilities += "" if dialect.knows_queries else ",no queries"
    return f"{dialect.name}-{hashlib.sha256(abilities.encode()).hexdigest()[:6]}"


def room_label_of(dialect: Dialect) -> str:
    """Proxies with one such label also have the same room."""
    return "{}-room-{}-{}".format(label_of(dialect), *dialect.size_limits)


def encode(record: Record, in_use: frozenset[str] = frozenset()) -> tuple[str, int]:
    """The text, and how many entries did not fit. Dialects `in_use` go first, and namespaces share alike."""
    entries = sorted(
        # A last accepted version cannot be learned again, as a rejection can.
        (slot.dialect not in in_use, slot.key.namespace, section != "accepted", len(text), text, section)
        for slot, fact in record.items()
        for section, text in _entries(slot, fact)
    )
    # Each entry's turn comes at the size that its namespace has with it, so the largest users lose first.
    used, turns = Counter[tuple[bool, str]](), []
    for is_idle, namespace, _, length, text, section in entries:
        if length < MAX_BYTES:
            used[is_idle, namespace] += length
        turns.append((is_idle, used[is_idle, namespace], text, section))
    sections: dict[str, list[bytes]] = {"rejections": [], "parts": [], "accepted": []}
    size, left_out = 100, 0
    for _, _, text, section in sorted(turns):
        if size + len(text) < MAX_BYTES:
            size += len(text) + 1
            sections.setdefault(section, []).append(text)
        else:
            left_out += 1
    lists = {name: [orjson.Fragment(text) for text in sorted(texts)] for name, texts in sections.items()}
    return orjson.dumps({"format": FORMAT, **lists}).decode(), left_out


def decode(text: str) -> Record:
    """Raises `ValueError` for text that no release wrote."""
    try:
        document = orjson.loads(text)
        if document["format"] > FORMAT:
            raise NewerFormat(f"its format is {document['format']}, and this release reads up to {FORMAT}")
        record: Record = {}
        for entry in document["rejections"]:
            record[_slot(entry, Rejection)] = Rejection(str(entry["version"]), str(entry["cause"]))
        parts: dict[RecordKey, dict[str, str]] = {}
        for entry in document["parts"]:
            parts.setdefault(_slot(entry, RefusedParts), {})[str(entry["mark"])] = str(entry["cause"])
        record |= {slot: RefusedParts(tuple(sorted(causes.items()))) for slot, causes in parts.items()}
        for entry in document["accepted"]:
            slot = _slot(entry, LastAccepted)
            record[slot] = LastAccepted(parse(BY_NAME[slot.key.kind], entry["manifest"]))
        if withheld := document.get("withheld"):
            facts = TypeAdapter(list[Withheld]).validate_python(withheld)
            record |= {_slot(entry, Withheld): fact for entry, fact in zip(withheld, facts, strict=True)}
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"it is not laid out as format {FORMAT} is") from error
    return record


def _slot(entry: dict[str, Any], type_: type[Fact]) -> RecordKey:
    return RecordKey(str(entry["dialect"]), type_, Key(*(str(entry[field]) for field in Key._fields)))


def _entries(slot: RecordKey, fact: Fact) -> list[tuple[str, bytes]]:
    def entry(**fields: object) -> bytes:
        whole = {"dialect": slot.dialect, **slot.key._asdict(), **fields}
        return orjson.dumps(whole, option=orjson.OPT_SORT_KEYS)

    match fact:
        case Rejection(version, cause):
            return [("rejections", entry(version=version, cause=cause))]
        case RefusedParts(causes):
            return [("parts", entry(mark=mark, cause=cause)) for mark, cause in causes]
        case Withheld():
            return [("withheld", entry(**asdict(fact)))]
        case LastAccepted(resource):
            return [("accepted", entry(manifest=manifest_of(resource)))]
