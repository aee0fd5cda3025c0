"""The limits, and how passing one is told. docs/limits.md has the reason for each."""

from dataclasses import dataclass
from typing import NamedTuple

KIB, MIB = 2**10, 2**20


@dataclass(frozen=True, slots=True)
class Limits:
    """Each is named as its flag is, less `--max-`."""

    list_items: int = 2000
    object_routes: int = 2000
    object_entities: int = 5000
    object_kibibytes: int = 2048
    regex_kibibytes: int = 4096
    namespace_regex_mebibytes: int = 48
    namespace_consumer_plugins: int = 5000

    def excess(self, name: str, figure: int, finding: str) -> str | None:
        """The cause for the owner, if `figure` is past the named limit. It replaces `{}` in `finding`."""
        limit = getattr(self, name)
        if figure <= limit:
            return None
        told = f"{figure:,}".join(finding.rsplit("{}", 1))
        return f"{told}, and the limit is {limit:,} (--max-{name.replace('_', '-')})"


class Use(NamedTuple):
    """What is limited for a namespace as a whole, because a few lines of YAML can ask for much of it."""

    regex_bytes: int = 0
    consumer_plugins: int = 0

    def plus(self, other: "Use") -> "Use":
        return Use(self.regex_bytes + other.regex_bytes, self.consumer_plugins + other.consumer_plugins)

    def or_more(self, other: "Use") -> "Use":
        return Use(*map(max, self, other))

    def fits(self, limits: Limits) -> bool:
        return (
            self.regex_bytes <= limits.namespace_regex_mebibytes * MIB
            and self.consumer_plugins <= limits.namespace_consumer_plugins
        )


NO_USE = Use()


def in_units(size: int, unit: int) -> int:
    """Rounded up, so that a size past a limit never prints as the limit."""
    return -(-size // unit)
