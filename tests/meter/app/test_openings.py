"""A parser's `opens_with` only saves time: it must rule out nothing that the parser would have recognised."""

from contextlib import ExitStack
from unittest import mock

import pytest

from rimewatch.meter.app import new_parsers
from rimewatch.meter.app.ics.iec104 import Iec104
from rimewatch.meter.flow.catalogue import FEATURES
from tests.fuzz import industrial
from tests.fuzz.decoder import checked_packets
from tests.fuzz.kept import KeptMeter
from tests.fuzz.seeds import packet_seeds


@pytest.fixture(scope="module")
def exchanges():
    """Of every protocol, on its own ports and on others."""
    usual = [[(data, rows.copy()) for data, rows in checked_packets(seed)] for seed in packet_seeds()]
    usual += [list(industrial._packets(seed, industrial.PROTOCOLS[seed[0] & 31])) for seed in industrial.seeds()]
    moved = [[(data, rows.copy()) for data, rows in exchange] for exchange in usual]
    for _, rows in (batch for exchange in moved for batch in exchange):
        rows["src_port"] += 7
        rows["dst_port"] += 7
    return usual + moved


def all_that_is_read(exchanges):
    meter = KeptMeter(list(FEATURES), [kind for parser in new_parsers() for kind in parser.emits])
    return [
        (step.events, step.packets["harmless"].tolist(), step.snapshots.values.tobytes())
        for exchange in exchanges
        for step in meter.steps((data, rows.copy()) for data, rows in exchange)
    ]


def test_asking_every_parser_reads_no_more(exchanges):
    sifted = all_that_is_read(exchanges)
    with ExitStack() as patches:
        for parser in new_parsers():
            patches.enter_context(mock.patch.dict(parser.opens_with, clear=True))
        assert all_that_is_read(exchanges) == sifted


def test_a_wrong_opening_would_show(exchanges):
    right = all_that_is_read(exchanges)
    with mock.patch.dict(Iec104.opens_with, {0: b"\x69"}):
        assert all_that_is_read(exchanges) != right
