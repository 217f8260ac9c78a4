"""Listeners, requests, accept and reject."""

import errno

import pytest

from support import PORT, Shell

pytestmark = pytest.mark.usefixtures("shared_daemons")


def listening(lab, **options):
    server = Shell(lab.b)
    server.set(**options)
    server.do("listen", PORT)
    return Shell(lab.a), server


def test_private_data_goes_both_ways_with_its_exact_size(lab, daemons):
    client, server = listening(lab)
    longest = "x" * 195 + "y"
    assert client.attempt("data", longest + "z")["result"] < 0
    client.do("data", longest)
    client.do("connect_start", lab.b.ip, PORT)
    request = server.do("request", 5000)
    assert (request["data"], request["peer"]) == (longest, lab.a.ip)
    server.do("data", "welcome")
    server.do("accept")
    client.acquire()
    ours, theirs = client.do("info"), server.do("info")
    assert (ours["data"], theirs["data"]) == ("welcome", longest)
    assert ours["id"] == theirs["id"] == daemons.a.connection()["id"]


def test_reject_carries_its_private_data_and_makes_no_qp(lab, daemons):
    client, server = listening(lab)
    client.do("connect_start", lab.b.ip, PORT)
    server.do("request", 5000)
    assert "lab-shell" not in lab.b.run(["rdma", "resource", "show", "qp"]).out
    server.do("reject", "not-today")
    closed = client.event("closed")
    assert (closed["reason"], closed["error"]) == ("rejected", -errno.ECONNREFUSED)
    assert client.do("info")["data"] == "not-today"


def test_full_backlog_is_waited_out_and_named_at_the_timeout(lab, daemons):
    client, server = listening(lab, backlog=1)
    client.do("connect_start", lab.b.ip, PORT)
    assert server.do("readable", "listener", 5000)["result"] == 1
    other = Shell(lab.a)
    other.do("connect_start", lab.b.ip, PORT)
    other.do("use", 1)
    other.set(timeout_ms=500)
    refused = other.attempt("connect", lab.b.ip, PORT)
    assert refused["result"] == -errno.EBUSY and "backlog is full" in refused["message"]
    for slot in range(2):
        server.do("use", slot)
        server.accept()
    other.do("use", 0)
    other.acquire()
    other.pass_message(server)


def test_request_that_nobody_accepts_times_out(lab, daemons):
    client, _ = listening(lab)
    client.set(timeout_ms=800)
    reply = client.attempt("connect", lab.b.ip, PORT)
    assert reply["result"] == -errno.ETIMEDOUT and "did not accept" in reply["message"]


def test_port_of_another_host_with_no_listener_is_refused(lab, daemons):
    client, _ = listening(lab)
    reply = client.attempt("connect", lab.b.ip, PORT + 1)
    assert reply["result"] == -errno.ECONNREFUSED and "no application listens" in reply["message"]


def test_port_is_in_use_until_its_listener_is_freed(lab, daemons):
    first, second = Shell(lab.a), Shell(lab.a)
    first.do("listen", PORT)
    assert second.attempt("listen", PORT)["result"] == -errno.EADDRINUSE
    first.do("unlisten")
    second.do("listen", PORT)


def test_only_root_listens_below_port_1024(lab, daemons):
    user = Shell(lab.a)
    refused = user.attempt("listen", 1023)
    assert refused["result"] == -errno.EACCES and "root" in refused["message"]
    user.do("listen", 1024)
    Shell(lab.a, user="root").do("listen", 1023)


def test_port_zero_picks_a_free_port_that_works(lab, daemons):
    client, other, server = Shell(lab.a), Shell(lab.b), Shell(lab.b)
    taken, port = (shell.do("listen", 0)["port"] for shell in (other, server))
    assert port != taken and min(port, taken) >= 1024
    client.do("connect_start", lab.b.ip, port)
    server.accept()


def test_listener_with_a_source_hears_only_those_who_name_it(lab, daemons):
    client, server = Shell(lab.a), Shell(lab.b)
    server.do("source", lab.b.ip2)
    server.do("listen", PORT)
    assert client.attempt("connect", lab.b.ip, PORT)["result"] == -errno.ECONNREFUSED
    client.connect(server, lab.b.ip2)
