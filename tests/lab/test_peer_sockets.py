"""The daemons' TCP connections: their ports, and the interfaces that they use."""

import signal
from pathlib import Path

import pytest

from support import PORT, Daemon, Records, Shell, rdmactl, start_daemons
from support.doctor import doctor
from support.sockets import DAEMON_PORT, hold_ports, peer_sockets, ping_each, sysctl

MOCK_PEERS = (Path(__file__).parent / "support/mock_peers.py").read_text()
RESERVED = range(665, 1024)


def taken_ports(host):
    """The reserved ports that the kernel's NFS client could not bind."""
    return host.python(f"""
        import socket
        for port in {RESERVED}:
            with socket.socket() as attempt:
                attempt.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
                try:
                    attempt.bind(("", port))
                except OSError:
                    print(port)
        """).out.split()


@pytest.mark.long
def test_nfs_mount_gets_a_port_beside_hundreds_of_peers(lab, figure):
    peers = [f"10.9.{n // 200}.{n % 200 + 1}" for n in range(400)]
    lab.b.run("ip route add local 10.9.0.0/16 dev eth2")
    lab.a.run(["ip", "route", "add", "10.9.0.0/16", "via", lab.b.mgmt])
    mock = Records(lab.b.spawn(["python3", "-ISuc", MOCK_PEERS]))
    server = lab.b.spawn(["python3", "-ISuc", """if True:
        import socket
        listener = socket.create_server(("", 2049))
        print("listening")
        print("called from", listener.accept()[1][1])"""])
    lab.a.run("modprobe nfsv4 && mkdir /tmp/mount")
    mock.expect("listening")
    server.expect("listening")
    before = set(taken_ports(lab.a))
    daemon = Daemon(lab.a)

    ping_each(lab.a, peers)
    taken = set(taken_ports(lab.a)) - before
    lab.a.spawn(["busybox", "mount", "-i", "-t", "nfs4", f"{lab.b.mgmt}:/", "/tmp/mount", "-o",
                 f"vers=4.1,addr={lab.b.mgmt},clientaddr={lab.a.mgmt}"])
    port = server.expect("called from", timeout=10).text.split()[-1]
    assert int(port) in RESERVED and port not in taken
    assert len(peer_sockets(lab.a)) == len(daemon.ask("peers")["peers"]) == len(peers)
    used = {hello["source_port"] for hello in mock.all("hello")}
    assert len(used) == 7 and used <= set(RESERVED) and len(taken) <= 8
    figure(f"{len(peers)} peer sockets took {len(taken)} reserved ports")


def test_daemon_and_doctor_keep_to_eight_ports_that_are_free_again_at_once(lab):
    """Without TCP timestamps, a connection in TIME_WAIT would keep its source port."""
    with sysctl([lab.a], "ipv4/tcp_timestamps", 0):
        before = set(taken_ports(lab.a))
        daemon, _ = start_daemons(lab)
        held = set(taken_ports(lab.a))
        assert len(held - before) <= 8
        for _ in range(4):  # Each round dials this address twice from the same one.
            daemon.kill()
            daemon.start()
            assert daemon.ask("ping", lab.b.ip)["failure"] is None
        assert doctor(lab.a, lab.b.ip).expect()["contact"] == "made"
        assert set(taken_ports(lab.a)) <= held


def test_daemon_starts_while_its_ports_are_held_and_takes_them_later(lab):
    Daemon(lab.b)
    holder = hold_ports(lab.a, [port for port in RESERVED if port not in (700, 701)])
    daemon = Daemon(lab.a)
    daemon.process.expect("cannot listen on TCP port 918, and will keep trying", errors=True)
    daemon.process.expect("got only 2 of 7 TCP ports", errors=True)
    rdmactl(lab.a, "ping", "host-b")

    holder.close_stdin()
    daemon.process.expect("listening on TCP port 918 now", errors=True)
    rdmactl(lab.b, "ping", lab.a.ip)
    assert f"{lab.a.ip2}%eth1" in {each.local for each in peer_sockets(lab.a)
                                   if each.port == DAEMON_PORT}


