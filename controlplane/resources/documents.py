"""YAML and JSON as Kubernetes reads them, within limits. No error quotes the text, which may be secret."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import orjson
import yaml

from controlplane.resources.base import OnDemand, Resource

MAX_DEPTH = 64
# What aliases may add to a text once they are written out. Each value counts its length plus `_VALUE_COST`.
MAX_ALIASED_BYTES = 16 * 2**20
_VALUE_COST = 16

_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = {_TAG + name for name in ("str", "timestamp", "merge")}
_VALUE_TAGS = {_TAG + name for name in ("null", "bool", "int", "float", "binary")}
_BAD_TAG = "not valid YAML: bad tag or merge"
_BASE_60 = re.compile(r"[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?")
_EXPONENT = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?[eE][-+]?[0-9]+")


class Malformed(Exception):
    pass


class _Loader(yaml.CSafeLoader):
    """Gives only what JSON can hold: dates and `12:30` stay text."""

    def resolve(self, kind: type[yaml.Node], value: str, implicit: tuple[bool, bool]) -> str:
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        if kind is yaml.ScalarNode and implicit[0]:
            if tag in (f"{_TAG}timestamp", f"{_TAG}value") or _BASE_60.fullmatch(value):
                return f"{_TAG}str"
            if _EXPONENT.fullmatch(value):
                return f"{_TAG}float"
        return tag

    def scalar(self, event: yaml.ScalarEvent) -> Any:
        tag = event.tag if event.tag not in (None, "!") else None
        node = yaml.ScalarNode(tag or self.resolve(yaml.ScalarNode, event.value, event.implicit), event.value)
        if node.tag in _TEXT_TAGS:
            return event.value
        if node.tag not in _VALUE_TAGS:
            raise _at(event, _BAD_TAG)
        try:
            value = self.yaml_constructors[node.tag](self, node)
            # Past 64 bits a whole number is read as a float, as in JSON.
            return float(value) if type(value) is int and not -(2**63) <= value < 2**64 else value
        except (ValueError, LookupError, OverflowError, yaml.YAMLError):
            raise _at(event, "not valid YAML: a value does not fit its type") from None


class _Value(NamedTuple):
    value: Any
    size: int
    height: int


class _Collection:
    """A mapping or a list that is being read."""

    def __init__(self, event: yaml.SequenceStartEvent | yaml.MappingStartEvent, size_before: int) -> None:
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        if event.tag not in (None, "!", _TAG + ("map" if is_mapping else "seq")):
            raise _at(event, _BAD_TAG)
        self.anchor = event.anchor
        self.size_before = size_before
        self.height = 1
        self._items: Any = {} if is_mapping else []
        self._merged: dict[str, Any] = {}
        self._key: yaml.ScalarEvent | None = None

    @property
    def awaits_key(self) -> bool:
        return self._key is None and isinstance(self._items, dict)

    @property
    def value(self) -> Any:
        return self._merged | self._items if self._merged else self._items

    def begin_entry(self, key: yaml.Event) -> None:
        """Every key is taken as text."""
        if not isinstance(key, yaml.ScalarEvent):
            raise _at(key, "a key is not plain text")
        if key.value in self._items:
            raise _at(key, "a key is given twice (is a `---` missing?)")
        self._key = key

    def add(self, value: Any) -> None:
        key, self._key = self._key, None
        if key is None:
            self._items.append(value)
        elif key.value == "<<" and (key.implicit[0] or key.tag == f"{_TAG}merge"):
            for source in reversed(value) if isinstance(value, list) else (value,):
                if not isinstance(source, dict):
                    raise _at(key, _BAD_TAG)
                self._merged |= source
        else:
            self._items[key.value] = value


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
    with suppress(yaml.YAMLError, UnicodeError):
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
        return list(_documents(_Loader(text)))
    except yaml.MarkedYAMLError as error:
        # The parser's complaints are fixed sentences.
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise Malformed(f"not valid YAML{where}: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        raise Malformed(f"not UTF-8 or UTF-16 text: {error.reason} at byte {error.position}") from None
    except UnicodeError:
        raise Malformed(_BAD_TAG) from None


def _documents(loader: _Loader) -> Iterator[Any]:
    """Straight from the parser's events. PyYAML's tree of nodes takes recursion, and 400 bytes a value."""
    anchors: dict[str, _Value] = {}
    path: list[_Collection] = []
    size = aliased = 0
    while event := loader.get_event():
        if is_key := bool(isinstance(event, yaml.NodeEvent) and path and path[-1].awaits_key):
            path[-1].begin_entry(event)
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if is_key else loader.scalar(event)
            anchor, read = event.anchor, _Value(value, _VALUE_COST + len(event.value), 0)
            size += read.size
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = path.pop()
            anchor, read = ended.anchor, _Value(ended.value, size - ended.size_before, ended.height)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _at(event, "an alias has no complete anchor before it")
            anchor, read = None, anchors[event.anchor]
            size, aliased = size + read.size, aliased + read.size
            if aliased > MAX_ALIASED_BYTES:
                raise _at(event, f"aliases expand to more than {MAX_ALIASED_BYTES // 2**20} MiB")
            _check_depth(event, len(path) + read.height)
        elif isinstance(event, yaml.SequenceStartEvent | yaml.MappingStartEvent):
            path.append(_Collection(event, size))
            size += _VALUE_COST
            _check_depth(event, len(path))
            continue
        else:
            anchors.clear()
            continue
        if anchor:
            anchors[anchor] = read
        if not path:
            yield read.value
        elif not is_key:
            path[-1].add(read.value)
            path[-1].height = max(path[-1].height, read.height + 1)


def _check_depth(event: yaml.Event, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise _at(event, f"values are nested more than {MAX_DEPTH} deep")


def _at(event: yaml.Event, cause: str) -> Malformed:
    return Malformed(f"{cause}, at line {event.start_mark.line + 1}" if event.start_mark else cause)


def as_fetched(resource: Resource) -> Resource:
    """A Secret or ConfigMap read from a manifest has its content with it."""
    if isinstance(resource, OnDemand) and not resource.loaded_version:
        return resource.model_copy(update={"loaded_version": "manifest"})
    return resource
