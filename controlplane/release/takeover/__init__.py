"""Switching from Kong Ingress Controller: what would change, and a guard against losing any of it."""