def test_neither_nfs_nor_a_second_daemon_shares_the_port(lab):
    """A mount that had it would keep the daemon from listening after a restart."""
    Daemon(lab.a)
    assert str(DAEMON_PORT) in taken_ports(lab.a)
    second = lab.a.spawn(["env", "RDMAD_RUN_DIR=/tmp/second", "rdmad"])
    second.expect("cannot listen on TCP port 918", errors=True)


def pass_message(lab, source, destination):
    client, server = Shell(lab.a), Shell(lab.b)
    server.do("listen", PORT)
    client.do("source", source)
    client.set(timeout_ms=20000)
    client.do("connect_start", destination, PORT)
    server.do("request", 15000)
    server.do("accept")
    server.acquire()
    client.acquire()
    client.pass_message(server)


def assert_bound_at_both_ends(lab, ours, theirs):
    assert (f"{ours}%eth1", theirs) in {(s.local, s.remote) for s in peer_sockets(lab.a)}
    assert (f"{theirs}%eth1", ours) in {(s.local, s.remote) for s in peer_sockets(lab.b)}


def test_path_uses_its_rails_interface_when_the_main_route_is_another(lab):
    """Each rail has a route to all of the other host, and no rail reaches across."""
    for host, own, other in (lab.a, 1, 2), (lab.b, 2, 1):
        host.run(" && ".join(f"ip address flush dev eth{n} scope global && "
                             f"ip address add 10.{own}.{n}.1/31 dev eth{n} && "
                             f"ip route add 10.{other}.0.0/16 dev eth{n} metric {n + 1}"
                             for n in range(2)))
    with sysctl(lab.hosts, "ipv4/conf/all/arp_ignore", 1):
        daemons = start_daemons(lab)
        astray = [host.count("ip daddr { 10.1.1.1, 10.2.1.1 }", "eth0") for host in lab.hosts]
        pass_message(lab, "10.1.1.1", "10.2.1.1")
        assert daemons.a.connection()["device"] == "rxe1"
        assert_bound_at_both_ends(lab, "10.1.1.1", "10.2.1.1")
        assert [count.packets() for count in astray] == [0, 0]


def assert_reached_by_second_cable(lab, daemons, address):
    assert daemons.a.ask("ping", address)["failure"] is None
    assert doctor(lab.a, address)["contact"] == "made"
    pass_message(lab, "10.1.1.1", address)
    assert daemons.a.connection()["device"] == "rxe1"
    daemons.a.kill()
    assert doctor(lab.a, address, user="root")["contact"] == "made"


def give_second_rail_a_routed_address(lab):
    for number, host in enumerate(lab.hosts, 1):
        host.run(f"ip address flush dev eth1 && ip address add 10.{number}.1.1/31 dev eth1")


@pytest.mark.long
def test_the_last_of_eight_equal_routes_is_found_in_time(lab):
    """The seven other rails are VLANs that the peer does not have, and their gateways are mute."""
    give_second_rail_a_routed_address(lab)
    lab.b.run("ip route add 10.1.0.0/16 dev eth1")
    lab.a.run("ip -b -", input="".join(
        f"link add vlan{n} up link eth0 type vlan id {n}\n"
        f"address add 10.1.{n}.1/31 dev vlan{n}\n"
        f"neighbour add 10.1.{n}.0 lladdr 02:00:00:00:00:01 dev vlan{n}\n"
        f"route add 10.2.0.0/16 via 10.1.{n}.0 metric {n}\n" for n in range(2, 9))
        + "route add 10.2.0.0/16 dev eth1 metric 9\n")
    assert_reached_by_second_cable(lab, start_daemons(lab), "10.2.1.1")


