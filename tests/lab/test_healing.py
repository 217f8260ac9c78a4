"""Faults in the network, and connections that outlive them."""

import time

import pytest

from harness import now, wait_until
from support import (PORT, RETRY_EXC, Traffic, connect_shells, start_daemons, start_rping,
                     start_traffic)


def drop_and_heal(daemons, dropping, figure, seconds=0):
    client, server = start_traffic(daemons.a.host, daemons.b.host)
    before = [daemon.connection() for daemon in daemons]
    faults = [host.drop_rdma() for host in dropping]
    for application in client, server:
        assert application.expect("down")["status"] == RETRY_EXC
    for daemon in daemons:
        assert daemon.events.expect("connection.down")["error"]["status"] == RETRY_EXC
        shown = daemon.connection()
        assert shown["state"] == "recovering"
        assert (shown["last_error"]["status"], shown["last_error"]["name"]) == (12, "RETRY_EXC_ERR")
    time.sleep(max(0, faults[0].started + seconds - now()))
    assert sum(fault.packets() for fault in faults) > 0 and len(client.all("up")) == 1

    ended = min(fault.end() for fault in faults)
    healed = client.heals(ended, timeout=2)
    assert (healed["lkey"], healed["rkey"]) == (client.first["lkey"], client.first["rkey"])
    for daemon, old in zip(daemons, before):
        new = daemon.connection()
        assert (new["id"], new["state"], new["generation"]) == (old["id"], "ready", 2)
        assert new["qpn"] != old["qpn"] and new["sq_psn"] != old["sq_psn"]
        assert new["last_error"]["status"] == RETRY_EXC
    noticed = client.expect("down").at - faults[0].started
    figure(f"noticed in {noticed:.2f} s, healed in {healed.at - ended:.2f} s")


@pytest.mark.parametrize("handshake", ["auto", "cm", "direct"])
def test_drop_is_named_and_heals(lab, handshake, figure):
    drop_and_heal(start_daemons(lab, "--handshake", handshake), lab.hosts, figure)


@pytest.mark.parametrize("side", ["a", "b"])
def test_drop_in_one_direction_is_named_and_heals(lab, daemons, side, figure):
    drop_and_heal(daemons, [getattr(lab, side)], figure)


def test_drop_for_a_minute_heals_as_fast(lab, daemons, figure):
    drop_and_heal(daemons, lab.hosts, figure, seconds=60)


@pytest.mark.parametrize("side", ["a", "b"])
def test_address_that_returns_at_another_gid_index_heals(lab, daemons, side, figure):
    host = getattr(lab, side)
    client, _ = start_traffic(lab.a, lab.b)
    index = host.gid_index("rxe0", host.ip)
    host.remove_address("eth0", f"{host.ip}/24")
    assert client.expect("down")["reason"] == "address_removed"
    # Whether the old index is free again is a race in the kernel, so have another address take it.
    wait_until(lambda: host.gid_index("rxe0", host.ip) is None, 5, "the GID to go")
    host.add_address("eth0", "10.9.9.9/32")
    added = host.add_address("eth0", f"{host.ip}/24")
    healed = client.heals(added, timeout=5)
    assert host.gid_index("rxe0", host.ip) not in (None, index)
    figure(f"healed in {healed.at - added:.2f} s")


@pytest.mark.parametrize("side", ["a", "b"])
def test_link_flap_heals_even_with_the_cm_dead(lab, daemons, side, figure):
    host = getattr(lab, side)
    client, _ = start_traffic(lab.a, lab.b)
    host.set_link("eth0", False)
    assert client.expect("down")["reason"] == "link_down"
    raised = host.set_link("eth0", True)
    healed = client.heals(raised, timeout=5)
    figure(f"healed in {healed.at - raised:.2f} s")

    rping = start_rping(lab, lab.b.ip)
    assert Traffic(lab.a, lab.b.ip, PORT).first["device"] == "rxe0"
    if lab.kernel == "6.1":
        assert rping.wait() == 0
        return
    assert {connection["handshake"] for connection in daemons.a.connections()} == {"direct"}
    gsi = host.run(["rdma", "resource", "show", "qp", "link", "rxe0/1", "type", "GSI"]).out
    assert "state ERR" in gsi
    client.expect("traffic", since=rping.started + 2)  # With a live CM, rping takes 0.3 s.
    assert rping.running and not rping.lines


