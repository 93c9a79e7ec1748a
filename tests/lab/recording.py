"""Capture a switch's mirror port, check the capture against its label, and describe it as a manifest row."""

import contextlib
import gzip
import hashlib
import shutil
import signal
import time

from tests.lab.sandbox import SCRATCH
from tests.lab.scene import require
from tests.support.netns import Network, run, stop, wait_until

SLOWEST_FLOOD = 150  # packets a second from the attackers


@contextlib.contextmanager
def recorded_switch(pcap, snap, max_packets):
    """Yield a switch whose every frame goes to `pcap`, and a function that ends the capture early."""
    log = SCRATCH / "tcpdump.log"
    with Network() as network, open(log, "w") as errors, open(pcap, "wb") as output:
        sensor = network.host("sensor")
        switch = network.switch(mirror_to=sensor)
        options = ["-n", "-i", "eth0", "-s", snap, "-c", max_packets, "-B", 32768, "-Z", "root", "-w", "-"]
        tcpdump = sensor.start("tcpdump", *options, stdout=output, stderr=errors)
        wait_until(lambda: "listening on" in log.read_text(), "tcpdump")

        def cut():
            if tcpdump.poll() is None:
                time.sleep(2)  # libpcap hands over a part-filled block after a second
                stop(tcpdump, signal.SIGINT)

        yield switch, cut
        cut()
    require("\n0 packets dropped by kernel" in log.read_text(), f"tcpdump kept up: {log.read_text()}")


def stamps(pcap, capture_filter=""):
    lines = run("tcpdump", "-n", "-tt", "-q", "-r", pcap, capture_filter, timeout=600).stdout.splitlines()
    return [float(line.partition(" ")[0]) for line in lines if line[:1].isdigit()]


def verify(pcap, scene):
    for capture_filter, at_least in scene.expected_packets:
        found = len(stamps(pcap, capture_filter))
        require(found >= at_least, f"{at_least:.0f} packets match '{capture_filter}' (found {found})")


def attack_columns(pcap, scene, family):
    sent = [stamp for stamp in stamps(pcap, scene.attack.packets) if stamp >= scene.attack.onset]
    onset, rate = sent[0], len(sent) / (sent[-1] - sent[0])
    scene.settings["sent_per_s"] = round(rate, 2)
    # On a busy machine a tool falls behind its pace, and a flood could end up as slow as polling.
    require(family != "flood" or rate >= SLOWEST_FLOOD, f"the flood was fast enough ({rate:.0f} packets a second)")
    first = float(run("tcpdump", "-n", "-tt", "-c", 1, "-r", pcap).stdout.partition(" ")[0])
    return {
        "attackers": scene.attack.attackers,
        "victims": scene.attack.victims,
        "attack_start_s": f"{max(0, onset - first - 0.0005):.3f}",  # rounded down, to include the first packet
        "other_traffic": "benign" if scene.has_bystanders else "none",
    }


def store(pcap, folder, file, settings):
    """Compress a capture into the corpus, and return the columns that both manifests have."""
    times = stamps(pcap)
    require(times, "something was recorded")
    target = folder / file
    target.parent.mkdir(parents=True, exist_ok=True)
    with open(pcap, "rb") as plain, gzip.open(target, "wb", compresslevel=3) as packed:
        shutil.copyfileobj(plain, packed)
    pcap.unlink()
    return {
        "file": file,
        "origin": "lab",
        "packets": len(times),
        "duration_s": f"{times[-1] - times[0]:.3f}",
        "linktype": "ether",
        "settings": " ".join(f"{name}={value}" for name, value in settings.items()),
        "licence": "MIT",
        "label_basis": "model-labelled",
        "sha256": hashlib.sha256(target.read_bytes()).hexdigest(),
    }
