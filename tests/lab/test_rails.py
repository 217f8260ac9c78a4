"""Rails as clusters have them: the layouts, a front-end NIC, spreading, loss and dead flows."""

import pytest

from harness import now, wait_until
from support import PORT, Traffic, layouts, rdmactl, start_daemons, start_server
from support.checker import Checkers
from support.doctor import doctor
from support.layouts import address


def long(layout):
    return pytest.param(layout, marks=pytest.mark.long)


def ends(record):
    return record["local_address"], record["remote_address"]


def rail(number):
    return address(number, 1), address(number, 2)


def start_configured(lab, text):
    for host in lab.hosts:
        host.write("/tmp/rails.conf", text)
    return start_daemons(lab, "--config", "/tmp/rails.conf")


def doctor_errors(host):
    return [fault for fault in doctor(host, "host-b").faults if fault["severity"] == "error"]


def dialled_paths(daemon):
    peer, = daemon.ask("peers")["peers"]
    return sorted(ends(path) for path in peer["paths"])


@pytest.mark.parametrize("layout", [
    layouts.routed, layouts.one_subnet, long(layouts.subnet_each), long(layouts.one_routed),
    long(layouts.by_interface), long(layouts.vlans)])
@pytest.mark.parametrize("home", [0, long(1)])
def test_named_rail_is_home_and_its_proven_standby_takes_over(lab, layout, home, figure):
    layouts.build(lab, layout)
    daemons = start_daemons(lab)
    checkers = Checkers(lab, 1, "no-atomics", address=address(home, 2))
    assert ends(daemons.a.connection()) == rail(home)
    daemons.a.events.expect("path.up", remote_address=address(1 - home, 2))
    assert dialled_paths(daemons.a) == [rail(0), rail(1)]
    pinged = daemons.a.ask("ping", address(home, 2))["paths"]
    assert sorted(ends(path) for path in pinged if not path["error"]) == [rail(0), rail(1)]
    assert len(pinged) == 2

    cuts = [host.drop_all(f"vlan{home}" if layout is layouts.vlans else f"eth{home}")
            for host in lab.hosts]
    moved = daemons.a.events.expect("connection.up", since=cuts[0].started)
    checkers.flow()
    assert moved["device"] == f"rxe{1 - home}" and moved["generation"] == 2
    assert sum(cut.packets() for cut in cuts) > 0
    # The standby's first proof was its only one, so the move waited for no path.
    assert len(daemons.a.events.all("path.up", remote_address=address(1 - home, 2))) == 1
    figure(f"stalled for {checkers.longest_stall(cuts[0].started):.2f} s")
    checkers.finish()


@pytest.mark.long
def test_bond_changes_its_cable_under_a_connection(lab):
    layouts.build(lab, layouts.bond)
    daemons = start_daemons(lab)
    checkers = Checkers(lab, address=address(0, 2))
    assert ends(daemons.a.connection()) == rail(0)
    for host in lab.hosts:
        assert host.read("/sys/class/net/bond0/bonding/active_slave").strip() == "eth0"
        host.set_link("eth0", False)
    checkers.flow()
    assert lab.a.read("/sys/class/net/bond0/bonding/active_slave").strip() == "eth1"
    rdmactl(lab.a, "ping", address(0, 2))
    checkers.finish()


@pytest.fixture
def strict_arp(lab):
    """Doctor asks for this where ports share a subnet."""
    def apply(ignore, announce):
        for host in lab.hosts:
            host.write("/proc/sys/net/ipv4/conf/all/arp_ignore", ignore)
            host.write("/proc/sys/net/ipv4/conf/all/arp_announce", announce)

    apply("1", "2")
    yield
    apply("0", "0")


@pytest.mark.long
def test_map_pairs_rails_whose_cables_are_crossed(lab, strict_arp):
    """host-b's devices have each other's names, and the addresses show no rail."""
    for number, host in enumerate(lab.hosts, 1):
        for cable in 0, 1:
            host.remove_device(f"rxe{cable}")
        for cable in 0, 1:
            device = cable if number == 1 else 1 - cable
            host.run(f"ip address flush dev eth{cable}")
            host.add_address(f"eth{cable}", f"10.0.0.{10 * number + device}/24")
            host.add_device(f"rxe{device}", f"eth{cable}")
    daemons = start_configured(lab, "[devices]\npair = rxe0=rxe1\n")
    pinged = daemons.a.ask("ping", "host-b")["paths"]
    assert sorted((*ends(path), path["error"]) for path in pinged) == [
        ("10.0.0.10", "10.0.0.21", None), ("10.0.0.11", "10.0.0.20", None)]
    assert not doctor_errors(lab.a)
    lab.a.write("/tmp/rails.conf", "")
    rdmactl(lab.a, "reload", user="root")
    rdmactl(lab.a, "ping", "host-b", status=1)
    assert doctor_errors(lab.a)


