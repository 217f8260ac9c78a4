"""RDMAC_OPT_STALL_MS, and RDMAC_OPT_REDIAL in managed mode, on Soft-RoCE."""

import errno
import signal

import pytest

from support import PORT, Shell, connect_shells, rdmactl
from support.managed_shell import ManagedShell, connect_managed
from support.metrics import Metrics

LIMIT_MS = 1500
NOT_RUN, UNKNOWN = 5, 31


def assert_stays_open(shell: Shell) -> None:
    """Waits for twice the limit with no event."""
    while shell.attempt("event", 2 * LIMIT_MS)["result"] == 0:
        assert not shell.all("closed", 0) and not shell.all("down", 0)


def test_servers_expire_a_client_whose_cables_are_all_cut(lab, daemons, figure):
    client, server = ManagedShell(lab.a), ManagedShell(lab.b, stall_ms=LIMIT_MS)
    client.dial(server, PORT + 1)
    server.do("post_receive")
    raw_client, raw_server = Shell(lab.a), Shell(lab.b)
    raw_server.set(stall_ms=LIMIT_MS)
    raw_server.do("listen", PORT)
    raw_client.connect(raw_server)

    cuts = [lab.a.drop_all(), lab.b.drop_all()]
    assert server.outcomes() == [[NOT_RUN, errno.ETIMEDOUT]]
    for shell in server, raw_server:
        closed = shell.event("closed")
        assert (closed["reason"], closed["error"]) == ("no_progress", -errno.ETIMEDOUT)
    metrics = Metrics(rdmactl(lab.b, "metrics", user="root").out)
    assert metrics.total("rdmad_fatal_endings_total", reason="no_progress") == 2
    for event in daemons.b.events.all("connection.closed", cuts[0].started):
        shown = daemons.b.ask("show", event["connection"])["connections"][0]
        assert (shown["ending"]["reason"], shown["outcome"]) == ("no_progress", "fatal")
        figure(f"{shown['mode']}: expired {event.at - cuts[0].started:.2f} s after the cut")

    for cut in cuts:
        assert cut.packets() > 0
        cut.end()
    for shell in client, raw_client:
        closed = shell.event("closed")
        assert (closed["reason"], closed["remote"]) == ("no_progress", 1)


@pytest.mark.long
def test_send_that_the_peer_never_takes_ends_the_connection(lab, daemons):
    client, server = connect_managed(lab.a, lab.b, stall_ms=LIMIT_MS)
    client.do("post")
    assert client.outcomes() == [[UNKNOWN, errno.ETIMEDOUT]]
    assert [shell.event("closed")["reason"] for shell in (client, server)] == ["no_progress"] * 2


@pytest.mark.long
def test_idle_connections_outlast_both_daemons_and_only_a_cut_ends_one(lab, daemons):
    client, server = connect_managed(lab.a, lab.b, port=PORT + 1, stall_ms=LIMIT_MS)
    raw_client, raw_server = connect_shells(lab.a, lab.b, stall_ms=LIMIT_MS)
    assert_stays_open(server)
    for daemon in daemons:
        daemon.kill()
        assert_stays_open(server)
    raw_client.pass_message(raw_server)
    client.write_arrives(server)
    lab.a.drop_all()
    assert server.event("closed")["reason"] == "no_progress"


def test_managed_dialler_reports_old_requests_and_then_reaches_the_new_server(lab, daemons):
    client, old = connect_managed(lab.a, lab.b, redial=1)
    client.write_arrives(old)
    client.do("post_receive")
    client.do("post")  # The server has no receive for it.
    old.process.signal(signal.SIGKILL)
    assert client.event("down")["reason"] == "exited"

    new = ManagedShell(lab.b)
    new.do("listen", PORT)
    assert new.memory["key"] == old.memory["key"]
    assert new.attempt("request", 300)["result"] == -errno.ETIMEDOUT
    assert client.outcomes(2) == [[UNKNOWN, errno.ECONNRESET], [NOT_RUN, errno.ECONNRESET]]
    new.serve()
    new.do("post_receive")
    client.comes_to("rxe0")
    assert client.post_write(new)["result"] == -errno.ENOTCONN
    assert client.event("up")["new_peer"]
    client.write_arrives(new)

    daemons.a.ask("reconnect", "--all")
    assert not client.event("up")["new_peer"]
    client.do("word", 7)
    client.do("post")
    assert client.outcomes() + new.outcomes() == [[0, 0]] * 2
    assert new.do("word")["value"] == 7 and new.info()["received_bytes"] == 8
    assert client.info()["redials"] == 1
