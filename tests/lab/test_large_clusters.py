"""Two hosts that are configured to behave as they would among a thousand."""

import pytest

from harness import now, wait_until
from support import PORT, rdmactl, start_daemons
from support.checker import Checkers
from support.sockets import peer_sockets

LARGE = "[connections]\nshare_tcp_from = 0\n[heartbeat]\nbudget = 1\n"


def start_large(lab, more=""):
    for host in lab.hosts:
        host.write("/tmp/large.conf", LARGE + more)
    return start_daemons(lab, "--config", "/tmp/large.conf")


def await_rest(counter):
    """At the full rate, a path's heartbeats and their ACKs are 20 packets a second each way."""
    samples = []

    def is_quiet():
        samples.append((now(), counter.packets()))
        return any(now() - then > 1 and samples[-1][1] - count <= 4 for then, count in samples)

    wait_until(is_quiet, 15, "the heartbeats to slow down")
    assert samples[-1][1] > 0


def test_idle_paths_rest_and_traffic_fails_over_without_the_dead_rails_tcp(lab, figure):
    daemons = start_large(lab)
    rdma = lab.a.count("udp dport 4791")
    receiver = lab.b.spawn(["rdmactl", "pipe", "--listen", PORT + 1], "app")
    wait_until(lambda: daemons.b.ask("status")["listeners"], 10, "the listener")
    sender = lab.a.spawn(["rdmactl", "pipe", lab.b.ip, PORT + 1], "app")
    daemons.a.events.expect("path.up", device="rxe1")
    await_rest(rdma)
    assert len(peer_sockets(lab.a)) == 2  # Without channels there are three.

    checkers = Checkers(lab, 1, "no-atomics")
    cut = lab.b.drop_all("eth0")
    wait_until(lambda: len(daemons.a.events.all("connection.up", cut.started, device="rxe1")) == 2,
               10, "both connections to move")
    checkers.flow()
    assert cut.packets() > 0
    figure(f"stalled for {checkers.longest_stall(cut.started):.2f} s")
    sender.send("after the move")
    receiver.expect("after the move")
    checkers.finish()


@pytest.mark.long
def test_channels_work_with_a_key_and_outlast_restarts(lab):
    for host in lab.hosts:
        host.write("/tmp/key", "0123456789abcdef" * 4)
        host.run("chmod 600 /tmp/key")
    daemons = start_large(lab, "[access]\nkey_file = /tmp/key\n")
    checkers = Checkers(lab, 2, "no-atomics")
    for daemon in daemons:
        daemon.kill()
        daemon.start()
        wait_until(lambda: all([shown["path_state"] for shown in each.connections()] == ["up"] * 2
                               for each in daemons), 15, "the paths")
        rdmactl(lab.a, "ping", lab.b.ip)
    checkers.flow()
    assert checkers.recoveries() == 0
    rdmactl(lab.b, "drain", "rxe0", user="root")
    checkers.flow()
    assert checkers.recoveries() == 2
    checkers.finish()
