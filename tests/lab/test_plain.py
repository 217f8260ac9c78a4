"""Plain peers. Only host a has a daemon; host b runs rdma-core's own programs."""

import errno
import signal

import pytest

from harness import now, wait_until
from support import PORT, RETRY_EXC, Daemon, Records, Shell, rdmactl
from support.rping import wait_for_cm_listener
from support.users import OtherShell

MANAGED, PLAIN = 19, 24
# The sizes that the CM pads to.
CONNECT_DATA, ACCEPT_DATA, REJECT_DATA = 56, 196, 148


@pytest.fixture
def daemon(lab):
    started = Daemon(lab.a)
    yield started
    assert started.process.running, started.process.transcript()


def plain_shell(host, **options):
    shell = Shell(host)
    shell.do("set", PLAIN, 1)
    shell.set(**options)
    return shell


def assert_fails(reply, number, words):
    assert reply["result"] == -number and words in reply["message"], reply


def start_cm_server(lab, *command):
    server = lab.b.spawn([*command, "-p", PORT], user="app")
    wait_for_cm_listener(lab.b, PORT)
    return server


def cm_peer(lab, verb, address, text):
    process = Records(lab.b.spawn(["lab-cm-peer", verb, address, PORT, text], user="app"))
    if verb != "connect":
        process.expect("listening")
    return process


def refused_sends(host):
    return host.hw_counter("rcvd_rnr_err")


def exchange_with_rdma_server(shell, server):
    """It takes 16 bytes, answers with 16 zeroes, and exits."""
    shell.do("memory", 42)
    shell.do("send", 16, 1)
    assert shell.complete() == [0]
    shell.do("receive", 1)
    assert shell.complete() == [0] and shell.do("memory")["value"] == 0
    assert server.wait() == 0
    server.expect("rdma_server: end 0")


def test_rdma_server_is_dialled_and_dialled_again_when_it_is_back(lab, daemon, figure):
    shell = plain_shell(lab.a)
    assert_fails(shell.attempt("connect", lab.b.ip, PORT), errno.ECONNREFUSED, "no application")
    server = start_cm_server(lab, "rdma_server")
    shell.do("connect", lab.b.ip, PORT)
    first = shell.acquire()
    assert not shell.event("up")["new_peer"]
    shown = daemon.connection()
    assert (shown["state"], shown["handshake"], shown["path_state"]) == ("ready", "plain", None)
    assert daemon.ask("peers")["peers"] == []
    exchange_with_rdma_server(shell, server)

    assert shell.event("down")["reason"] == "disconnected"
    wait_until(lambda: daemon.connection()["obstacle"]["reason"] == "no_listener", 5,
               "a redial to be refused")
    server = lab.b.spawn(["rdma_server", "-p", PORT], user="app")
    up = shell.event("up")
    assert up["new_peer"] and up["generation"] == 2 and shell.acquire()["qpn"] != first["qpn"]
    exchange_with_rdma_server(shell, server)
    figure(f"up {up.at - server.started:.2f} s after the server was started again")


@pytest.mark.parametrize("receives", ["late", "in_an_srq"])
def test_rdma_client_is_accepted_and_its_first_send_is_not_lost(lab, daemon, receives):
    shell = plain_shell(lab.a)
    if receives == "in_an_srq":
        shell.set(srq_depth=4)
        shell.do("group")
        shell.do("receive_shared", "rxe0")
    shell.do("memory", 42)
    shell.do("listen", PORT)
    before = refused_sends(lab.b)
    client = lab.b.spawn(["rdma_client", "-s", lab.a.ip, "-p", PORT], user="app")
    assert shell.do("request", 5000)["peer"] == lab.b.ip
    shell.do("accept")
    shell.acquire()
    if receives == "late":
        wait_until(lambda: refused_sends(lab.b) > before + 7, 5, "its SEND to find no receive")
        shell.do("receive", 1)
    assert shell.complete() == [0] and shell.do("memory")["value"] == 0
    assert (refused_sends(lab.b) > before) == (receives == "late")
    shell.do("send", 16, 1)
    assert shell.complete() == [0] and client.wait() == 0
    client.expect("rdma_client: end 0")
    assert shell.event("closed")["reason"] == "disconnected"


def test_rping_server_echoes_through_its_restart_and_the_daemons(lab, daemon):
    def serve():
        return start_cm_server(lab, "stdbuf", "-oL", "rping", "-s", "-v", "-S", 3000, "-a", "::")

    server = serve()
    client = Records(lab.a.spawn(["lab-rping", lab.b.ip6, PORT, 3], user="app"))
    client.expect("echoed", generation=1)
    server.expect("server ping data: c{2999}$")

    server.signal(signal.SIGKILL)
    assert daemon.events.expect("connection.down")["error"]["reason"] == "disconnected"
    server = serve()
    client.expect("echoed", since=client.process.send(""), generation=2)

    daemon.kill()
    server.expect("DISCONNECT EVENT", errors=True)
    server.wait()
    daemon.start()
    server = serve()
    wait_until(lambda: daemon.connection()["generation"] == 3, 5, "the redial")
    assert daemon.connection()["last_error"]["reason"] == "cm_id_lost"
    client.expect("echoed", since=client.process.send(""), generation=3)
    client.process.send("end")
    assert client.process.wait() == 0
    server.expect("DISCONNECT EVENT", errors=True)


