"""The console's command, a real mosquitto, and simulated sensors."""

import signal

from tests.support.fleet import Sensor, fleet_console, running
from tests.support.inboxes import Webhook
from tests.support.mosquitto import Mosquitto
from tests.support.netns import wait_until

SITES = 50


def test_fifty_sites_lose_no_incident_to_a_broker_that_forgets_and_the_one_that_stops_pages(tmp_path):
    with Mosquitto(tmp_path / "broker") as broker, Webhook() as phone:
        config = {"fleet": {"url": broker.url(), "silent_s": 1}, "output": {"syslog": [], "notify": [phone.url()]}}
        sensors = [Sensor(tmp_path / f"s{n}", f"pi{n}", broker.url(), f"https://10.1.{n}.2:8477") for n in range(SITES)]
        with fleet_console(tmp_path / "hub", config) as console, running(sensors):
            for sensor in sensors:
                sensor.find(1)
            wait_until(lambda: console.api("/sites/incidents")["total"] == SITES, "the first incidents", 60)

            # The broker loses the console's session, and acknowledges events before the console is back.
            console.send_signal(signal.SIGSTOP)
            try:
                broker.stop(signal.SIGKILL)
                sensors[7].troubles = ["no packet on eth0"]
                for sensor in sensors[1:]:
                    sensor.find(2, severity=1)
                sensors[3].handle(1)
                sensors[0].find(2, severity=1, family="ics_command", last_told="stop", dest_name="Filler")
                broker.start()
                wait_until(lambda: all(map(Sensor.has_sent_all, sensors)), "the sensors' spools to drain", 60)
            finally:
                console.send_signal(signal.SIGCONT)

            def rows():
                return {row["key"]: row for row in console.api("/sites")["sites"]}

            wait_until(lambda: console.api("/sites/incidents?severity=1")["total"] == SITES, "the lost incidents", 60)
            assert {each["url"] for each in console.api("/sites/incidents?severity=1")["incidents"]} == {
                f"https://10.1.{n}.2:8477/incidents/{2:024x}" for n in range(SITES)
            }
            wait_until(lambda: console.api("/sites/incidents?show=handled")["total"] == 1, "the handled one")
            wait_until(lambda: sum(sum(row["unhandled"].values()) for row in rows().values()) == 99, "the counts")
            assert (rows()["pi7"]["troubles"], rows()["pi0"]["stopped"]) == (["no packet on eth0"], ["Filler"])
            assert {(row["version"], row["model"]) for row in rows().values()} == {("0.2.0", "default@0123abcd")}

            sensors[21].stop()
            wait_until(lambda: "pi21 has gone silent" in str(phone.posts), "the page")
            assert [key for key, row in rows().items() if row["state"] != "online"] == ["pi21"]
            assert str(phone.posts).count("has gone silent") == 1
            assert "1 site is silent." in console.session.get(console.url).text
