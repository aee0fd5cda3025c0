"""From objects to a config for each fleet and dialect. No I/O and no clock."""
