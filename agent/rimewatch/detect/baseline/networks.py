"""The short list of networks that a proposed rule names."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from ipaddress import ip_network

from rimewatch.meter.layout import address, halves

MAX_LISTED = 16  # addresses and networks, before the gaps between them are filled
MAX_SPARED = 256  # devices in those gaps. With more, the gaps stay.
IPV6 = 1 << 128  # added to such an address, so that it comes after every IPv4 one

Block = tuple[int, int]  # the first address and the last, as numbers


def number(text: str) -> int:
    hi, lo = halves(text)
    return IPV6 | hi << 64 | lo if ":" in text else lo


def narrowest(wanted: Iterable[str], devices: Sequence[int]) -> tuple[str, ...]:
    """Addresses and networks that hold `wanted`, and none of the other `devices`, which are sorted numbers."""
    exact = blocks = _collapsed(map(_block, wanted))
    for group in (lambda first: first >> (64 if first >= IPV6 else 8), lambda first: first >= IPV6):
        if len(blocks) > MAX_LISTED:
            groups: dict[int, Block] = {}
            for first, last in blocks:
                groups[group(first)] = groups.get(group(first), (first,))[0], last
            blocks = [_around(*each) for each in groups.values()]
    if blocks is not exact:
        spared = _among(devices, blocks) - _among(devices, exact)
        blocks = _collapsed(_without(_collapsed(blocks), sorted(spared))) if len(spared) <= MAX_SPARED else exact
    return tuple(map(_text, blocks))


def _block(text: str) -> Block:
    if "/" not in text:
        return (only := number(text)), only
    network = ip_network(text, strict=False)
    return (first := number(str(network[0]))), first + network.num_addresses - 1


def _text(block: Block) -> str:
    first, last = block
    text = address(first >> 64 & (1 << 64) - 1, first & (1 << 64) - 1)
    return text if first == last else f"{text}/{(128 if first >= IPV6 else 32) - (last - first).bit_length()}"


def _around(first: int, last: int) -> Block:
    """The smallest network that holds both."""
    hosts = (1 << (first ^ last).bit_length()) - 1
    return first & ~hosts, first | hosts


def _among(devices: Sequence[int], blocks: list[Block]) -> set[int]:
    return {
        each for first, last in blocks for each in devices[bisect_left(devices, first) : bisect_right(devices, last)]
    }


def _without(blocks: list[Block], spared: list[int]) -> Iterator[Block]:
    for first, last in blocks:
        holes = spared[bisect_left(spared, first) : bisect_right(spared, last)]
        for before, after in zip([first - 1, *holes], [*holes, last + 1], strict=True):
            if after - before > 1:
                yield before + 1, after - 1


def _collapsed(ranges: Iterable[Block]) -> list[Block]:
    """The fewest networks that hold exactly these ranges, in order."""
    joined: list[list[int]] = []
    for first, last in sorted(ranges):
        if joined and first <= joined[-1][1] + 1:
            joined[-1][1] = max(joined[-1][1], last)
        else:
            joined.append([first, last])
    blocks = []
    for first, last in joined:
        while first <= last:
            size = min(first & -first, 1 << (last - first + 1).bit_length() - 1)
            blocks.append((first, first + size - 1))
            first += size
    return blocks
