"""Runs one task for each object of a kind, for as long as that task cares to live."""

import asyncio


class Followed:
    """The latest version of one object."""

    def __init__(self, latest):
        self.latest = latest
        self.is_going = False
        self._changed = asyncio.Event()

    def touch(self):
        self._changed.set()

    async def changed(self):
        await self._changed.wait()
        self._changed.clear()


async def keep_each(kube, kind, live, followed=None):
    """Call `live` with a Followed for each object. An error in one of them ends them all."""
    followed = {} if followed is None else followed
    async with asyncio.TaskGroup() as tasks:
        async for event in events(kube, kind):
            latest = event["object"]
            uid = latest["metadata"]["uid"]
            if uid not in followed:
                followed[uid] = Followed(latest)
                tasks.create_task(live(followed[uid]))
            one = followed.pop(uid) if event["type"] == "DELETED" else followed[uid]
            one.latest = latest
            one.is_going = event["type"] == "DELETED" or "deletionTimestamp" in latest["metadata"]
            one.touch()


async def events(kube, kind):
    async for event in kube.watch(kind, "*"):
        yield event
    raise RuntimeError(f"The API server ended the watch of {kind}")
