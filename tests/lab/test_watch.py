"""The standing watch, with no application running. tests/sim/test_watch.c has more cases."""

import pytest

from harness import now, wait_until
from support import Daemon, connect_shells, rdmactl, start_daemons
from support.metrics import Metrics

FILE = "/etc/rdmad/rdmad.conf"
RAILS = 4


def watched(daemon, name):
    return next(host for host in daemon.ask("peers")["watched"] if host["host"] == name)


def wait_for_paths(daemon, name, up, down=0):
    wait_until(lambda: (host := watched(daemon, name))["state"] == "up"
               and (host["paths_up"], host["paths_down"]) == (up, down), 20,
               f"{up} paths to {name} to be up, and {down} down")


def metrics(host):
    return Metrics(rdmactl(host, "metrics").out)


def start_watching(lab):
    for host in lab.hosts:
        host.write(FILE, "[watch]\nhosts = host-a, host-b\n")
    daemons = start_daemons(lab)
    wait_for_paths(daemons.a, "host-b", RAILS)
    wait_for_paths(daemons.b, "host-a", RAILS)
    return daemons


def test_a_fault_between_jobs_has_events_a_cause_and_metrics(lab, figure):
    daemons = start_watching(lab)
    assert watched(daemons.a, "host-a")["state"] == "self"
    fault = lab.b.drop_rdma("eth1")
    down = daemons.a.events.expect("path.down", since=fault.started, device="rxe1")
    rdmactl(lab.a, "reload", user="root")
    cause = daemons.a.events.expect("path.cause", 30, fault.started, device="rxe1",
                                    error=lambda error: error["cause"] == "rdma_filtered")
    assert fault.packets() > 0
    shown = metrics(lab.a)
    assert shown.total("rdmad_watched_paths_down", host="host-b") == 2
    assert shown.total("rdmad_watched_host_up") == 1
    assert shown.total("rdmad_path_up", device="rxe1") == 0
    assert shown.total("rdmad_connections") == 0
    rdmactl(lab.a, "health")
    fault.end()
    wait_for_paths(daemons.a, "host-b", RAILS)
    assert not daemons.a.events.all("path.down", fault.started, device="rxe0")
    figure(f"down after {down.at - fault.started:.1f} s, "
           f"and the cause after {cause.at - fault.started:.1f} s")


@pytest.mark.long
def test_a_failover_gets_its_cause_before_the_other_watched_paths(lab, figure):
    daemons = start_watching(lab)
    connect_shells(lab.a, lab.b, move=1)
    fault = lab.b.drop_rdma("eth0")
    moved = daemons.a.events.expect("connection.up", since=fault.started, device="rxe1")
    first = daemons.a.events.expect("path.cause", 30, fault.started)
    assert first["remote_address"] == lab.b.ip and fault.packets() > 0
    assert daemons.a.connection()["last_error"]["cause"] == "rdma_filtered"
    figure(f"the cause came {first.at - moved.at:.1f} s after the failover")


@pytest.mark.long
def test_hosts_come_and_go_with_their_daemons_and_with_reloads(lab):
    lab.a.write(FILE, "[watch]\nhosts = @/etc/rdmad/hosts\n")
    daemon = Daemon(lab.a)
    daemon.process.expect("cannot read /etc/rdmad/hosts", errors=True)
    lab.a.write("/etc/rdmad/hosts", "203.0.113.[1-2]\r\n")
    assert "[watch] hosts" in rdmactl(lab.a, "reload", user="root").out
    daemon.events.expect("watch.down", 15, host=lab.b.mgmt,
                         error=lambda error: error["reason"] == "no_daemon")
    assert f"The watched host {lab.b.mgmt} is down: " in rdmactl(lab.a, "peers", status=1).out
    assert metrics(lab.a).total("rdmad_watched_host_up") == 0
    assert watched(daemon, lab.a.mgmt)["state"] == "self"

    peer = Daemon(lab.b)
    daemon.events.expect("watch.up", 30, host=lab.b.mgmt)
    wait_for_paths(daemon, lab.b.mgmt, RAILS)
    peer.kill()
    began = now()
    peer.start()
    daemon.events.expect("peer.restarted", 20, began)
    wait_for_paths(daemon, lab.b.mgmt, RAILS)

    lab.a.write("/etc/rdmad/hosts", "gpu[2-1]\n")
    assert "on line 1 of /etc/rdmad/hosts" in rdmactl(lab.a, "reload", user="root", status=1).err
    wait_for_paths(daemon, lab.b.mgmt, RAILS)
    lab.a.write(FILE, "")
    rdmactl(lab.a, "reload", user="root")
    wait_until(lambda: not any(shown["paths"] for shown in peer.ask("peers")["peers"]), 10,
               "the paths to be retired")
    assert not peer.events.all("path.down")


@pytest.mark.long
def test_a_small_mtu_and_a_dead_link_show_between_jobs(lab):
    daemons = start_watching(lab)
    fault = lab.b.drop_large(800, "eth0")
    daemons.a.events.expect("path.mtu", 30, fault.started, device="rxe0", mtu=512)
    assert fault.packets() > 0
    fault.end()
    lab.b.set_link("eth1", False)
    wait_for_paths(daemons.a, "host-b", 2, 2)
    wait_for_paths(daemons.b, "host-a", 2, 2)
    lab.b.set_link("eth1", True)
    wait_for_paths(daemons.a, "host-b", RAILS)


@pytest.mark.long
def test_watched_paths_keep_to_the_budget(lab, figure):
    budget = 4
    daemons = start_watching(lab)
    for host in lab.hosts:
        host.write(FILE, f"[watch]\nhosts = host-a, host-b\n[heartbeat]\nbudget = {budget}\n")
        rdmactl(host, "reload", user="root")
    # The opcode of a WRITE that fits in one packet.
    writes = lab.b.count("udp dport 4791 @th,64,8 10")
    wait_until(lambda: writes.packets() >= 10 * budget, 30, "ten seconds of heartbeats")
    packets, seconds = writes.packets(), now() - writes.started
    assert packets <= budget * seconds + 2 * RAILS
    assert not daemons.a.events.all("path.down", writes.started)
    figure(f"{packets} heartbeats in {seconds:.1f} s, with a budget of {budget} a second")
