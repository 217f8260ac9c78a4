"""rdmactl doctor --hosts in a lab of four guests, whose rails are joined by switches."""

from pathlib import Path
from typing import Callable, Iterator

import pytest

import harness
from conftest import KERNEL, check_alive
from harness import Host, Lab
from support import Daemon, rdmactl
from support.doctor import ClusterOutput, doctor_hosts, order

ALL = "host-a,host-b,host-c,host-d"

Inject = Callable[[Host, str], harness.Fault | None]


def set_mtu(host: Host, interface: str) -> None:
    host.set_mtu(interface, 9000)


def set_down(host: Host, interface: str) -> None:
    host.set_link(interface, False)


FAULTS: dict[str, tuple[Inject, str, str]] = {
    "filtered": (lambda host, interface: host.drop_rdma(interface), "rdma_filtered", "failed"),
    "mtu": (set_mtu, "mtu_mismatch", "failed"),
    "lossy": (lambda host, interface: host.drop_some(2, interface), "packet_loss", "lossy"),
    "down": (set_down, "link_down", "down"),
}


@pytest.fixture(scope="module")
def booted_lab(build_dir: Path) -> Iterator[Lab]:
    with Lab(build_dir, KERNEL, guests=4) as lab:
        yield lab


@pytest.fixture
def four(lab: Lab) -> Iterator[list[Host]]:
    daemons = [Daemon(host, wait=False) for host in lab.hosts]
    for daemon in daemons:
        daemon.process.expect("is ready", errors=True)
    yield lab.hosts
    check_alive(daemons)


def assert_dropped(*faults: harness.Fault | None) -> None:
    assert all(fault.packets() for fault in faults if fault)


def assert_others_ok(output: ClusterOutput, *bad: tuple[str, str]) -> None:
    assert {port for port, result in output.results.items() if result != "ok"} == set(bad)


@pytest.mark.long
def test_four_healthy_hosts_give_nothing(four, figure):
    output = doctor_hosts(four[0], ALL)
    assert output["findings"] == [] and output["rails"] == ["rxe0/1", "rxe1/1"]
    assert list(output.results.values()) == ["ok"] * 8
    for host in output["hosts"]:
        assert len(set(host["partners"])) >= 2
        assert all(port["bytes_per_s"] for port in host["ports"])
    figure(f"{output['rounds']} rounds in {output.seconds:.1f} s")


@pytest.mark.long
@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize("kind", FAULTS)
def test_one_bad_port_is_named_first_and_alone(four, figure, kind, place):
    """The bad host takes each place in the list, and the first place is the one that asks."""
    inject, cause, result = FAULTS[kind]
    bad, rail = four[place], place % 2
    fault = inject(bad, f"eth{rail}")
    output = doctor_hosts(four[0], ALL)
    assert_dropped(fault)
    assert output.named == [(bad.name, f"rxe{rail}", cause)]
    assert output["faulty"] == [bad.name] and output.results[bad.name, f"rxe{rail}"] == result
    assert_others_ok(output, (bad.name, f"rxe{rail}"))
    figure(f"{output['rounds']} rounds in {output.seconds:.1f} s")


@pytest.mark.parametrize("first, second", [
    (("mtu", 1, 0), ("down", 3, 1)),
    *(pytest.param(*faults, marks=pytest.mark.long) for faults in [
        (("filtered", 0, 0), ("filtered", 1, 0)),  # Every pair of the ring fails on that rail.
        (("filtered", 1, 1), ("lossy", 3, 1)),
        (("mtu", 0, 0), ("mtu", 2, 0)),  # These two agree with each other.
    ])], ids=lambda fault: "-".join(map(str, fault)))
def test_two_bad_ports_give_both(four, figure, first, second):
    both = first, second
    faults = [FAULTS[kind][0](four[place], f"eth{rail}") for kind, place, rail in both]
    wanted = [(four[place].name, f"rxe{rail}", FAULTS[kind][1]) for kind, place, rail in both]
    output = doctor_hosts(four[2], ALL)
    assert_dropped(*faults)
    assert sorted(output.named) == wanted
    assert_others_ok(output, *(named[:2] for named in wanted))
    figure(f"{output['rounds']} rounds in {output.seconds:.1f} s")


