"""Record one take inside its sandbox and print its manifest row. Arguments: NAME OUT SEED."""

import json
import sys
from pathlib import Path

from tests.lab import hour, recording, sandbox
from tests.lab.catalogue import all_takes
from tests.lab.scene import Scene


def record(take, out, seed):
    pcap = sandbox.SCRATCH / "take.pcap"
    with (
        recording.recorded_switch(pcap, take.snap, take.packets) as (switch, cut),
        Scene(switch, f"{seed}/{take.name}", take.seconds, take.stratum) as scene,
    ):
        take.perform(scene)
        cut()  # before the hosts are torn down
    recording.verify(pcap, scene)
    if take.side == "attack":
        row = {"family": take.label, "subtype": take.subtype} | recording.attack_columns(pcap, scene, take.label)
    else:
        row = {"kind": take.label, "description": take.description}
    settings = {"seed": seed} | scene.settings
    return row | recording.store(pcap, out / take.side, f"{take.label}/{take.name}.pcap.gz", settings)


if __name__ == "__main__":
    name, out, seed = sys.argv[1:]
    sandbox.furnish()
    print(json.dumps(hour.record(Path(out), seed) if name == "hour" else record(all_takes()[name], Path(out), seed)))
