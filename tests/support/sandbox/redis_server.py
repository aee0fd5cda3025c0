"""A real Redis that keeps nothing on disk."""

from tests.support.sandbox import network, tools
from tests.support.sandbox.process import Process


class RedisServer(Process):
    port = 6379
    ready_line = "Ready to accept connections"

    def __init__(self, *options):
        super().__init__("redis")
        self.address = network.address()
        self.url = f"redis://{self.address}:{self.port}/0"
        self.argv = [
            tools.path("redis-server"),
            *("--bind", self.address, "--protected-mode", "no"),
            *("--dir", self.folder, "--save", ""),
            *options,
        ]

    async def start(self):
        self.log_file.write_text("")
        await super().start()
        await self.until(lambda: self.ready_line in self.logs)
        return self

    async def restart(self):
        await self.kill()
        await self.start()
