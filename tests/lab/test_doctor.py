"""Injects each fault, and checks that rdmactl doctor HOST names it and that its fix clears it."""

import re

import pytest

import harness
from support import start_traffic
from support.doctor import DoctorOutput, doctor

ARP_SETTINGS = [f"/proc/sys/net/ipv4/conf/all/{name}" for name in ("arp_ignore", "arp_announce")]


def doctor_a_to_b(lab):
    """Runs doctor from host-a to host-b over the management network, which no fault touches."""
    output = doctor(lab.a, "host-b")
    assert output["contact"] == "made", output["findings"]
    return output


def fix_and_recheck(lab, output):
    output.apply_fixes(lab)
    doctor_a_to_b(lab).expect()


@pytest.fixture
def arp_settings(lab):
    before = [(host, path, host.read(path)) for host in lab.hosts for path in ARP_SETTINGS]
    yield
    for host, path, value in before:
        host.write(path, value)


def test_a_healthy_pair_has_no_fault_idle_and_under_load(lab, daemons, figure):
    before = [host.resources() for host in lab.hosts]
    idle = doctor_a_to_b(lab).expect()
    assert "wrong_device" not in [finding["cause"] for finding in idle["findings"]]
    assert len(idle["probes"]) == 8  # Two rails, two families, two directions.
    for probe in idle["probes"]:
        assert probe["result"] == "ok"
        assert probe["direct"]["arrived_bytes"] == probe["cm"]["arrived_bytes"] == 16384
    assert idle.probe(lab.b.ip2, lab.a.ip2)["transfer"]["bytes_per_s"] > 0
    harness.wait_until(lambda: [host.resources() for host in lab.hosts] == before, 2,
                       "the probes' resources to be freed")
    ours, theirs = idle["paths"][0]["ends"]
    assert ours["perftest"] == f"-d rxe0 -i 1 -x {lab.a.gid_index('rxe0', lab.a.ip)} -m 1024"

    client, _ = start_traffic(lab.a, lab.b)
    load = "exec stdbuf -oL ib_send_bw -e -F -s 16384 -t 4 -n 1000000"
    lab.b.spawn(f"{load} {theirs['perftest']}").expect("Waiting for client")
    harness.wait_until(lambda: ":4853 " in lab.b.read("/proc/net/tcp") + lab.b.read(
        "/proc/net/tcp6"), 10, "perftest to listen")
    perftest = lab.a.spawn(f"{load} {ours['perftest']} {lab.b.mgmt}")
    perftest.expect("#bytes", timeout=15)
    loaded = doctor_a_to_b(lab).expect()
    assert perftest.running
    client.assert_undisturbed()
    figure(f"doctor HOST took {idle.seconds:.1f} s idle, {loaded.seconds:.1f} s under load")


@pytest.mark.parametrize("dropping, words", [("b", "from host-a to host-b"),
                                             ("ab", "in both directions")])
def test_rdma_filtered(lab, daemons, figure, dropping, words):
    drops = [getattr(lab, name).drop_rdma("eth0") for name in dropping]
    output = doctor_a_to_b(lab).expect("rdma_filtered")
    assert all(drop.packets() for drop in drops)
    assert words in output.faults[0]["evidence"]
    assert output.probe(lab.a.ip, lab.b.ip)["result"] == "failed"
    assert output.probe(lab.a.ip2, lab.b.ip2)["result"] == "ok"
    figure(f"{output.seconds:.1f} s")


def test_mtu_mismatch(lab, daemons):
    lab.b.set_mtu("eth0", 4200)
    output = doctor_a_to_b(lab).expect("mtu_mismatch")
    probe = output.probe(lab.b.ip, lab.a.ip)
    assert (probe["direct"]["mtu"], probe["cm"]["mtu"]) == (1024, 4096)
    assert probe["result"] != "ok"
    fix_and_recheck(lab, output)


def test_mtu_blackhole(lab, daemons):
    for host in lab.hosts:
        host.set_mtu("eth0", 4200)
    drop = lab.b.drop_large(1500, "eth0"), lab.a.drop_large(1500, "eth0")
    # Over the faulty rail itself, which the facts have to cross.
    output = doctor(lab.a, lab.b.ip).expect("mtu_blackhole", "mtu_blackhole")
    assert all(each.packets() for each in drop)
    assert "1024 bytes passes and one of 2048 does not" in output.faults[0]["evidence"]
    fix_and_recheck(lab, output)


