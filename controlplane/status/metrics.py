"""What objects wait for, and what writing their status costs."""

from prometheus_client import Counter, Gauge, Histogram

OBJECTS = Gauge("fleetgate_objects", "Objects of ours, by whether every proxy serves them.", ["state"])
WARNED = Gauge("fleetgate_objects_with_warnings", "Objects that have warnings and are not broken.")
CONVERGENCE = Histogram(
    "fleetgate_convergence_duration_seconds",
    "From seeing a new version of an object to every proxy serving it.",
    buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300),
)
WRITES = Counter("fleetgate_status_writes", "Status writes, by outcome.", ["outcome"])
BACKLOG = Gauge("fleetgate_status_backlog", "Objects whose status is still to be checked or written.")
EVENTS = Counter("fleetgate_events", "Kubernetes Events sent, by reason.", ["reason"])

for outcome in ("written", "conflict", "failed"):
    WRITES.labels(outcome)
