"""A drop that lasts a minute on the second rail. The other slow scenarios use that time."""

import signal
import time

import pytest

from harness import now, wait_until
from support import PORT, Outage, Records, Traffic, start_both_ways, start_many, start_server
from support.checker import Checkers

MINUTE = 60


@pytest.fixture(scope="module")
def managed(booted_lab, shared_daemons):
    """A managed connection that may not move off the second rail."""
    return Checkers(booted_lab, 1, "stay", port=PORT + MINUTE + 1, address=booted_lab.b.ip2)


@pytest.fixture(scope="module", autouse=True)
def outage(booted_lab, shared_daemons, managed):
    server = start_server(booted_lab.b, port=PORT + MINUTE)
    client = Traffic(booted_lab.a, booted_lab.b.ip2, PORT + MINUTE)
    return Outage(shared_daemons, [(client, server)], booted_lab.hosts, "eth1")


def check_gap(daemon, sleeper, start):
    """A stopped subscriber gets every event up to some point, one gap, and then new events."""
    sleeper.process.signal(signal.SIGCONT)
    gap = sleeper.expect("gap", timeout=30)
    daemon.ask("reconnect", sleeper.expect("connection.up")["connection"])
    sleeper.expect("connection.down", seq=lambda seq: seq > gap["seq"])
    numbers = [event["seq"] for event in sleeper.all(lambda kind: kind != "gap")]
    assert gap["missed"] > 0 and numbers == [*range(start, gap["seq"] - gap["missed"] + 1),
                                             *range(gap["seq"] + 1, numbers[-1] + 1)]


def test_thousand_connections_recover_while_a_subscriber_has_stopped_reading(lab, daemons, figure):
    for daemon in daemons:
        daemon.events.process.kill_group()  # Printing every event would be most of the work.
    sleeper = Records(lab.a.spawn(["rdmactl", "events", "--json"]))
    start = sleeper.expect("subscribed")["seq"]
    sleeper.process.signal(signal.SIGSTOP)

    client, _ = start_many(lab, 1000)
    opened = client.expect("answered", timeout=90, count=1000, generation=1)
    fault = lab.b.drop_rdma("eth0")
    client.process.send("")
    down = client.expect("all_down", timeout=60)
    assert down["retries_exceeded"] == 1000 and fault.packets() >= 1000
    ended = fault.end()
    healed = client.expect("answered", 90, ended, count=1000)
    assert healed["generation"] == 2
    figure(f"opened in {opened.at - client.process.started:.1f} s, all down in "
           f"{down.at - fault.started:.1f} s, all healed in {healed.at - ended:.1f} s")
    check_gap(daemons.a, sleeper, start)


def test_daemon_stopped_for_ten_seconds_harms_nothing(lab, daemons):
    pairs = start_both_ways(lab)
    stopped = daemons.a.process.signal(signal.SIGSTOP)
    try:
        pairs[0][0].expect("traffic", since=stopped + 10, timeout=15)
        assert "T (stopped)" in lab.a.read(f"/proc/{daemons.a.process.pid}/status")
    finally:
        daemons.a.process.signal(signal.SIGCONT)
    assert [c["state"] for c in daemons.a.connections() if c["port"] == PORT] == ["ready"] * 2
    for client, server in pairs:
        client.assert_undisturbed()
        assert not server.all("failed") + client.all("stalled") + server.all("stalled")
    for daemon in daemons:
        assert not daemon.events.all("path.down", stopped, device="rxe0")
    pairs[0][0].assert_heals_from_a_drop(lab.b)


def test_stopped_application_keeps_its_connection_even_through_a_reconnect(lab, daemons):
    (reconnected, _), (left_alone, _) = pairs = start_both_ways(lab)
    stopped = max(server.process.signal(signal.SIGSTOP) for _, server in pairs)
    id = reconnected.first["id"]
    daemons.a.ask("reconnect", id)
    wait_until(lambda: (daemons.a.connection(id)["obstacle"] or {}).get("reason")
               == "application_slow", 10, "the stopped application to be blamed")
    assert now() > stopped + 3 and not left_alone.all("traffic", since=stopped + 1)
    continued = min(server.process.signal(signal.SIGCONT) for _, server in pairs)
    left_alone.assert_undisturbed()
    reconnected.heals(continued, timeout=5)


def test_drop_for_a_minute_heals_as_fast(lab, daemons, outage, managed, figure):
    time.sleep(max(0, outage.started + MINUTE - now()))
    figure(outage.end())
    managed.flow()
    assert managed.recoveries() == 1 and managed.longest_stall(outage.started) >= MINUTE
    managed.finish()
