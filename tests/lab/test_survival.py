"""Daemons, applications and hosts that die, stop or come back."""

import errno
import signal
import time

import pytest

from harness import now, wait_until
from support import PORT, RETRY_EXC, Daemon, Traffic, connect_shells, start_daemons, start_traffic


def assert_a_fault_heals(lab, client):
    fault = lab.b.drop_rdma()
    assert client.expect("down", since=fault.started)["status"] == RETRY_EXC
    assert fault.packets() > 0
    client.heals(fault.end())


def wait_until_ready(daemon):
    wait_until(lambda: [(c["state"], c["path_state"]) for c in daemon.connections()]
               == [("ready", "up")], 10, f"{daemon.host} to show the connection ready")


@pytest.mark.parametrize("handshake", ["auto", "direct"])
def test_killed_daemons_do_not_harm_traffic(lab, handshake):
    daemons = start_daemons(lab, "--handshake", handshake)
    client, server = start_traffic(lab.a, lab.b)
    before = [daemon.connection() for daemon in daemons]
    for victims in [daemons.a], [daemons.b], daemons:
        for daemon in victims:
            daemon.kill()
        client.assert_undisturbed()
        for daemon in victims:
            daemon.start()
        for daemon in daemons:
            wait_until_ready(daemon)
        client.assert_undisturbed()
    assert not server.all("failed") + server.all("down")
    for daemon, old in zip(daemons, before):
        new = daemon.connection()
        assert all(new[key] == old[key] for key in ("id", "generation", "qpn", "sq_psn", "pid"))
    assert_a_fault_heals(lab, client)
    Traffic(lab.a, lab.b.ip, PORT)  # The listener is back too.


def test_fault_while_the_daemons_are_dead_heals_on_their_return(lab, daemons):
    client, _ = start_traffic(lab.a, lab.b)
    for daemon in daemons:
        daemon.kill()
    fault = lab.b.drop_rdma()
    assert client.expect("down")["status"] == RETRY_EXC
    fault.end()
    for daemon in daemons:
        daemon.start()
    client.heals(fault.started, timeout=10)
    assert daemons.a.connection()["last_error"]["status"] == RETRY_EXC


def test_daemon_stopped_for_ten_seconds_harms_nothing(lab, daemons):
    """Its host dials one connection and accepts another, so both roles are covered."""
    outgoing, incoming = start_traffic(lab.a, lab.b), start_traffic(lab.b, lab.a)
    stopped = daemons.a.process.signal(signal.SIGSTOP)
    time.sleep(10)
    assert "T (stopped)" in lab.a.read(f"/proc/{daemons.a.process.pid}/status")
    outgoing[0].assert_undisturbed()
    daemons.a.process.signal(signal.SIGCONT)
    assert len(daemons.a.ask("ping", lab.b.ip)["paths"]) > 0
    for client, server in outgoing, incoming:
        client.assert_undisturbed()
        assert not server.all("failed") + client.all("stalled") + server.all("stalled")
    for daemon in daemons:
        assert not daemon.events.all("path.down", stopped)
    assert_a_fault_heals(lab, outgoing[0])


@pytest.mark.parametrize("victim", [0, 1], ids=["dialler", "acceptor"])
@pytest.mark.parametrize("busy", [True, False], ids=["busy", "idle"])
def test_killed_application_is_reported_within_a_second(lab, daemons, victim, busy, figure):
    ends = (start_traffic if busy else connect_shells)(lab.a, lab.b)
    survivor = ends[1 - victim]
    killed = ends[victim].process.signal(signal.SIGKILL)
    if not busy:
        survivor.event("closed")
    closed = survivor.expect("closed", 1, killed)
    assert ends[victim].process.wait() == -signal.SIGKILL
    assert (closed["reason"], closed["cause"], closed["remote"], closed["error"]) == (
        "exited", "peer_gone", 1, -errno.ECONNRESET)
    assert [daemon.connections() for daemon in daemons] == [[], []]
    figure(f"told in {closed.at - killed:.2f} s")


def test_stopped_application_keeps_its_connection(lab, daemons):
    client, server = start_traffic(lab.a, lab.b)
    stopped = server.process.signal(signal.SIGSTOP)
    time.sleep(3)
    assert not client.all("traffic", since=stopped + 1)
    server.process.signal(signal.SIGCONT)
    client.assert_undisturbed()


def test_application_stopped_through_a_reconnect_heals_when_continued(lab, daemons):
    client, server = start_traffic(lab.a, lab.b)
    server.process.signal(signal.SIGSTOP)
    daemons.a.ask("reconnect", "--all")
    wait_until(lambda: (daemons.a.connection()["obstacle"] or {}).get("reason")
               == "application_slow", 10, "the stopped application to be blamed")
    client.heals(server.process.signal(signal.SIGCONT), timeout=5)


def test_rebooted_peer_is_reported_as_such(lab, daemons, figure):
    client, _ = start_traffic(lab.a, lab.b)
    boot = lab.b.read("/proc/sys/kernel/random/boot_id")
    lab.b.reboot()
    assert lab.b.read("/proc/sys/kernel/random/boot_id") != boot
    assert client.all("down") and not client.all("closed")
    started = now()
    Daemon(lab.b)
    closed = client.expect("closed", since=started)
    assert (closed["reason"], closed["cause"]) == ("rebooted", "peer_gone")
    daemons.a.events.expect("peer.rebooted", peer_name="host-b")
    start_traffic(lab.a, lab.b)
    figure(f"told {closed.at - started:.2f} s after its daemon was started")
