from rimewatch.meter.core.shares import Shares
from rimewatch.meter.layout import SECOND


def granted(shares, hosts, time=0, lane=0):
    return sum(shares.affords(lane, host, time) for host in hosts)


def test_a_crowd_of_strangers_gets_one_burst_and_every_refusal_is_counted():
    shares = Shares(burst=100)
    assert granted(shares, range(1000)) == 100
    assert shares.shed == 900


def test_the_budget_comes_back_with_time():
    shares = Shares(burst=100, per_second=2)
    granted(shares, range(1000))
    assert granted(shares, range(1000, 2000), 10 * SECOND) == 20
    assert granted(shares, range(2000, 3000), 3600 * SECOND) == 100


def test_a_busy_host_takes_nothing_from_a_quiet_one():
    shares = Shares(burst=100)
    assert granted(shares, [1] * 5000) < 400
    assert granted(shares, [2] * 16) == 16


def test_a_crowd_of_strangers_costs_a_persistent_host_only_its_first_request():
    shares = Shares(burst=100)
    granted(shares, range(1000, 2000))
    assert granted(shares, [1] * 16) == 15


def test_a_host_that_has_long_been_quiet_starts_afresh():
    shares = Shares(burst=10, per_second=1e-4)
    granted(shares, [1] * 5000)
    assert not shares.affords(0, 1, SECOND)
    assert shares.affords(0, 1, 3600 * SECOND)


def test_lanes_share_nothing():
    shares = Shares(burst=100)
    granted(shares, range(1000))
    assert granted(shares, range(100), lane=1) == 100


def test_heavy_traffic_earns_a_small_share_more():
    shares = Shares(burst=1, per_second=2)
    assert 140 < sum(shares.affords(0, host, 200 * host) for host in range(10_000)) < 180
