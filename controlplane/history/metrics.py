from prometheus_client import Counter, Gauge

REVISIONS = Gauge("fleetgate_history_revisions", "Revisions in the history.")
BYTES = Gauge("fleetgate_history_bytes", "What the history holds beyond its newest revision.")
# Registered once there is a Redis, since 0 would read as an outage.
REDIS_UP = Gauge("fleetgate_redis_up", "Whether Redis answered when last asked.", registry=None)
REDIS_UNSAVED = Gauge("fleetgate_redis_unsaved_revisions", "Revisions that the leader has yet to save.")
REDIS_ERRORS = Counter("fleetgate_redis_errors", "Times that Redis failed or held the wrong data.", ["cause"])
