"""The parser seam, through a toy parser that is added as any other is: one file, and one line in the list."""

import importlib
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rimewatch.meter import app
from rimewatch_trainer.simulator import Scene
from rimewatch_trainer.simulator.tcp import CLIENT
from tests.support.needs import REPO
from tests.support.scenes import app_events


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    shutil.copy(Path(__file__).with_name("toy_parser.py"), folder)
    build = [sys.executable, "-m", "Cython.Build.Cythonize", "--inplace", "toy_parser.py"]
    subprocess.run(build, cwd=folder, env=os.environ | {"PYTHONPATH": str(REPO / "agent"), "CFLAGS": "-O0"}, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setattr(app, "PARSERS", [*app.PARSERS, "toy_parser:Toy"])
        yield lambda scene: app_events(scene, importlib.import_module("toy_parser").Said)


def toy(text):
    return b"TOY" + len(text).to_bytes(2) + text


def connection(port=7007):
    scene = Scene(1)
    return scene, scene.tcp(*scene.hosts(2), port, 0).open()


def texts(events):
    return [event.text for event in events]


@given(st.lists(st.binary(max_size=40), min_size=1, max_size=8), st.sets(st.integers(3, 300), max_size=20))
def test_messages_arrive_whole_however_they_are_cut(said, messages, cuts):
    scene, talk = connection(port=4321)
    stream = b"".join(map(toy, messages))
    for start, end in itertools.pairwise([0, *sorted(cut for cut in cuts if cut < len(stream)), len(stream)]):
        talk.ask(stream[start:end])
    assert [(event.number, event.text) for event in said(scene)] == list(enumerate(messages, 1))


def test_each_direction_is_a_stream_of_its_own(said):
    scene, talk = connection()
    talk.ask(toy(b"question")[:7]).answer(toy(b"answer")[:6]).ask(b"estion").answer(b"nswer")
    assert [(event.dst_port == 7007, event.text) for event in said(scene)] == [(True, b"question"), (False, b"answer")]


def test_the_rest_of_a_long_message_is_passed_over(said):
    scene, talk = connection()
    talk.ask(toy(toy(b"inside") * 406) + toy(b"next"))  # three full segments, and a short one
    assert [text[:11] for text in texts(said(scene))] == [toy(b"inside"), b"next"]


def test_a_lost_segment_costs_only_its_own_message(said):
    scene, talk = connection()
    talk.ask(toy(b"first") + toy(b"second")[:8])
    talk.seq[CLIENT] += 3
    talk.ask(toy(b"third"))
    assert texts(said(scene)) == [b"first", b"third"]


def test_bytes_that_are_sent_again_are_read_once(said):
    scene, talk = connection()
    talk.ask(toy(b"one") + toy(b"two")[:6])
    talk.seq[CLIENT] -= 14
    talk.ask(toy(b"one") + toy(b"two"))
    assert texts(said(scene)) == [b"one", b"two"]


def test_state_lasts_across_a_connections_records(said):
    scene, talk = connection()
    talk.ask(toy(b"early") + toy(b"late")[:6]).settle().until(400).ask(b"ate")
    assert [(event.number, event.text) for event in said(scene)] == [(1, b"early"), (2, b"late")]


@pytest.mark.parametrize(("port", "expected"), [(7007, [b"found"]), (4321, [])])
def test_only_on_its_own_port_is_a_protocol_found_late(said, port, expected):
    scene, talk = connection(port)
    for _ in range(9):
        talk.ask(b"the end of something else")
    talk.ask(toy(b"found"))
    assert texts(said(scene)) == expected
