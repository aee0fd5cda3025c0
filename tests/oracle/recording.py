"""What KIC made of one estate on one router, and its file."""

import json
from dataclasses import asdict, dataclass, field, replace

from tests.oracle.probes import Probe

GRPC_REFUSAL = 1000  # Added to a grpc-status other than 0.


@dataclass(frozen=True)
class Answer:
    status: int
    backend: str | None = None
    # As the backend received them.
    path: str | None = None
    host: str | None = None
    location: str | None = None
    # The Kong route that took the request, and the object that it came from.
    route: str | None = None
    owner: str | None = None

    @property
    def outcome(self):
        """All that a client or a backend can see."""
        return replace(self, route=None, owner=None)

    def __str__(self):
        reached = self.backend and f"{self.backend} got {self.host}{self.path}"
        parts = (self.status, reached, self.location, self.route and f"(route {self.route})")
        return " ".join(str(part) for part in parts if part)


@dataclass
class Recording:
    name: str
    router: str
    flags: list
    manifests: list
    # For each probe, KIC's answer, then any others that it could as well have given.
    probes: dict = field(default_factory=dict)
    config: dict | None = None
    listed: dict | None = None
    rejected: dict | None = None

    @classmethod
    def read(cls, path):
        stored = json.loads(path.read_bytes())
        probes = {
            Probe(**each["probe"] | {"headers": tuple(map(tuple, each["probe"]["headers"]))}): [
                Answer(**answer) for answer in each["answers"]
            ]
            for each in stored["probes"]
        }
        return cls(**stored | {"probes": probes})

    def write(self, folder):
        probes = [
            {"probe": asdict(probe), "answers": [asdict(each) for each in answers]}
            for probe, answers in self.probes.items()
        ]
        path = folder / self.router / f"{self.name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(vars(self) | {"probes": probes}))
        partial.replace(path)
