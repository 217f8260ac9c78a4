"""The kernel's CM keeps working for other programs after a link of ours has been down."""

from harness import wait_until
from support import (PORT, Daemon, Records, Shell, start_both_ways, start_daemons, start_rping,
                     start_traffic)

PLAIN = 24
RTU, DREQ = 0x14, 0x15  # The attribute ids of these CM messages.


def connected_ids(host):
    return host.run("rdma resource show cm_id").out.count("state CONNECT ")


def assert_cm_works(lab):
    assert start_rping(lab, lab.b.ip).wait(10) == 0


def assert_cm_is_as_after_a_bare_flap(lab):
    if lab.kernel == "6.1":
        assert_cm_works(lab)
    else:
        assert "state ERR" in lab.b.run("rdma resource show qp link rxe0/1 type GSI").out


def test_flap_without_us_breaks_only_the_newer_kernel(lab):
    lab.b.set_link("eth0", False)
    lab.b.set_link("eth0", True)
    assert_cm_is_as_after_a_bare_flap(lab)


def test_daemon_may_be_killed_while_the_link_is_down(lab):
    daemons = start_daemons(lab, "--handshake", "cm")
    start_both_ways(lab)
    assert {shown["handshake"] for shown in daemons.b.connections()} == {"cm"}
    held = connected_ids(lab.b)
    daemons.b.events.expect("rail.down", since=lab.b.set_link("eth0", False))
    daemons.b.kill()
    lab.b.set_link("eth0", True)
    assert_cm_is_as_after_a_bare_flap(lab)
    assert held == 0


def test_lost_rtu_does_not_block_the_acceptor(lab):
    """Its id is destroyed while the kernel is still repeating the reply."""
    daemons = start_daemons(lab, "--handshake", "cm")
    drop = lab.b._fault(f"udp dport 4791 @th,64,8 0x64 @th,352,16 {{ {RTU}, {DREQ} }}", "eth0")
    start_traffic(lab.a, lab.b)
    assert daemons.b.connection()["handshake"] == "cm" and drop.packets() > 0


def accept_plain(lab):
    daemon, shell = Daemon(lab.b), Shell(lab.b)
    shell.do("set", PLAIN, 1)
    shell.do("listen", PORT)
    Records(lab.a.spawn(["lab-cm-peer", "connect", lab.b.ip, PORT, "text"], user="app"))
    shell.accept()
    assert connected_ids(lab.b) == 1
    return daemon, shell


def test_plain_connection_is_disconnected_only_when_its_link_is_back(lab):
    _, shell = accept_plain(lab)
    lab.b.set_link("eth0", False)
    assert shell.event("closed")["reason"] == "link_down"
    held = connected_ids(lab.b)
    lab.b.set_link("eth0", True)
    wait_until(lambda: not connected_ids(lab.b), 5, "the id to be destroyed")
    assert_cm_is_as_after_a_bare_flap(lab)
    assert held == 1


def ids_in_use(host):
    return [line for line in host.run("rdma resource show cm_id").out.splitlines()
            if f":{PORT}" in line and "LISTEN" not in line]


def test_aborted_request_is_cancelled_though_its_address_is_gone(lab):
    """If its id were held, the kernel would repeat the request from a GID that is gone."""
    daemon, shell = Daemon(lab.a), Shell(lab.a)
    drop = lab.b.drop_rdma()
    shell.do("set", PLAIN, 1)
    shell.do("connect_start", lab.b.ip, PORT)
    wait_until(drop.packets, 5, "the request to be sent")
    assert ids_in_use(lab.a)
    daemon.events.expect("rail.down", since=lab.a.remove_address("eth0", f"{lab.a.ip}/24"))
    shell.do("abort")
    daemon.events.expect("connection.closed")
    assert not ids_in_use(lab.a)
    drop.end()
    added = lab.a.add_address("eth0", f"{lab.a.ip}/24")
    daemon.events.expect("rail.up", since=added, local_address=lab.a.ip)
    assert_cm_works(lab)


def test_plain_connection_that_loses_its_address_spares_the_cm(lab):
    daemon, shell = accept_plain(lab)
    lab.b.remove_address("eth0", f"{lab.b.ip}/24")
    assert shell.event("closed")["reason"] == "address_removed"
    added = lab.b.add_address("eth0", f"{lab.b.ip}/24")
    daemon.events.expect("rail.up", since=added, local_address=lab.b.ip)
    assert_cm_works(lab)
    wait_until(lambda: not ids_in_use(lab.b), 5, "the id to be destroyed")