@pytest.mark.long
def test_an_odd_gid_index_class_and_mtu_are_named_and_the_commands_mend_them(lab, four):
    a, b, c, d = four
    b.run(f"ip address delete {b.ip}/24 dev eth0 && ip address add 2001:db8:9::2/64 dev eth0 && "
          f"ip address add {b.ip}/24 dev eth0")
    assert b.gid_index("rxe0", b.ip) != a.gid_index("rxe0", a.ip)
    c.run("mountpoint -q /sys/kernel/config || mount -t configfs none /sys/kernel/config; "
          "mkdir /sys/kernel/config/rdma_cm/rxe1 && "
          "echo 106 > /sys/kernel/config/rdma_cm/rxe1/ports/1/default_roce_tos")
    d.set_mtu("eth1", 1000)
    output = doctor_hosts(a, ALL)
    assert output.named == [("host-d", "rxe1", "mtu_mismatch"),
                            ("host-c", "rxe1", "traffic_class_mismatch"),
                            ("host-b", "rxe0", "wrong_gid")]
    del output.faults[2]
    output.apply_fixes(lab)
    assert doctor_hosts(a, ALL).named == [("host-b", "rxe0", "wrong_gid")]


@pytest.mark.long
def test_a_port_with_little_bandwidth_is_named(four):
    four[1].run("tc qdisc add dev eth1 root tbf rate 8mbit burst 16k limit 4m")
    output = doctor_hosts(four[0], ALL)
    assert output.named == [("host-b", "rxe1", "slow_port")]
    assert "bandwidth" in output.faults[0]["evidence"]


@pytest.mark.long
def test_the_text_shows_progress_one_finding_and_a_grid(four):
    a, _, c, _ = four
    fault = c.drop_rdma("eth1")
    result = a.run(["rdmactl", "doctor", "--hosts", "203.0.113.[1-4]"], check=False, timeout=90)
    print(result.err, result.out)
    assert_dropped(fault)
    assert result.status == 1 and "Round 2: examining 2 pairs" in result.err
    assert result.out.startswith("error: rdma_filtered on 203.0.113.3\n")
    assert result.out.count("Seen:") == 1
    assert [line.split() for line in result.out.splitlines()[-5:]] == [
        ["HOSTS", "COUNT", "RESULT", "rxe0/1", "rxe1/1"],
        ["203.0.113.3", "1", "faulty", "ok", "failed"],
        ["203.0.113.[1-2,4]", "3", "ok", "ok", "ok"], [], ["Faulty:", "203.0.113.3"]]


@pytest.mark.long
@pytest.mark.parametrize("restricted, excluded, words", [
    ("c", "d", "its [access] allow excludes the host to examine"),
    ("d", "a", "does not allow the host that ordered the examination"),
], ids=["the examiner", "the examined host"])
def test_each_host_of_an_order_applies_its_own_allow(lab, four, restricted, excluded, words):
    """The order goes straight to the control socket, because rdmactl would not ask this much."""
    hosts = dict(zip("abcd", four))
    allowed = [host.mgmt for name, host in hosts.items() if name != excluded]
    hosts[restricted].write("/etc/rdmad/rdmad.conf", f"[access]\nallow = {' '.join(allowed)}\n")
    assert order(lab.a, hosts["c"].mgmt, hosts["d"].mgmt)["report"]["contact"] == "made"
    rdmactl(hosts[restricted], "reload", user="root")
    calls = hosts["d"].count(f"ip saddr {hosts['c'].mgmt}")
    reply = order(lab.a, hosts["c"].mgmt, hosts["d"].mgmt)
    outcome = reply["report"] or reply
    assert outcome["contact"] == "refused" and words in outcome["problem"]
    assert not outcome.get("peer")
    assert bool(calls.packets()) == (restricted == "d")
