"""What clients asked of the API server, read from its audit log."""

import json
from typing import NamedTuple

WRITES = {"create", "update", "patch", "delete", "deletecollection"}

POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [
        {"level": "None", "users": ["admin", "system:apiserver", "system:anonymous"]},
        # One entry for each request: a watch when it starts, anything else when it ends.
        {
            "level": "Metadata",
            "verbs": ["watch"],
            "omitStages": ["RequestReceived", "ResponseComplete"],
        },
        {"level": "Metadata", "omitStages": ["RequestReceived", "ResponseStarted"]},
    ],
}


class Entry(NamedTuple):
    verb: str
    resource: str | None
    subresource: str | None
    namespace: str | None
    name: str | None
    user: str | None
    user_agent: str
    code: int | None
    uri: str
    time: str


class Audit:
    """The requests since this was made or last reset, leaving out the sandbox's own."""

    def __init__(self, log_file):
        self._log_file = log_file
        self.reset()

    def reset(self):
        self._entries = []
        self._offset = self._log_file.stat().st_size

    def requests(self, *, ignore=(), user_agent=None, **wanted):
        """Filter by any field of Entry. `user_agent` is a substring; `ignore` lists resources."""
        self._read_on()
        return [
            entry
            for entry in self._entries
            if entry.resource not in ignore
            and (user_agent or "") in entry.user_agent
            and all(value in (None, getattr(entry, field)) for field, value in wanted.items())
        ]

    def writes(self, **filters):
        return [entry for entry in self.requests(**filters) if entry.verb in WRITES]

    def _read_on(self):
        with self._log_file.open("rb") as log:
            log.seek(self._offset)
            for line in log:
                if line.endswith(b"\n"):
                    self._offset += len(line)
                    self._entries.append(_entry(json.loads(line)))


def _entry(event):
    target = event.get("objectRef", {})
    return Entry(
        verb=event["verb"],
        resource=target.get("resource"),
        subresource=target.get("subresource"),
        namespace=target.get("namespace"),
        name=target.get("name"),
        user=event["user"].get("username"),
        user_agent=event.get("userAgent", ""),
        code=event.get("responseStatus", {}).get("code"),
        uri=event["requestURI"],
        time=event["requestReceivedTimestamp"],
    )
