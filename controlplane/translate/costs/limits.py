"""The limits, and how passing one is told. docs/limits.md has the reason for each."""

from dataclasses import dataclass
from typing import NamedTuple

KIB, MIB = 2**10, 2**20


@dataclass(frozen=True, slots=True)
class Limits:
    """Each is named as its flag is, less `--max-`."""

    list_items: int = 2048
    object_routes: int = 2048
    object_overlaps: int = 50_000
    object_entities: int = 3000
    object_kibibytes: int = 4096
    plugin_kibibytes: int = 1024
    plugin_values: int = 20_000
    regex_kibibytes: int = 4096
    namespace_regex_mebibytes: int = 48
    namespace_consumer_plugins: int = 1800
    namespace_overlaps: int = 60_000
    namespace_targets: int = 3000

    def excess(self, name: str, figure: int, finding: str) -> str | None:
        """The cause for the owner, if `figure` is past the named limit. It replaces `{}` in `finding`."""
        if figure <= getattr(self, name):
            return None
        told = f"{figure:,}".join(finding.rsplit("{}", 1))
        return f"{told}, and the limit is {self.stated(name)}"

    def stated(self, name: str) -> str:
        unit = {"kibibytes": " KiB", "mebibytes": " MiB"}.get(name.rpartition("_")[2], "")
        return f"{getattr(self, name):,}{unit} (--max-{name.replace('_', '-')})"

    @property
    def for_a_namespace(self) -> "Use":
        return Use(self.namespace_regex_mebibytes * MIB, self.namespace_consumer_plugins)


class Use(NamedTuple):
    """What is limited for a namespace as a whole, because a few lines of YAML can ask for much of it."""

    regex_bytes: int = 0
    consumer_plugins: int = 0


NO_USE = Use()


def in_units(size: int, unit: int) -> int:
    """Rounded up, so that a size past a limit never prints as the limit."""
    return -(-size // unit)
