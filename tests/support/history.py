"""Traffic histories: from packets through the real engine, or made up row by row."""

import random

from rimewatch.config import Config
from rimewatch.sensor import Options, assemble
from rimewatch.site.link_counts import Counts, End, LinkHour
from rimewatch.store import database
from rimewatch.store.writer import Writer
from rimewatch.times import DAY, HOUR
from tests.support.captures import frames

MONDAY = 1_893_974_400  # 2030-01-07, midnight in UTC


def record(folder, packets, config=None, batch=4096, live=False):
    """Keep the history of stamped packets in a folder, and return the writer's connection to it."""
    folder.mkdir(exist_ok=True)
    engine, writer = assemble(config or Config(), Options()), Writer(folder, live=False)
    writer.start()
    engine.keep_history(writer, live=live)
    for first in range(0, len(packets), batch):
        engine.feed(frames(packets[first : first + batch]))
    engine.finish()
    writer.close()
    assert not writer.lost.total()
    return database.connect(folder / database.FILE_NAME)


def side(name):
    """A number is a device, and a text is an outside domain."""
    if isinstance(name, str):
        return End("outside", name), f"203.0.113.{len(name)}"
    return End("device", f"00:1b:1b:00:{name >> 8:02x}:{name & 255:02x}"), f"10.1.{name >> 8}.{name & 255}"


def row(client, server, service, moment, *counts, lasts=0):
    (one, one_address), (other, other_address) = side(client), side(server)
    return LinkHour(one, other, service, one_address, other_address, Counts(moment, moment + lasts, *counts))


def busy_site(devices, days, end=MONDAY, hourly_days=None):
    """The rows of each hour. Every device uses the gateway for DNS and time, and has five other links on average."""
    chance = random.Random(devices)
    links = [(n, 1, service, 1) for n in range(2, devices + 1) for service in ("udp/53", "udp/123")]
    for n in range(2, devices + 1):
        links += [(2, n, "tcp/502", 1), (n, f"cloud{n % 40}.example.com", "tcp/443", 1)]
        links += [(n, chance.randint(2, devices), f"tcp/{port}", share) for port, share in ((80, 1), (1883, 1))]
        links += [(n, chance.randint(2, devices), f"tcp/{8000 + port}", 0.1) for port in range(10)]
    for hour in range(end - days * DAY, end, HOUR):
        rows, is_whole_day = [], hour < end - (hourly_days or days) * DAY
        if is_whole_day and hour % DAY:
            continue
        for client, server, service, share in links:
            if share == 1 or is_whole_day or chance.random() < share:
                counts = chance.randint(0, 60), chance.randint(100, 400_000), chance.randint(100, 4_000_000)
                asked = (3600, chance.randint(0, 2)) if service == "tcp/502" else ()
                rows.append(row(client, server, service, hour + chance.randint(0, 200), *counts, *asked, lasts=3300))
        yield rows
