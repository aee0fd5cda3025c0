"""The Fleetgate control plane. Its modules are internal: see docs/reference/compatibility.md."""
