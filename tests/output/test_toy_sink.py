"""A new sink is one file and one line of registration, here made in a linked copy of the package."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import rimewatch
from tests.support.needs import REPO

DAEMON = """
import json, sys
from pathlib import Path
from rimewatch.config import load_config
from rimewatch.output.router import Router
from tests.support.alerts import alert

router = Router(load_config(Path("rimewatch.yaml")).output, state_dir=Path("state"), logs_dir=None)
for number in range(int(sys.argv[1])):
    router.send(alert(number, severity=1))
router.send(alert(100, family="flood"))
router.close()
print(json.dumps(router.health()))
"""


def test_a_toy_sink_gets_settings_storm_control_a_spool_and_health(tmp_path):
    sinks = shutil.copytree(Path(rimewatch.__file__).parent, tmp_path / "rimewatch", copy_function=os.symlink)
    sinks /= "output/sinks"
    shutil.copy(Path(__file__).with_name("toy_sink.py"), sinks / "lamp.py")
    registry = (sinks / "__init__.py").read_text()
    (sinks / "__init__.py").unlink()
    (sinks / "__init__.py").write_text(registry + "from . import lamp; SINKS.append(lamp.Lamp)\n")

    def daemon(alerts):
        command = [sys.executable, "-B", "-c", DAEMON, str(alerts)]
        return subprocess.Popen(command, cwd=tmp_path, env={"PYTHONPATH": str(REPO)}, stdout=subprocess.PIPE)

    with socket.socket() as lamp:
        lamp.bind(("127.0.0.1", 0))
        entry = {"url": f"lamp://127.0.0.1:{lamp.getsockname()[1]}", "colour": "amber", "families": ["scan"]}
        output = {"syslog": [], "lamp": [entry], "storm": {"burst": 10, "per_minute": 0.01}}
        (tmp_path / "rimewatch.yaml").write_text(json.dumps({"output": output}))
        [away] = json.loads(daemon(25).communicate()[0])
        assert (away["name"], away["error"], away["queued"]) == ("lamp", "Connection refused", 11)

        lamp.listen()
        lamp.settimeout(60)
        restarted, shown = daemon(0), []
        with lamp.accept()[0] as connection:
            for line in connection.makefile():
                shown.append(line.strip())
                connection.sendall(b"ok")
        [back] = json.loads(restarted.communicate()[0])
    assert shown[:-1] == [f"amber i{number}" for number in range(10)] and shown[-1].startswith("amber summary-")
    assert (back["ok"], back["sent"], back["queued"]) == (True, 11, 0)
