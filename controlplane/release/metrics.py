from prometheus_client import Counter, Gauge

PIN_AGE = Gauge("fleetgate_pin_age_seconds", "The time since the rollback that is in force. 0 with none.")
UNREADABLE = Gauge(
    "fleetgate_pin_unreadable", "Whether proxies are left alone because the revision to serve cannot be read."
)
UNSTORABLE = Gauge(
    "fleetgate_pin_rights_missing", "Whether the role lacks a right that pins and rollouts need."
)
STEP = Gauge("fleetgate_rollout_step", "The step that a rollout has reached. 0 while none is under way.")
STEPS = Gauge("fleetgate_rollout_steps", "The steps that a rollout has.")
HALTED = Gauge("fleetgate_rollout_halted", "Whether a change is held back because its rollout was undone.")
ROLLOUTS = Counter("fleetgate_rollouts", "Rollouts that this replica has ended.", ["result"])
for _result in ("completed", "undone"):
    ROLLOUTS.labels(_result)
