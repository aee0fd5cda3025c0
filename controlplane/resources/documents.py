"""YAML and JSON as Kubernetes reads them, within limits. No error quotes the text, which may be secret."""

import re
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import orjson
import yaml

from controlplane.resources.base import OnDemand, Resource

MAX_DEPTH = 64
# What aliases may add to a text once they are written out. Each value counts its length plus `_VALUE_COST`.
MAX_ALIASED_BYTES = 16 * 2**20
_VALUE_COST = 16

_TAG = "tag:yaml.org,2002:"
_BASE_60 = re.compile(r"[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?")
_EXPONENT = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?[eE][-+]?[0-9]+")
_LONG = re.compile(r"[-+]?[1-9][0-9]{18,}")  # Past 64 bits a whole number is read as a float, as in JSON.


class Malformed(Exception):
    pass


class _Loader(yaml.CSafeLoader):
    """Gives only what JSON can hold: dates and `12:30` stay text, and so does every key."""

    def resolve(self, kind: type[yaml.Node], value: str, implicit: tuple[bool, bool]) -> str:
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        if kind is yaml.ScalarNode and implicit[0]:
            if tag in (f"{_TAG}timestamp", f"{_TAG}value") or _BASE_60.fullmatch(value):
                return f"{_TAG}str"
            if _EXPONENT.fullmatch(value) or (
                _LONG.fullmatch(value) and not -(2**63) <= float(value) < 2**64
            ):
                return f"{_TAG}float"
        return tag

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value, deep) for key, value in node.value}


class _Collection:
    def __init__(self, event: yaml.CollectionStartEvent, size_before: int) -> None:
        self.anchor = event.anchor
        self.size_before = size_before
        self.keys: set[str] | None = set() if isinstance(event, yaml.MappingStartEvent) else None
        self.children = 0
        self.height = 1


def load_documents(text: bytes) -> list[Any]:
    # JSON is nearly YAML, but YAML's parser is far slower and refuses JSON's way of escaping an emoji.
    try:
        document = orjson.loads(text)
    except orjson.JSONDecodeError:
        return _load_yaml(text)
    if is_deeper_than(document, MAX_DEPTH):
        raise Malformed(f"values are nested more than {MAX_DEPTH} deep")
    return [document]


def count_yaml_values(text: bytes, most: int) -> int:
    """Keys included. It stops at `most`, and where the text is no YAML."""
    count = 0
    with suppress(yaml.YAMLError):
        for event in yaml.parse(text, _Loader):
            count += isinstance(event, yaml.NodeEvent)
            if count >= most:
                break
    return count


def is_deeper_than(value: Any, depth: int) -> bool:
    level: list[Any] = [[value]]
    for _ in range(depth + 1):
        values = (value for each in level for value in (each.values() if isinstance(each, dict) else each))
        level = [value for value in values if isinstance(value, dict | list)]
    return bool(level)


def _load_yaml(text: bytes) -> list[Any]:
    try:
        _check(text)
        return list(yaml.load_all(text, _Loader))
    except yaml.MarkedYAMLError as error:
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        # The parser's complaints are fixed sentences, while the constructor's quote the text.
        quotes = isinstance(error, yaml.constructor.ConstructorError)
        raise Malformed(f"not valid YAML{where}: {'bad tag or merge' if quotes else error.problem}") from None
    except yaml.reader.ReaderError as error:
        raise Malformed(f"not UTF-8 or UTF-16 text: {error.reason} at byte {error.position}") from None
    except (ValueError, KeyError):
        raise Malformed("not valid YAML: a value does not fit its type") from None


def _check(text: bytes) -> None:
    """Walk the parser's events, which takes no recursion and writes out no alias."""
    anchors: dict[str, tuple[int, int]] = {}  # The size and the height of each.
    path: list[_Collection] = []
    size = aliased = 0
    for event in yaml.parse(text, _Loader):
        height = 0
        if isinstance(event, yaml.NodeEvent) and path:
            _check_key(path[-1], event)
        if isinstance(event, yaml.ScalarEvent):
            size += _VALUE_COST + len(event.value)
            if event.anchor:
                anchors[event.anchor] = _VALUE_COST + len(event.value), 0
        elif isinstance(event, yaml.CollectionStartEvent):
            path.append(_Collection(event, size))
            size += _VALUE_COST
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = path.pop()
            height = ended.height
            if ended.anchor:
                anchors[ended.anchor] = size - ended.size_before, height
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _at(event, "an alias has no complete anchor before it")
            added, height = anchors[event.anchor]
            size, aliased = size + added, aliased + added
            if aliased > MAX_ALIASED_BYTES:
                raise _at(event, f"aliases expand to more than {MAX_ALIASED_BYTES // 2**20} MiB")
        elif isinstance(event, yaml.DocumentStartEvent):
            anchors.clear()
        if len(path) + height > MAX_DEPTH:
            raise _at(event, f"values are nested more than {MAX_DEPTH} deep")
        if height and path:
            path[-1].height = max(path[-1].height, height + 1)


def _check_key(parent: _Collection, event: yaml.NodeEvent) -> None:
    parent.children += 1
    if parent.keys is None or parent.children % 2 == 0:
        return
    if not isinstance(event, yaml.ScalarEvent):
        raise _at(event, "a key is not plain text")
    if event.value in parent.keys and event.value != "<<":
        raise _at(event, "a key is given twice (is a `---` missing?)")
    parent.keys.add(event.value)


def _at(event: yaml.Event, cause: str) -> Malformed:
    return Malformed(f"{cause}, at line {event.start_mark.line + 1}" if event.start_mark else cause)


def as_fetched(resource: Resource) -> Resource:
    """A Secret or ConfigMap read from a manifest has its content with it."""
    if isinstance(resource, OnDemand) and not resource.loaded_version:
        return resource.model_copy(update={"loaded_version": "manifest"})
    return resource
