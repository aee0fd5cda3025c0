import pytest
import structlog

from controlplane.util import tasks
from tests.simulation.proxies import ABSENT, LIVE, MIXED
from tests.simulation.world import World


@pytest.fixture(params=[ABSENT, LIVE], ids=["whole", "live"])
def whole_or_live(request, monkeypatch):
    monkeypatch.setattr(World, "plugins", (request.param,))


@pytest.fixture(params=[(ABSENT,), MIXED], ids=["whole", "mixed"])
def whole_or_mixed(request, monkeypatch):
    monkeypatch.setattr(World, "plugins", request.param)


@pytest.fixture
def logs(monkeypatch):
    monkeypatch.setattr(tasks, "TIME_SLICE", 0)
    with structlog.testing.capture_logs() as logs:
        yield logs
