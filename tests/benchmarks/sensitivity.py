"""The smallest attack of each plain kind that opens an incident, and the size from which honest programs do."""

from rimewatch.detect.model.bundle import Bundle, default_bundle
from rimewatch_trainer.attack_sizes import least, smallest, worded
from rimewatch_trainer.simulator.plain_attacks import ATTACKS, Stage
from tests.benchmarks.measure import table
from tests.support.honest import PROGRAMS
from tests.support.scenes import alerts, opened


def families(act):
    act(scene := Stage())
    return {family for family, _, _ in opened(alerts(scene))}


def alarming(program):
    size = least(program.most, lambda size: bool(families(lambda it: program.play(it, size)) - {"malfunction"}))
    return f"{size:,} {program.unit}" if size else f"quiet at {program.most:,} {program.unit}"


if __name__ == "__main__":
    shipped = Bundle(default_bundle())
    sizes = [(name, f"`{it[0]}`", worded(name, smallest(shipped, name))) for name, it in ATTACKS.items()]
    table(["Attack", "Family", "Caught from"], sizes)
    table(["Honest program", "Alerts from"], [(name, alarming(it)) for name, it in PROGRAMS.items()])
