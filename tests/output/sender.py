"""A daemon's outputs in a process that a test may kill. It answers each list of openings with its health."""

import json
import select
import sys
from pathlib import Path

from rimewatch.output import health, router, spool
from rimewatch.output.sink import Sink
from tests.support.alerts import alert, daemon_outputs

if __name__ == "__main__":
    Sink.retry_s, spool.RETRY_DISK_S, health.REPEAT_S, router.DELIVER_S = (0.05, 0.2), 0, 0, 0.5
    outputs = daemon_outputs(Path(sys.argv[1]), sys.argv[2], storm={"burst": int(sys.argv[3])})
    while True:
        outputs.tick()
        if select.select([sys.stdin], [], [], 0.05)[0]:
            if not (line := sys.stdin.readline()):
                break
            for number in json.loads(line):
                outputs.send(alert(number))
            print(json.dumps(outputs.health()[0]), flush=True)
    outputs.close()
