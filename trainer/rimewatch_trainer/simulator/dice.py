"""Seeded random draws."""

import math
import random
import string
from typing import TypeVar

T = TypeVar("T")


class Dice(random.Random):
    def wide(self, low: float, high: float) -> float:
        """Draw log-uniformly, so that every order of magnitude is as likely."""
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def count(self, low: float, high: float) -> int:
        return round(self.wide(low, high))

    def chance(self, share: float) -> bool:
        return self.random() < share

    def pick(self, *options: T) -> T:
        return self.choice(options)

    def high_port(self) -> int:
        return self.randrange(20000, 32000)

    def service_port(self, *usual: int) -> int:
        """Return one of a service's usual ports or, now and then, an odd one."""
        return self.choice(usual) if self.chance(0.75) else self.high_port()

    def word(self, shortest: int = 4, longest: int = 10) -> str:
        return "".join(self.choices(string.ascii_lowercase, k=self.randint(shortest, longest)))

    def noise(self, low: int, high: int | None = None) -> bytes:
        return self.randbytes(self.count(low, high) if high else low)
