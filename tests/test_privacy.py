"""Rimewatch attempts no connection and leaves no identifier. Left to itself, onnxruntime does both."""

import os
import re
import socket

import pytest

from rimewatch_trainer.simulator.corpus import SCENARIOS, write_corpus
from tests.support.agent import RIMEWATCH
from tests.support.needs import need_root, need_tools
from tests.support.netns import Network


@pytest.fixture
def traced(tmp_path):
    """Run a command on a host with no network. Give its system calls for IP, and what it left in its home."""
    need_root()
    need_tools("ip", "strace")
    home, trace = tmp_path / "home", tmp_path / "trace"
    home.mkdir()
    env = {"HOME": str(home), "PATH": os.environ["PATH"], "OMP_NUM_THREADS": "1"}  # no CI, no ORT_DISABLE_TELEMETRY
    with Network() as network:
        host = network.host()

        def traced(*command):
            calls = "trace=connect,sendto,sendmsg,sendmmsg"
            host.run("strace", "-f", "--seccomp-bpf", "-e", calls, "-o", trace, *command, env=env, timeout=600)
            left = [str(path.relative_to(home)) for path in home.rglob("*") if path.is_file()]
            return re.findall(r".*AF_INET.*", trace.read_text()), left

        traced.host = host
        yield traced


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    write_corpus(folder, 1, 2, [each for each in SCENARIOS if each.name in ("port_scan_syn", "rest_polling")])
    return folder


def test_the_trace_would_show_a_connection_and_a_file(traced):
    with traced.host.entered(), socket.create_server(("127.0.0.1", 8000)):
        calls, left = traced("bash", "-c", "echo 1 > ~/id; : > /dev/tcp/127.0.0.1/8000")
    assert (len(calls), left) == (1, ["id"])


def test_a_replay_tells_nobody(traced, corpus):
    assert traced(*RIMEWATCH, "replay", corpus / "attack/port_scan_syn-0.pcap") == ([], [])


def test_a_training_run_tells_nobody(traced, corpus, tmp_path):
    manifests = sorted(corpus.glob("*/MANIFEST.csv"))
    quick = ("--evaluations", "2", "--jobs", "1")
    calls, left = traced(*RIMEWATCH, "train", *manifests, "-o", tmp_path / "model", *quick)
    assert (calls, [name for name in left if not name.startswith(".cache/matplotlib/fontlist")]) == ([], [])
    assert (tmp_path / "model/model.onnx").exists()
