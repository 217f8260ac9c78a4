"""Connections survive killed daemons, and a rebooted peer is reported as such."""

from harness import now, wait_until
from support import PORT, RETRY_EXC, Daemon, Traffic, start_daemons, start_traffic


def wait_until_ready(daemon):
    wait_until(lambda: [(c["state"], c["path_state"]) for c in daemon.connections()]
               == [("ready", "up")], 10, f"{daemon.host} to show the connection ready")


def test_killed_daemons_do_not_harm_traffic(lab, daemons):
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
    client.assert_heals_from_a_drop(lab.b)
    Traffic(lab.a, lab.b.ip, PORT)  # The listener is back too.


def test_fault_while_the_daemons_are_dead_heals_on_their_return(lab):
    daemons = start_daemons(lab, "--handshake", "direct")
    client, _ = start_traffic(lab.a, lab.b)
    for daemon in daemons:
        daemon.kill()
    client.assert_undisturbed()
    fault = lab.b.drop_rdma()
    assert client.expect("down")["status"] == RETRY_EXC
    fault.end()
    for daemon in daemons:
        daemon.start(wait=False)
    client.heals(fault.started, timeout=10)
    assert daemons.a.connection()["last_error"]["status"] == RETRY_EXC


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
