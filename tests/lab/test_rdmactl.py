"""rdmactl's commands, as text and as JSON, and their exit statuses."""

import json
import re

import pytest

from harness import wait_until
from support import PORT, Shell, cell, rdmactl, start_traffic

pytestmark = pytest.mark.usefixtures("shared_daemons")

CONNECTION_KEYS = {"id", "state", "mode", "generation", "peer", "device", "mtu", "pid", "qpn",
                   "sq_psn", "last_error"}


def test_reports_on_a_working_connection(lab, daemons):
    client, _ = start_traffic(lab.a, lab.b)
    id = client.first["id"]
    shown = daemons.a.connection()
    assert shown.keys() >= CONNECTION_KEYS
    assert [shown[key] for key in ("id", "state", "mode", "generation", "peer", "device", "mtu",
                                   "pid", "qpn", "last_error")] == [
        id, "ready", "raw", 1, lab.b.ip, "rxe0", 1024, client.process.pid, client.first["qpn"],
        None]
    status = rdmactl(lab.a, "status").out
    assert [cell(status, heading, id[:8]) for heading in ("STATE", "DEVICE", "PROCESS")] == [
        "ready", "rxe0", f"lab-traffic[{client.process.pid}]"]
    assert re.search(rf"LISTENING.*\n +{PORT} ", rdmactl(lab.b, "status").out)

    assert re.match(rf"{id} +ready", rdmactl(lab.a, "show", id[:6]).out)
    assert daemons.b.ask("show", id)["connections"][0]["role"] == "acceptor"
    assert "no connection" in rdmactl(lab.a, "show", "zz", status=1).err

    assert cell(rdmactl(lab.a, "devices").out, "INTERFACE", lab.a.ip2) == "eth1"
    rails = {rail["address"]: (port["name"], rail["gid_index"])
             for port in daemons.a.ask("devices")["devices"] for rail in port["rails"]}
    assert rails[lab.a.ip6] == ("rxe0", lab.a.gid_index("rxe0", lab.a.ip6))

    wait_until(lambda: lab.a.run(["rdmactl", "peers"], check=False).status == 0, 5, "every path")
    assert cell(rdmactl(lab.a, "peers").out, "STATE", lab.b.ip) == "up"
    peer, = (peer for peer in daemons.a.ask("peers")["peers"] if not peer["self"])
    assert peer["name"] == "host-b" and sum(path["connections"] for path in peer["paths"]) == 1


def test_reports_on_a_broken_connection_exit_with_one(lab, daemons):
    client, _ = start_traffic(lab.a, lab.b)
    id = client.first["id"]
    fault = lab.b.drop_rdma("eth0")
    daemons.a.events.expect("connection.down")
    status = rdmactl(lab.a, "status", status=1).out
    assert cell(status, "STATE", id[:8]) == "recovering" and "RETRY_EXC" in status
    assert "status 12" in rdmactl(lab.a, "show", id, status=1).out
    assert cell(rdmactl(lab.a, "peers", status=1).out, "STATE", lab.b.ip) == "down"
    assert "not ready" in rdmactl(lab.a, "reconnect", id, status=1).out
    shown, = json.loads(rdmactl(lab.a, "status", "--json", status=1).out)["connections"]
    assert shown["last_error"].keys() >= {"status", "name", "vendor_err", "cause"}
    assert fault.packets() > 0


def test_reconnect_from_either_end_makes_a_new_generation(lab, daemons):
    client, _ = start_traffic(lab.a, lab.b)
    for generation, host in enumerate(lab.hosts, 2):
        assert "is reconnecting" in rdmactl(host, "reconnect", client.first["id"][:8]).out
        client.expect("traffic", generation=generation)
    assert [(event["reason"], event["remote"]) for event in client.all("down")] == [
        ("requested", 0), ("requested", 1)]


def test_ping_times_each_path_in_both_sizes_and_directions(lab, daemons):
    rounds = rdmactl(lab.a, "ping", "host-b", "-c", 2, "--json").out.splitlines()
    assert len(rounds) == 2
    for paths in (json.loads(line)["paths"] for line in rounds):
        assert {path["device"] for path in paths} == {"rxe0", "rxe1"}
        assert all(path[way][size] > 0 and path["large_bytes"] > path["mtu"] for path in paths
                   for way in ("out", "back") for size in ("small_us", "large_us"))
    assert cell(rdmactl(lab.a, "ping", lab.b.ip).out, "RESULT", lab.b.ip) == "ok"


def test_ping_says_why_it_failed(lab, daemons):
    assert "name is not known" in rdmactl(lab.a, "ping", "nowhere.invalid", status=1).err
    fault = lab.b.drop_rdma("eth1")
    daemons.a.ask("ping", lab.b.ip, "-W", 3)  # Until a path that was up has noticed.
    result = rdmactl(lab.a, "ping", "host-b", "-W", 3, status=1)
    assert [cell(result.out, "RESULT", device) for device in ("rxe0", "rxe1")] == ["ok", "failed"]
    assert "UDP port 4791" in result.err and fault.packets() > 0


def test_colour_only_on_a_terminal_and_not_with_no_color(lab, daemons):
    start_traffic(lab.a, lab.b)

    def on_terminal(command):
        return lab.a.run(["script", "-qec", f"TERM=xterm {command}", "/dev/null"], "app").out

    assert "\033[32mready" in on_terminal("rdmactl status")
    for plain in (on_terminal("NO_COLOR=1 rdmactl status"), on_terminal("rdmactl status --json"),
                  rdmactl(lab.a, "status").out):
        assert "ready" in plain and "\033" not in plain


def test_users_see_and_change_only_their_own(lab, daemons):
    watcher = lab.a.spawn(["rdmactl", "events", "--json"], user="app")
    watcher.expect("subscribed")
    server, roots = Shell(lab.a, user="root"), Shell(lab.a, user="root")
    server.do("listen", PORT)
    roots.connect(server)
    secret = roots.do("info")["id"]
    own = start_traffic(lab.a, lab.b)[0].first["id"]

    status = daemons.a.ask("status", user="app")
    assert [c["id"] for c in status["connections"]] == [own] and not status["listeners"]
    assert {c["id"] for c in daemons.a.connections()} == {own, secret}
    for command in "show", "reconnect":
        assert "no connection of yours" in rdmactl(lab.a, command, secret, status=1).err
    assert daemons.a.ask("reconnect", "--all", user="app")["reconnecting"] == [own]
    assert roots.acquire()["generation"] == 1
    watcher.expect(f"connection.down.*{own}")
    assert not any(secret[:8] in line.text for line in watcher.lines)
