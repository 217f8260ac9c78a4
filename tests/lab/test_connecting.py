"""First connects: those that work, and the reasons given for those that do not."""

import errno

import pytest

from support import PORT, Daemon, Shell, Traffic, start_daemons, start_server

TIMEOUT = 2


@pytest.mark.parametrize("handshake", ["cm", "direct"])
def test_one_client_reaches_two_local_servers_and_a_remote_one(lab, handshake):
    daemons = start_daemons(lab, "--handshake", handshake)
    servers = [(lab.a, PORT), (lab.a, PORT + 1), (lab.b, PORT)]
    for host, port in servers:
        start_server(host, port=port)
    targets = [(address, port) for host, port in servers for address in (host.ip, host.ip6)]
    client = Traffic(lab.a, *(word for target in targets for word in target))
    ids = [client.expect("traffic", target=n, generation=1)["id"] for n in range(len(targets))]
    dialled = {c["id"]: c for c in daemons.a.connections() if c["role"] == "dialler"}
    assert [(dialled[id]["remote_address"], dialled[id]["handshake"]) for id in ids] == [
        (address, handshake) for address, _ in targets]
    assert not client.all("failed")


def test_addresses_without_rdma_lead_to_a_rail(lab, daemons):
    for host in lab.hosts:
        start_server(host)
    names = [lab.b.mgmt, "host-b", "localhost"]
    client = Traffic(lab.a, *(x for name in names for x in (name, PORT)))
    for target in range(len(names)):
        client.expect("traffic", target=target)
    for connection in daemons.a.connections():
        assert connection["remote_address"] not in (lab.a.mgmt, lab.b.mgmt, "127.0.0.1", "::1")


def failed_connects(*attempts):
    """Make them all at once, each a dialling host and its target. Each must fail in time."""
    shells = [Shell(host) for host, _ in attempts]
    for shell in shells:
        shell.set(timeout_ms=TIMEOUT * 1000)
    starts = [shell.begin("connect", target, PORT) for shell, (_, target) in zip(shells, attempts)]
    replies = [shell.finish() for shell in shells]
    for reply, began, (_, target) in zip(replies, starts, attempts):
        reply["seconds"] = reply.at - began
        assert reply["seconds"] < TIMEOUT + 0.25  # The call, and the way to the guest and back.
        assert reply["result"] < 0 and target in reply["message"]
    return replies


def test_black_hole_no_listener_no_daemon_and_unknown_name_each_have_their_reason(lab, figure):
    Daemon(lab.a)
    fault = lab.b.drop_all("eth1")
    cases = {
        lab.b.ip2: (errno.EHOSTUNREACH, "does not answer"),
        lab.a.ip: (errno.ECONNREFUSED, "no application listens"),
        lab.b.ip: (errno.EHOSTDOWN, "rdmad is not running"),
        "nowhere.invalid": (errno.ENXIO, "name is not known"),
    }
    replies = failed_connects(*((lab.a, target) for target in cases))
    for reply, (error, words) in zip(replies, cases.values()):
        assert reply["result"] == -error and words in reply["message"]
    assert fault.packets() > 0
    figure(", ".join(f"{reply['seconds']:.2f}" for reply in replies) + f" s of {TIMEOUT}")


def test_rdma_black_hole_names_the_udp_port(lab, daemons):
    start_server(lab.b)
    fault = lab.b.drop_rdma()
    reply, = failed_connects((lab.a, lab.b.ip))
    assert fault.packets() > 0
    assert reply["result"] == -errno.ETIMEDOUT and "UDP port 4791" in reply["message"]


def test_mismatched_handshakes_are_named_whoever_dials(lab):
    for host, handshake in (lab.a, "cm"), (lab.b, "direct"):
        Daemon(host, "--handshake", handshake)
        start_server(host)
    for reply in failed_connects((lab.a, lab.b.ip), (lab.b, lab.a.ip)):
        assert "handshake settings" in reply["message"]


@pytest.mark.parametrize("handshake", ["cm", "direct"])
def test_auto_follows_the_peers_handshake_and_the_traffic_class_goes_both_ways(lab, handshake):
    daemon = Daemon(lab.a)
    Daemon(lab.b, "--handshake", handshake)
    client, server = Shell(lab.a), Shell(lab.b)
    server.do("listen", PORT)
    client.set(traffic_class=26 << 2)
    client.connect(server)
    assert daemon.connection()["handshake"] == handshake
    counters = [host.count("udp dport 4791 ip dscp 26") for host in lab.hosts]
    client.pass_message(server)
    assert all(counter.packets() > 0 for counter in counters)
