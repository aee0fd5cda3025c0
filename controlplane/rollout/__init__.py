"""Serving something other than the newest objects: pins, and staged rollouts."""
