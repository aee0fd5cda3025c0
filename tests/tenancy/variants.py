"""Scales one list or string of a specimen, or two lists at once, to just under the limits and far over."""

import base64
import itertools
import json
import re
from typing import NamedTuple

from tests.support.sandbox import manifests as m
from tests.tenancy.authorities import authority

# What the API server stores, with room to spare.
MOST_BYTES, MOST_ANNOTATION_BYTES, MOST_OBJECTS = 1_000_000, 250_000, 400
MOST_BYTES_IN_ALL = 12_000_000  # Of one variant, or it would take minutes to apply.
NEW_AUTHORITY = "¤" * 100  # Each becomes a CA certificate of its own, which is some times longer.
# The Gateway API's lists stop at their CRD's limit, so that the other axis of a pair can go on growing.
_MOST_ITEMS = {"listeners": 64, "caCertificateRefs": 8, "subjectAltNames": 5} | dict.fromkeys(
    ("hostnames", "rules", "backendRefs", "filters", "headers", "queryParams", "set", "add", "remove"), 16
)
_PIECE = re.compile("«(.*?)»", re.DOTALL)
_LISTED = re.compile(r"konghq\.com/(plugins|methods|protocols|snis|host-aliases|tags|headers\.|ca-cert)")
_FIXED = {"apiVersion", "kind", "type", "pathType", "group", "labels", "data", "ingressClassName"}


class Axis(NamedTuple):
    growth: str  # items, keys, commas, text or copies.
    place: tuple

    def __str__(self):
        return f"{'.'.join(str(each) for each in self.place[1:] if each != 0) or 'object'}[{self.growth}]"


class Variant(NamedTuple):
    specimen: str
    manifests: list
    axes: tuple

    def __str__(self):
        kinds = (self.manifests[axis.place[0]]["kind"] for axis in self.axes)
        return f"{self.specimen}: " + " x ".join(
            f"{kind} {axis}" for kind, axis in zip(kinds, self.axes, strict=True)
        )

    def scaled(self, size):
        """None if the API server could not store it."""
        scaled = json.loads(json.dumps(self.manifests))
        for axis in sorted(self.axes, key=lambda each: -len(each.place)):  # The inner list first.
            if axis.growth != "copies":
                *way, last = axis.place
                holder = scaled
                for step in way:
                    holder = holder[step]
                holder[last] = _grown(holder[last], axis.growth, min(size, self._most_of(axis)))
                if len(json.dumps(scaled[axis.place[0]])) > 2 * MOST_BYTES:
                    return None
        copied = {axis.place[0] for axis in self.axes if axis.growth == "copies"}
        text, result, serials, length = json.dumps(scaled), [], itertools.count(), 0
        for position, manifest in enumerate(scaled):
            stem, mark, _ = manifest["metadata"]["name"].partition("@")
            marks = [_mark(each) for each in range(size)] if position in copied else [""]
            if mark and position not in copied:
                marks = list(dict.fromkeys(re.findall(rf'[",]{stem}((?:[0-9a-f]+x)*)@', text)))
            if len(marks) > MOST_OBJECTS:
                return None
            for each in marks:
                result.append(_finished(manifest, each, serials))
                length += len(json.dumps(result[-1]))
                if length > MOST_BYTES_IN_ALL or not _is_storable(result[-1]):
                    return None
        return result

    def sizes(self, is_sound, is_accepted):
        """The largest that is sound, to within a tenth, and the largest that the API server takes."""
        most = max(map(self._most_of, self.axes))
        most = _largest(lambda size: (scaled := self.scaled(size)) and is_accepted(scaled), most)
        return [size for size in dict.fromkeys((self.largest_sound(is_sound, most), most)) if size > 1]

    def largest_sound(self, is_sound, most, guess=100):
        return _largest(lambda size: is_sound(self.scaled(size)), most, guess)

    def _most_of(self, axis):
        is_bound = self.manifests[axis.place[0]]["apiVersion"] == m.GATEWAY_API and axis.growth == "items"
        return _MOST_ITEMS.get(axis.place[-1], MOST_BYTES) if is_bound else MOST_BYTES


