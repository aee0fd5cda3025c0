"""Frozen models of the Kubernetes fields we read."""
