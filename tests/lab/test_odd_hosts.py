"""The CM on hosts that have ibacm, an iWARP device, or a device with no node GUID."""

import errno
import re

import pytest

from harness import wait_until
from support import PORT, Daemon, Records, Shell, start_server, start_traffic
from support.checker import Checkers

PLAIN = 24

# It answers each request with "no data", until the file /tmp/stop exists. Then it answers none.
IBACM = """
import os, socket
listener = socket.socket(socket.AF_UNIX)
listener.bind("/run/ibacm.sock")
listener.listen()
print("listening", flush=True)
client, _ = listener.accept()
while request := client.recv(4096):
    if os.path.exists("/tmp/stop"):
        print("ignored", flush=True)
    else:
        client.send(request[:2] + bytes([3]) + request[3:])
"""


def odd(kind):
    return ["env", "LD_PRELOAD=/usr/local/bin/odd-device.so", f"ODD_DEVICE={kind}"]


def plain_shell(host):
    shell = Shell(host)
    shell.do("set", PLAIN, 1)
    return shell


@pytest.fixture
def ibacm(lab):
    process = lab.a.spawn(["python3", "-c", IBACM])
    process.expect("listening")
    yield process
    lab.a.run(["rm", "/run/ibacm.sock"])


def test_stopped_ibacm_holds_up_neither_the_daemon_nor_a_recovery(lab, ibacm):
    daemon = Daemon(lab.a, "--handshake", "cm")
    Daemon(lab.b)
    checkers = Checkers(lab)
    daemon.events.expect("path.up", local_address=lab.a.ip2)
    brokered = daemon.connection()["id"]
    lab.a.write("/tmp/stop", "")
    shell = plain_shell(lab.a)
    shell.do("connect_start", lab.b.ip, PORT + 1)
    ibacm.expect("ignored")
    lab.a.run(["rdmactl", "reconnect", brokered], timeout=10)
    checkers.client.expect("up", generation=2)
    shell.do("abort")
    checkers.finish()
    daemon.process.signal(15)
    assert daemon.process.wait() == 0


def listening_addresses(host):
    listeners = host.run("rdma resource show cm_id state LISTEN".split()).out
    return set(re.findall(r"src-addr \[?(\S+?)\]?:918", listeners))


def test_host_with_siw_listens_on_each_rail(lab):
    Daemon(lab.a, "--handshake", "cm")
    daemon = Daemon(lab.b, wrapper=odd("siw"))
    assert listening_addresses(lab.b) == {lab.b.ip, lab.b.ip6}
    with lab.b.scope():
        start_traffic(lab.a, lab.b)
        assert daemon.connection()["handshake"] == "cm"
    lab.b.add_address("eth0", "192.0.2.9/24")
    wait_until(lambda: "192.0.2.9" in listening_addresses(lab.b), 5, "another listener")
    lab.b.remove_device("rxe0")
    assert not listening_addresses(lab.b) and daemon.process.running


def test_device_without_a_node_guid_is_refused_without_a_crash(lab):
    daemon = Daemon(lab.a, wrapper=odd("no-guid"))
    Daemon(lab.b)
    start_server(lab.b)
    for shell in Shell(lab.a), plain_shell(lab.a):
        shell.set(timeout_ms=1000)
        assert "No such device" in shell.attempt("connect", lab.b.ip, PORT)["message"]
    plain_shell(lab.a).do("listen", PORT)
    Records(lab.b.spawn(["lab-cm-peer", "connect", lab.a.ip, PORT, "text"])).expect("rejected")
    assert daemon.process.running


def pending_plain_request(lab):
    daemon, shell = Daemon(lab.a), plain_shell(lab.a)
    shell.do("listen", PORT)
    peer = lab.b.spawn(["lab-cm-peer", "connect", lab.a.ip, PORT, "text"])
    wait_until(daemon.connections, 5, "the request")
    return daemon, shell, peer


@pytest.mark.long
def test_pending_plain_request_does_not_hold_up_a_devices_removal(lab):
    daemon, _, _ = pending_plain_request(lab)
    closed = daemon.events.expect("connection.closed", since=lab.a.remove_device("rxe0"))
    assert closed["error"]["reason"] == "device_removed"


@pytest.mark.long
def test_withdrawn_plain_request_is_reported_as_aborted(lab):
    _, shell, peer = pending_plain_request(lab)
    reject = lab.a.count("udp dport 4791 @th,64,8 0x64 @th,352,16 0x12")
    peer.kill_group()
    wait_until(reject.packets, 5, "the dialler's reject")
    shell.do("request", 5000)
    assert shell.attempt("accept")["result"] == -errno.ECONNABORTED
