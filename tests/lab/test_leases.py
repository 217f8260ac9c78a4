"""Leases, and the fds that an application puts in its own loop."""

import errno

import pytest

from harness import wait_until
from support import FLUSHED, PORT, RETRY_EXC, Shell, connect_shells
from support.usage import resources_outside_daemon

pytestmark = pytest.mark.usefixtures("shared_daemons")


def test_old_lease_stays_valid_in_error_beside_the_new_one(lab, daemons):
    client, server = connect_shells(lab.a, lab.b)
    old = client.acquire()
    fault = lab.b.drop_rdma()
    client.do("send", 8, 5)
    assert client.complete(5) == [RETRY_EXC] + [FLUSHED] * 4
    assert client.event("down")["status"] == RETRY_EXC
    fault.end()

    client.do("use", 1)
    client.do("share", 0)
    assert client.acquire()["qpn"] != old["qpn"]
    assert server.do("query")["in_error"]
    server.acquire()
    client.pass_message(server)

    client.do("use", 0)
    assert client.do("query")["in_error"]
    client.do("send", 8, 1)
    # The lease is over, so its wait returns at once, and the kernel may not have flushed yet.
    assert wait_until(client.complete, 5, "the send to be flushed") == [FLUSHED]
    assert daemons.a.connection()["generation"] == 2
    held = resources_outside_daemon(lab.a, "cq")
    client.do("release")
    assert resources_outside_daemon(lab.a, "cq") == held - 2


def test_application_that_reports_nothing_heals(lab, daemons):
    client, server = connect_shells(lab.a, lab.b)
    fault = lab.b.drop_rdma()
    client.do("send", 8, 1)
    assert client.do("complete", 5000, 1, "unreported")["statuses"] == [RETRY_EXC]
    fault.end()
    assert client.event("down")["reason"] == "not_observed"
    assert client.acquire()["generation"] == server.acquire()["generation"] == 2
    client.pass_message(server)


def test_fds_are_readable_just_while_there_is_something(lab, daemons):
    client, server = Shell(lab.a), Shell(lab.b)

    def readable(shell, fd, timeout=0):
        return shell.do("readable", fd, timeout)["result"]

    server.do("listen_start", PORT)
    assert not readable(server, "listener") and not readable(client, "event")
    assert server.attempt("request", 0)["result"] == -errno.EAGAIN
    client.do("connect_start", lab.b.ip, PORT)
    assert readable(server, "listener", 5000)
    server.accept()
    assert not readable(server, "listener")

    assert readable(client, "event", 5000)
    client.event("up")
    assert not readable(client, "event")
    assert client.attempt("event", 0)["result"] == -errno.EAGAIN

    client.acquire()
    server.do("receive", 2)
    for _ in range(2):
        readable(server, "lease")
        server.attempt("wait", 0)
        assert server.do("complete", 0, 1)["statuses"] == [] and not readable(server, "lease")
        client.do("send", 8, 1)
        assert readable(server, "lease", 5000)
        server.do("wait", 0)
        assert server.do("complete", 0, 1)["statuses"] == [0]
    daemons.a.ask("reconnect", "--all")
    assert readable(server, "lease", 5000)
    assert server.attempt("wait", 0)["result"] == -errno.ENOTCONN
