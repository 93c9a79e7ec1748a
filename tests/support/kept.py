"""A sensor with its store and control socket in this process, fed with packets that are never sent."""

import contextlib
import io
import json
import threading

import msgspec

from rimewatch.cli import main
from rimewatch.config import Config
from rimewatch.daemon.control import ControlSocket
from rimewatch.daemon.instrumented_sensor import MeasuredSensor
from rimewatch.daemon.places import Places, claim
from rimewatch.sensor import Options
from tests.support.captures import frames


def command(*words):
    """Its exit status, and all that it printed."""
    with contextlib.redirect_stdout(said := io.StringIO()), contextlib.redirect_stderr(said):
        return main(list(map(str, words))), said.getvalue()


class State:
    """The commands, on one state folder."""

    def __init__(self, folder):
        self.folder = folder

    def run(self, *words):
        code, said = command(*words, "--state", self.folder)
        assert code == 0, said
        return said

    def refuses(self, *words):
        code, said = command(*words, "--state", self.folder)
        assert code == 2, said
        return said

    def listed(self, *words):
        return [json.loads(line) for line in self.run(*words, "--json").splitlines()]

    def incidents(self, *words):
        return [each["rimewatch"] | {"src_ip": each["src_ip"]} for each in self.listed("incidents", *words)]


class Kept(State):
    def __init__(self, folder, config=None, **options):
        super().__init__(folder)
        folder.mkdir(exist_ok=True)
        self.events, self._held, places = [], contextlib.ExitStack(), Places(folder, folder, folder)
        self._held.enter_context(claim(folder))
        try:
            self.sensor = MeasuredSensor(config or Config(), Options(**options), [self], places=places)
        except BaseException:
            self._held.close()
            raise
        self.engine, self.keeper = self.sensor.engine, self.sensor.keeper
        with contextlib.suppress(OSError):
            control = self._held.enter_context(contextlib.closing(ControlSocket(places.socket)))
            control.serve(lambda request: msgspec.to_builtins(self.sensor.recorder.answer(request, lambda run: run())))

    def send(self, event):
        self.events.append(event)

    def close(self):
        """As one of the sensor's displays, it has nothing to close."""

    def hear(self, packets, then=25):
        """Takes packets with their stamps, and gives the alerts that open an incident or have news."""
        self.events.clear()
        self.sensor.feed(frames(packets := sorted(packets, key=lambda packet: packet[0])))
        self.sensor.advance(int(packets[-1][0] + then) * 10**6)
        self.settle()
        return [each for each in self.events if each["rimewatch"].get("state") == "open" or "news" in each["rimewatch"]]

    def settle(self):
        """Let the seconds pass in which a daemon saves, looks at its baseline's file and takes that in."""
        for _ in range(2):
            self.keeper._polled_at = -60
            self.sensor.tick()
            self.keeper.save(saved=(saved := threading.Event()))
            while not saved.wait(0.02) and not self.keeper.writer.is_failing:
                pass
        self.sensor.tick()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with self._held:
            self.sensor.finish()
            self.sensor.close_with(self.sensor.counters())
