"""What the webhook answers, and how soon."""

from prometheus_client import Counter, Histogram

REVIEWS = Counter("fleetgate_admission_reviews", "Answers of the webhook, by outcome.", ["outcome"])
DURATION = Histogram("fleetgate_admission_duration_seconds", "Time that the webhook took to answer.")

for outcome in ("admitted", "refused", "unchecked"):
    REVIEWS.labels(outcome)
