from controlplane.fleet.news import News
from dataplane_client.client import Identity
from dataplane_client.live import LiveState


class Restarting:
    """Is another instance each time that it is asked."""

    asked = 0

    async def identify(self):
        self.asked += 1
        return Identity("kong", "3.9.3", (3, 9), f"instance-{self.asked}", "expressions")


async def test_a_live_proxy_is_identified_once_for_each_revision():
    news, instances = News(Restarting(), wake=lambda: None), []
    for revision in ("first", "first", "second", "second"):
        report = await news.read(LiveState(True, "", "hash", True, (), revision))
        instances.append(report.identity.instance)
    assert instances == ["instance-1", "instance-1", "instance-2", "instance-2"]
