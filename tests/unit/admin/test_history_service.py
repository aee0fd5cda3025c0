from unittest.mock import AsyncMock, Mock

import pytest

from controlplane.admin.history_service import CALLER, HistoryService, Refusal, pb
from controlplane.release.store import NotStored


async def test_a_resume_that_is_refused_lets_no_held_deletion_through():
    replica, releases = Mock(), AsyncMock()
    replica.engine.reconciler.obstacles.return_value = []
    replica.engine.deletions = AsyncMock()
    releases.resume.side_effect = NotStored("another rollout has been undone meanwhile")
    CALLER.set("ann")
    with pytest.raises(Refusal, match="another rollout"):
        await HistoryService(replica, releases).resume(pb.ResumeRequest())
    replica.engine.deletions.resume.assert_not_called()
