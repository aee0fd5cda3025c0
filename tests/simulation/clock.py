"""An event loop whose clock jumps to the next timer instead of waiting for it."""

import asyncio
import selectors


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.now = 0.0
        super().__init__(_Jumping(self))

    def time(self):
        return self.now


class _Jumping(selectors.SelectSelector):
    def __init__(self, loop):
        super().__init__()
        self._loop = loop

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for another"
        # A real turn takes time too, without which a loop that waits for the clock would spin for ever.
        self._loop.now += timeout + 1e-6
        return []
