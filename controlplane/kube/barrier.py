"""What must be read, besides the watched kinds, before any config is built."""

from collections.abc import Callable


class Barrier:
    def __init__(self) -> None:
        self.obstacles: dict[str, str] = {}  # Why each unread thing is, by its name.
        self.on_change: list[Callable[[], None]] = []

    def hold(self, name: str, reason: str) -> None:
        self.obstacles[name] = reason

    def lift(self, name: str) -> None:
        if self.obstacles.pop(name, None) is not None:
            for notify in self.on_change:
                notify()