def test_link_down_and_the_stuck_cm_that_follows(lab, daemons):
    lab.b.set_link("eth0", False)
    doctor_a_to_b(lab).expect("link_down").apply_fixes(lab)
    harness.wait_until(lambda: "ACTIVE" in lab.b.read("/sys/class/infiniband/rxe0/ports/1/state"),
                       5, "the port to be active")
    stuck = "state ERR" in lab.b.run("rdma resource show qp link rxe0/1").out
    assert stuck == (lab.kernel == "6.12")
    if stuck:
        output = doctor_a_to_b(lab).expect("cm_stuck")
        probe = output.probe(lab.a.ip, lab.b.ip)
        assert (probe["direct"]["outcome"], probe["cm"]["outcome"]) == ("passed", "cm_silent")
        output.apply_fixes(lab)
    doctor_a_to_b(lab).expect()


def test_arp_flux(lab, daemons, arp_settings):
    lab.b.add_address("eth1", "192.0.2.12/24")
    output = doctor_a_to_b(lab)
    assert set(output.causes) == {"arp_flux"} and output.faults[0]["severity"] == "error"
    assert output.probe(lab.a.ip, "192.0.2.12")["result"] == "failed"
    output.apply_fixes(lab)
    # The second address is on another rail, which host-a's first need not reach.
    assert doctor_a_to_b(lab).expect().probe(lab.a.ip, "192.0.2.12")["result"] == "separate"


def test_stale_neighbour(lab, daemons):
    lab.b.run(f"ip neighbour replace {lab.a.ip} dev eth0 lladdr 02:00:00:00:00:99")
    output = doctor_a_to_b(lab).expect("stale_neighbour")
    assert output.probe(lab.b.ip, lab.a.ip)["direct"]["arrived_bytes"] == 0
    fix_and_recheck(lab, output)


def test_wrong_device(lab, daemons):
    lab.b.run(["ip", "route", "add", lab.a.ip, "via", lab.a.mgmt])
    assert "dev eth2" in lab.b.run(["ip", "route", "get", lab.a.ip]).out
    fix_and_recheck(lab, doctor_a_to_b(lab).expect("wrong_device"))


def test_no_gid(lab, daemons):
    lab.b.run("ip address flush dev eth0 scope global")
    finding, = doctor_a_to_b(lab).expect("no_gid").faults
    assert finding["host"] == "host-b" and "rxe0/1 (eth0)" in finding["evidence"]
    assert not finding["fix_is_command"]  # Only the user knows the address.


def test_no_device(lab):
    for device in ("rxe0", "rxe1"):
        lab.b.remove_device(device)
    doctor(lab.b).expect("no_device")
    lab.b.spawn(["rdmad"]).expect("is ready", errors=True)
    output = doctor(lab.a, "host-b", user=None).expect("no_device")
    output.apply_fixes(lab)
    # It brings back one device, so the other cable is left with RDMA at one end only.
    output = doctor(lab.a, "host-b", user=None).expect("wrong_device")
    assert [probe["result"] for probe in output["probes"]] == ["ok"] * 4


def test_packet_loss(lab, daemons, figure):
    lab.a.run("tc qdisc add dev eth0 root netem loss 1% limit 10000")
    output = doctor_a_to_b(lab)
    assert int(re.search(r"dropped (\d+)", lab.a.run("tc -s qdisc show dev eth0").out)[1]) > 0
    finding, = output.expect("packet_loss").faults
    assert finding["host"] == "host-a"
    transfer = output.probe(lab.a.ip, lab.b.ip)["transfer"]
    assert transfer["sender_counters"]["rcvd_seq_err"] > 0
    assert transfer["receiver_counters"]["out_of_seq_request"] > 0
    slowdown = re.search(r"([\d.]+) times slower", finding["evidence"])
    assert slowdown, finding
    assert output.probe(lab.a.ip2, lab.b.ip2)["result"] == "ok"
    figure(f"at 1% loss, {slowdown[0]}, at {transfer['bytes_per_s'] / 1e6:.1f} MB/s")


def test_memlock(lab, daemons):
    shell = lab.a.spawn("ulimit -l 64; while read host; do rdmactl doctor --json $host > /tmp/v; "
                        "echo done; done", user="app")

    def ask(host):
        shell.expect("done", timeout=15, since=shell.send(host))
        return DoctorOutput(lab.a.read("/tmp/v"))

    ask("host-b").expect("memlock").apply_fixes(lab)
    assert "memlock" not in [finding["cause"] for finding in ask("")["findings"]]


def test_two_faults_on_one_rail_give_both(lab, daemons):
    lab.a.set_mtu("eth1", 9000)
    drop = lab.a.drop_rdma("eth1")
    output = doctor_a_to_b(lab).expect("rdma_filtered", "mtu_mismatch")
    assert "from host-b to host-a" in output.faults[0]["evidence"]
    assert drop.packets() > 0
