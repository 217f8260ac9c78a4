"""First connects: those that work, and the reasons given for those that do not."""

import errno

import pytest

from support import PORT, Daemon, Shell, Traffic, start_daemons, start_server, start_traffic

TIMEOUT = 3


@pytest.mark.parametrize("handshake", ["cm", "direct"])
@pytest.mark.parametrize("family", ["ip", "ip6"])
def test_one_client_reaches_two_local_servers_and_a_remote_one(lab, family, handshake):
    daemons = start_daemons(lab, "--handshake", handshake)
    targets = [(lab.a, PORT), (lab.a, PORT + 1), (lab.b, PORT)]
    for host, port in targets:
        start_server(host, port=port)
    client = Traffic(lab.a, *(x for host, port in targets for x in (getattr(host, family), port)))
    ids = [client.flows(target=target, generation=1)["id"] for target in range(3)]
    dialled = {c["id"]: c for c in daemons.a.connections() if c["role"] == "dialler"}
    assert [(dialled[id]["remote_address"], dialled[id]["handshake"]) for id in ids] == [
        (getattr(host, family), handshake) for host, _ in targets]
    assert not client.all("failed")


def test_addresses_without_rdma_lead_to_a_rail(lab, daemons):
    for host in lab.hosts:
        start_server(host)
    names = [lab.b.mgmt, "host-b", "localhost"]
    client = Traffic(lab.a, *(x for name in names for x in (name, PORT)))
    for target in range(len(names)):
        client.flows(target=target)
    for connection in daemons.a.connections():
        assert connection["remote_address"] not in (lab.a.mgmt, lab.b.mgmt, "127.0.0.1", "::1")


def failed_connect(lab, host):
    client = Shell(lab.a)
    client.set(timeout_ms=TIMEOUT * 1000)
    began = client.begin("connect", host, PORT)
    reply = client.finish()
    reply["seconds"] = reply.at - began
    assert reply["seconds"] < TIMEOUT + 0.25  # The call itself, and the way to the guest and back.
    assert host in reply["message"]
    return reply


def test_connect_into_a_black_hole_says_the_host_is_silent(lab, daemons, figure):
    start_server(lab.b)
    fault = lab.b.drop_all()
    reply = failed_connect(lab, lab.b.ip)
    assert fault.packets() > 0
    assert reply["result"] == -errno.EHOSTUNREACH and "does not answer" in reply["message"]
    figure(f"failed after {reply['seconds']:.2f} s of {TIMEOUT}")


def test_connect_into_an_rdma_black_hole_names_the_udp_port(lab, daemons):
    start_server(lab.b)
    fault = lab.b.drop_rdma()
    reply = failed_connect(lab, lab.b.ip)
    assert fault.packets() > 0
    assert reply["result"] == -errno.ETIMEDOUT and "UDP port 4791" in reply["message"]


def test_connect_without_a_listener_says_so(lab, daemons, figure):
    reply = failed_connect(lab, lab.b.ip)
    assert reply["result"] == -errno.ECONNREFUSED and "no application listens" in reply["message"]
    figure(f"failed after {reply['seconds']:.2f} s of {TIMEOUT}")


def test_connect_to_a_host_without_a_daemon_says_so(lab, figure):
    Daemon(lab.a)
    reply = failed_connect(lab, lab.b.ip)
    assert reply["result"] == -errno.EHOSTDOWN and "rdmad is not running" in reply["message"]
    figure(f"failed after {reply['seconds']:.2f} s of {TIMEOUT}")


def test_connect_to_an_unknown_name_says_so(lab):
    Daemon(lab.a)
    reply = failed_connect(lab, "nowhere.invalid")
    assert reply["result"] == -errno.ENXIO and "name is not known" in reply["message"]


@pytest.mark.parametrize("ours, theirs", [("cm", "direct"), ("direct", "cm")])
def test_mismatched_handshakes_are_named(lab, ours, theirs):
    Daemon(lab.a, "--handshake", ours)
    Daemon(lab.b, "--handshake", theirs)
    start_server(lab.b)
    assert "handshake settings" in failed_connect(lab, lab.b.ip)["message"]


def test_auto_follows_a_peer_that_forces_direct(lab):
    daemon = Daemon(lab.a)
    Daemon(lab.b, "--handshake", "direct")
    start_traffic(lab.a, lab.b)
    assert daemon.connection()["handshake"] == "direct"
