import pytest
import structlog

from controlplane.util import tasks


@pytest.fixture
def logs(monkeypatch):
    monkeypatch.setattr(tasks, "TIME_SLICE", 0)
    with structlog.testing.capture_logs() as logs:
        yield logs
