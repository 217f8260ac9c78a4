"""How the daemon starts and stops."""

import errno
import signal

from harness import wait_until
from support import PORT, Daemon, Records, Shell, rdmactl, start_traffic

# It does what rdmad.socket does: replaces both files, listens, and waits for a first caller.
SOCKET_UNIT = """
import os, select, socket
os.makedirs("/run/rdmad", exist_ok=True)
listeners = []
for name, kind in ("broker", socket.SOCK_SEQPACKET), ("control", socket.SOCK_STREAM):
    listeners.append(socket.socket(socket.AF_UNIX, kind))
    listeners[-1].bind("/run/rdmad/new")
    listeners[-1].listen()
    os.rename("/run/rdmad/new", f"/run/rdmad/{name}.sock")
print("listening", flush=True)
select.select(listeners, [], [])
"""


def start_socket_unit(host):
    unit = host.spawn(["python3", "-c", SOCKET_UNIT])
    unit.expect("listening")
    return unit


def run_folder(host):
    return host.run("stat -c '%n %i %s %y' /run/rdmad/*").out


def test_daemon_leaves_sockets_that_are_in_use_and_replaces_stale_ones(lab):
    unit = start_socket_unit(lab.a)
    before = run_folder(lab.a)
    by_hand = lab.a.spawn(["rdmad"])
    assert by_hand.wait(10) == 1
    assert "systemctl stop rdmad.socket" in by_hand.result().err
    assert run_folder(lab.a) == before
    assert unit.running, "a call would have started the service"

    unit.signal(signal.SIGKILL)
    unit.wait()
    assert Daemon(lab.a).ask("status")["daemon"]


def test_exit_removes_only_the_daemons_own_sockets(lab, daemons):
    start_socket_unit(lab.a)
    for daemon in daemons:
        daemon.process.signal(signal.SIGTERM)
        assert daemon.process.wait() == 0
    kept = ["ledger", "ports.json"]
    assert sorted(lab.a.listdir("/run/rdmad")) == ["broker.sock", "control.sock", *kept]
    assert sorted(lab.b.listdir("/run/rdmad")) == kept


def test_application_may_start_before_the_daemons(lab):
    client, server = Shell(lab.a, opening=None), Shell(lab.b, opening="open_start")
    refused = client.attempt("open")
    assert refused["result"] == -errno.EHOSTDOWN and "rdmad" in refused["message"]
    client.do("open_start")
    server.do("listen_start", PORT)
    client.do("connect_start", lab.b.ip, PORT)
    daemon = Daemon(lab.b)
    wait_until(lambda: daemon.ask("status")["listeners"], 5, "the listener to register")
    Daemon(lab.a)
    server.accept()
    client.acquire()
    client.pass_message(server)


def test_daemon_without_a_device_says_so_and_takes_up_the_first(lab):
    for device in "rxe0", "rxe1":
        lab.b.remove_device(device)
    Daemon(lab.a)
    daemon = Daemon(lab.b)
    daemon.process.expect("no RDMA device.*waiting", errors=True)
    devices = lab.b.run(["rdmactl", "devices"], check=False)
    assert devices.status == 1 and "No RDMA device" in devices.out
    client = Shell(lab.a)
    client.set(timeout_ms=700)
    assert "peer has no RDMA device" in client.attempt("connect", lab.b.ip, PORT)["message"]

    daemon.events.expect("rail.up", since=lab.b.add_device("rxe0", "eth0"), local_address=lab.b.ip)
    start_traffic(lab.a, lab.b)
    assert daemon.connection()["handshake"] == "direct"
    assert daemon.events.expect("path.up")["handshake"] == "cm"


def test_daemon_run_by_a_user_says_what_it_lacks(lab):
    result = lab.a.run("RDMAD_RUN_DIR=/tmp/run exec rdmad", user="app", check=False)
    assert result.status == 1 and "CAP_NET_BIND_SERVICE" in result.err


def test_second_daemon_is_refused_and_sigterm_leaves_connections_working(lab, daemons):
    client, server = start_traffic(lab.a, lab.b)
    second = lab.a.spawn(["rdmad"])
    follower = Records(lab.b.spawn(["rdmactl", "events", "--json", "--follow"]))
    first = follower.expect("subscribed")["instance"]

    daemons.b.process.signal(signal.SIGTERM)
    assert (daemons.b.process.wait(2), daemons.b.events.process.wait()) == (0, 3)
    client.assert_undisturbed()
    assert "rdmad is not running" in rdmactl(lab.a, "ping", "host-b", status=1).err
    daemons.b.start()
    follower.expect("subscribed", instance=lambda instance: instance != first)
    wait_until(lambda: daemons.b.connection()["state"] == "ready", 5, "the library to return")

    assert second.wait() == 1 and "another rdmad is running" in second.result().err
    assert daemons.a.ask("status")["daemon"]["pid"] == daemons.a.process.pid
    client.assert_undisturbed()
    assert not server.all("down")
