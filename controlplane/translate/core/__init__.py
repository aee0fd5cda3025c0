"""The incremental view, and the judging that every kind's translator shares."""
