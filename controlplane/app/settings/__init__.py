"""The flags of `fleetgate run`. Light to import, so that `--help` and a wrong flag answer at once."""
