"""Doctor and the daemon on faults from public reports."""

import pytest

from support import PORT, Shell, layouts, miswiring, start_daemons
from support.doctor import ARP, DoctorOutput, doctor


@pytest.mark.parametrize("arp", [{}, pytest.param(ARP, marks=pytest.mark.long)],
                         ids=["default_arp", "strict_arp"])
def test_swapped_cables_between_subnets_are_one_finding(lab, sysctl, arp):
    sysctl(arp)
    miswiring.swap_cables(lab)
    start_daemons(lab)
    finding, = doctor(lab.a, "host-b").expect("wrong_device").faults
    assert finding["evidence"].startswith("cables are swapped: rxe0/1 (eth0) on host-a")
    assert "does reach rxe1/1 (eth0) on host-b" in finding["evidence"]


@pytest.mark.long
def test_a_connect_over_swapped_cables_says_what_its_cause_says(lab):
    miswiring.swap_cables(lab)
    start_daemons(lab)
    Shell(lab.b).do("listen", PORT)
    client = Shell(lab.a)
    client.set(timeout_ms=500)
    assert "address on this rail" in client.attempt("connect", "host-b", PORT)["message"]
    client.set(timeout_ms=10000)
    message = client.attempt("connect", "host-b", PORT)["message"]
    assert "cables are swapped" in message and message.endswith("[cause: wrong_device]")
    assert "TCP" not in message and "filter" not in message


@pytest.mark.long
def test_a_router_with_a_small_mtu_is_a_black_hole(lab):
    with layouts.speed(lab, "eth0", 10000), miswiring.router(lab, 1500):  # A veth's speed.
        start_daemons(lab)
        output = doctor(lab.a, "host-b").expect("mtu_blackhole", "mtu_blackhole")
        flush = None if lab.kernel == "6.1" else 5  # 6.1 repeats a packet that it cannot send.
        assert output.probe("10.1.0.1", "10.2.0.2")["direct"]["code"] == flush
        assert "1024 bytes passes and one of 2048 does not" in output.faults[0]["evidence"]
        output.apply_fixes(lab)
        doctor(lab.a, "host-b").expect()


def test_a_pods_eth0_is_not_the_hosts(lab):
    with miswiring.pod(lab.a) as enter:
        assert lab.a.run([*enter, "cat", "/sys/class/infiniband/rxe0/parent"]).out == "eth0\n"
        output = DoctorOutput(lab.a.run([*enter, "rdmactl", "doctor", "--json"], check=False).out)
    for finding in output.expect("no_gid", "no_gid").faults:
        assert "in this network namespace" in finding["evidence"]
        assert "eth0" not in finding["evidence"] + finding["fix"]


@pytest.mark.parametrize("joined, setting", [
    (True, {}),
    *(pytest.param(joined, {f"net/ipv4/conf/all/{name}": 1}, marks=pytest.mark.long)
      for joined, name in [(False, "rp_filter"), (True, "arp_filter")])])
def test_one_round_of_commands_mends_two_nics_in_a_subnet(lab, sysctl, joined, setting):
    sysctl(dict.fromkeys([*ARP, "net/ipv4/conf/eth1/rp_filter"], 0) | setting)
    miswiring.share_subnet(lab, joined)
    start_daemons(lab)
    output = doctor(lab.a, "host-b")
    assert set(output.causes) == {"arp_flux"}, output.faults
    output.apply_fixes(lab)
    assert len(doctor(lab.a, "host-b").expect()["paths"]) == 2


def test_a_fixed_gid_index_is_checked_at_both_hosts(lab):
    """One rail has another subnet's address at index 1 here, and the other has nothing there."""
    lab.a.run("ip address flush dev eth0 scope global; ip address add 10.9.0.1/24 dev eth0; "
              f"ip address add {lab.a.ip}/24 dev eth0")
    lab.b.run("ip address flush dev eth1 scope global; ip address add 10.8.0.2/24 dev eth1; "
              f"ip address add {lab.b.ip2}/24 dev eth1; ip address del 10.8.0.2/24 dev eth1")
    start_daemons(lab)
    assert (lab.a.gid_index("rxe0", lab.a.ip), lab.b.gid_index("rxe1", lab.b.ip2)) == (2, 2)
    ours, theirs = DoctorOutput(lab.a.run("NCCL_IB_GID_INDEX=1 rdmactl doctor --json host-b",
                                          check=False).out).expect("wrong_gid", "wrong_gid").faults
    assert "rxe0/1 (eth0) on host-a has 10.9.0.1;" in ours["evidence"]
    assert "rxe1/1 (eth1) on host-b has no address;" in theirs["evidence"]
