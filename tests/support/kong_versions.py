"""Skips a test of something that the Kong on PATH is too old for."""

import pytest

from tests.support.sandbox import kong


def skip_before(major, minor, what):
    if kong.is_before(major, minor):
        pytest.skip(f"{what} needs Kong {major}.{minor}")


def skip_unless_live():
    skip_before(3, 9, "the fleetgate plugin")