@pytest.mark.parametrize("jumbo", ["a", "b"], ids=["dialler", "acceptor"])
@pytest.mark.parametrize("handshake", ["cm", "direct"])
def test_large_messages_pass_when_one_end_has_jumbo_frames(lab, jumbo, handshake):
    getattr(lab, jumbo).set_mtu("eth0", 4200)
    daemons = start_daemons(lab, "--handshake", handshake)
    assert {port["mtu"] for daemon in daemons for port in daemon.ask("devices")["devices"]
            if port["name"] == "rxe0"} == {1024, 4096}
    client, _ = start_traffic(lab.a, lab.b, "--size", 65536)
    client.assert_undisturbed()
    assert [daemon.connection()["mtu"] for daemon in daemons] == [1024, 1024]


@pytest.fixture
def jumbo_frames(lab):
    for host in lab.hosts:
        host.set_mtu("eth0", 4200)


@pytest.mark.parametrize("side", ["a", "b"])
def test_mtu_steps_down_when_large_packets_start_to_vanish(lab, jumbo_frames, daemons, side,
                                                           figure):
    client, _ = start_traffic(lab.a, lab.b, "--size", 65536)
    assert client.first["mtu"] == 4096
    fault = getattr(lab, side).drop_large(1500)
    healed = client.heals(fault.started, timeout=15)
    assert healed["mtu"] == 1024 and fault.packets() > 0
    for daemon in daemons:
        event = daemon.events.expect("path.mtu", mtu=1024, full_mtu=4096)
        assert event["error"]["cause"] == "mtu_blackhole"
    figure(f"flowing again in {healed.at - fault.started:.2f} s")


def test_first_connect_steps_the_mtu_down(lab, jumbo_frames, daemons):
    fault = lab.b.drop_large(1500)
    client, _ = start_traffic(lab.a, lab.b, "--size", 65536)
    assert client.first["mtu"] == 1024 and fault.packets() > 0
    daemons.a.events.expect("path.mtu", mtu=1024, full_mtu=4096)
    client.assert_undisturbed()


@pytest.mark.parametrize("drop", ["drop_rdma", "drop_all"])
def test_idle_connection_shows_its_dead_path_and_then_works(lab, daemons, drop, figure):
    client, server = connect_shells(lab.a, lab.b)
    daemons.b.events.expect("path.up", local_address=lab.b.ip)
    fault = getattr(lab.b, drop)()
    seen = [daemon.events.expect("connection.stalled", 1, fault.started) for daemon in daemons]
    assert [daemon.connection()["state"] for daemon in daemons] == ["stalled", "stalled"]
    client.event("stalled")
    assert fault.packets() > 0

    ended = fault.end()
    client.pass_message(server)
    resumed = [daemon.events.expect("connection.resumed", 5, ended) for daemon in daemons]
    client.event("resumed")
    assert (daemons.a.connection()["state"], client.acquire()["generation"]) == ("ready", 1)
    figure(f"stalled in {max(e.at for e in seen) - fault.started:.2f} s, "
           f"resumed in {max(e.at for e in resumed) - ended:.2f} s")


def test_server_that_never_calls_the_library_heals(lab, daemons, figure):
    client, server = start_traffic(lab.a, lab.b, "--passive")
    fault = lab.b.drop_rdma()
    down = client.expect("down")
    assert down["status"] == RETRY_EXC and fault.packets() > 0
    ended = fault.end()
    healed = client.heals(ended)
    assert server.expect("memory", since=server.process.send(""))["round"] >= healed["round"]
    figure(f"healed in {healed.at - ended:.2f} s")
