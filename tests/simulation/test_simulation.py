"""Set FLEETGATE_SEEDS to `17` for one seed, or to `0-5000` for more."""

import math
import os

import pytest
import structlog

from controlplane.fleet.news import News
from controlplane.fleet.proxy_task import ProxyTask
from controlplane.fleet.sync import ProxySync
from controlplane.status import programmed
from controlplane.util import tasks
from tests.simulation.checks import FalseStatus, Flap, NoConvergence, Violation
from tests.simulation.proxies import ABSENT, LIVE, MIXED
from tests.simulation.world import World, simulate

FIRST, _, LAST = os.environ.get("FLEETGATE_SEEDS", "0-149").partition("-")
SEEDS = range(int(FIRST), int(LAST or FIRST) + 1)
BATCH = 50


@pytest.fixture(autouse=True)
def interleave_everything(monkeypatch):
    # Computing takes no virtual time, so it would otherwise never give way to other tasks.
    monkeypatch.setattr(tasks, "TIME_SLICE", 0)
    with structlog.testing.capture_logs() as logs:
        yield
    assert not [each for each in logs if "Fleetgate failed on it" in each.get("cause", "")]


@pytest.mark.parametrize("first", SEEDS[::BATCH])
def test_status_is_true_never_flaps_and_converges(first, monkeypatch):
    claims = 0
    for seed in range(first, min(first + BATCH, SEEDS.stop)):
        monkeypatch.setattr(World, "plugins", MIXED if seed % 3 == 2 else (ABSENT,))
        try:
            claims += simulate(seed).claims_checked
        except Exception as error:
            error.add_note(f"To repeat: FLEETGATE_SEEDS={seed}")
            raise
    assert claims > 0


@pytest.mark.parametrize(
    ("owner", "name", "bug", "caught_as"),
    [
        pytest.param(ProxySync, "_needs_beacon", lambda *_: False, FalseStatus, id="trusting the hash alone"),
        pytest.param(programmed, "_already", lambda *_: False, Flap, id="forgetting what was Programmed"),
        pytest.param(
            ProxyTask,
            "_poll_within",
            lambda self, limit=math.inf: setattr(self, "_poll_at", self._loop.time() + min(limit, 1e6)),
            NoConvergence,
            id="never polling",
        ),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, owner, name, bug, caught_as):
    monkeypatch.setattr(owner, name, bug)
    assert_caught_as(caught_as)


@pytest.mark.parametrize(
    ("owner", "name", "bug", "caught_as"),
    [
        pytest.param(
            ProxySync,
            "_note_serving",
            lambda _, loaded, state: setattr(loaded, "is_served", True),
            FalseStatus,
            id="taking stored for served",
        ),
        pytest.param(News, "listen", lambda *_: None, NoConvergence, id="never listening"),
    ],
)
def test_a_planted_bug_is_caught_on_live_proxies(monkeypatch, owner, name, bug, caught_as):
    monkeypatch.setattr(World, "plugins", (LIVE,))
    monkeypatch.setattr(owner, name, bug)
    assert_caught_as(caught_as)


def assert_caught_as(caught_as):
    def violation(seed):
        try:
            simulate(seed)
        except Violation as error:
            return error

    assert any(isinstance(violation(seed), caught_as) for seed in range(100))
