"""Keeps a fair sample of each class from a stream of any length, without repeats, in bounded memory."""

from dataclasses import dataclass, field

import numpy as np

from rimewatch.meter.layout import Rows

_ALL = np.iinfo(np.uint64).max


def row_hashes(values: Rows, seed: int = 0) -> Rows:
    """A well-mixed 64-bit number for each row of float32 values, which equal rows share."""
    hashes = np.full(len(values), np.random.default_rng(seed).integers(1 << 63), np.uint64)
    for column in values.T:
        hashes ^= (column + np.float32(0)).astype(np.float32).view(np.uint32)  # adding 0 turns -0 into 0
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
        hashes *= np.uint64(0xBF58476D1CE4E5B9)
        hashes ^= hashes >> np.uint64(29)
    return hashes


@dataclass
class Pool:
    """One class's rows: those whose tickets are at most `ceiling`."""

    seen: int = 0
    ceiling: int = _ALL
    tickets: list[Rows] = field(default_factory=list)
    values: list[Rows] = field(default_factory=list)
    copies: list[Rows] = field(default_factory=list)  # how often each row came

    def __len__(self) -> int:
        return sum(map(len, self.tickets))

    def keep(self, quota: int | None = None) -> None:
        """Drop repeated tickets, and all but the lowest `quota`."""
        tickets, first, place = np.unique(np.concatenate(self.tickets), return_index=True, return_inverse=True)
        self.copies = [np.bincount(place, np.concatenate(self.copies))[:quota].astype(np.uint32)]
        if quota is not None and len(tickets) > quota:
            self.ceiling = int(tickets[quota - 1])
        self.values = [np.concatenate(self.values)]  # frees the pieces before the next copy is made
        self.tickets, self.values = [tickets[:quota]], [self.values[0][first[:quota]]]


class Sampler:
    """Each row draws a ticket, and the lowest tickets of each class stay.

    A ticket is the row's hash, so a repeat draws the same one however late it comes, and the order of rows and files
    changes nothing. Where repeats are kept, tickets are random.
    """

    def __init__(self, max_rows: int, keep_repeats: bool, seed: int) -> None:
        self._max_rows, self._keep_repeats, self._seed = max_rows, keep_repeats, seed
        self._random = np.random.default_rng(seed)
        self.pools: dict[int, Pool] = {}

    def add(self, values: Rows, labels: Rows) -> None:
        if self._keep_repeats:
            tickets = self._random.integers(_ALL, size=len(values), dtype=np.uint64)
        else:
            tickets = row_hashes(values, self._seed)
        for label in np.unique(labels).tolist():
            pool, members = self.pools.setdefault(label, Pool()), labels == label
            pool.seen += int(members.sum())
            members &= tickets <= np.uint64(pool.ceiling)
            pool.tickets.append(tickets[members])
            pool.values.append(values[members])
            pool.copies.append(np.ones(np.count_nonzero(members), np.uint32))
        if sum(map(len, self.pools.values())) > 1.5 * self._max_rows:
            self.settle()

    def settle(self) -> None:
        """Cut the largest classes to one size, so that all fit in `max_rows`. The smaller ones stay whole."""
        for pool in self.pools.values():
            pool.keep()
        room, sizes = self._max_rows, sorted(map(len, self.pools.values()))
        while sizes and sizes[0] * len(sizes) <= room:
            room -= sizes.pop(0)
        if sizes:
            for pool in self.pools.values():
                pool.keep(max(room // len(sizes), 1))

    def stands_for(self, label: int) -> float:
        """How many of the class's rows each kept one stands for. Without repeats that is an estimate."""
        pool = self.pools[label]
        most = pool.seen / len(pool)
        return most if self._keep_repeats else min(_ALL / pool.ceiling, most)
