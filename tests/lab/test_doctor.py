"""rdmactl doctor names each fault first, and the command that it prints clears the fault."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import harness

ARP_SETTINGS = [f"/proc/sys/net/ipv4/conf/all/{name}" for name in ("arp_ignore", "arp_announce")]


def faults(verdict):
    """The errors and warnings. Info depends on earlier tests, whose resets flap the links."""
    found = [finding for finding in verdict["findings"] if finding["severity"] != "info"]
    assert found == verdict["findings"][:len(found)]
    assert verdict["fine"] == (not found)
    return found


def causes(verdict):
    return [finding["cause"] for finding in faults(verdict)]


def doctor(host, *arguments, user=None):
    result = host.run(["rdmactl", "doctor", "--json", *arguments], user=user, check=False)
    assert result.status in (0, 1), result.err
    verdict = json.loads(result.out)
    assert result.status == (1 if faults(verdict) else 0)
    return verdict


def compare(lab):
    with ThreadPoolExecutor() as pool:
        reports = pool.map(lambda host: host.run(["rdmactl", "doctor", "--save", "-"]), lab.hosts)
        for name, report in zip("ab", list(reports)):
            lab.a.write(f"/tmp/{name}.json", report.out)
    return doctor(lab.a, "--compare", "/tmp/a.json", "/tmp/b.json")


def apply_fix(lab, finding):
    assert finding["fix_is_command"], finding
    {host.name: host for host in lab.hosts}[finding["host"]].run(finding["fix"])


def cure(lab, verdict, cause):
    assert causes(verdict)[:1] == [cause], verdict["findings"]
    apply_fix(lab, verdict["findings"][0])


@pytest.fixture
def arp_settings(lab):
    before = [(path, lab.b.read(path)) for path in ARP_SETTINGS]
    yield
    for path, value in before:
        lab.b.write(path, value)


def test_a_healthy_pair_gives_settings_that_work(lab):
    verdict = compare(lab)
    assert {finding["cause"] for finding in verdict["findings"]} <= {"link_flapping"}
    assert faults(verdict) == []
    assert [[end["address"] for end in path["ends"]] for path in verdict["paths"]] == [
        [lab.a.ip, lab.b.ip], [lab.a.ip2, lab.b.ip2]]
    ours, theirs = verdict["paths"][0]["ends"]
    assert ours["perftest"] == f"-d rxe0 -i 1 -x {lab.a.gid_index('rxe0', lab.a.ip)} -m 1024"

    load = "exec stdbuf -oL ib_write_bw -F -s 16384 -t 4 -D 60"
    lab.b.spawn(f"{load} {theirs['perftest']}").expect("Waiting for client")
    harness.wait_until(lambda: ":4853 " in lab.b.read("/proc/net/tcp") + lab.b.read(
        "/proc/net/tcp6"), 10, "perftest to listen")
    lab.a.spawn(f"{load} {ours['perftest']} {lab.b.mgmt}")

    def received():
        return int(lab.b.read("/sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_pkts"))

    harness.wait_until(lambda: received() > 200, 10, "traffic")
    before = received()
    assert faults(doctor(lab.b, user="app")) == []
    assert received() > before


def test_no_device(lab):
    for device in ("rxe0", "rxe1"):
        lab.a.remove_device(device)
    cure(lab, doctor(lab.a), "no_device")
    assert faults(doctor(lab.a)) == []


def test_no_gid(lab):
    lab.a.run("ip address flush dev eth0 scope global")
    verdict = doctor(lab.a)
    assert causes(verdict) == ["no_gid"]
    assert "rxe0/1 (eth0)" in verdict["findings"][0]["evidence"]
    assert not verdict["findings"][0]["fix_is_command"]  # Only the user knows the address.
    lab.a.add_address("eth0", f"{lab.a.ip}/24")
    assert faults(doctor(lab.a)) == []


def test_link_down_and_the_stuck_cm_that_follows(lab):
    lab.a.set_link("eth0", False)
    cure(lab, doctor(lab.a), "link_down")
    harness.wait_until(lambda: "ACTIVE" in lab.a.read("/sys/class/infiniband/rxe0/ports/1/state"),
                       5, "the port to be active")
    stuck = "state ERR" in lab.a.run("rdma resource show qp link rxe0/1").out
    assert stuck == (lab.kernel == "6.12")
    if stuck:
        cure(lab, doctor(lab.a, user="app"), "cm_stuck")
    assert faults(doctor(lab.a)) == []


def test_memlock(lab):
    shell = lab.a.spawn("ulimit -l 64; while read _; do rdmactl doctor --json > /tmp/verdict; "
                        "echo done; done", user="app")

    def ask():
        shell.expect("done", since=shell.send(""))
        return json.loads(lab.a.read("/tmp/verdict"))

    cure(lab, ask(), "memlock")
    assert "memlock" not in [finding["cause"] for finding in ask()["findings"]]


def test_arp_flux(lab, arp_settings):
    lab.b.add_address("eth1", "192.0.2.12/24")
    assert causes(doctor(lab.b)) == ["arp_flux"]
    # Any packet makes host-a ask, and eth0 answers for the address of eth1.
    lab.a.run(["busybox", "ping", "-c", "1", "-W", "2", "192.0.2.12"])
    verdict = compare(lab)
    assert verdict["findings"][0]["severity"] == "error"
    cure(lab, verdict, "arp_flux")
    cure(lab, compare(lab), "arp_flux")  # The entry that host-a has already learnt.
    assert faults(compare(lab)) == []


@pytest.mark.parametrize("cause, command", [
    ("mtu_mismatch", "ip link set eth0 mtu 4200"),
    ("stale_neighbour", "ip neighbour replace 192.0.2.1 dev eth0 lladdr 02:00:00:00:00:99"),
    ("wrong_device", "ip route add 192.0.2.1 via 203.0.113.1 table 7 && "
                     "ip rule add from 192.0.2.2 table 7"),
])
def test_a_fault_between_the_hosts(lab, cause, command):
    try:
        lab.b.run(command)
        verdict = compare(lab)
        assert causes(verdict) == [cause]
        assert verdict["paths"] == []
        cure(lab, verdict, cause)
        assert faults(compare(lab)) == []
    finally:
        if "ip rule" in command:
            lab.b.run("ip rule del table 7; ip route flush table 7")


def test_two_faults_give_both(lab):
    lab.a.set_mtu("eth1", 9000)
    lab.b.run(["ip", "route", "add", lab.a.ip6, "dev", "eth1", "metric", "5"])
    verdict = compare(lab)
    assert sorted(causes(verdict)) == ["mtu_mismatch", "wrong_device"]
    for finding in faults(verdict):
        apply_fix(lab, finding)
    assert faults(compare(lab)) == []
