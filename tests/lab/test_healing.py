"""Changes to links, addresses and MTUs, and each way of connecting the QPs again.

Each host dials the other, so a fault of one host meets a dialler and an acceptor.
"""

import pytest

from harness import wait_until
from support import (PORT, Outage, Shell, Traffic, start_both_ways, start_daemons, start_rping,
                     start_traffic)

LARGE = ("--size", 65536)
LOC_QP_OP_ERR = 2


def clients_both_ways(lab, *options):
    return [client for client, _ in start_both_ways(lab, *options)]


def idle_connection(lab):
    client, server = Shell(lab.a), Shell(lab.b)
    server.do("listen", PORT + 1)
    client.do("connect_start", lab.b.ip, PORT + 1)
    server.accept()
    client.acquire()
    return client


def assert_rail_loss_is_named(idle, busy, reason):
    assert idle.event("down")["reason"] == reason
    # Linux 6.1 fails a send that has no route at once. That can be the first error, by a few ms.
    for down in (client.expect("down") for client in busy):
        assert (down["reason"], down["status"]) in ((reason, 0), ("completion", LOC_QP_OP_ERR))


def seconds_to_heal(clients, since, timeout):
    return max(client.heals(since, timeout).at for client in clients) - since


@pytest.mark.parametrize("handshake", ["cm", "direct"])
def test_drop_heals_through_either_handshake(lab, handshake, figure):
    daemons = start_daemons(lab, "--handshake", handshake)
    figure(Outage(daemons, [start_traffic(lab.a, lab.b)], lab.hosts).end())


def test_address_that_returns_at_another_gid_index_heals(lab, daemons, figure):
    host, idle, clients = lab.b, idle_connection(lab), clients_both_ways(lab)
    index = host.gid_index("rxe0", host.ip)
    host.remove_address("eth0", f"{host.ip}/24")
    assert_rail_loss_is_named(idle, clients, "address_removed")
    # Whether the old index is free again is a race in the kernel, so have another address take it.
    wait_until(lambda: host.gid_index("rxe0", host.ip) is None, 5, "the GID to go")
    host.add_address("eth0", "10.9.9.9/32")
    added = host.add_address("eth0", f"{host.ip}/24")
    figure(f"healed in {seconds_to_heal(clients, added, 5):.2f} s")
    assert host.gid_index("rxe0", host.ip) not in (None, index)


def test_link_flap_heals_even_with_the_cm_dead(lab, daemons, figure):
    idle, clients = idle_connection(lab), clients_both_ways(lab)
    lab.b.set_link("eth0", False)
    assert_rail_loss_is_named(idle, clients, "link_down")
    raised = lab.b.set_link("eth0", True)
    figure(f"healed in {seconds_to_heal(clients, raised, 5):.2f} s")

    rping = start_rping(lab, lab.b.ip)
    for ours, theirs in (lab.a, lab.b), (lab.b, lab.a):
        assert Traffic(ours, theirs.ip, PORT).first["device"] == "rxe0"
    if lab.kernel == "6.1":
        assert rping.wait() == 0
        return
    gsi = lab.b.run(["rdma", "resource", "show", "qp", "link", "rxe0/1", "type", "GSI"]).out
    assert "state ERR" in gsi
    assert {connection["handshake"] for connection in daemons.a.connections()} == {"direct"}
    clients[0].expect("traffic", since=rping.started + 2)  # With a live CM, rping takes 0.3 s.
    assert rping.running and not rping.lines


@pytest.mark.parametrize("handshake", ["cm", "direct"])
def test_large_messages_pass_when_one_end_has_jumbo_frames(lab, handshake):
    lab.a.set_mtu("eth0", 4200)
    daemons = start_daemons(lab, "--handshake", handshake)
    ports = [port for daemon in daemons for port in daemon.events.expect("snapshot")["devices"]]
    assert [port["mtu"] for port in ports if port["name"] == "rxe0"] == [4096, 1024]
    for client in clients_both_ways(lab, *LARGE):
        client.assert_undisturbed()
        assert client.first["mtu"] == 1024
        for daemon in daemons:
            daemon.events.expect("connection.up", connection=client.first["id"], mtu=1024)


def test_mtu_steps_down_where_large_packets_vanish(lab, figure):
    for host in lab.hosts:
        host.set_mtu("eth0", 4200)
    daemons = start_daemons(lab)
    clients = clients_both_ways(lab, *LARGE)
    assert [client.first["mtu"] for client in clients] == [4096, 4096]
    fault = lab.b.drop_large(1500)
    newcomer = Traffic(lab.a, *LARGE, lab.b.ip6, PORT)  # Its path has never been tried.
    figure(f"flowing again in {seconds_to_heal(clients, fault.started, 15):.2f} s")
    assert fault.packets() > 0
    for client in *clients, newcomer:
        client.flows(mtu=1024)
    assert not newcomer.all("down")
    for daemon in daemons:
        for role in "dialler", "acceptor":
            event = daemon.events.expect("path.mtu", role=role, local_address=daemon.host.ip,
                                         mtu=1024, full_mtu=4096)
            assert event["error"]["cause"] == "mtu_blackhole"
    daemons.a.events.expect("path.mtu", local_address=lab.a.ip6, mtu=1024)
