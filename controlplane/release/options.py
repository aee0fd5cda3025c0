import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple


class Step(NamedTuple):
    amount: int
    is_percent: bool

    @classmethod
    def parse(cls, text: str) -> "Step":
        found = re.fullmatch(r"([0-9]{1,6}) *(%?)", text)
        if not found or not int(found[1]) or (found[2] and int(found[1]) > 100):
            raise ValueError("is not a list of numbers of proxies, or shares up to 100%, such as 1,25%,100%")
        return cls(int(found[1]), bool(found[2]))

    def of(self, proxies: int) -> int:
        return math.ceil(proxies * self.amount / 100) if self.is_percent else min(self.amount, proxies)

    def __str__(self) -> str:
        return f"{self.amount}{'%' * self.is_percent}"


@dataclass(frozen=True)
class Query:
    url: str = field(repr=False)
    text: str
    lowest: float | None = None
    highest: float | None = None


@dataclass(frozen=True)
class RolloutOptions:
    steps: tuple[Step, ...] = ()
    pause: float = 30.0
    timeout: float = 120.0
    query: Query | None = None