@pytest.mark.long
def test_routes_behind_a_rule_for_the_source_are_found(lab):
    give_second_rail_a_routed_address(lab)
    try:
        for host, own, other in (lab.a, 1, 2), (lab.b, 2, 1):
            host.run(f"ip rule add pref 900 from 10.{own}.1.1 lookup 101 && "
                     f"ip route add 10.{other}.0.0/16 dev eth1 table 101")
        assert_reached_by_second_cable(lab, start_daemons(lab), "10.2.1.1")
    finally:
        for host in lab.hosts:
            host.run("ip rule delete pref 900")


@pytest.mark.long
def test_dials_that_are_bound_to_no_interface_leave_a_paths_socket_alone(lab, daemons):
    """Doctor's dials take each of the seven source ports in turn."""
    pass_message(lab, lab.a.ip, lab.b.ip)
    before = {each for each in peer_sockets(lab.a) if each.local == f"{lab.a.ip}%eth0"
              and each.remote_port == DAEMON_PORT}
    for _ in range(7):
        assert doctor(lab.a, lab.b.ip)["contact"] == "made"
    assert before and before <= set(peer_sockets(lab.a))
    assert not daemons.a.events.all("path.down")


@pytest.mark.long
def test_listeners_take_the_hosts_backlog(lab):
    with sysctl([lab.a], "core/somaxconn", 8192):
        Daemon(lab.a)
        listeners = lab.a.run(["ss", "-Hltn", "sport", "=", DAEMON_PORT]).out.splitlines()
        assert {line.split()[2] for line in listeners} == {"8192"}


@pytest.fixture
def second_rail_in_a_vrf(lab):
    for host in lab.hosts:
        host.run("modprobe vrf && ip link add red up type vrf table 10 && "
                 "ip link set eth1 master red")
        # The kernel adds these only for the first VRF after a boot.
        host.run("ip -4 rule add l3mdev pref 1000; ip -6 rule add l3mdev pref 1000")
        # Joining a VRF sets the link down and up, which breaks Soft-RoCE's CM.
        host.remove_device("rxe1")
        host.add_device("rxe1", "eth1")
    yield
    for host in lab.hosts:
        host.run("for family in -4 -6; do while ip $family rule delete pref 1000; do :; done; done")


@pytest.mark.long
@pytest.mark.usefixtures("second_rail_in_a_vrf")
def test_tcp_reaches_a_rail_in_a_vrf(lab):
    """Soft-RoCE receives nothing in a VRF, so the handshake gets only as far as its probe."""
    lab.a.run(["ip", "route", "add", "default", "via", lab.b.mgmt])
    daemons = start_daemons(lab)
    reply = daemons.a.ask("ping", lab.b.ip2)
    assert reply["failure"] is None
    path, = (path for path in reply["paths"] if path["local_address"] == lab.a.ip2)
    assert path["error"]["reason"] == "probe_failed"
    assert_bound_at_both_ends(lab, lab.a.ip2, lab.b.ip2)
    assert doctor(lab.a, lab.b.ip2)["contact"] == "made"


def test_metrics_port_accepts_a_few_clients_in_each_turn(lab):
    """If it accepted the whole backlog at once, all but the newest 16 would be closed unserved."""
    lab.a.write("/etc/rdmad/rdmad.conf", "[metrics]\nlisten = 9918\n")
    daemon = Daemon(lab.a)
    daemon.process.signal(signal.SIGSTOP)
    clients = lab.a.spawn(["python3", "-ISuc", """if True:
        import socket
        clients = [socket.create_connection(("127.0.0.1", 9918)) for _ in range(60)]
        for client in clients:
            client.sendall(b"GET /metrics HTTP/1.0\\r\\n\\r\\n")
        print("waiting")
        print("served", sum(b" 200 OK" in client.recv(20) for client in clients))"""])
    clients.expect("waiting")
    daemon.process.signal(signal.SIGCONT)
    clients.expect("^served 60$")