def test_host_name_avoids_the_front_end_nic_and_its_address_does_not(lab):
    for host in lab.hosts:
        host.add_device("rxe2", "eth2")
    daemons = start_daemons(lab)
    start_server(lab.b)
    for target, device in ("host-b", "rxe0"), (lab.b.mgmt, "rxe2"):
        client = Traffic(lab.a, target, PORT)
        shown = daemons.a.connection(client.first["id"])
        assert shown["device"] == daemons.b.connection(shown["id"])["device"] == device


@pytest.mark.long
def test_name_gets_the_fastest_port(lab):
    with layouts.speed(lab, "eth1", 100000):
        daemons = start_daemons(lab)
        start_server(lab.b)
        Traffic(lab.a, "host-b", PORT)
        assert ends(daemons.a.connection()) == (lab.a.ip2, lab.b.ip2)


@pytest.mark.long
@pytest.mark.parametrize("shared, devices", [("yes", {"rxe0"}), ("no", {"rxe0", "rxe1"})])
def test_raw_connections_by_name_are_spread_unless_atomics_may_be_shared(lab, shared, devices):
    """The ids are random, so all 24 take one rail once in eight million runs."""
    daemons = start_configured(lab, f"[connections]\nshared_atomics = {shared}\n")
    lab.b.spawn(["lab-traffic", "--move", "--listen", PORT], "app").expect("listening")
    for _ in range(24):
        with lab.a.scope():
            Traffic(lab.a, "--move", "host-b", PORT)
    assert {up["device"] for up in daemons.a.events.all("connection.up")} == devices


def test_managed_connections_are_spread_until_they_use_atomics(lab, daemons):
    """A connection's rail is random. All of them take the first once in 2**32 runs."""
    def devices():
        return {each["device"] for each in daemons.a.connections() if each["state"] == "ready"}

    def spread(*options):
        for port in PORT, PORT + 1:
            began = now()
            checkers = Checkers(lab, 16, *options, address="host-b", port=port + 2 * len(options))
            if daemons.a.events.all("connection.up", began, device="rxe1"):
                return checkers
            checkers.finish()
        raise AssertionError("no connection took the second rail")

    checkers = spread("no-atomics")
    assert "rxe1" in devices() and not daemons.a.events.all("connection.down")
    checkers.finish()
    checkers = spread()
    wait_until(lambda: devices() == {"rxe0"}, 10, "all to take the common rail")
    checkers.flow()
    assert any(totals["atomics"]["done"] for totals in checkers.finish())
    assert {down["reason"] for down in checkers.client.all("down")} == {"moved_back"}


@pytest.mark.long
def test_connection_by_name_leaves_a_rail_that_keeps_losing_packets(lab, daemons):
    start_server(lab.b, "--move", "--size", 65536)
    client = Traffic(lab.a, "--move", "--size", 65536, "host-b", PORT)
    drop = lab.b.drop_some(3, "eth0")
    daemons.a.events.expect("connection.up", 30, drop.started, device="rxe1")
    assert daemons.a.connection()["last_error"]["reason"] == "lossy" and drop.packets() > 0
    client.flows(device="rxe1")
    daemons.a.events.expect("path.clean", 15, drop.started, remote_address=lab.b.ip)
    assert daemons.a.connection()["device"] == "rxe1"


def source_port(host, qpn):
    """Of the packets for that QP. The sender derives it from its flow label, and ECMP hashes it."""
    return int(host.python(f"""
        import _socket
        sniffer = _socket.socket(_socket.AF_PACKET, _socket.SOCK_DGRAM)
        sniffer.bind(("eth0", 0x0800))
        while True:
            packet = sniffer.recv(64)
            if packet[22:24] == (4791).to_bytes(2) and packet[33:36] == ({qpn}).to_bytes(3):
                break
        print(int.from_bytes(packet[20:22]))
    """).out)


@pytest.mark.long
def test_dead_flow_heals_on_the_same_rail_while_heartbeats_pass(lab, daemons):
    checkers = Checkers(lab, 1, "no-atomics")
    port = source_port(lab.b, daemons.b.connection()["qpn"])
    dead = lab.b._fault(f"udp dport 4791 udp sport {port}", "eth0")
    healed = daemons.a.events.expect("connection.up", 30, dead.started)
    checkers.flow()
    assert healed["device"] == "rxe0" and dead.packets() > 0
    assert not daemons.a.events.all("path.down")
    checkers.finish()
