"""How a managed connection ends when it cannot go on, and its threads and its example."""

import errno
import signal
import time

import pytest

from harness import now, wait_until
from support import PORT, RETRY_EXC, rdmactl, start_daemons
from support.adapters import imitating
from support.checker import drop_responses
from support.daemon import start_fast_failing_daemons
from support.pairing import start_pair

NOT_RUN, RESULT_LOST, UNKNOWN = 5, 30, 31
LOC_LEN, LOC_PROT, REM_INV_REQ, REM_ACCESS = 1, 4, 9, 10


def outcome(end):
    """Every status, and why it closed. The close comes after the last completion."""
    closed = end.expect("closed")
    assert not end.all("completion", closed.at + 1e-6)
    return [record["status"] for record in end.all("completion")], closed["reason"]


def lose_responses(lab, client):
    client.process.send("write")
    client.expect("completion", status=0)
    return drop_responses(lab.a, "eth0")


def test_errors_of_the_application_end_it_once(lab, daemons):
    for port, (request, status) in enumerate(
            [("bad-rkey", REM_ACCESS), ("bad-lkey", LOC_PROT), ("overrun", LOC_PROT)], PORT):
        client, server = start_pair(lab, "lab-requests", port)
        server.process.send("receive 8")
        server.expect("posted")
        if lab.kernel == "6.1" and status == LOC_PROT:
            # Its QP hangs if a send fails locally while an earlier one has no ACK yet.
            client.expect("completion", since=client.process.send("write"))
            client.process.send(f"{request} send")
        else:
            client.process.send(f"write {request} send")
        assert outcome(client) == ([0, status, NOT_RUN], "bad_request"), request
        assert outcome(server) == ([NOT_RUN], "bad_request")
        assert len(client.all("up")) == 1
        assert not client.all("down", reason="not_observed")


def test_short_buffer_fails_at_both_ends(lab, daemons):
    client, server = start_pair(lab, "lab-requests")
    server.process.send("receive 4 receive 8")
    client.process.send("send send")
    statuses, reason = outcome(client)
    assert statuses[0] and statuses[1:] == [NOT_RUN] and reason == "bad_request"
    statuses, reason = outcome(server)
    assert statuses[0] and statuses[1:] == [NOT_RUN] and reason == "bad_request"


def test_dead_peer_leaves_each_request_with_its_outcome(lab):
    start_fast_failing_daemons(lab)
    client, server = start_pair(lab, "lab-requests")
    drop = lose_responses(lab, client)
    server.process.signal(signal.SIGSTOP)
    client.process.send("write")
    client.expect("down")
    client.expect("posted", since=client.process.send("send"))
    server.process.signal(signal.SIGKILL)
    assert outcome(client) == ([0, UNKNOWN, NOT_RUN], "exited") and drop.packets() > 0
    assert client.all("completion")[-1]["vendor_err"] == errno.ECONNRESET
    assert client.expect("posted", since=client.process.send("send"))["result"] == -errno.ECONNRESET


@pytest.mark.parametrize("wrapper", [
    pytest.param((), id="rxe"), pytest.param(imitating("mlx5"), id="mlx5", marks=pytest.mark.long)])
def test_send_without_a_route_behind_an_unanswered_atomic_is_healed(lab, daemons, wrapper):
    """Linux 6.12 fails that QP. Linux 6.1 leaves it hanging, and the atomic forbids a move."""
    client, server = start_pair(lab, "lab-requests", wrapper=wrapper)
    server.expect("posted", since=server.process.send("receive 8"))
    client.expect("completion", since=client.process.send("write"))
    daemons.a.process.signal(signal.SIGSTOP)  # It would have the library hold the SEND back.
    drop = lab.b.drop_rdma()
    client.expect("posted", since=client.process.send("add"))
    cut = lab.a.set_link("eth0", False)
    client.expect("posted", since=client.process.send("send"))
    daemons.a.process.signal(signal.SIGCONT)
    daemons.a.events.expect("rail.down", since=cut)
    drop.end()
    lab.a.set_link("eth0", True)
    wait_until(lambda: len(client.all("completion")) == 3, 45, "both requests to complete")
    assert [record["status"] for record in client.all("completion")] == [0, 0, 0]
    error = daemons.a.events.expect("connection.down")["error"]
    if wrapper and lab.kernel == "6.1":  # adapter.so ends the hang, long after the link is back.
        assert error["status"] == RETRY_EXC
    else:
        assert error["cause"] == "link_down"
    assert server.expect("counter", since=server.process.send("counter"))["value"] == 1


