"""Hosts that go silent, and where the coordinator listens."""

import socket
import subprocess
import sys

import pytest

from cond_attention.runtime import hosts, watch

PROGRAM = """
import jax, os, signal, sys, time
from cond_attention.runtime import hosts, watch
watch.BEAT, index, frozen = 0.04, int(sys.argv[2]), int(sys.argv[3])
hosts.join(sys.argv[1], 2, index, False)
with hosts.fail_together():
    hosts.on_leader(lambda: time.sleep(1.5 * watch.SILENCE * watch.BEAT), "prepare the data")
    assert not jax.config.jax_enable_compilation_cache
    print("prepared", flush=True)
    if index == frozen:
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGSTOP)
    hosts.all_gather(None, "the others' predictions")
"""


@pytest.mark.slow
@pytest.mark.parametrize("frozen", [0, 1])
def test_a_host_outwaits_slow_work_and_gives_up_on_a_frozen_host(frozen):
    with socket.create_server(("127.0.0.1", 0)) as free:
        command = [sys.executable, "-c", PROGRAM, f"127.0.0.1:{free.getsockname()[1]}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    jobs = [subprocess.Popen([*command, str(index), str(frozen)], **pipes) for index in (0, 1)]
    try:
        out, err = jobs[1 - frozen].communicate(timeout=100)
    finally:
        for job in jobs:
            job.kill()
    assert ("prepared" in out, jobs[1 - frozen].returncode) == (True, 2), err
    assert f"Process {frozen} has been silent" in err
    assert "was waiting for the others' predictions" in err


@pytest.mark.parametrize("second", ["works", "moves on", "has not begun", "waits"])
def test_only_hosts_that_all_wait_are_deadlocked(second):
    judge, verdict = watch.HeartbeatMonitor(0, 2), ""
    for beat in range(watch.DEADLOCK + 1):
        assert not verdict
        wait = {"moves on": [beat, "step 8"], "waits": [3, "step 8"]}.get(second)
        other = {} if second == "has not begun" else {1: [beat, wait]}
        verdict = judge.verdict({0: [beat, [5, "a save"]]} | other)
    stuck = "All hosts have waited 900 s: process 0 for a save, process 1 for step 8."
    assert verdict == stuck * (second == "waits")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]", "node0", "10.0.0.5", "[::]"])
def test_the_coordinator_keeps_to_loopback_only_where_that_is_named(host):
    loopback = host in ("127.0.0.1", "localhost", "[::1]")
    assert hosts.bind_address(f"{host}:7700") == (f"{host}:7700" if loopback else None)
    assert hosts.bind_address(None) is None
