"""Each way in which a connection can end, and what both applications are told."""

import errno
import signal

import pytest

from harness import wait_until
from support import FLUSHED, PORT, RETRY_EXC, Shell, connect_shells, start_traffic

pytestmark = pytest.mark.usefixtures("shared_daemons")


def test_disconnect_waits_for_outstanding_sends(lab, daemons):
    client, server = connect_shells(lab.a, lab.b)
    client.do("send", 4096, 100)  # With no receive posted, none of them can finish yet.
    assert client.attempt("disconnect", 0)["result"] == -errno.EBUSY
    client.do("release")
    assert client.attempt("disconnect", 300)["result"] == -errno.EINPROGRESS
    client.process.signal(signal.SIGSTOP)  # Keeps the close after the last post.
    server.do("receive", 101)
    client.process.signal(signal.SIGCONT)
    assert server.event("closed")["reason"] == "closed"
    assert server.complete(101) == [0] * 100 + [FLUSHED]
    assert client.event("closed")["reason"] == "closed"
    assert server.attempt("acquire", 0)["result"] == -errno.ESHUTDOWN


def test_closed_comes_after_a_groups_data(lab, daemons):
    client, server = Shell(lab.a), Shell(lab.b)
    server.do("group")
    server.do("listen", PORT)
    client.connect(server)
    server.event("up")
    server.do("receive", 50)
    client.do("send", 4096, 50)
    client.do("release")
    client.do("disconnect", 5000)
    daemons.b.events.expect("connection.closed")
    assert server.complete(49) == [0] * 49
    assert server.attempt("event", 300)["result"] == -errno.ETIMEDOUT
    assert server.complete(1) == [0]
    server.do("complete", 0, 1)
    server.event("closed")


def test_disconnect_says_when_sends_were_not_confirmed(lab, daemons):
    client, _ = connect_shells(lab.a, lab.b, linger_ms=300)
    client.do("send", 8, 1)
    client.do("release")
    assert client.attempt("disconnect", 5000)["result"] == -errno.ECONNABORTED


def test_abort_flushes_both_ends_at_once(lab, daemons):
    client, server = connect_shells(lab.a, lab.b)
    client.do("send", 8, 3)
    client.do("abort")
    assert client.complete(3) == [FLUSHED] * 3
    closed = server.event("closed")
    assert (closed["reason"], closed["remote"], closed["error"]) == (
        "aborted", 1, -errno.ECONNABORTED)
    assert server.do("query")["in_error"]


def test_connection_gives_up_at_its_limit(lab, daemons):
    client, server = connect_shells(lab.a, lab.b, give_up_ms=1500)
    fault = lab.b.drop_rdma()
    client.do("send", 8, 1)
    assert client.complete() == [RETRY_EXC] and fault.packets() > 0
    closed = client.event("closed")
    assert (closed["reason"], closed["error"]) == ("gave_up", -errno.ETIMEDOUT)
    assert closed.at - fault.started > 2  # About 0.9 s for the send to fail, and then 1.5 s.
    assert server.event("closed")["reason"] == "gave_up"


def test_redial_reaches_a_new_process_and_says_so(lab, daemons):
    client, server = connect_shells(lab.a, lab.b, redial=1)
    assert not client.event("up")["new_peer"]
    old = client.do("info")["id"]
    server.process.signal(signal.SIGKILL)
    assert client.event("down")["cause"] == "peer_gone"
    successor = Shell(lab.b)
    successor.do("listen", PORT)
    successor.accept()
    assert client.event("up")["new_peer"]
    assert client.do("info")["id"] == successor.do("info")["id"] != old
    client.acquire()
    client.pass_message(successor)


def test_forked_child_cannot_use_or_harm_the_parents_connection(lab, daemons):
    client, server = connect_shells(lab.a, lab.b)
    client.do("fork", "free")
    child = client.expect("child")
    assert [child[call] for call in ("acquire", "next_event", "abort", "open")] == [
        -errno.ECHILD] * 3 + [0]
    client.pass_message(server)
    server.pass_message(client)
    assert daemons.a.connection()["generation"] == 1


def test_forked_child_does_not_hide_the_parents_exit(lab, daemons):
    client, server = connect_shells(lab.a, lab.b)
    child = client.do("fork")["result"]
    client.expect("child")
    killed = client.process.signal(signal.SIGKILL)
    closed = server.event("closed")
    assert closed["reason"] == "exited" and closed.at - killed < 1
    wait_until(lambda: "S (sleeping)" in lab.a.read(f"/proc/{child}/status"), 5, "a live child")


@pytest.mark.parametrize("victim", [0, 1], ids=["dialler", "acceptor"])
@pytest.mark.parametrize("busy", [True, False], ids=["busy", "idle"])
def test_killed_application_is_reported_within_a_second(lab, daemons, victim, busy, figure):
    ends = (start_traffic if busy else connect_shells)(lab.a, lab.b)
    survivor = ends[1 - victim]
    killed = ends[victim].process.signal(signal.SIGKILL)
    if not busy:
        survivor.event("closed")
    closed = survivor.expect("closed", 1, killed)
    assert ends[victim].process.wait() == -signal.SIGKILL
    assert (closed["reason"], closed["cause"], closed["remote"], closed["error"]) == (
        "exited", "peer_gone", 1, -errno.ECONNRESET)
    for daemon in daemons:
        assert daemon.events.expect("connection.closed")["error"]["reason"] == "exited"
    figure(f"told in {closed.at - killed:.2f} s")
