"""Who suffers and what happened: traffic, blocked connections, filters, and the daemon's memory."""

import json
import re
import signal

import pytest

from harness import wait_until
from support import PORT, cell, connect_shells, rdmactl, start_traffic
from support.adopted import RUN, Pair, same_options
from support.metrics import Metrics
from support.pairing import start_pair

PINGPONG = same_options("ibv_rc_pingpong -d rxe0 -g 1 -e -s 1000 -n 100000000", 18515)


def listed(daemon, *filters, user=None):
    return daemon.ask("status", *filters, user=user)["connections"]


def await_one(daemon, pid, *options, **members):
    """The process's only connection, once it has those members."""
    return wait_until(lambda: [shown for shown in listed(daemon, "--process", pid, *options)
                               if members.items() <= shown.items()], 15, f"{members}")[0]


def metrics(host, user="root"):
    return Metrics(rdmactl(host, "metrics", user=user).out)


def past_events(host, *options, user="app"):
    lines = rdmactl(host, "events", "--json", *options, user=user).out.splitlines()
    return [json.loads(line) for line in lines[1:]]


def test_frozen_peer_and_missing_receives_block_and_leave_a_record(lab, daemons):
    client, server = start_pair(lab, "lab-requests", PORT + 1)
    raw, raw_server = start_traffic(lab.a, lab.b)
    pid, raw_pid = client.process.pid, raw.process.pid
    server.process.send("receive 3000")
    client.process.send("length 3000 send write length 50 send send")
    raw_server.process.signal(signal.SIGSTOP)

    stuck = await_one(daemons.a, pid, state="blocked")
    assert (stuck["sent_bytes"], stuck["outstanding_sends"]) == (6100, 2)
    assert stuck["oldest_send_ms"] >= 5000 and stuck["obstacle"]["reason"] == "sends_stuck"
    assert await_one(daemons.b, server.process.pid, state="ready")["received_bytes"] == 3000
    frozen = await_one(daemons.a, raw_pid, state="blocked")
    assert (frozen["obstacle"]["reason"], frozen["obstacle"]["remote"], frozen["sent_bytes"]) == (
        "application_slow", True, None)
    status = rdmactl(lab.a, "status", status=1).out
    assert cell(status, "MODE", stuck["id"][:8]) == "managed" and "6.0 KiB" in status
    assert f"to {lab.b.ip}:{PORT + 1} (host-b)" in status and "it may be stopped" in status
    assert f"(host-a) on {PORT + 1}" in rdmactl(lab.b, "status", "-p", "lab-requests").out
    assert "2 sends, 0 receives" in rdmactl(lab.a, "show", stuck["id"], status=1).out
    sick = metrics(lab.a)
    assert sick.total("rdmad_connections", state="blocked") == 2
    assert sick.total("rdmad_oldest_send_age_seconds") >= 5
    assert len(listed(daemons.a, "--peer", "host-b", "--device", "rxe0")) == 2
    assert "No connections match" in rdmactl(lab.a, "status", "--device", "rxe1").out

    continued = raw_server.process.signal(signal.SIGCONT)
    server.process.send("receive 50 receive 50")
    for shown in stuck, frozen:
        daemons.a.events.expect("connection.unblocked", since=continued, connection=shown["id"])
    rdmactl(lab.a, "reconnect", stuck["id"])
    moved = await_one(daemons.a, pid, state="ready", generation=2)
    assert moved["last_error"]["planned"] and moved["last_failure"] is None
    assert "requested" not in rdmactl(lab.a, "status").out
    assert "Last error" not in rdmactl(lab.a, "show", stuck["id"]).out

    # The last bytes come after the last sample, and the server's daemon closes before it hears.
    server.process.send("receive 50")
    client.process.send("send close")
    await_one(daemons.b, server.process.pid, "--closed", received_bytes=3150)
    assert await_one(daemons.a, pid, "--closed", sent_bytes=6150)["outcome"] == "by_application"
    raw.process.signal(signal.SIGKILL)
    assert await_one(daemons.a, raw_pid, "--closed")["process"] == "lab-traffic"
    rdmactl(lab.a, "status", "--closed")
    assert "connection.blocked" in rdmactl(lab.a, "show", frozen["id"][:8], status=1).out

    daemons.a.events.expect("connection.closed", connection=frozen["id"])
    past = past_events(lab.a, "--since", "1h", "--process", raw_pid)
    assert past == daemons.a.events.all(lambda _: True, connection=frozen["id"])
    assert past_events(lab.a, "--since", past[-1]["time"], "-p", raw_pid) == past[-1:]
    told = rdmactl(lab.a, "events", "--since", "1h", "--device", "rxe1")
    assert "path.up" in told.out and "rxe0" not in told.out and "may be missing" in told.err