def test_rping_client_is_served_before_and_after_a_restart(lab, daemon):
    server = Records(lab.a.spawn(["lab-rping", "--listen", PORT], user="app"))
    server.expect("listening")

    def ping(address):
        began = now()
        out = lab.b.run(["rping", "-c", "-V", "-v", "-C", 3, "-S", 3000, "-a", address, "-p", PORT],
                        user="app").out
        assert out.count("ping data: rdma-ping-") == 3
        server.expect("round", since=began, text=lambda text: text.startswith("rdma-ping-1: "))
        assert "disconnected" in server.expect("ended", since=began)["text"]

    ping(lab.a.ip)
    server.process.signal(signal.SIGSTOP)
    daemon.kill()
    daemon.start()
    other = OtherShell(lab.a)
    other.do("listen", PORT)  # rdmad's own port of that number is another one.
    other.do("set", PLAIN, 1)
    assert_fails(other.attempt("listen", PORT), errno.EADDRINUSE, "in use")
    server.process.signal(signal.SIGCONT)
    wait_until(lambda: daemon.ask("status", user="app")["listeners"][0]["backlog"], 5, "its return")
    assert f"plain {PORT}" in rdmactl(lab.a, "status").out
    ping(lab.a.ip6)


def test_private_data_passes_untouched_in_both_roles(lab, daemon):
    def padded(text, size):
        return text.ljust(size, "\0")

    def heard(record):
        return bytes.fromhex(record["data"]).decode()

    shell = plain_shell(lab.a)
    shell.do("data", "c" * (CONNECT_DATA + 1))
    assert_fails(shell.attempt("connect", lab.b.ip, PORT), errno.EINVAL, "at most 56 bytes")
    shell.do("data", "c" * CONNECT_DATA)
    for verb, size in ("reject", REJECT_DATA), ("accept", ACCEPT_DATA):
        server = cm_peer(lab, verb, lab.b.ip, verb)
        shell.do("connect_start", lab.b.ip, PORT)
        assert heard(server.expect("request")) == "c" * CONNECT_DATA
        assert shell.attempt("acquire", 5000)["result"] == (
            0 if verb == "accept" else -errno.ECONNREFUSED)
        assert shell.do("info")["data"] == padded(verb, size)
        server.process.signal(signal.SIGKILL)
        server.process.wait()
    shell.do("abort")

    shell.do("data", "a" * ACCEPT_DATA)
    shell.do("listen", PORT)
    client = cm_peer(lab, "connect", lab.a.ip, "first")
    assert shell.do("request", 5000)["data"] == padded("first", CONNECT_DATA)
    assert_fails(shell.attempt("reject", "r" * (REJECT_DATA + 1)), errno.EINVAL, "at most 148")
    shell.do("reject", "busy")
    assert heard(client.expect("rejected")) == padded("busy", REJECT_DATA)
    client = cm_peer(lab, "connect", lab.a.ip, "second")
    shell.accept()
    assert heard(client.expect("accepted")) == "a" * ACCEPT_DATA
    assert len(daemon.ask("reconnect", "--all")["not_ready"]) == 1


def test_what_cannot_be_plain_is_refused_with_the_reason(lab, daemon):
    shell = plain_shell(lab.a)
    assert_fails(shell.attempt("listen", 700), errno.EACCES, "only root")
    lab.a.spawn(["rdma_server", "-p", PORT], user="app")
    wait_for_cm_listener(lab.a, PORT)
    assert_fails(shell.attempt("listen", PORT), errno.EADDRINUSE, "in use")
    assert_fails(shell.attempt("connect", "host-b", PORT), errno.ENETUNREACH, "route")

    # This also resolves the neighbour, which would take most of the short timeout below.
    assert_fails(shell.attempt("connect", lab.b.ip, PORT), errno.ECONNREFUSED, "no application")
    shell.set(timeout_ms=1000)
    fault = lab.b.drop_rdma()
    assert_fails(shell.attempt("connect", lab.b.ip, PORT), errno.ETIMEDOUT, "RDMA does not pass")
    assert fault.packets() > 0
    fault.end()

    port = shell.do("listen", 0)["port"]
    lab.a.write("/etc/rdmad/rdmad.conf", "[access]\nallow = 192.0.2.128/25\n")
    rdmactl(lab.a, "reload", user="root")
    Records(lab.b.spawn(["lab-cm-peer", "connect", lab.a.ip, port, "x"])).expect("rejected")
    assert shell.attempt("request", 0)["result"] == -errno.EAGAIN

    shell.do("set", MANAGED, 1)
    for words in ("connect", lab.b.ip, PORT), ("listen", 0):
        assert_fails(shell.attempt(*words), errno.EINVAL, "cannot be managed")


def test_first_error_is_reported_and_redialling_has_its_limit(lab, daemon):
    cm_peer(lab, "accept", lab.b.ip, "x")
    shell = plain_shell(lab.a, give_up_ms=500)
    shell.do("connect", lab.b.ip, PORT)
    shell.acquire()
    fault = lab.b.drop_rdma()
    shell.do("send", 8, 1)
    assert shell.complete() == [RETRY_EXC] and fault.packets() > 0
    assert daemon.events.expect("connection.down")["error"]["status"] == RETRY_EXC
    assert shell.event("closed")["reason"] == "gave_up"
