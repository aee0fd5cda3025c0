"""What is wrong with a set of manifests, by file and object."""

from typing import NamedTuple

from controlplane.app.offline import Build
from controlplane.cli.manifests import Manifests
from controlplane.model.dialect import Dialect
from controlplane.proxies.drivers import driver_of
from controlplane.resources.base import Key, Unreadable
from controlplane.translate.core.causes import Severity, causes_of
from controlplane.translate.kic.way_back import obstacles_to_kic


class Finding(NamedTuple):
    file: str
    key: Key
    severity: Severity
    cause: str

    def __str__(self) -> str:
        return f"{self.file}: {self.key}: {self.severity}: {self.cause}"


def findings_of(manifests: Manifests, built: Build) -> list[Finding]:
    found = {
        Finding(file, key, "error", "this kind is not served") for key, file in manifests.unknown.items()
    }
    for key, resource in manifests.resources.items():
        file = manifests.files[key]
        if isinstance(resource, Unreadable):
            found.add(Finding(file, key, "error", f"it cannot be read: {resource.cause}"))
        elif outcome := built.outcomes.get(key):
            found.update(Finding(file, key, *each) for each in causes_of(outcome))
    return sorted(found)


def findings_for_kic(manifests: Manifests, built: Build, dialect: Dialect) -> set[Finding]:
    return {
        Finding(manifests.files[key], key, *obstacle)
        for key, outcome in built.outcomes.items()
        for obstacle in obstacles_to_kic(outcome, manifests.resources, driver_of(dialect).lowering(dialect))
    }