def test_redial_is_trouble_and_giving_up_is_fatal(lab, daemons):
    assert metrics(lab.a).total("rdmad_fatal_endings_total") == 0
    client, server = connect_shells(lab.a, lab.b, redial=1, give_up_ms=4000)
    server.process.signal(signal.SIGKILL)
    wait_until(lambda: [shown for shown in listed(daemons.a) if shown["redialling"]
                        and (shown["obstacle"] or {}).get("reason") == "no_listener"],
               5, "a redial to be refused")
    status = rdmactl(lab.a, "status", status=1).out
    assert "recovering" in status and f"Redialling {lab.b.ip}: no application listens" in status
    assert daemons.a.events.expect("connection.closed", outcome="fatal")
    assert lab.a.run(["lab-requests", lab.b.ip, PORT], "root", check=False).status

    assert [shown["outcome"] for shown in listed(daemons.a, "--closed")] == [
        "by_application", "fatal", "connect_failed"]
    assert len(listed(daemons.a, "--closed", user="app")) == 2
    assert all(event.get("uid") != 0 for event in past_events(lab.a, "--since", "1h"))
    assert re.search(r"fatal +raw .* no_listener", rdmactl(lab.a, "status", "-c", status=1).out)
    rdmactl(lab.a, "status", "--closed", "--since", "1ms")
    ended = metrics(lab.a)
    assert ended.total("rdmad_fatal_endings_total") == 1
    assert ended.total("rdmad_endings_total", reason="no_listener") == 2


def test_adopted_qp_is_in_the_metrics_and_the_history_after_its_program_died(lab, daemons):
    pair = Pair(lab, PINGPONG, (RUN, ()))
    shown = wait_until(lambda: [one for one in listed(daemons.a) if one["received_bytes"]], 15,
                       "traffic")[0]
    assert shown["sent_bytes"] % 1000 == 0 and shown["outstanding_receives"] > 0
    assert abs(shown["sent_bytes"] - shown["received_bytes"]) <= 1000
    labels = {"process": "ibv_rc_pingpong", "peer": lab.b.ip}
    assert metrics(lab.a).total("rdmad_adopted_qps", error="none", **labels) == 1
    for named in "no", "yes":
        lab.a.write("/etc/rdmad/rdmad.conf", f"[metrics]\nlisten = 9918\nprocess_names = {named}\n")
        rdmactl(lab.a, "reload", user="root")
        process = labels["process"] if named == "yes" else ""
        wait_until(lambda: f'process="{process}",peer="{lab.b.ip}"' in lab.a.run(
            "busybox wget -qO- http://127.0.0.1:9918/metrics").out, 5, f"the process '{process}'")
    lab.a.set_link("eth0", False)
    assert pair.client.wait(30) == 1
    dead = await_one(daemons.a, "ibv_rc_pingpong", "--closed", outcome="fatal")
    assert dead["last_failure"]["cause"] == "link_down"
    assert dead["sent_bytes"] >= shown["sent_bytes"]
    assert metrics(lab.a, "app").total("rdmad_adopted_failures_total", cause="link_down",
                                       outcome="fatal", **labels) == 1


@pytest.mark.long
def test_matched_qp_shows_its_frozen_peer_and_its_healed_failure(lab, daemons):
    pair = Pair(lab, PINGPONG)
    pair.await_match(daemons)
    pair.server.signal(signal.SIGSTOP)
    assert await_one(daemons.a, pair.client.pid, state="blocked")["obstacle"]["remote"]
    pair.server.signal(signal.SIGCONT)
    before = await_one(daemons.a, pair.client.pid, state="ready")["sent_bytes"]
    cut = lab.b.drop_all("eth0")
    daemons.a.events.expect("connection.up", since=cut.started, device="rxe1")
    daemons.a.events.expect("connection.up", 20, cut.end(), device="rxe0")
    shown = daemons.a.connection()
    assert shown["sent_bytes"] > before and not shown["last_failure"]["planned"]
    assert shown["last_error"]["reason"] == "moved_back"
    assert metrics(lab.a).total("rdmad_adopted_failures_total", peer="host-b",
                                outcome="healed") == 1


@pytest.mark.long
def test_restarts_of_a_peers_daemon_are_no_outages_but_a_flapping_cable_is(lab, daemons):
    start_traffic(lab.a, lab.b)
    for stop in [signal.SIGTERM, signal.SIGKILL] * 3:
        began = daemons.b.process.signal(stop)
        daemons.b.process.wait()
        daemons.b.start()
        daemons.a.events.expect("path.up", since=began, device="rxe0")
    upgraded = metrics(lab.a)
    assert upgraded.total("rdmad_events_total", type="path.down") >= 6
    assert upgraded.total("rdmad_path_outages_total") == 0
    for _ in range(4):
        fault = lab.b.drop_rdma("eth0")
        daemons.a.events.expect("path.down", since=fault.started, device="rxe0")
        daemons.a.events.expect("path.up", since=fault.end(), device="rxe0")
    assert metrics(lab.a).total("rdmad_path_outages_total", device="rxe0") == 4
