"""Tracing what proxies refuse to the objects at fault, and remembering it across replicas."""
