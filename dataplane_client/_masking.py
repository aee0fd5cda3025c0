"""Takes secrets out of a proxy's error messages, which quote values whole and in part."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

MASK = "***"
SHORTEST_PART = 4  # A shorter word is masked only where it is a whole value.
MAX_MESSAGE_LENGTH = 1000


class Mask:
    def __init__(self, values: Iterable[str]) -> None:
        self._values = {value for value in values if value}
        self._text = "\n".join(self._values)

    def __call__(self, message: str) -> str:
        for value in sorted((value for value in self._values if value in message), key=len, reverse=True):
            message = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", MASK, message)
        return re.sub(rf"\w{{{SHORTEST_PART},}}", self._mask_word, message[:MAX_MESSAGE_LENGTH])

    def _mask_word(self, word: re.Match[str]) -> str:
        return MASK if word[0] in self._text else word[0]


def values_in(document: Any) -> Iterator[str]:
    """Every string, and every number long enough to be a secret."""
    if isinstance(document, dict):
        document = list(document.values())
    if isinstance(document, list | tuple):
        for item in document:
            yield from values_in(item)
    elif isinstance(document, str) or (
        type(document) in (int, float) and len(str(document)) >= SHORTEST_PART
    ):
        yield str(document)
