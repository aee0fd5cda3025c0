"""The commands that ask a running Fleetgate, through its admin API."""
