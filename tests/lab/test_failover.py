"""Connections that change devices: by a fault, back again, by a drain, and when one is removed."""

import json

import pytest

from harness import now, wait_until
from support import PORT, rdmactl, start_traffic
from support.checker import Checkers


def arrival(daemon, device, since, timeout=10):
    return daemon.events.expect("connection.up", timeout, since, device=device).at


def await_standby(daemon):
    daemon.events.expect("path.up", device="rxe1")


def test_silent_cable_stalls_under_a_second_and_a_flap_is_held_down(lab, daemons, figure):
    checkers = Checkers(lab, 1, "no-atomics")  # An open atomic keeps its QP until that fails.
    await_standby(daemons.a)
    for hold_down in 2, 4:
        cut = lab.b.drop_all("eth0")
        arrival(daemons.a, "rxe1", cut.started)
        checkers.flow()
        stall = checkers.longest_stall(cut.started)
        assert 0 < stall < 1 and cut.packets() > 0

        returned = daemons.a.events.expect("path.up", since=cut.end(), device="rxe0").at
        waited = arrival(daemons.a, "rxe0", returned) - returned
        assert hold_down - 0.1 < waited < hold_down + 2
        assert daemons.a.connection()["last_error"]["reason"] == "moved_back"
        figure(f"stalled for {stall:.2f} s, moved back {waited:.1f} s after the path returned")
        checkers.flow()
    checkers.finish()


def test_drain_moves_what_it_can_and_names_the_rest(lab, daemons):
    checkers = Checkers(lab, 2, port=PORT + 1)
    raw, _ = start_traffic(lab.a, lab.b)
    assert "only root" in rdmactl(lab.b, "drain", "rxe0", status=1).err
    assert "no device rxe9" in rdmactl(lab.b, "drain", "rxe9", status=1, user="root").err

    told = rdmactl(lab.b, "drain", "rxe0", status=1, user="root").out.splitlines()
    assert len(told) == 2 and told[1].split()[:2] == [raw.first["id"][:8], "lab-traffic"]
    devices = {(shown["mode"], shown["device"]) for shown in daemons.a.connections()}
    assert devices == {("managed", "rxe1"), ("raw", "rxe0")}
    daemons.b.events.expect("device.drained", device="rxe0")
    raw.assert_undisturbed()

    raw.process.kill_group()
    daemons.b.kill()
    daemons.b.start()
    assert "drained" in rdmactl(lab.b, "devices").out
    wait_until(lambda: not daemons.b.ask("drain", "rxe0")["remaining"], 5, "the raw one to go")
    began = now()
    assert "back in use" in rdmactl(lab.b, "drain", "--undo", "rxe0", user="root").out
    wait_until(lambda: len(daemons.a.events.all("connection.up", began, device="rxe0")) == 2, 10,
               "both to move back")
    checkers.flow()
    assert not any(totals["results_lost"] for totals in checkers.finish())


def test_drain_with_nowhere_to_go_says_so(lab, daemons):
    lab.a.set_link("eth1", False)
    checkers = Checkers(lab)
    result = rdmactl(lab.a, "drain", "rxe0", "--json", status=1, user="root")
    assert [left["hindrance"] for left in json.loads(result.out)["remaining"]] == ["no_path"]
    checkers.flow()
    assert checkers.recoveries() == 0


def test_second_drain_does_not_bring_it_back_to_the_first_device(lab, daemons):
    checkers = Checkers(lab)
    began = now()
    rdmactl(lab.a, "drain", "rxe0", user="root")
    arrival(daemons.a, "rxe1", began)
    result = rdmactl(lab.a, "drain", "rxe1", "--json", status=1, user="root")
    assert [left["hindrance"] for left in json.loads(result.out)["remaining"]] == ["no_path"]
    began = now()
    daemons.a.ask("reconnect", "--all")
    assert daemons.a.events.expect("connection.up", since=began)["device"] == "rxe1"
    checkers.flow()


def test_raw_connection_that_opts_in_moves_and_is_told_of_its_new_pd(lab, daemons):
    client, _ = start_traffic(lab.a, lab.b, "--move")
    await_standby(daemons.a)
    cut = lab.a.drop_all("eth0")
    arrival(daemons.a, "rxe1", cut.started)
    client.expect("up", generation=2, new_pd=1)
    client.heals(cut.started, timeout=5)
    arrival(daemons.a, "rxe0", cut.end())


def listed(host):
    return host.listdir("/sys/class/infiniband")


def remove(host, device):
    host.remove_device(device)
    wait_until(lambda: device not in listed(host), 10, f"the removal of {device} to complete")


@pytest.mark.parametrize("side", ["a", "b"])
def test_devices_are_let_go_and_taken_up_again(lab, daemons, side, figure):
    host, daemon = getattr(lab, side), getattr(daemons, side)
    checkers = Checkers(lab)
    lab.b.spawn(["rdmac-echo", "--listen", PORT + 1], "app").expect("listening")
    echo = lab.a.spawn(["rdmac-echo", lab.b.ip, PORT + 1, 3600], "app")
    echo.expect("generation 1")

    began = now()
    remove(host, "rxe0")
    figure(f"removal took {now() - began:.1f} s")
    arrival(daemon, "rxe1", began)
    checkers.flow()
    remove(host, "rxe1")
    assert not listed(host) and daemon.process.running

    returned = host.add_device("rxe0", "eth0")
    checkers.flow()
    echo.expect("generation 2: the connection is ready", since=returned)
    checkers.finish()
