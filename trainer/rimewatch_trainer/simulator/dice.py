"""Seeded random draws."""

import math
import random
import string


class Dice(random.Random):
    def wide(self, low, high):
        """Draw log-uniformly, so that every order of magnitude is as likely."""
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def count(self, low, high):
        return round(self.wide(low, high))

    def chance(self, share):
        return self.random() < share

    def pick(self, *options):
        return self.choice(options)

    def high_port(self):
        return self.randrange(20000, 32000)

    def service_port(self, *usual):
        """Return one of a service's usual ports or, now and then, an odd one."""
        return self.choice(usual) if self.chance(0.75) else self.high_port()

    def word(self, shortest=4, longest=10):
        return "".join(self.choices(string.ascii_lowercase, k=self.randint(shortest, longest)))

    def noise(self, low, high=None):
        return self.randbytes(self.count(low, high) if high else low)