@pytest.mark.long
def test_atomic_that_awaits_a_late_retransmission_is_not_taken_for_a_hang(lab):
    """The first retransmission comes after 17 s, long after the send counts as stuck."""
    for host in lab.hosts:
        host.write("/tmp/patient.conf", "[connections]\nmanaged_ack_timeout = 22\n")
    daemons = start_daemons(lab, "--config", "/tmp/patient.conf")
    client, server = start_pair(lab, "lab-requests")
    drop = lose_responses(lab, client)
    sent = client.process.send("add")
    client.expect("stalled", since=drop.started)
    drop.end()
    daemons.a.events.expect("connection.blocked", 20)
    assert client.expect("completion", 45, sent)["status"] == 0
    assert server.expect("counter", since=server.process.send("counter"))["value"] == 1


@pytest.mark.parametrize("arguments, status, reason", [
    ([], RESULT_LOST, "result_lost"), (["--force-fallback"], UNKNOWN, "in_doubt")])
def test_atomic_whose_answer_is_lost_runs_once(lab, arguments, status, reason):
    daemons = start_fast_failing_daemons(lab, *arguments)
    client, server = start_pair(lab, "lab-requests")
    shown = rdmactl(lab.a, "show", daemons.a.connection()["id"]).out
    assert f"Guarantee    {'messages' if arguments else 'exact'}:" in shown
    assert all(device["exact_psn"] for device in daemons.a.ask("devices")["devices"])
    drop = lose_responses(lab, client)
    client.process.send("add send")
    assert outcome(client) == ([0, status, NOT_RUN], reason) and drop.packets() > 0
    assert server.expect("counter", since=server.process.send("counter"))["value"] == 1


@pytest.mark.parametrize("arguments, kind", [([], "add"), (["--force-fallback"], "write")])
def test_request_that_a_failover_would_lose_outlasts_lost_acknowledgements(lab, arguments, kind):
    daemons = start_daemons(lab, *arguments)
    client, server = start_pair(lab, "lab-requests")
    daemons.a.events.expect("path.up", device="rxe1")
    drop = lose_responses(lab, client)
    sent = client.process.send(kind)
    client.expect("stalled", since=drop.started)
    time.sleep(max(drop.started + 2 - now(), 0))  # The length of the outage.
    drop.end()
    assert client.expect("completion", since=sent)["status"] == 0 and drop.packets() > 0
    counter = server.expect("counter", since=server.process.send("counter"))["value"]
    assert counter == (kind == "add") and not client.all("closed")


def test_threads_are_clean_under_the_sanitizer_through_recoveries(lab):
    daemons = start_fast_failing_daemons(lab)
    ends = start_pair(lab, "lab-threads")
    for generation, fault in enumerate(["drop", "reconnect", "drop", "reconnect"], 2):
        seen = ends[0].expect("progress", since=now())["received"]
        ends[0].expect("progress", received=lambda count: count > seen + 50)
        if fault == "drop":
            drop = drop_responses(lab.b)
            # It may be down already, if it was moving back to its first path.
            wait_until(lambda: len(ends[0].all("down")) == len(ends[0].all("up")), 10,
                       "the connection to go down")
            drop.end()
        else:
            daemons.b.ask("reconnect", "--all")
        ends[0].expect("up", generation=lambda number: number >= generation)
    for end in ends:
        end.process.send("stop")
    for end in ends:
        end.expect("progress", since=end.expect("stopped").at, outstanding=0)
    for end in ends:
        end.process.send("close")
    for end in ends:
        assert end.process.wait(20) == 0 and not end.process.errors
    totals = [end.expect("totals") for end in ends]
    for ours, theirs in totals, totals[::-1]:
        assert ours["posted"] == ours["completed"] == theirs["received"] > 0
        assert ours["sum_sent"] == theirs["sum_received"]


def test_example_counts_through_a_cut(lab, daemons):
    server = lab.b.spawn(["rdmac-count", "--listen", PORT], "app")
    server.expect("listening", errors=True)
    client = lab.a.spawn(["rdmac-count", lab.b.ip, PORT, 20000], "app")
    daemons.a.events.expect("connection.up")
    drop_responses(lab.a, "eth0")
    daemons.a.events.expect("connection.up", generation=2)
    assert client.wait(60) == server.wait() == 0
    assert server.result().out == "20000 numbers came once each, in order\n"