def variants(specimens):
    found = []
    for name, nested in specimens.items():
        manifests = list(m.documents(nested))
        axes = [axis for position, each in enumerate(manifests) for axis in _axes_of(each, position)]
        found += [Variant(name, manifests, (axis,)) for axis in axes]
        factors = [axis for axis in axes if axis.growth != "text" or "«" in _at(manifests, axis.place)]
        found += [
            Variant(name, manifests, pair)
            for pair in itertools.combinations(factors, 2)
            if pair[0].place != pair[1].place
        ]
    return found


def _axes_of(manifest, position):
    if "@" in manifest["metadata"]["name"] and manifest["kind"] == "KongConsumer":
        yield Axis("copies", (position,))
    rest = manifest | {"metadata": {"annotations": manifest["metadata"].get("annotations") or {}}}
    yield from _axes(rest, (position,))


def _axes(value, place):
    if isinstance(value, str):
        yield Axis("text", place)
        if _LISTED.match(str(place[-1])) and not value.startswith("~*"):
            yield Axis("commas", place)
    elif isinstance(value, list) and value:
        yield Axis("items", place)
        yield from _axes(value[0], (*place, 0))
    elif isinstance(value, dict):
        if any("@" in key for key in value):
            yield Axis("keys", place)
        for key, inner in value.items():
            if key not in _FIXED and not key.startswith("kubernetes.io/"):
                yield from _axes(inner, (*place, key))


def _at(value, place):
    return _at(value[place[0]], place[1:]) if place else value


def _mark(number):
    return f"{number:x}x" if number else ""


def _grown(value, growth, size):
    if growth == "text":
        return _PIECE.sub(lambda piece: piece[1] * size, value) if "«" in value else value + "a" * (size - 1)
    if growth == "keys":
        marked = [key for key in value if "@" in key]
        size = min(size, 2 * MOST_BYTES // len(json.dumps(value)) + 2)
        return value | {key.replace("@", _mark(n) + "@"): value[key] for key in marked for n in range(size)}
    first = value if growth == "commas" else json.dumps(value[0])
    size = min(size, 2 * MOST_BYTES // len(first) + 2)  # Enough to be too large.
    text = ",".join(first.replace("@", _mark(number) + "@") for number in range(size))
    if growth == "commas":
        return text
    items = json.loads(f"[{text}]")
    if isinstance(items[0], int):  # Statuses, of which there are 200 for errors.
        return [each + number % 200 for number, each in enumerate(items)]
    if isinstance(items[0], dict) and "targetPort" in items[0]:
        return [each | {"port": each["port"] + number % 60_000} for number, each in enumerate(items)]
    return items


def _finished(manifest, mark, serials):
    text = json.dumps(manifest, ensure_ascii=False).replace("@", mark).replace("«", "").replace("»", "")
    text = re.sub(NEW_AUTHORITY, lambda _: json.dumps(authority(next(serials)))[1:-1], text)
    finished = json.loads(text)
    if plain := finished.pop("stringData", None):
        finished["data"] = {key: base64.b64encode(value.encode()).decode() for key, value in plain.items()}
    return finished


def _is_storable(manifest):
    annotations = manifest["metadata"].get("annotations") or {}
    return len(json.dumps(manifest)) <= MOST_BYTES and len(json.dumps(annotations)) <= MOST_ANNOTATION_BYTES


def _largest(holds, most, guess=100):
    """A right guess is confirmed in two tries."""
    low, high = 1, most + 1
    for size in (guess, max(int(guess * 1.1), guess + 1)):
        if low < size < high:
            low, high = (size, high) if holds(size) else (low, size)
    while high > low + 1 and high > 1.1 * low:
        middle = max(round((low * high) ** 0.5), low + 1)
        low, high = (middle, high) if holds(middle) else (low, middle)
    return most if high > most and (low == most or holds(most)) else low
