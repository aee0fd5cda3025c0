"""The Fleetgate control plane. Its modules are internal: see docs/compatibility.md for what is public."""
